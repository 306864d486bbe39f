//! The pseudo-random state on which the self-check runs a user's loop.
//!
//! A state of zeros, or a smooth one, hides wrong offsets, boundaries and stale values. But a correct
//! loop may rely on cells that its run never changes: it may skip them, and keep their values in a
//! second buffer that the guard does not see. Such cells keep the user's values.

use ndarray::{ArrayView3, ArrayViewMut3, Zip};
use stencils::{Boundary, Cells, Real, Shape, Stencil, Tap};

use crate::general::field_of;
use crate::noise::generate_noise;
use crate::{Error, Plan};

/// Overwrites the variable cells of each of `arrays` with noise from zero up to its entry in `peaks`.
///
/// The noise is not negative, since a loop may clamp a density. It goes up to 1 if the peak is so
/// small or so large that the loop would underflow or overflow.
pub(super) fn fill_with_noise<T: Real>(
    plan: &Plan<T>,
    data: &[ArrayView3<'_, T>],
    arrays: Vec<ArrayViewMut3<'_, T>>,
    peaks: &[f64],
) {
    let Plan { stencil, shape, part, .. } = plan;
    let offset = part.as_ref().map_or([0; 3], |part| part.offset);
    let usable_peaks = T::min_positive_value().widen().sqrt()..T::max_value().widen().sqrt();
    for (index, (array, level)) in arrays.into_iter().zip(stencil.state()).enumerate() {
        let field = field_of(level).expect("an array of the state");
        let amplitude = if usable_peaks.contains(&peaks[index]) { peaks[index] } else { 1.0 };
        let variable_cells = find_variable_cells(stencil, field, *shape);
        let couplings = find_coupling_coefficients(stencil, field);
        Zip::indexed(array).par_for_each(|(z, y, x), value| {
            let cell = [z + offset[0], y + offset[1], x + offset[2]];
            let is_coupled =
                couplings.is_empty() || couplings.iter().any(|&array| !data[array][cell].is_zero());
            if is_coupled && variable_cells.contains(cell.map(usize::cast_signed)) {
                *value = T::nearest(amplitude * generate_noise(index, cell));
            }
        });
    }
}

/// The cells of `field` that are neither held by a fixed boundary, nor the nodes of an odd one.
fn find_variable_cells(stencil: &Stencil, field: usize, shape: Shape) -> Cells {
    let field = &stencil.fields[field];
    let mut cells = field.updated_cells(shape);
    for (axis, range) in
        cells.0.iter_mut().enumerate().filter(|(axis, _)| shape.lengths()[*axis] > 1)
    {
        let [low, high] =
            field.boundaries[axis].sides().map(|side| isize::from(side == Boundary::Odd));
        *range = range.start + low..range.end - high;
    }
    cells
}

/// The coefficients through which `field` reads other cells or fields. Where all of them are zero, a
/// cell is masked out. The list is empty if no cell can be masked out.
fn find_coupling_coefficients(stencil: &Stencil, field: usize) -> Vec<usize> {
    let is_coupling =
        |tap: &Tap| field_of(tap.input).is_some_and(|read| read != field || tap.offset != [0; 3]);
    let terms = stencil.fields[field].terms.iter().filter(|term| term.taps.iter().any(is_coupling));
    terms.map(|term| term.coefficient).collect::<Option<_>>().unwrap_or_default()
}

/// Returns whether the self-check uses test data, as it does unless `STENCILGUARD_SELF_CHECK` is `state`.
///
/// # Errors
/// If the variable has an unknown value.
pub(super) fn read_test_data_setting() -> Result<bool, Error> {
    let setting = std::env::var_os("STENCILGUARD_SELF_CHECK").unwrap_or_default();
    match setting.to_string_lossy().to_lowercase().as_str() {
        "" | "full" => Ok(true),
        "state" => Ok(false),
        other => Err(Error::Usage(format!(
            "STENCILGUARD_SELF_CHECK is `{other}`; set it to `full` or `state`, or unset it"
        ))),
    }
}
