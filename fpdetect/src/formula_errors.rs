//! The error with which a user's loop evaluates the formulas of [`Stencil::data`].
//!
//! The guard evaluates a formula such as `sin(k*x)` or `a/b` once, in `f64`. The loop evaluates it in
//! its own precision and order, and may apply its factors to the state one by one. The bounds of a
//! parsed stencil cover that only if the formula is well conditioned and no factor is much larger
//! than the product. The rest depends on the values of the arrays, and is added here.

use ndarray::ArrayView3;
use stencils::{Data, Field, Formula, Input, Real, Shape, Stencil, Tap};

use crate::Arithmetic;
use crate::bound::Up;
use crate::input::InputArray;
use crate::state::grid;

/// Extends the bounds of `stencil` to a loop that evaluates its formulas from the user's `arrays`.
///
/// A formula is skipped if `arrays` holds its result, which the loop then reads, or lacks a valid
/// input, which [`Supply::new`](crate::supply::Supply::new) reports.
pub(crate) fn add_formula_errors<T: Real>(
    stencil: &mut Stencil,
    shape: Shape,
    arrays: &[InputArray<'_, T>],
    arithmetic: Arithmetic,
) {
    let Some(accuracy) = arithmetic.get_accuracy(T::PRECISION) else { return };
    let boundaries = stencil.fields[0].boundaries;
    let find_array = |name: &str| -> Option<ArrayView3<'_, T>> {
        let input = arrays.iter().find(|input| input.name == name)?;
        grid(input.array.values.view(), name, shape).ok()
    };
    let compute_peak = |formula: &Formula| {
        let inputs: Vec<_> = formula.inputs().into_iter().filter_map(find_array).collect();
        formula.evaluate(shape, &inputs, boundaries).peak().min(T::max_value().widen())
    };
    let mut amplifications = vec![1.0_f64; stencil.fields.len()];
    for (array, Data { name, formula }) in stencil.data.clone().into_iter().enumerate() {
        let has_inputs =
            |formula: &Formula| formula.inputs().into_iter().all(|name| find_array(name).is_some());
        let Some(formula) = formula.filter(has_inputs).filter(|_| find_array(&name).is_none())
        else {
            continue;
        };
        let factors = formula.split_factors();
        let excess = formula.derive_excess(accuracy);
        if factors.len() < 2 && excess.is_none() {
            continue;
        }
        let peak = compute_peak(&formula);
        if factors.len() >= 2 {
            let factor_peaks: Vec<_> =
                factors.iter().map(|factor| compute_peak(factor).max(1.0)).collect();
            for (field, amplification) in stencil.fields.iter().zip(&mut amplifications) {
                *amplification =
                    amplification.max(bound_amplification(field, array, peak, &factor_peaks));
            }
        }
        if let Some(excess) = excess {
            if peak > 0.0 && stencil.fields.iter().any(|field| has_coefficient(field, array)) {
                widen_coefficient(stencil, array, (compute_peak(&excess) / peak).next_up());
            }
            widen_source(stencil, array, excess);
        }
    }
    for (field, amplification) in stencil.fields.iter_mut().zip(amplifications) {
        field.underflow_amplification *= amplification;
    }
}

fn has_coefficient(field: &Field, array: usize) -> bool {
    field.terms.iter().any(|term| term.coefficient == Some(array))
}

fn has_source(field: &Field, array: usize) -> bool {
    field.taps().any(|tap| tap.input == Input::Data(array))
}

/// The most by which the factors of `array` amplify an underflow in the update of `field`.
///
/// In any order, the factors that are applied after the underflow come to at most `Π factor_peaks`,
/// each of which is at least 1. For a coefficient, [`Gains`](crate::gains::Gains) already allows for
/// its `peak`. In a source, at least one factor is part of the product that underflows.
fn bound_amplification(field: &Field, array: usize, peak: f64, factor_peaks: &[f64]) -> f64 {
    let product: f64 = factor_peaks.iter().product();
    let least = factor_peaks.iter().copied().fold(f64::INFINITY, f64::min);
    let as_coefficient = if has_coefficient(field, array) { product / peak.max(1.0) } else { 1.0 };
    let as_source = if has_source(field, array) { product / least } else { 1.0 };
    as_coefficient.max(as_source)
}

/// The rounding of a term is bounded from the peak of its coefficient. So raising that peak by the
/// largest excess equals multiplying the magnitudes of its taps by `1 + relative_excess`.
fn widen_coefficient(stencil: &mut Stencil, array: usize, relative_excess: f64) {
    let terms = stencil.fields.iter_mut().flat_map(|field| &mut field.terms);
    for tap in terms.filter(|term| term.coefficient == Some(array)).flat_map(|term| &mut term.taps)
    {
        tap.magnitude = (Up(tap.magnitude) * (Up(1.0) + Up(relative_excess))).0;
    }
}

/// Gives each source on `array` a second tap, of weight zero and the same magnitude, on a new array
/// that holds the `excess`. That bounds the error cell by cell, and follows a source that is replaced.
fn widen_source(stencil: &mut Stencil, array: usize, excess: Formula) {
    if !stencil.fields.iter().any(|field| has_source(field, array)) {
        return;
    }
    let input = Input::Data(stencil.data.len());
    let name = format!("error bound of {}", stencil.data[array].name);
    stencil.data.push(Data { name, formula: Some(excess) });
    for term in stencil.fields.iter_mut().flat_map(|field| &mut field.terms) {
        let sources = term.taps.iter().filter(|tap| tap.input == Input::Data(array));
        let bounds: Vec<_> = sources.map(|tap| Tap { input, weight: 0.0, ..tap.clone() }).collect();
        term.taps.extend(bounds);
    }
}
