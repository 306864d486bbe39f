//! Cartesian topologies. Ranks keep their order, with the last axis fastest.

use crate::c::*;
use crate::entry::{Misuse, Outcome};
use crate::job::Job;

#[derive(Clone, Copy)]
struct Axis {
    length: Int,
    is_periodic: bool,
}

#[derive(Clone)]
pub struct Grid(Vec<Axis>);

impl Grid {
    fn coordinates(&self, mut rank: Int) -> Vec<Int> {
        let mut coordinates = vec![0; self.0.len()];
        for (coordinate, axis) in coordinates.iter_mut().zip(&self.0).rev() {
            (*coordinate, rank) = (rank % axis.length, rank / axis.length);
        }
        coordinates
    }

    /// None beyond a wall.
    fn rank(&self, coordinates: &[Int]) -> Option<Int> {
        self.0.iter().zip(coordinates).try_fold(0, |rank, (axis, &coordinate)| {
            let wrapped = coordinate.rem_euclid(axis.length);
            (axis.is_periodic || wrapped == coordinate).then_some(rank * axis.length + wrapped)
        })
    }
}

impl Job {
    /// The grid of `comm`, and this rank's coordinates in it.
    fn grid(&mut self, comm: Comm) -> Outcome<(Grid, Vec<Int>)> {
        let communicator = self.communicator(comm)?;
        let grid = communicator.grid.clone().ok_or(Misuse(ffi::MPI_ERR_TOPOLOGY))?;
        let own = grid.coordinates(communicator.group.rank() as Int);
        Ok((grid, own))
    }

    unsafe fn split_grid(&mut self, comm: Comm, colour: Option<u64>, grid: Grid) -> Outcome<Comm> {
        let group = self.communicator(comm)?.group.split(&mut self.node, colour, 0);
        self.register(group, Some(grid), comm)
    }
}

/// Writes as many `values` as there is `room` for.
unsafe fn fill(into: *mut Int, room: Int, values: impl IntoIterator<Item = Int>) {
    let places = array_mut(into, room.max(0) as usize).iter_mut();
    places.zip(values).for_each(|(place, value)| *place = value);
}

interpose!(
    fn MPI_Cart_create(
        job: &mut Job,
        comm: Comm,
        axes: Int,
        lengths: Ints,
        periods: Ints,
        _reorder: Int,
        new: *mut Comm,
    ) {
        let group = &job.communicator(comm)?.group;
        let axes = usize::try_from(axes).map_err(|_| Misuse(ffi::MPI_ERR_DIMS))?;
        let (lengths, periods) = (array(lengths, axes), array(periods, axes));
        let size =
            lengths.iter().try_fold(1_usize, |size, &n| size.checked_mul(n.try_into().ok()?));
        let size = size.filter(|size| (1..=group.size()).contains(size));
        let colour = (group.rank() < size.ok_or(Misuse(ffi::MPI_ERR_DIMS))?).then_some(0);
        let axis = |(&length, &period): (&Int, &Int)| Axis { length, is_periodic: period != 0 };
        *new =
            job.split_grid(comm, colour, Grid(lengths.iter().zip(periods).map(axis).collect()))?;
    }

    fn MPI_Cart_sub(job: &mut Job, comm: Comm, remains: Ints, new: *mut Comm) {
        let ((grid, mut corner), mut kept) = (job.grid(comm)?, Vec::new());
        for (index, _) in
            array(remains, corner.len()).iter().enumerate().filter(|flag| *flag.1 != 0)
        {
            corner[index] = 0;
            kept.push(grid.0[index]);
        }
        *new = job.split_grid(comm, grid.rank(&corner).map(|rank| rank as u64), Grid(kept))?;
    }

    fn MPI_Cart_get(
        job: &mut Job,
        comm: Comm,
        room: Int,
        lengths: *mut Int,
        periods: *mut Int,
        coordinates: *mut Int,
    ) {
        let (grid, own) = job.grid(comm)?;
        fill(lengths, room, grid.0.iter().map(|axis| axis.length));
        fill(periods, room, grid.0.iter().map(|axis| axis.is_periodic.into()));
        fill(coordinates, room, own);
    }

    fn MPI_Cartdim_get(job: &mut Job, comm: Comm, axes: *mut Int) {
        *axes = job.grid(comm)?.1.len() as Int;
    }

    fn MPI_Cart_coords(job: &mut Job, comm: Comm, rank: Int, room: Int, coordinates: *mut Int) {
        job.communicator(comm)?.check_rank(rank)?;
        fill(coordinates, room, job.grid(comm)?.0.coordinates(rank));
    }

    fn MPI_Cart_rank(job: &mut Job, comm: Comm, coordinates: Ints, rank: *mut Int) {
        let (grid, own) = job.grid(comm)?;
        *rank = grid.rank(array(coordinates, own.len())).ok_or(Misuse(ffi::MPI_ERR_ARG))?;
    }

    fn MPI_Cart_shift(
        job: &mut Job,
        comm: Comm,
        axis: Int,
        by: Int,
        source: *mut Int,
        target: *mut Int,
    ) {
        let (grid, own) = job.grid(comm)?;
        for (neighbour, by) in [(source, -by), (target, by)] {
            let mut coordinates = own.clone();
            *coordinates.get_mut(axis as usize).ok_or(Misuse(ffi::MPI_ERR_ARG))? += by;
            *neighbour = grid.rank(&coordinates).unwrap_or(ffi::RSMPI_PROC_NULL);
        }
    }

    fn MPI_Topo_test(job: &mut Job, comm: Comm, kind: *mut Int) {
        let is_grid = job.communicator(comm)?.grid.is_some();
        *kind = if is_grid { ffi::RSMPI_CART } else { ffi::RSMPI_UNDEFINED };
    }
);
