//! How much one step of any stencil can magnify values, and errors in them.

use std::collections::BTreeMap;

use itertools::Itertools;
use ndarray::ArrayView3;
use rayon::prelude::*;
use stencils::{Accuracy, Field, Input, Offset, Precision, Real, Shape, Stencil, Tap};

use crate::arithmetic::{Arithmetic, Rounding};
use crate::binades::Peaks;
use crate::bound::{Bound, Up};
use crate::reading::peaks;

/// What one field's update does with one array of the state.
#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub input: Input,
    /// The largest `Σ |weight|` of any cell: with the terms of each offset merged, and without.
    pub gain: Up,
    pub unmerged: Up,
    /// The most by which rounding changes those weights.
    pub slack: Up,
    pub largest_weight: f64,
    /// Whether no cell has a negative weight.
    pub is_monotone: bool,
}

/// The sources of one field.
#[derive(Clone, Debug)]
pub(crate) struct Sources {
    /// For each on an array or on ones: its largest magnitude, and the series that multiplies that.
    spread: Vec<(Up, Option<usize>)>,
    /// The most emitters on one cell.
    emitters: usize,
    /// The error of a term, relative to its magnitude.
    pub rounding: Up,
}

impl Sources {
    pub fn arrays(&self) -> usize {
        self.spread.len()
    }

    /// The most terms on one cell.
    pub fn terms(&self) -> f64 {
        (self.spread.len() + self.emitters) as f64
    }
}

/// Bounds on an array: on its values, and on their distance from those of exact arithmetic.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Size {
    pub peak: Up,
    pub error: Up,
}

impl Size {
    pub fn exact(peak: f64) -> Self {
        Self { peak: Up(peak), error: Up(0.0) }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Gains {
    stencil: Stencil,
    state: Vec<Input>,
    /// The accuracy with which the loop evaluates series, unless it uses the guard's values.
    accuracy: Option<Accuracy>,
    /// For each field.
    pub links: Vec<Vec<Link>>,
    pub sources: Vec<Sources>,
    pub underflows: Vec<Up>,
    /// For each array of data.
    pub data_peaks: Vec<f64>,
}

impl Gains {
    pub fn new<T: Real>(
        stencil: &Stencil,
        shape: Shape,
        data: &[ArrayView3<'_, T>],
        arithmetic: Arithmetic,
    ) -> Self {
        let data_peaks = peaks(shape, data);
        let fields = || {
            stencil
                .fields
                .iter()
                .map(|field| (field, Rounding::new(field, arithmetic, T::PRECISION)))
        };
        let loudest = |field: &Field| {
            let coefficients = field.terms.iter().filter_map(|term| term.coefficient);
            Up(coefficients.map(|array| data_peaks[array]).fold(1.0, f64::max))
        };
        Self {
            stencil: stencil.clone(),
            state: stencil.state(),
            accuracy: arithmetic.get_accuracy(T::PRECISION),
            links: fields()
                .map(|(field, rounding)| links(field, rounding, data, &data_peaks))
                .collect(),
            sources: fields()
                .map(|(field, rounding)| sources(field, rounding, shape, data))
                .collect(),
            underflows: fields()
                .map(|(field, rounding)| rounding.underflow::<Up>() * loudest(field))
                .collect(),
            data_peaks,
        }
    }

    /// The largest absolute value of any one source term of `field` in `step`.
    pub fn largest_source(&self, field: usize, step: u64) -> f64 {
        self.find_largest_term(field, |series| Up(self.stencil.series[series].evaluate(step).abs()))
    }

    /// The largest magnitude of any one source term of `field` in `step`, to which the error of that
    /// term is relative. It includes the [excess](stencils::Series::compute_excess) of its series.
    pub fn find_largest_source_magnitude(&self, field: usize, step: u64) -> f64 {
        self.find_largest_term(field, |series| self.compute_series_magnitude(series, step))
    }

    /// The most that the magnitudes of the sources of `field` come to on one cell in `step`.
    pub fn source_total(&self, field: usize, step: u64) -> Up {
        let magnitude = |series| self.compute_series_magnitude(series, step);
        Up::total(self.spread_terms(field, magnitude))
            + Up(self.sources[field].emitters as f64) * self.largest_emission(field, magnitude)
    }

    /// The sizes of the state's arrays after a step, from those before it and each field's sources.
    pub fn propagate(&self, before: &[Size], source_total: impl Fn(usize) -> Up) -> Vec<Size> {
        let mut after: Vec<Size> = Vec::new();
        for (field, links) in self.links.iter().enumerate() {
            let error = self.underflows[field] + self.sources[field].rounding * source_total(field);
            let mut size = Size { peak: source_total(field) + error, error };
            for link in links {
                let read = match link.input {
                    Input::Next(field) => after[field],
                    level => {
                        before[self
                            .state
                            .iter()
                            .position(|&array| array == level)
                            .expect("a level in use")]
                    }
                };
                size.peak = size.peak + (link.gain + link.slack) * read.peak;
                size.error = size.error + link.gain * read.error + link.slack * read.peak;
            }
            // A cell on a fixed wall keeps its value, apart from what an emitter adds.
            let larger = |a: Up, b: Up| if a < b { b } else { a };
            let emitted =
                if self.sources[field].emitters > 0 { source_total(field) } else { Up(0.0) };
            let held = Size { peak: before[field].peak + emitted, error: before[field].error };
            let rounding =
                self.sources[field].rounding * if emitted.0 > 0.0 { held.peak } else { Up(0.0) };
            after.push(Size {
                peak: larger(size.peak, held.peak + rounding),
                error: larger(size.error, held.error + rounding),
            });
        }
        for &level in &self.state[after.len()..] {
            let Input::Previous(field) = level else { unreachable!("the fields come first") };
            after.push(before[field]);
        }
        after
    }

    fn find_largest_term(&self, field: usize, series_size: impl Fn(usize) -> Up) -> f64 {
        let emission = self.largest_emission(field, &series_size).0;
        self.spread_terms(field, &series_size).map(|term| term.0).fold(emission, f64::max)
    }

    fn spread_terms(
        &self,
        field: usize,
        series_size: impl Fn(usize) -> Up,
    ) -> impl Iterator<Item = Up> {
        let term = move |&(size, series): &(Up, Option<usize>)| {
            series.map_or(size, |series| size * series_size(series))
        };
        self.sources[field].spread.iter().map(term)
    }

    fn largest_emission(&self, field: usize, series_size: impl Fn(usize) -> Up) -> Up {
        let emitters = self.stencil.fields[field].emitters.iter();
        Up(emitters
            .map(|emitter| (Up(emitter.weight.abs()) * series_size(emitter.series)).0)
            .fold(0.0, f64::max))
    }

    fn compute_series_magnitude(&self, series: usize, step: u64) -> Up {
        let series = &self.stencil.series[series];
        let excess = self.accuracy.map_or(0.0, |accuracy| series.compute_excess(step, accuracy));
        Up(series.evaluate(step).abs()) + Up(excess)
    }
}

fn sources<T: Real>(
    field: &Field,
    rounding: Rounding,
    shape: Shape,
    data: &[ArrayView3<'_, T>],
) -> Sources {
    let updated = field.updated_cells(shape);
    let size = |tap: &Tap| {
        let peak = match tap.input {
            Input::Data(array) => {
                let blank = Peaks::zeros(shape.lengths(), shape.lengths());
                blank.of(&data[array], [0; 3], &updated).largest()
            }
            Input::One => f64::from(!updated.is_empty()),
            _ => return None,
        };
        Some((Up(rounding.magnitude(tap)) * Up(peak), tap.series))
    };
    let spread = field.taps().filter_map(size).collect();
    Sources { spread, emitters: most_emitters_on_a_cell(field), rounding: rounding.relative() }
}

pub(crate) fn most_emitters_on_a_cell(field: &Field) -> usize {
    field.emitters.iter().map(|emitter| emitter.cell).counts().into_values().max().unwrap_or(0)
}

/// The taps on one cell of one array, each with its coefficient.
type Merged<'a> = Vec<(Option<usize>, &'a Tap)>;

fn links<T: Real>(
    field: &Field,
    rounding: Rounding,
    data: &[ArrayView3<'_, T>],
    peaks: &[f64],
) -> Vec<Link> {
    let mut reads: BTreeMap<_, BTreeMap<Offset, Merged<'_>>> = BTreeMap::new();
    for term in &field.terms {
        for tap in term.taps.iter().filter(|tap| !matches!(tap.input, Input::Data(_) | Input::One))
        {
            reads
                .entry(tap.input)
                .or_default()
                .entry(tap.offset)
                .or_default()
                .push((term.coefficient, tap));
        }
    }
    let link = |(input, offsets): (Input, BTreeMap<_, Merged<'_>>)| {
        let taps = offsets.values().flatten();
        let largest =
            |coefficient: &Option<usize>| Up(coefficient.map_or(1.0, |array| peaks[array]));
        let weights = taps.clone().map(|(c, tap)| largest(c) * Up(tap.weight.abs()));
        let slack = Up::total(taps.clone().map(|(c, tap)| largest(c) * rounding.slack(tap)));
        let (unmerged, largest_weight) =
            (Up::total(weights.clone()), weights.fold(0.0, |a, b| b.0.max(a)));
        let doubt = unmerged * Up::gamma(2 * taps.count() as u64, Precision::F64);
        let (largest_sum, least_weight) = weight_extremes(&pooled(offsets.into_values()), data);
        Link {
            input,
            gain: Up(largest_sum) + doubt,
            unmerged,
            slack,
            largest_weight,
            is_monotone: least_weight >= 0.0,
        }
    };
    reads.into_iter().map(link).collect()
}

/// The coefficients and weights of each offset. Lone taps with the same coefficient and sign are added
/// up, which changes no sum of magnitudes, and leaves few of a wide star.
fn pooled<'a>(offsets: impl Iterator<Item = Merged<'a>>) -> Vec<Vec<(Option<usize>, f64)>> {
    let (mut pools, mut others) = (BTreeMap::new(), Vec::new());
    for taps in offsets {
        match taps[..] {
            [(coefficient, tap)] => {
                *pools.entry((coefficient, tap.weight < 0.0)).or_insert(0.0) += tap.weight;
            }
            _ => others.push(taps.iter().map(|&(array, tap)| (array, tap.weight)).collect()),
        }
    }
    others.extend(pools.into_iter().map(|((coefficient, _), weight)| vec![(coefficient, weight)]));
    others
}

/// Over all cells, the largest sum of the merged weights' magnitudes, and the least such weight, of
/// which only the sign tells.
fn weight_extremes<T: Real>(
    offsets: &[Vec<(Option<usize>, f64)>],
    data: &[ArrayView3<'_, T>],
) -> (f64, f64) {
    let varies = offsets.iter().flatten().any(|(coefficient, _)| coefficient.is_some());
    let (planes, rows, columns) = if varies { data[0].dim() } else { (1, 1, 1) };
    let along_row = |line: usize| {
        let (mut sums, mut weights, mut least) = (vec![0.0; columns], vec![0.0; columns], 0.0_f64);
        for taps in offsets {
            weights.fill(0.0);
            for &(coefficient, factor) in taps {
                let Some(array) = coefficient else {
                    weights.iter_mut().for_each(|weight| *weight += factor);
                    continue;
                };
                let row = data[array].slice(ndarray::s![line / rows, line % rows, ..]);
                ndarray::aview_mut1(&mut weights)
                    .zip_mut_with(&row, |w, c| *w += factor * c.widen());
            }
            sums.iter_mut().zip(&weights).for_each(|(sum, weight)| *sum += weight.abs());
            if weights.iter().fold(false, |any, &weight| any | (weight < least)) {
                least = weights.iter().copied().fold(least, f64::min);
            }
        }
        (sums.into_iter().fold(0.0, f64::max), least)
    };
    let lines = (0..planes * rows).into_par_iter().map(along_row);
    lines.reduce(|| (0.0, 0.0), |a, b| (a.0.max(b.0), a.1.min(b.1)))
}
