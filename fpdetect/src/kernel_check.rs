//! Compares a user's kernel with the stencil on every cell.

use std::array::from_fn;
use std::ops::Range;

use ndarray::{ArrayView3, CowArray, Zip};
use stencils::{Cells, Engine, Grid, Operator, Patch, Real, Shape, Stencil, Sweeper, Visitor};

use crate::bound::Up;
use crate::formula_errors::add_formula_errors;
use crate::gains::{Gains, Size};
use crate::input::InputArray;
use crate::layout::spanning;
use crate::plan::check_axes;
use crate::reading::peaks;
use crate::state::{check_sources, grids, select, shape_of, to_grid};
use crate::supply::Supply;
use crate::{Arithmetic, Error, State};

/// Up to this many steps every count is tried, since a tiled kernel may go wrong for only some.
const EVERY_COUNT_UP_TO: u64 = 64;

/// Where and when a kernel first leaves its stencil.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error(
    "after steps {steps:?}, {field}{cell:?} is {found:e} where the stencil gives {expected:e} ± \
     {tolerance:.1e}; {cells} cells differ, within {region:?}. Check the weights, the offsets and \
     the boundary{}",
    if *.is_on_test_data {
        ". The mismatch is on a pseudo-random test state; for a loop that is right only on its own \
         data, set STENCILGUARD_SELF_CHECK=state"
    } else { "" }
)]
pub struct Mismatch {
    /// The fewest steps after which a difference was found.
    pub steps: Range<u64>,
    /// The first array that differs.
    pub field: String,
    /// Its first cell that does.
    pub cell: Vec<usize>,
    /// What the kernel left there.
    pub found: f64,
    /// What the stencil gives.
    pub expected: f64,
    /// The most that rounding can put between them.
    pub tolerance: f64,
    /// How many cells of that array differ.
    pub cells: usize,
    /// The smallest box that holds them.
    pub region: Vec<Range<usize>>,
    /// Whether the steps started from the self-check's pseudo-random state, and not from the user's.
    pub is_on_test_data: bool,
}

/// Checks that `kernel` computes `stencil`, on every cell and to within a rigorous bound on
/// rounding, and returns that bound after the last step.
///
/// The kernel takes a copy of `initial` through `0..k`, for each `k` up to 64 and for `steps`.
/// `initial` holds the stencil's sources and coefficients too. Fill it with random numbers: on
/// smooth data a wrong offset makes little difference.
///
/// ```
/// use ndarray::Array1;
/// use stencils::{Boundary, Stencil};
///
/// let heat = Stencil::parse("u + 0.25*(u[-1] + u[1] - 2*u)")?.with_boundary(Boundary::Fixed);
/// let noise = Array1::from_shape_fn(50, |i| (i as f64 * 7.7).sin());
/// let error = fpdetect::check_kernel(&heat, &noise, 10, |u, steps| {
///     for _ in steps {
///         let old = u.clone();
///         for i in 1..48 { // Stops one cell short.
///             u[i] += 0.25 * (old[i - 1] + old[i + 1] - 2.0 * old[i]);
///         }
///     }
/// });
/// assert!(error.unwrap_err().to_string().contains("after steps 0..1, u[48]"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// [`Error::WrongKernel`] with the first difference. [`Error::Usage`] if an array is missing, or if
/// after so many steps the bound is too wide to mean anything, as it soon is for waves.
pub fn check_kernel<T: Real, S: State<T> + Clone>(
    stencil: &Stencil,
    initial: &S,
    steps: u64,
    mut kernel: impl FnMut(&mut S, Range<u64>),
) -> Result<f64, Error> {
    let (names, first) = (stencil.state_names(), &stencil.fields[0].name);
    let lengths = select(initial.arrays(), &names, first)?[0].shape().to_vec();
    let shape = shape_of(&lengths)?;
    check_axes(stencil, shape)?;
    let start = grids(initial.arrays(), &names, first, shape)?;
    check_sources(stencil, shape)?;
    let arrays = initial
        .arrays()
        .into_iter()
        .map(|(name, array)| InputArray::new(name, CowArray::from(array).into()));
    let arrays: Vec<_> = arrays.collect();
    let arithmetic = Arithmetic::Any { tolerance: 0.0 };
    let stencil = &mut stencil.clone();
    add_formula_errors(stencil, shape, &arrays, arithmetic);
    let supply = Supply::new(stencil, shape, arrays)?;
    let data = supply.views();
    let reference = Reference::new(stencil, shape, &start, &data, arithmetic);
    let tolerance = reference.meaningful_tolerance(steps)?;
    let mut mismatch_after = |count: u64| {
        let mut state = initial.clone();
        kernel(&mut state, 0..count);
        Ok::<_, Error>(reference.compare(0..count, &grids(state.arrays(), &names, first, shape)?))
    };
    let mut good = 0;
    for count in (1..steps).take(EVERY_COUNT_UP_TO as usize).chain([steps]) {
        let Some(mut earliest) = mismatch_after(count)? else {
            good = count;
            continue;
        };
        while earliest.steps.end > good + 1 {
            let middle = good.midpoint(earliest.steps.end);
            match mismatch_after(middle)? {
                Some(mismatch) => earliest = mismatch,
                None => good = middle,
            }
        }
        return Err(Error::WrongKernel(Box::new(earliest)));
    }
    Ok(tolerance)
}

/// The stencil's own results from one state, and how far another code's may lie from them.
pub(crate) struct Reference<'a, 'v, T> {
    stencil: &'a Stencil,
    shape: Shape,
    /// The cells that are compared.
    within: Cells,
    start: &'a [ArrayView3<'v, T>],
    data: &'a [ArrayView3<'v, T>],
    sizes: Vec<Size>,
    /// Of the other code, and of the engine.
    gains: [Gains; 2],
}

impl<'a, 'v, T: Real> Reference<'a, 'v, T> {
    /// So many steps are compared as they are computed, without another copy of the state.
    pub const STREAMED_STEPS: u64 = 4;

    pub fn new(
        stencil: &'a Stencil,
        shape: Shape,
        start: &'a [ArrayView3<'v, T>],
        data: &'a [ArrayView3<'v, T>],
        arithmetic: Arithmetic,
    ) -> Self {
        let gains = [arithmetic, Arithmetic::Engine]
            .map(|arithmetic| Gains::new(stencil, shape, data, arithmetic));
        let sizes = peaks(shape, start).into_iter().map(Size::exact).collect();
        Self { stencil, shape, within: Cells::all(shape), start, data, sizes, gains }
    }

    /// The same, but it compares only some cells.
    pub fn within(self, within: Cells) -> Self {
        Self { within, ..self }
    }

    /// The first difference between `found` and what `steps` make of the start.
    pub fn compare(&self, steps: Range<u64>, found: &[ArrayView3<'_, T>]) -> Option<Mismatch> {
        let tolerances = self.tolerances(steps.clone());
        let (within, differences) = (&self.within, Vec::new());
        let blank = Comparison { found, within, tolerances: &tolerances, differences };
        let mut comparisons = vec![blank; rayon::current_num_threads()];
        let operator = Operator::new(self.stencil, self.shape);
        if steps.end - steps.start <= Self::STREAMED_STEPS {
            Sweeper::new(operator).sweep(
                steps.clone(),
                self.start,
                self.data,
                Vec::new(),
                &mut comparisons,
            );
        } else {
            let [state, data] = [self.start, self.data].map(|arrays| self.copies(arrays));
            Engine::new(operator, state, data).advance_visiting(steps.clone(), &mut comparisons);
        }
        let mut differences: Vec<_> = comparisons.into_iter().flat_map(|c| c.differences).collect();
        differences.sort_by_key(|difference| (difference.array, difference.cell));
        let array = differences.first()?.array;
        let first =
            differences.into_iter().filter(|d| d.array == array).reduce(Difference::joined)?;
        Some(Mismatch {
            steps,
            field: self.stencil.state_names().swap_remove(array),
            cell: self.shape.project(&first.cell),
            found: found[array][first.cell].widen(),
            expected: first.expected,
            tolerance: tolerances[array],
            cells: first.cells,
            region: self.shape.project(&first.region),
            is_on_test_data: false,
        })
    }

    /// For each array, the sum of the two codes' bounds on their distance from exact arithmetic.
    fn tolerances(&self, steps: Range<u64>) -> Vec<f64> {
        let [theirs, ours] = self.gains.each_ref().map(|gains| {
            steps.clone().fold(self.sizes.clone(), |sizes, step| {
                gains.propagate(&sizes, |field| gains.source_total(field, step))
            })
        });
        theirs.iter().zip(ours).map(|(theirs, ours)| (theirs.error + ours.error).0).collect()
    }

    /// The largest tolerance after `steps`, if that is under a hundredth of the values one step in.
    fn meaningful_tolerance(&self, steps: u64) -> Result<f64, Error> {
        let peaks = self.gains[1]
            .propagate(&self.sizes, |field| self.gains[1].source_total(field, 0))
            .into_iter()
            .map(|size| size.peak);
        let scale = peaks.fold(Up(0.0), |a, b| if a > b { a } else { b }).0;
        let tolerance = self.tolerances(0..steps).into_iter().fold(0.0, Real::louder);
        if tolerance <= scale / 100.0 {
            return Ok(tolerance);
        }
        Err(Error::Usage(format!(
            "after {steps} steps the bound on rounding is {tolerance:.1e} for values of {scale:.1e}, \
             so the check could not fail; check fewer steps, on finite values that are not all zero"
        )))
    }

    fn copies(&self, arrays: &[ArrayView3<'_, T>]) -> Vec<Grid<T>> {
        arrays.iter().map(|array| to_grid(array.view(), self.shape)).collect()
    }
}

/// The cells of one array that differ, by the first of them.
#[derive(Clone)]
struct Difference {
    array: usize,
    cell: [usize; 3],
    expected: f64,
    cells: usize,
    region: [Range<usize>; 3],
}

impl Difference {
    fn joined(self, later: Self) -> Self {
        let region = from_fn(|axis| spanning(&self.region[axis], &later.region[axis]));
        Self { cells: self.cells + later.cells, region, ..self }
    }
}

#[derive(Clone)]
struct Comparison<'a, 'v, T> {
    found: &'a [ArrayView3<'v, T>],
    within: &'a Cells,
    tolerances: &'a [f64],
    /// One for each patch that has any.
    differences: Vec<Difference>,
}

impl<T: Real> Visitor<T> for Comparison<'_, '_, T> {
    fn visit(&mut self, Patch { array, origin, values }: Patch<'_, T>) {
        let own = Cells::of(from_fn(|axis| origin[axis]..origin[axis] + values.shape()[axis]));
        let found = own.cut(self.found[array].view());
        let tolerance = self.tolerances[array];
        // Where the stencil itself overflows, it gives no value to compare with.
        let agree = |expected: &T, found: &T| {
            ((expected.widen() - found.widen()).abs() <= tolerance)
                | !(expected.is_finite() & tolerance.is_finite())
        };
        if Zip::from(&values).and(&found).fold(true, |all, a, b| all & agree(a, b)) {
            return;
        }
        let wrong = values.indexed_iter().filter(|(at, expected)| !agree(expected, &found[*at]));
        let wrong = wrong
            .map(|((z, y, x), expected)| ([origin[0] + z, origin[1] + y, origin[2] + x], expected));
        let wrong = wrong.filter(|(cell, _)| self.within.contains(cell.map(usize::cast_signed)));
        let differences = wrong.map(|(cell, expected)| Difference {
            array,
            cell,
            expected: expected.widen(),
            cells: 1,
            region: cell.map(|c| c..c + 1),
        });
        self.differences.extend(differences.reduce(Difference::joined));
    }
}
