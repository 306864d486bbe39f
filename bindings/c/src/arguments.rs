//! What C passes, and how it is checked.

use std::ffi::{CStr, c_char, c_int, c_void};

use bindings::{Array, Error, Precision};

/// The type of an array's values.
#[repr(C)]
#[allow(dead_code)]
pub enum sg_type {
    /// `float`.
    SG_F32 = 32,
    /// `double`.
    SG_F64 = 64,
}

/// An array of the caller's. For a dense one, write `{"u", u, SG_F64, {ni, nj}}`.
#[repr(C)]
pub struct sg_array {
    /// Its name in the update, such as "u" or "prev.u". Null stands for the first field.
    pub name: *const c_char,
    /// Its first cell, which is a ghost cell if it has any.
    pub data: *mut c_void,
    /// An `sg_type`. All arrays of a guard have the same.
    pub r#type: c_int,
    /// The lengths of its axes with their ghost cells, and zero for the axes that it lacks.
    pub shape: [usize; 3],
    /// From one cell to the next along each axis, in values. All zero means dense and row-major.
    pub strides: [isize; 3],
}

impl sg_array {
    /// # Safety
    /// Its pointers are null or valid, as the header asks.
    pub(crate) unsafe fn checked(&self) -> Result<Array, Error> {
        // SAFETY: the caller's.
        let name = unsafe { optional_text("name", self.name) }?.unwrap_or_default();
        let label = Array::label(name);
        let precision = match self.r#type {
            32 => Precision::F32,
            64 => Precision::F64,
            other => {
                let fault = format!("the `type` of {label} is {other}; give SG_F32 or SG_F64");
                return Err(Error::bad_input(fault));
            }
        };
        let Some(axes) = self.shape.iter().rposition(|&length| length > 0).map(|last| last + 1)
        else {
            let fault = format!("the `shape` of {label} is empty; give one to three lengths");
            return Err(Error::bad_input(fault));
        };
        let strides = (self.strides != [0; 3]).then_some(&self.strides[..axes]);
        // SAFETY: the caller's.
        unsafe { Array::new(name, self.data, precision, &self.shape[..axes], strides) }
    }
}

/// # Safety
/// `state` is null or points to `count` arrays, each as for [`sg_array::checked`].
pub unsafe fn arrays(state: *const sg_array, count: usize) -> Result<Vec<Array>, Error> {
    // SAFETY: the caller's.
    unsafe { values("state", state, count)?.iter().map(|array| array.checked()).collect() }
}

/// # Safety
/// `first` is null or points to `count` values.
pub unsafe fn values<'a, V>(name: &str, first: *const V, count: usize) -> Result<&'a [V], Error> {
    if first.is_null() {
        return Err(null(name));
    }
    if count > 1 << 40 {
        return Err(Error::bad_input(format!("`{name}` has a count of {count}; the most is 2^40")));
    }
    // SAFETY: the caller's.
    Ok(unsafe { std::slice::from_raw_parts(first, count) })
}

/// # Safety
/// `text` is null or ends with a zero.
pub unsafe fn text<'a>(name: &str, text: *const c_char) -> Result<&'a str, Error> {
    // SAFETY: the caller's.
    unsafe { optional_text(name, text) }?.ok_or_else(|| null(name))
}

/// # Safety
/// As for [`text`].
pub unsafe fn optional_text<'a>(name: &str, text: *const c_char) -> Result<Option<&'a str>, Error> {
    // SAFETY: the caller's.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_str());
    text.transpose().map_err(|_| Error::bad_input(format!("`{name}` is not UTF-8")))
}

/// # Safety
/// `place` is null or writable.
pub unsafe fn output<'a, V>(
    name: &str,
    place: *mut V,
) -> Result<&'a mut std::mem::MaybeUninit<V>, Error> {
    // SAFETY: the caller's.
    unsafe { place.cast::<std::mem::MaybeUninit<V>>().as_mut() }.ok_or_else(|| null(name))
}

pub fn steps(name: &str, count: i64) -> Result<u64, Error> {
    let negative = |_| Error::bad_input(format!("`{name}` is {count}; it must not be negative"));
    count.try_into().map_err(negative)
}

pub fn null(name: &str) -> Error {
    Error::bad_input(format!("`{name}` is a null pointer"))
}
