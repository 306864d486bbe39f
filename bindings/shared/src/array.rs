//! Arrays that another language owns.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io::Write;
use std::os::fd::AsRawFd;

use fpdetect::{DataArray, StateChecksums};
use ndarray::{ArrayViewD, ArrayViewMutD, Axis, IxDyn, RawArrayViewMut, ShapeBuilder};
use stencils::{Precision, Real};

use crate::Error;

/// The name and the layout of a user's array, which have been checked as far as they can be.
#[derive(Clone, Debug)]
pub struct Array {
    name: String,
    first: *mut c_void,
    precision: Precision,
    shape: Vec<usize>,
    /// In values.
    strides: Vec<isize>,
    /// Whether its owner forbids writing. Otherwise its memory may still be protected.
    is_read_only: bool,
}

// SAFETY: `new` asks that the values may be used from any thread.
unsafe impl Send for Array {}

impl Array {
    /// The array whose cell 0 is at `first`. `strides` count values; `None` is dense and row-major.
    ///
    /// # Safety
    /// The cells must be valid on any thread, and nothing else may write them, during each call of
    /// the guard that uses them. Those of a state must be writable, and in no other array. Which
    /// calls use an array is said where it is passed.
    pub unsafe fn new(
        name: &str,
        first: *mut c_void,
        precision: Precision,
        shape: &[usize],
        strides: Option<&[isize]>,
    ) -> Result<Self, Error> {
        let label = Self::label(name);
        let refuse = |fault: String| Err(Error::bad_input(format!("{label} {fault}")));
        if first.is_null() {
            return refuse("is a null pointer".into());
        }
        if !first.addr().is_multiple_of(precision.bytes()) {
            return refuse(format!("is not aligned to the {} bytes of a value", precision.bytes()));
        }
        let cells = shape.iter().try_fold(1, |cells: usize, &length| cells.checked_mul(length));
        if !cells.is_some_and(|cells| (1..=MOST_VALUES).contains(&cells)) {
            return refuse(format!("has shape {shape:?}; it must have from 1 to 2^48 cells"));
        }
        let dense = |axis: usize| shape[axis + 1..].iter().product::<usize>().cast_signed();
        let strides = strides.map_or_else(|| (0..shape.len()).map(dense).collect(), <[_]>::to_vec);
        if strides.len() != shape.len() || !are_nested(shape, &strides) {
            return refuse(format!(
                "has strides {strides:?} for shape {shape:?}; they count values, and each must \
                 pass over all the cells of the axes with smaller ones"
            ));
        }
        Ok(Self {
            name: name.into(),
            first,
            precision,
            shape: shape.into(),
            strides,
            is_read_only: false,
        })
    }

    /// Marks an array of data that the guard must not repair.
    #[must_use]
    pub fn into_read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    /// How a message names the array called `name`.
    pub fn label(name: &str) -> String {
        format!("`{}`", if name.is_empty() { "state" } else { name })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn precision(&self) -> Precision {
        self.precision
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(crate) fn is_column_major(&self) -> bool {
        let axes = self.strides.iter().zip(&self.shape).filter(|(_, length)| **length > 1);
        let mut strides = axes.map(|(stride, _)| stride.unsigned_abs());
        strides.next().zip(strides.next_back()).is_some_and(|(first, last)| first < last)
    }

    pub(crate) fn require_precision(&self, precision: Precision) -> Result<(), Error> {
        match self.precision == precision {
            true => Ok(()),
            false => Err(Error::bad_input(format!(
                "{} holds {}, but the first field holds {precision}; give all arrays one type",
                Self::label(&self.name),
                self.precision
            ))),
        }
    }

    /// The caller picks the lifetime, within that which was promised to [`Self::new`].
    pub(crate) fn view<'a, T: Real>(&self) -> ArrayViewD<'a, T> {
        // SAFETY: the cells are valid, and are not written during a call of the guard.
        unsafe { self.raw().deref_into_view() }
    }

    /// Adds the checksum of the array as it is now to `checksums`.
    pub(crate) fn add_checksum_to(&self, checksums: &mut StateChecksums) {
        match self.precision {
            Precision::F32 => checksums.insert(&self.name, self.view::<f32>()),
            Precision::F64 => checksums.insert(&self.name, self.view::<f64>()),
        }
    }

    /// Returns [`Self::view`] as a guard's data, which it may repair unless they are read-only.
    pub(crate) fn to_data<'a, T: Real>(&self) -> DataArray<'a, T> {
        let write_value = (!self.is_read_only).then_some(write_unless_protected as _);
        DataArray { values: self.view().into(), write_value }
    }

    fn view_mut<T: Real>(&self) -> ArrayViewMutD<'_, T> {
        // SAFETY: only a `State` calls this, while it is borrowed mutably. Its cells are writable
        // and in no other array, and nested strides keep them apart.
        unsafe { self.raw().deref_into_view_mut() }
    }

    fn raw<T: Real>(&self) -> RawArrayViewMut<T, IxDyn> {
        assert_eq!(self.precision, T::PRECISION, "the type of {}", Self::label(&self.name));
        let axes = || self.strides.iter().zip(&self.shape);
        let lowest: isize = axes().map(|(&s, &n)| s.min(0) * (n.cast_signed() - 1)).sum();
        let steps: Vec<_> =
            axes().map(|(s, &n)| if n > 1 { s.unsigned_abs() } else { 1 }).collect();
        let layout = IxDyn(&self.shape).strides(IxDyn(&steps));
        // SAFETY: `new` has checked the alignment and bounded the extent, and this is the cell
        // with the lowest address.
        let mut view = unsafe {
            RawArrayViewMut::from_shape_ptr(layout, self.first.cast::<T>().offset(lowest))
        };
        let backwards = (0..self.shape.len()).filter(|&axis| self.strides[axis] < 0);
        backwards.for_each(|axis| view.invert_axis(Axis(axis)));
        view
    }
}

/// Stores `value` at `address`, and returns `false` if that page is not writable.
///
/// C and Fortran may pass constants or a read-only mapping. The kernel copies the value out of a
/// pipe, and fails with `EFAULT` where a store would crash.
fn write_unless_protected<T: Real>(address: *const T, value: T) -> bool {
    let Ok((reader, mut writer)) = std::io::pipe() else { return false };
    let bytes = bytemuck::bytes_of(&value);
    // SAFETY: `address` is a cell of an array of data, which nothing else uses during a call.
    let read = || unsafe { libc::read(reader.as_raw_fd(), address.cast_mut().cast(), bytes.len()) };
    writer.write_all(bytes).is_ok() && read() == bytes.len().cast_signed()
}

const MOST_VALUES: usize = 1 << 48;

/// Whether no two cells share an address, as the order of the strides shows.
fn are_nested(shape: &[usize], strides: &[isize]) -> bool {
    let axes = strides.iter().map(|stride| stride.unsigned_abs()).zip(shape);
    let mut axes: Vec<_> = axes.filter(|(_, length)| **length > 1).collect();
    axes.sort_unstable();
    let widen = |extent: usize, (stride, length): (usize, &usize)| {
        (stride >= extent).then(|| stride.saturating_mul(length - 1).saturating_add(extent))
    };
    axes.into_iter().try_fold(1, widen).is_some_and(|extent| extent <= MOST_VALUES)
}

/// The arrays that a loop changes.
#[derive(Clone, Debug, Default)]
pub(crate) struct State(Vec<Array>);

impl State {
    /// An array without a name is the `first_field`.
    pub fn new(mut arrays: Vec<Array>, first_field: &str) -> Result<Self, Error> {
        let unnamed = arrays.iter_mut().filter(|array| array.name.is_empty());
        unnamed.for_each(|array| array.name = first_field.into());
        for (place, Array { name, first, .. }) in arrays.iter().enumerate() {
            let is_twin = |other: &&Array| other.name == *name || other.first == *first;
            if let Some(twin) = arrays[..place].iter().find(is_twin) {
                return Err(Error::bad_input(format!(
                    "`{}` and `{name}` have one name or one address; give each its own",
                    twin.name
                )));
            }
        }
        Ok(Self(arrays))
    }

    /// For a kernel check, which writes to none of them.
    pub fn with_data(mut self, data: &[Array]) -> Self {
        self.0.extend_from_slice(data);
        self
    }

    pub fn find(&self, name: &str) -> Result<&Array, Error> {
        self.0.iter().find(|array| array.name == name).ok_or_else(|| {
            Error::bad_input(format!("the array `{name}` is missing; pass it in the state"))
        })
    }

    pub fn require_precision(&self, precision: Precision) -> Result<(), Error> {
        self.0.iter().try_for_each(|array| array.require_precision(precision))
    }
}

impl<T: Real> fpdetect::Arrays<T> for State {
    fn arrays(&self) -> Vec<(&str, ArrayViewD<'_, T>)> {
        self.0.iter().map(|array| (array.name(), array.view())).collect()
    }
}

impl<T: Real> fpdetect::State<T> for State {
    fn arrays_mut(&mut self) -> Vec<(&str, ArrayViewMutD<'_, T>)> {
        self.0.iter().map(|array| (array.name(), array.view_mut())).collect()
    }
}
