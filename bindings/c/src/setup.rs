//! The calls that describe a stencil and its guard.

use std::ffi::{c_char, c_int, c_void};

use bindings::{Error, Guard, Options, Placement, ProbeKind, Reduction, Setup};

use crate::arguments::{null, optional_text, sg_array, steps, text, values};
use crate::handle::{attempt, sg_guard, sg_status};

/// The shape of the probes.
#[repr(C)]
#[allow(dead_code)]
pub enum sg_probes {
    /// Sums, which leave no cell and no step out.
    SG_SUMMED,
    /// Single cells.
    SG_POINT,
    /// Both at once.
    SG_BOTH,
}

/// What is asked of a guard. Zero or null is the default of each member.
#[repr(C)]
pub struct sg_options {
    /// "zero", "fixed", "mirror", "odd" or "periodic"; or one for each axis, as in "periodic,
    /// odd/zero". A loop over the interior only is "fixed".
    pub boundary: *const c_char,
    /// The least number of guaranteed bits.
    pub bits: c_int,
    /// The least share of cells and steps on which they hold.
    pub coverage: f64,
    /// The steps that a probe looks ahead.
    pub lookahead: i64,
    /// The relative error of the loop's constants, if it rounds them. It costs bits.
    pub tolerance: f64,
    /// A window ends at each multiple of this many steps, for output.
    pub window_ends_every: i64,
    /// The length of the run. `sg_start` tells it too.
    pub steps: i64,
    /// The ghost cells before and after each axis. They are rolled back, and not checked.
    pub ghosts: [[usize; 2]; 3],
    /// An `sg_probes`.
    pub probes: c_int,
    /// Never replay a window just because its rounding is unusual.
    pub no_tripwire: bool,
    /// The guard's own threads. By default there is one for each processor that the caller may use.
    pub threads: c_int,
    /// A file to which each detection is appended, as a line of JSON.
    pub log: *const c_char,
}

impl sg_options {
    /// # Safety
    /// Its texts are null or end with a zero.
    unsafe fn checked(&self) -> Result<Setup, Error> {
        let wish = |name, count| steps(name, count).map(|count| Some(count).filter(|&n| n > 0));
        let probes = [ProbeKind::Summed, ProbeKind::Point, ProbeKind::Both];
        let options = Options {
            bits: Some(self.bits).filter(|&bits| bits != 0),
            coverage: Some(self.coverage).filter(|&share| share != 0.0),
            lookahead: wish("lookahead", self.lookahead)?,
            probes: *probes.get(self.probes as usize).ok_or_else(|| {
                Error::bad_input(format!("`probes` is {}; give an `sg_probes`", self.probes))
            })?,
            steps: wish("steps", self.steps)?,
            window_ends_every: wish("window_ends_every", self.window_ends_every)?,
            tolerance: self.tolerance,
            no_tripwire: self.no_tripwire,
            threads: steps("threads", self.threads.into())? as usize,
        };
        // SAFETY: the caller's.
        let (boundary, log) =
            unsafe { (optional_text("boundary", self.boundary)?, optional_text("log", self.log)?) };
        let (boundary, log) = (boundary.map(Into::into), log.map(Into::into));
        Ok(Setup { boundary, log, ghosts: self.ghosts.into(), options, ..Setup::default() })
    }
}

/// Makes a guard for a loop that sets `u` to `update` in each step, or for coupled fields as in
/// "v = ...; p = ...". `options` may be null. The result is never null, but may hold an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sg_create(
    update: *const c_char,
    options: *const sg_options,
) -> *mut sg_guard {
    sg_guard::create(|| {
        // SAFETY: the header's contract.
        let (update, setup) =
            unsafe { (text("update", update)?, options.as_ref().map(|options| options.checked())) };
        Guard::new(Setup { update: update.into(), ..setup.transpose()?.unwrap_or_default() })
    })
}

/// Gives a number that the update names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sg_constant(
    guard: *mut sg_guard,
    name: *const c_char,
    value: f64,
) -> sg_status {
    // SAFETY: the header's contract.
    unsafe {
        attempt(guard, |guard| {
            guard.setup("constant")?.constants.push((text("name", name)?.into(), value));
            Ok(())
        })
    }
}

/// Gives a coefficient or a source that the update names. It is not copied, so it must last as long
/// as the guard and not change. One value that does change is repaired in place if the memory is
/// writable. Between runs or checks, a source can be replaced by another array.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sg_data(guard: *mut sg_guard, array: *const sg_array) -> sg_status {
    // SAFETY: the header's contract.
    unsafe { attempt(guard, |guard| guard.set_data(values("array", array, 1)?[0].checked()?)) }
}

/// Says that the loop adds `series[n]` to `field` after the update of step `n`, at the point whose
/// `axes` coordinates, in cells from 0, are `at`. The `count` values are copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sg_point_source(
    guard: *mut sg_guard,
    field: *const c_char,
    at: *const f64,
    axes: usize,
    series: *const f64,
    count: usize,
) -> sg_status {
    // SAFETY: the header's contract.
    unsafe {
        attempt(guard, |guard| {
            let (at, series) = (values("at", at, axes)?, values("series", series, count)?);
            let source = (text("field", field)?.into(), at.into(), series.into());
            guard.setup("point_source")?.sources.push(source);
            Ok(())
        })
    }
}

/// Names another array of the state, such as an image that the loop adds to. It is rolled back with
/// the fields, and checked between windows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sg_roll_back(guard: *mut sg_guard, name: *const c_char) -> sg_status {
    // SAFETY: the header's contract.
    unsafe {
        attempt(guard, |guard| {
            guard.setup("roll_back")?.roll_back.push(text("name", name)?.into());
            Ok(())
        })
    }
}

/// What an all-reduce makes of the ranks' values.
#[repr(C)]
pub enum sg_reduction {
    /// `MPI_SUM`.
    SG_SUM,
    /// `MPI_MAX`.
    SG_MAX,
}

/// Combines `count` values of all ranks in place, and returns 0 if it could. It runs on the thread
/// that calls the guard, and must not call that itself.
pub type sg_all_reduce = Option<
    unsafe extern "C" fn(
        values: *mut i64,
        count: c_int,
        reduction: sg_reduction,
        context: *mut c_void,
    ) -> c_int,
>;

/// Says that the arrays are one rank's part of a grid of shape `whole`, whose cell `offset` is their
/// first that is no ghost. Both have `axes` numbers. Walls and points are then those of the whole
/// grid, and all ranks must make the same calls.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sg_part(
    guard: *mut sg_guard,
    whole: *const usize,
    offset: *const usize,
    axes: usize,
    all_reduce: sg_all_reduce,
    context: *mut c_void,
) -> sg_status {
    let context = context.expose_provenance();
    // SAFETY: the header's contract, which covers the callback too.
    unsafe {
        attempt(guard, |guard| {
            let (whole, offset) = (values("whole", whole, axes)?, values("offset", offset, axes)?);
            let all_reduce = all_reduce.ok_or_else(|| null("all_reduce"))?;
            let reduce = move |values: &mut [i64], reduction| {
                let reduction = match reduction {
                    Reduction::Sum => sg_reduction::SG_SUM,
                    Reduction::Max => sg_reduction::SG_MAX,
                };
                let context = std::ptr::with_exposed_provenance_mut(context);
                all_reduce(values.as_mut_ptr(), values.len() as c_int, reduction, context) == 0
            };
            let placement = Placement { whole: whole.into(), offset: offset.into() };
            guard.set_part(placement, Box::new(reduce))
        })
    }
}
