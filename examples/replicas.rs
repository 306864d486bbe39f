//! Nonlinear diffusion on a ring of ranks, each with replicas. With the feature `mpi`:
//!
//! `stencilguard mpirun -n 4 --replicas 3 -- target/release/examples/replicas`

use stencilguard::redundancy::{Communicator, Error};

const CELLS: usize = 100;

fn main() -> Result<(), Error> {
    let world = Communicator::from_env()?;
    let (rank, size) = (world.rank(), world.size());
    let (previous, next) = ((rank + size - 1) % size, (rank + 1) % size);
    let mut cells: Vec<_> = (0..CELLS).map(|i| ((rank * CELLS + i) as f64).sin() + 1.0).collect();

    let (mut steps, mut change) = (0, f64::INFINITY);
    while change > 1e-4 {
        let halos = [world.start_receive(previous, 0), world.start_receive(next, 1)];
        world.send(next, 0, &cells[CELLS - 1..]);
        world.send(previous, 1, &cells[..1]);
        let [left, right] = halos.map(|halo| halo.wait::<f64>());
        let padded = [left?.values, cells.clone(), right?.values].concat();

        let mut own_change = 0.0_f64;
        for (cell, u) in cells.iter_mut().zip(padded.windows(3)) {
            let flow = 0.1 * (u[0].powi(2) - 2.0 * u[1].powi(2) + u[2].powi(2));
            (*cell, own_change) = (*cell + flow, own_change.max(flow.abs()));
        }
        (steps, change) = (steps + 1, world.all_reduce(&[own_change], f64::max)?[0]);
    }

    world.compare(&mut cells)?;
    if rank == 0 {
        println!("settled after {steps} steps, with {:.12} in the first cell", cells[0]);
    }
    world.finish().map(drop)
}
