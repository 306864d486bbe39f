//! What Python passes, and how it is checked.

use bindings::{Array, Precision, ProbeKind};
use numpy::npyffi::{_PyArray_GET_ITEM_DATA, NPY_ARRAY_WRITEABLE};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods, dtype};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::{Named, raise};

/// The keyword arguments that the engine and a guard share.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Options {
    bits: Option<i32>,
    coverage: Option<f64>,
    lookahead: Option<u64>,
    probes: String,
    steps: Option<u64>,
    window_ends_every: Option<u64>,
    tolerance: f64,
    tripwire: bool,
    threads: Option<usize>,
}

impl Options {
    pub fn checked(self) -> PyResult<bindings::Options> {
        let Self { bits, coverage, lookahead, steps, window_ends_every, tolerance, .. } = self;
        let probes = match &*self.probes {
            "summed" => ProbeKind::Summed,
            "point" => ProbeKind::Point,
            "both" => ProbeKind::Both,
            other => {
                let fault =
                    format!("`probes` is {other:?}; give \"summed\", \"point\" or \"both\"");
                return Err(PyValueError::new_err(fault));
            }
        };
        Ok(bindings::Options {
            bits,
            coverage,
            lookahead,
            probes,
            steps,
            window_ends_every,
            tolerance,
            no_tripwire: !self.tripwire,
            threads: self.threads.unwrap_or(0),
        })
    }
}

/// The arrays of a state. The caller holds them during its call of the guard.
pub fn state(arrays: &[Named<'_>]) -> PyResult<Vec<Array>> {
    arrays.iter().map(|(name, object)| array(name, object, true)).collect()
}

/// The caller holds `object` for as long as the guard uses the result.
#[allow(unsafe_code)]
pub fn array(name: &str, object: &Bound<'_, PyAny>, is_written: bool) -> PyResult<Array> {
    let (py, label) = (object.py(), Array::label(name));
    let Ok(array) = object.cast::<PyUntypedArray>() else {
        let fault = format!("{label} is a {}; give a NumPy array", object.get_type().name()?);
        return Err(PyTypeError::new_err(fault));
    };
    let precision = match array.dtype() {
        own if own.is_equiv_to(&dtype::<f32>(py)) => Precision::F32,
        own if own.is_equiv_to(&dtype::<f64>(py)) => Precision::F64,
        own => {
            return Err(PyTypeError::new_err(format!(
                "{label} has dtype {own}; give float32 or float64, in this machine's byte order"
            )));
        }
    };
    // SAFETY: `array` is a live array object.
    let fields = unsafe { &*_PyArray_GET_ITEM_DATA(array.as_array_ptr()) };
    let (first, flags) = (fields.data, fields.flags);
    let is_read_only = flags & NPY_ARRAY_WRITEABLE == 0;
    if is_written && is_read_only {
        let fault = format!("{label} is read-only, so it cannot be rolled back");
        return Err(PyValueError::new_err(fault));
    }
    let (bytes, strides) = (precision.bytes().cast_signed(), array.strides());
    if strides.iter().any(|stride| stride % bytes != 0) {
        let fault = format!("{label} has strides of {strides:?} bytes, which split its values");
        return Err(PyValueError::new_err(fault));
    }
    let strides: Vec<_> = strides.iter().map(|stride| stride / bytes).collect();
    // SAFETY: NumPy vouches for the layout while the object is held. That no other thread writes
    // to the array meanwhile is the user's part, as with any function of NumPy's own.
    unsafe { Array::new(name, first.cast(), precision, array.shape(), Some(&strides)) }
        .map(|array| if is_read_only { array.into_read_only() } else { array })
        .map_err(raise)
}
