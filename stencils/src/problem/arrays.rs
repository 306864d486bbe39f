//! Makes the grids that a problem starts from.

use rayon::prelude::*;

use super::fields::{FieldEntry, Start};
use super::{Problem, ProblemError};
use crate::expression::{Expr, Operand, Operands, Refusal, Span};
use crate::{Cells, Emitter, Grid, Input, Real, Selection, get_available_memory_per_process};

/// The grids that a run starts from.
#[derive(Debug)]
pub struct Arrays<T> {
    /// One for each of [`Stencil::state`](crate::Stencil::state).
    pub state: Vec<Grid<T>>,
    /// One for each of [`Stencil::data`](crate::Stencil::data).
    pub data: Vec<Grid<T>>,
}

impl Problem {
    /// Refuses the problem if `bytes` more do not fit in the memory that is available now.
    pub fn check_fits(&self, bytes: u64) -> Result<(), ProblemError> {
        self.check_fits_per_process(bytes, 1)
    }

    /// Rejects the problem unless each of `process_count` processes on this host can allocate `bytes`.
    pub fn check_fits_per_process(
        &self,
        bytes: u64,
        process_count: usize,
    ) -> Result<(), ProblemError> {
        let available = get_available_memory_per_process(process_count);
        let Some(available) = available.filter(|&available| bytes > available) else {
            return Ok(());
        };
        let gib = |bytes| bytes as f64 / f64::from(1 << 30);
        let (cause, remedy) = match self.size {
            Some(size) => (format!("with --size {size}, "), "use a smaller --size"),
            None => (String::new(), "use a smaller shape"),
        };
        let traces = if self.receivers.is_empty() { "" } else { " with its receivers" };
        let processes = match process_count {
            1 => String::new(),
            _ => format!(" in each of {process_count} processes"),
        };
        let message = format!(
            "{cause}a grid of {}{traces} needs {:.2} GiB of memory{processes}, and {:.2} GiB is available",
            self.shape,
            gib(bytes),
            gib(available)
        );
        Err(self.source.error(Refusal::new(&self.shape_span, message, remedy)))
    }

    /// Evaluates the expressions and reads the data files. Every value is finite in `T`.
    pub fn arrays<T: Real>(&self) -> Result<Arrays<T>, ProblemError> {
        self.arrays_of(&Selection::all(self.shape))
    }

    /// The same for some `cells`, in memory that goes by their number.
    pub fn arrays_of<T: Real>(&self, cells: &Selection) -> Result<Arrays<T>, ProblemError> {
        let with_previous = self.fields_with_previous_level();
        let derived = self.recipes.iter().filter(|recipe| recipe.plain_array().is_none());
        let grids = self.fields.len() + derived.count() + with_previous.len();
        let mut fields = self.no_fields(cells, &self.recipes);
        fields.make(&Vec::from_iter(&self.fields), grids)?;
        let derived = (0..self.recipes.len()).map(|array| fields.derived(array));
        let derived = derived.collect::<Result<Vec<_>, _>>()?;
        // A field that only fed derived arrays makes room for the previous levels.
        fields.grids.retain(|(field, _)| self.outlives_derived_arrays(field));
        let previous = with_previous.into_iter().map(|field| fields.previous(field));
        let previous = previous.collect::<Result<Vec<_>, _>>()?;

        let data = derived.into_iter().zip(&self.stencil.data);
        let data =
            data.map(|(grid, array)| grid.unwrap_or_else(|| fields.take(&array.name))).collect();
        let current = self.stencil.fields.iter().map(|field| fields.take(&field.name));
        let state = current.chain(previous).collect();
        Ok(Arrays { state: fields.cropped(state), data: fields.cropped(data) })
    }

    /// Multiplies the weights of each source's emitters by its scale at their cells.
    ///
    /// The fields that the scales need are made for this and dropped, so that a problem never has
    /// a stencil whose sources are unfinished.
    pub(super) fn apply_scales<T: Real>(
        &self,
        sources: &mut [(Expr, Vec<Emitter>)],
    ) -> Result<(), ProblemError> {
        let mut needed: Vec<_> = sources.iter().flat_map(|(scale, _)| scale.arrays()).collect();
        for field in self.fields.iter().rev() {
            if let Start::Formula(expr, _) = &field.initial
                && needed.contains(&field.name.as_str())
            {
                needed.extend(expr.arrays());
            }
        }
        let needed: Vec<_> = self.fields.iter().filter(|f| needed.contains(&&*f.name)).collect();
        let emitters = sources.iter().flat_map(|(_, emitters)| emitters);
        let cells = emitters.map(|emitter| Cells::of(emitter.cell.map(|index| index..index + 1)));
        let Some(hull) = cells.reduce(|hull, cell| hull.hull(&cell)) else { return Ok(()) };
        let cells = Selection::of(self.shape, &hull);
        let mut fields = self.no_fields::<T>(&cells, sources.iter().map(|(scale, _)| scale));
        fields.make(&needed, needed.len())?;
        let operands = fields.operands();
        for (scale, emitters) in sources {
            emitters.iter_mut().for_each(|e| e.weight *= scale.value_at(e.cell, 0, &operands));
        }
        Ok(())
    }

    /// Ready to make fields that are right at the `wanted` cells, and wherever the `readers` read
    /// them from there.
    fn no_fields<'a, 'e, T>(
        &'a self,
        wanted: &'a Selection,
        readers: impl IntoIterator<Item = &'e Expr, IntoIter: Clone>,
    ) -> Fields<'a, T> {
        let readers = readers.into_iter();
        let margin = std::array::from_fn(|axis| {
            let starts =
                self.fields.iter().flat_map(|field| field.previous.iter().chain([&field.initial]));
            let radii = starts.map(|start| match start {
                Start::Formula(expr, _) => expr.radius(axis),
                Start::File(_) => 0,
            });
            radii.sum::<usize>() + readers.clone().map(|expr| expr.radius(axis)).fold(0, usize::max)
        });
        Fields { problem: self, wanted, held: wanted.widened(margin, [true; 3]), grids: Vec::new() }
    }

    fn fields_with_previous_level(&self) -> Vec<&FieldEntry> {
        let state = self.stencil.state();
        let updated = self.fields.iter().filter(|field| field.update.is_some()).enumerate();
        updated
            .filter_map(|(index, field)| state.contains(&Input::Previous(index)).then_some(field))
            .collect()
    }

    fn outlives_derived_arrays(&self, field: &FieldEntry) -> bool {
        let reads = |other: &FieldEntry| matches!(&other.previous, Some(Start::Formula(expr, _)) if expr.reads(&field.name));
        field.update.is_some()
            || self.recipes.iter().any(|recipe| recipe.plain_array() == Some(&field.name))
            || self.fields.iter().any(reads)
    }

    /// Where the first update that reads this array of the stencil's data stands.
    fn update_reading(&self, array: usize) -> Span {
        let spans = self.fields.iter().filter_map(|field| field.update.clone());
        let mut updates = self.stencil.fields.iter().zip(spans);
        let reader = updates.find(|(field, _)| {
            field.terms.iter().any(|term| {
                term.coefficient == Some(array)
                    || term.taps.iter().any(|tap| tap.input == Input::Data(array))
            })
        });
        reader.map(|(_, span)| span).unwrap_or_default()
    }
}

/// The initial values of the fields that have been made so far.
struct Fields<'a, T> {
    problem: &'a Problem,
    wanted: &'a Selection,
    /// Those cells and a margin, which they read and whose values may be wrong.
    held: Selection,
    grids: Vec<(&'a FieldEntry, Grid<T>)>,
}

impl<'a, T: Real> Fields<'a, T> {
    /// Makes these `fields`, once it is clear that so many `grids` fit in memory.
    fn make(&mut self, fields: &[&'a FieldEntry], grids: usize) -> Result<(), ProblemError> {
        let bytes = (self.held.shape().cells() * size_of::<T>()) as u64;
        self.problem.check_fits(bytes.saturating_mul(grids as u64))?;
        for &field in fields {
            let grid = self.start(&field.initial, &field.name)?;
            self.grids.push((field, grid));
        }
        Ok(())
    }

    /// The `grids` without their margin.
    fn cropped(&self, grids: Vec<Grid<T>>) -> Vec<Grid<T>> {
        if self.held == *self.wanted {
            return grids;
        }
        let crop = |wide: Grid<T>| {
            let mut grid = Grid::zeros(self.wanted.shape());
            for (cells, local) in self.wanted.boxes() {
                self.held.local_box(&cells).cut(wide.view()).assign_to(local.cut(grid.view_mut()));
            }
            grid
        };
        grids.into_iter().map(crop).collect()
    }

    fn start(&self, start: &Start, name: &str) -> Result<Grid<T>, ProblemError> {
        match start {
            Start::Formula(expr, span) => self.evaluate(expr, name, || span.clone()),
            Start::File(file) => file.read_cells(&self.held, &self.problem.source),
        }
    }

    /// `None` for an array that is a field itself, and needs no copy.
    fn derived(&self, array: usize) -> Result<Option<Grid<T>>, ProblemError> {
        let Problem { recipes, stencil, .. } = self.problem;
        if recipes[array].plain_array().is_some() {
            return Ok(None);
        }
        let span = || self.problem.update_reading(array);
        self.evaluate(&recipes[array], &stencil.data[array].name, span).map(Some)
    }

    fn previous(&self, field: &FieldEntry) -> Result<Grid<T>, ProblemError> {
        match &field.previous {
            Some(start) => self.start(start, &format!("prev.{}", field.name)),
            None => Ok(self.grids[self.position(&field.name)].1.clone()),
        }
    }

    fn evaluate(
        &self,
        expr: &Expr,
        name: &str,
        span: impl FnOnce() -> Span,
    ) -> Result<Grid<T>, ProblemError> {
        let grid = expr.values(&self.held, &self.operands());
        let Some(fault) = first_non_finite(&grid, &self.held, self.wanted) else { return Ok(grid) };
        let remedy =
            "look for a division by zero, an overflow, or a root or logarithm of a negative number";
        Err(self.problem.source.error(Refusal::new(&span(), format!("`{name}` {fault}"), remedy)))
    }

    fn operands(&self) -> Operands<'_, T> {
        let operands = self.grids.iter().map(|(FieldEntry { name, boundaries, .. }, grid)| {
            (&**name, Operand { grid: grid.view(), held: &self.held, boundaries: *boundaries })
        });
        operands.collect()
    }

    fn take(&mut self, name: &str) -> Grid<T> {
        self.grids.remove(self.position(name)).1
    }

    fn position(&self, name: &str) -> usize {
        self.grids.iter().position(|(field, _)| field.name == name).expect("a field still in use")
    }
}

/// The end of a sentence that names the first `wanted` cell whose value is not finite.
pub(super) fn first_non_finite<T: Real>(
    grid: &Grid<T>,
    held: &Selection,
    wanted: &Selection,
) -> Option<String> {
    const CHUNK: usize = 1 << 14;
    let cell_at = |index| held.global(grid.shape().cell(index));
    let is_wild = |&(index, value): &(usize, &T)| {
        !value.widen().is_finite() && wanted.local(cell_at(index)).is_some()
    };
    let index = grid
        .par_chunks(CHUNK)
        .enumerate()
        .find_map_first(|(chunk, values)| Some((chunk * CHUNK..).zip(values).find(is_wild)?.0))?;
    let cell = grid.shape().project(&cell_at(index));
    Some(format!(
        "is not finite at cell {cell:?}: it is {} in {}",
        grid[index].widen(),
        T::PRECISION
    ))
}
