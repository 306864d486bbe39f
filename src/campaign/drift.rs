//! How far two runs of one problem can drift apart, once no more faults strike.
//!
//! Let `G ≥ 1` bound `‖S‖∞` with a step's rounding, `M` the summed magnitudes of the taps on the state,
//! and `F` those of the sources. Through `m` steps from values of at most `P`, both runs stay within
//!
//! ```text
//! X = Gᵐ (P + 2mF)
//! ```
//!
//! and each rounds by at most `γ(MX + F)` a step. So a difference of `e` ends as at most
//!
//! ```text
//! Gᵐ (e + 2m γ(MX + F))
//! ```
//!
//! That is close to `e` for a diffusion. For a wave `G` is about 3, and the bound is of no use.

use std::collections::BTreeMap;

use stencils::{Grid, Input, Problem, Real, Tap};

/// Covers the rounding of this file's own arithmetic, but for that of `G`.
const SLACK: f64 = 1.01;

#[derive(Debug)]
pub(super) struct Drift {
    gain: f64,
    gamma: f64,
    magnitude: f64,
    sources: f64,
    /// Stands in for the values when the rounding is that of underflow.
    least: f64,
}

impl Drift {
    /// `None` unless the problem has one field, and no point sources or receivers.
    pub fn new<T: Real>(problem: &Problem, data: &[Grid<T>]) -> Option<Self> {
        let stencil = problem.stencil();
        let [field] = &stencil.fields[..] else { return None };
        if !field.emitters.is_empty() || !problem.receivers().is_empty() {
            return None;
        }
        let peaks: Vec<_> = data.iter().map(Grid::peak).collect();
        let loudest = |series: usize| {
            (0..problem.steps())
                .map(|step| stencil.series[series].evaluate(step))
                .fold(0.0, Real::louder)
        };
        let (mut magnitude, mut sources, mut taps) = (0.0, 0.0, 0.0);
        // For each read of the state, its weights and the coefficients that multiply them.
        let mut reads = BTreeMap::<_, Vec<_>>::new();
        for term in &field.terms {
            for &Tap { input, offset, weight, magnitude: size, series } in &term.taps {
                let size = size
                    * term.coefficient.map_or(1.0, |array| peaks[array])
                    * series.map_or(1.0, loudest);
                taps += 1.0;
                match input {
                    Input::One => sources += size,
                    Input::Data(array) => sources += size * peaks[array],
                    _ if series.is_some() => return None,
                    _ => {
                        magnitude += size;
                        reads.entry((input, offset)).or_default().push((weight, term.coefficient));
                    }
                }
            }
        }
        let row_sum = |cell: usize| {
            let weight = |&(weight, array): &(f64, Option<usize>)| {
                weight * array.map_or(1.0, |array| data[array][cell].widen())
            };
            reads.values().map(|parts| parts.iter().map(weight).sum::<f64>().abs()).sum::<f64>()
        };
        let norm =
            (0..data.first().map_or(1, |array| array.len())).map(row_sum).fold(1.0, f64::max);
        let gamma = SLACK * f64::from(field.roundings) * T::epsilon().widen() / 2.0;
        // The second part is what summing the rows above may have rounded away.
        let gain = (norm + (gamma + 2.0 * taps * f64::EPSILON) * magnitude).next_up();
        let least = (T::min_positive_value() / T::epsilon().powi(2)).widen();
        Some(Self { gain, gamma, magnitude, sources: sources + least, least })
    }

    /// The most that a `difference` between two states, neither above `peak`, can be `steps` later.
    pub fn bound(&self, difference: f64, peak: f64, steps: u64) -> f64 {
        let (growth, steps) = (self.gain.powf(steps as f64), steps as f64);
        let largest = growth * (peak.max(self.least) + 2.0 * steps * self.sources);
        let rounding = self.gamma * (self.magnitude * largest + self.sources);
        SLACK * growth * (difference + 2.0 * steps * rounding)
    }
}
