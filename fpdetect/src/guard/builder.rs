//! The choices that go into a [`Guard`].

use std::path::PathBuf;
use std::sync::Arc;

use ndarray::{CowArray, Dimension, IntoDimension};
use recovery::{Log, Recovery, Verdict};
use stencils::{Real, Shape, Stencil};

use super::Guard;
use super::data::{Data, Named};
use super::frame::{Frame, Order, require_axes};
use super::store::Store;
use super::test_data::read_test_data_setting;
use super::two_calls::CheckHistory;
use crate::detector::Detector;
use crate::part::{Part, Team};
use crate::plan::check_axes;
use crate::state::{check_sources, shape_of};
use crate::{Arithmetic, DataArray, Error, Plan, ProbeKind, Reduction, Request};

/// Sets up a [`Guard`]. The planner picks whatever is not asked for.
#[derive(Debug)]
#[must_use]
pub struct Builder<'a, T> {
    stencil: Stencil,
    lengths: Vec<usize>,
    ghosts: Vec<[usize; 2]>,
    order: Order,
    placement: Option<Placement>,
    request: Request,
    data: Vec<Named<'a, T>>,
    carried: Vec<String>,
    log: Option<PathBuf>,
}

impl<'a, T: Real> Guard<'a, T> {
    /// Starts a guard for `stencil` on arrays of shape `dim`.
    pub fn builder(stencil: &Stencil, dim: impl IntoDimension) -> Builder<'a, T> {
        Builder {
            stencil: stencil.clone(),
            lengths: dim.into_dimension().as_array_view().to_vec(),
            ghosts: Vec::new(),
            order: Order::RowMajor,
            placement: None,
            request: Request::default(),
            data: Vec::new(),
            carried: Vec::new(),
            log: None,
        }
    }
}

impl<'a, T: Real> Builder<'a, T> {
    /// The least number of guaranteed bits.
    pub fn bits(mut self, bits: i32) -> Self {
        self.request.bits = Some(bits);
        self
    }

    /// The least share of cells and steps on which they hold.
    pub fn coverage(mut self, share: f64) -> Self {
        self.request.coverage = Some(share);
        self
    }

    /// The steps that a probe looks ahead.
    pub fn lookahead(mut self, steps: u64) -> Self {
        self.request.lookahead = Some(steps);
        self
    }

    /// The shape of the probes.
    pub fn probes(mut self, kind: ProbeKind) -> Self {
        self.request.probes = kind;
        self
    }

    /// Whether the windows of point probes overlap in time, which only [`Guard::run`] can do.
    pub fn overlap(mut self, overlap: bool) -> Self {
        self.request.overlap = Some(overlap);
        self
    }

    /// How long the run will be, so that a short one gets a plan that it can afford.
    pub fn steps(mut self, steps: u64) -> Self {
        self.request.steps = Some(steps);
        self
    }

    /// Ends a window at each multiple of `steps`, for output at those steps.
    pub fn window_ends_every(mut self, steps: u64) -> Self {
        self.request.every = Some(steps);
        self
    }

    /// The relative error that the loop's constants may have, if it rounds them. It costs bits.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.request.arithmetic = Arithmetic::Any { tolerance };
        self
    }

    /// Whether [`Guard::run`] replays a window whose rounding is unusual. It does by default.
    pub fn tripwire(mut self, on: bool) -> Self {
        self.request.tripwire = on;
        self
    }

    /// The source or coefficient that the stencil calls `name`: a view, or an array to keep.
    ///
    /// The guard forms functions of it, such as `c^2` or `c[1,0]`, in arrays of its own. A read
    /// outside the grid follows the boundaries of the first field.
    ///
    /// Every window checks that the array is unchanged. The guard repairs one that it keeps, and
    /// fails with the name and the index if a view has changed.
    pub fn data<D: Dimension>(self, name: &str, array: impl Into<CowArray<'a, T, D>>) -> Self {
        self.data_array(name, array.into().into_dyn().into())
    }

    /// Like [`data`](Self::data), for an array that another language owns.
    pub fn data_array(mut self, name: &str, array: DataArray<'a, T>) -> Self {
        self.data.retain(|(known, _)| known != name);
        self.data.push((name.into(), array));
        self
    }

    /// Rolls the state's array `name` back with the fields, so that what the loop adds to it is not
    /// added twice by a replay. It may have any shape. The guard checks it between windows, but
    /// cannot tell a fault within one from what the loop writes.
    pub fn roll_back(mut self, name: &str) -> Self {
        self.carried.push(name.into());
        self
    }

    /// The arrays of the state have so many more cells before and after each axis. They are rolled
    /// back with the state, and are not checked. Arrays of data may have them too.
    pub fn ghosts(mut self, per_axis: &[[usize; 2]]) -> Self {
        self.ghosts = per_axis.into();
        self
    }

    /// The first axis is the contiguous one, as in Fortran. This changes no meaning; without it,
    /// such arrays are read several times more slowly.
    pub fn column_major(mut self) -> Self {
        self.order = Order::ColumnMajor;
        self
    }

    /// The arrays are one rank's part of a grid of shape `whole`, whose cell `offset` is their
    /// first that is no ghost. The stencil's walls, indices and points are those of the whole.
    ///
    /// `all_reduce` combines the values of all ranks in place, as `MPI_Allreduce` does. It is called
    /// a few times per window, on the thread that calls the guard. All ranks must make the same
    /// calls of the guard, and they pass or repeat each window together.
    ///
    /// The probes span the cuts, so the guarantee is that of the whole grid, on every cell that a
    /// rank owns. Beyond diffusions, each rank holds the data and the tables of the whole grid.
    pub fn part(
        mut self,
        whole: &[usize],
        offset: &[usize],
        all_reduce: impl Fn(&mut [i64], Reduction) + Send + Sync + 'static,
    ) -> Self {
        let team = Team(Arc::new(all_reduce));
        self.placement = Some(Placement { whole: whole.into(), offset: offset.into(), team });
        self
    }

    /// Appends each detection to the file at `path`, as a line of JSON. A write error does not
    /// interrupt a run: see [`Guard::check_log`].
    pub fn log(mut self, path: impl Into<PathBuf>) -> Self {
        self.log = Some(path.into());
        self
    }

    /// Plans the probes and builds their tables.
    ///
    /// # Errors
    /// If an argument is wrong, the guard cannot take the stencil, or it cannot give the guarantee.
    pub fn build(mut self) -> Result<Guard<'a, T>, Error> {
        let (frame, part, arrays, recovery) = self.prepare()?;
        let uses_test_data = Part::share(part.as_deref(), read_test_data_setting())?;
        if let Some(part) = &part {
            part.team.require_same("STENCILGUARD_SELF_CHECK", &uses_test_data)?;
        }
        let order = frame.order;
        let shape = part.as_ref().map_or(order.turn_shape(frame.own), |part| part.whole);
        check_axes(&self.stencil, order.turn_shape(shape))?;
        check_sources(&self.stencil, order.turn_shape(shape))?;
        let mut data = Data::new(
            &mut self.stencil,
            self.request.arithmetic,
            frame.clone(),
            part.clone(),
            arrays,
        )?;
        let stencil = order.turn_stencil(&self.stencil);
        let mut repairs = Vec::new();
        let plan = loop {
            let plan =
                Plan::for_part(&stencil, shape, &data.views(), self.request.clone(), part.clone());
            // A plan, or a failure to make one, counts only if the data were intact throughout.
            let Verdict::Corrupt(found) = data.check_all(&(0..0)) else { break plan? };
            data.repair(&(0..0))?;
            repairs.push(found);
        };
        let store = Store::new(&self.stencil, frame, part, data, self.carried);
        let mut detector = Detector::new(plan);
        detector.order = order;
        let (history, loop_is_proven) = (CheckHistory::default(), false);
        let mut guard = Guard {
            detector,
            store,
            recovery,
            loop_is_proven,
            uses_test_data,
            history,
            initial_checksums: None,
            repairs: Vec::new(),
        };
        repairs.into_iter().for_each(|found| guard.record_repair(found));
        Ok(guard)
    }

    /// Checks all that may be wrong on one rank alone, and that the ranks fit together.
    fn prepare(&mut self) -> Result<Prepared<'a, T>, Error> {
        let own = self.prepare_own();
        let Some(Placement { team, whole, .. }) = &self.placement else { return own };
        let (frame, part, arrays, recovery) = team.share(own)?;
        let names: Vec<_> = arrays.iter().map(|(name, _)| name).collect();
        team.require_same("the shape of the whole grid", whole)?;
        team.require_same("the stencil or its data", &(&self.stencil, names))?;
        let settings = (&self.request, recovery.observe, frame.order, T::PRECISION);
        team.require_same("the guard's settings, or the arrays' type or order", &settings)?;
        part.iter().try_for_each(|part| part.require_tiling())?;
        Ok((frame, part, arrays, recovery))
    }

    fn prepare_own(&mut self) -> Result<Prepared<'a, T>, Error> {
        let frame = Frame::new(&self.lengths, &self.ghosts, self.order)?;
        let part = self.placement.as_ref().map(|placement| placement.part(&frame)).transpose()?;
        let crop = |(name, array): Named<'a, T>| {
            let own = frame.data(&name, array.values);
            own.map(|values| (name, DataArray { values, ..array }))
        };
        let arrays = self.data.drain(..).map(crop).collect::<Result<_, _>>()?;
        let log = self.log.as_deref().map(Log::open).transpose()?;
        Ok((frame, part.map(Arc::new), arrays, Recovery { log, ..Recovery::from_env()? }))
    }
}

type Prepared<'a, T> = (Frame, Option<Arc<Part>>, Vec<Named<'a, T>>, Recovery);

/// The arguments of [`Builder::part`].
#[derive(Debug)]
struct Placement {
    whole: Vec<usize>,
    offset: Vec<usize>,
    team: Team,
}

impl Placement {
    fn part(&self, &Frame { order, own, .. }: &Frame) -> Result<Part, Error> {
        let Self { whole, offset, team } = self;
        require_axes("whole", whole.len(), own)?;
        require_axes("offset", offset.len(), own)?;
        let fits =
            |(axis, length): (usize, usize)| offset[axis].saturating_add(length) <= whole[axis];
        if !own.to_vec().into_iter().enumerate().all(fits) {
            return Err(Error::Usage(format!(
                "{own} cells at `offset` {offset:?} reach beyond the whole grid of {whole:?}; \
                 offsets count from 0"
            )));
        }
        Ok(Part {
            team: team.clone(),
            whole: order.turn_shape(shape_of(whole)?),
            shape: order.turn_shape(own),
            offset: order.turn(Shape::embed(offset, 0)),
        })
    }
}
