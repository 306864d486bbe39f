//! `check_kernel` on a time-tiled heat kernel: on its mutants, and on its correct variants.

use std::ops::Range;

use fpdetect::{Error, check_kernel};
use itertools::iproduct;
use ndarray::{Array2, s};
use rand::prelude::*;
use rand_chacha::ChaCha8Rng;
use stencils::{Boundary, Stencil};

const SHAPE: [usize; 2] = [19, 23];
const STEPS: u64 = 12;
const RATE: f64 = 0.2;
const NEIGHBOURS: [[isize; 2]; 4] = [[-1, 0], [1, 0], [0, -1], [0, 1]];

#[derive(Clone, Copy, Debug)]
enum Form {
    AsWritten,
    Reversed,
    Factored,
    MultipliedOut,
    Fused,
}

/// A `side` is an index into [`NEIGHBOURS`].
#[derive(Clone, Copy, Debug, PartialEq)]
enum Bug {
    /// The loop over cells stops one short of a wall, or runs onto it.
    WallBound {
        side: usize,
        by: isize,
    },
    /// A tile's last row or column is not written back.
    TileBound {
        axis: usize,
    },
    /// The halo is one cell too thin for the tile's depth.
    ThinHalo {
        side: usize,
    },
    /// The halo is copied from the grid as it was one pass earlier.
    StaleHalo {
        side: usize,
    },
    /// A last pass that is shorter than the others takes the full depth.
    FullLastPass,
    Offset {
        side: usize,
        by: [isize; 2],
    },
    Weight {
        side: usize,
        by: f64,
    },
    /// Cells are overwritten as the loop goes.
    InPlace {
        backwards: bool,
    },
    /// The loop over tiles writes into the grid that later tiles read.
    TilesInPlace,
}

/// Takes each tile with its halo through `depth` steps before it goes on to the next.
#[derive(Clone, Copy, Debug)]
struct Kernel {
    tile: [usize; 2],
    depth: usize,
    form: Form,
    backwards: bool,
    bug: Option<Bug>,
}

impl Kernel {
    fn advance(&self, u: &mut Array2<f64>, steps: Range<u64>) {
        let mut older = u.clone();
        for start in steps.clone().step_by(self.depth) {
            let left =
                if self.has(Bug::FullLastPass) { usize::MAX } else { (steps.end - start) as usize };
            let old = u.clone();
            let [rows, columns] = [0, 1].map(|axis| (0..SHAPE[axis]).step_by(self.tile[axis]));
            for (y, x) in iproduct!(rows, columns) {
                let source = if self.has(Bug::TilesInPlace) { &u.clone() } else { &old };
                self.advance_tile([y, x], self.depth.min(left), [source, &older], u);
            }
            older = old;
        }
    }

    fn advance_tile(
        &self,
        corner: [usize; 2],
        depth: usize,
        [old, older]: [&Array2<f64>; 2],
        new: &mut Array2<f64>,
    ) {
        let own = [0, 1].map(|axis| corner[axis]..SHAPE[axis].min(corner[axis] + self.tile[axis]));
        let halo = |side| depth - usize::from(self.has(Bug::ThinHalo { side }));
        let [rows, columns] = [0, 1].map(|axis| {
            own[axis].start.saturating_sub(halo(2 * axis))
                ..SHAPE[axis].min(own[axis].end + halo(2 * axis + 1))
        });
        let mut local = Array2::zeros(SHAPE);
        let mut cells: Vec<_> = iproduct!(rows, columns).map(<[usize; 2]>::from).collect();
        for &[y, x] in &cells {
            let beyond = [y < own[0].start, y >= own[0].end, x < own[1].start, x >= own[1].end];
            let is_stale = (0..4).any(|side| beyond[side] && self.has(Bug::StaleHalo { side }));
            local[[y, x]] = if is_stale { older[[y, x]] } else { old[[y, x]] };
        }
        cells.retain(|&cell| self.updates(cell));
        if self.backwards || self.has(Bug::InPlace { backwards: true }) {
            cells.reverse();
        }
        // The halo goes bad from its rim inwards, one cell per step, and just spares the tile.
        for _ in 0..depth {
            let before = local.clone();
            for &cell in &cells {
                let is_in_place = matches!(self.bug, Some(Bug::InPlace { .. }));
                local[cell] = self.update(if is_in_place { &local } else { &before }, cell);
            }
        }
        let [rows, columns] = [0, 1].map(|axis| {
            own[axis].start..own[axis].end - usize::from(self.has(Bug::TileBound { axis }))
        });
        let written = s![rows, columns];
        new.slice_mut(written).assign(&local.slice(written));
    }

    fn updates(&self, [y, x]: [usize; 2]) -> bool {
        let from_wall = [y, SHAPE[0] - 1 - y, x, SHAPE[1] - 1 - x];
        (0..4).all(|wall| match self.bug {
            Some(Bug::WallBound { side, by }) if side == wall => from_wall[wall] as isize > by,
            _ => from_wall[wall] > 0,
        })
    }

    fn update(&self, u: &Array2<f64>, cell: [usize; 2]) -> f64 {
        let [a, b, c, d] = [0, 1, 2, 3].map(|neighbour| {
            let (shift, factor) = match self.bug {
                Some(Bug::Offset { side, by }) if side == neighbour => (by, 1.0),
                Some(Bug::Weight { side, by }) if side == neighbour => ([0, 0], 1.0 + by),
                _ => ([0, 0], 1.0),
            };
            let at = [0, 1].map(|axis| {
                cell[axis].wrapping_add_signed(NEIGHBOURS[neighbour][axis] + shift[axis])
            });
            factor * u.get(at).unwrap_or(&0.0)
        });
        let (own, kept) = (u[cell], 1.0 - 4.0 * RATE);
        match self.form {
            Form::AsWritten => own + RATE * (a + b + c + d - 4.0 * own),
            Form::Reversed => RATE * (-4.0 * own + d + c + b + a) + own,
            Form::Factored => kept * own + RATE * ((a + b) + (c + d)),
            Form::MultipliedOut => {
                own + RATE * a + RATE * b - 4.0 * RATE * own + RATE * c + RATE * d
            }
            Form::Fused => [a, b, c, d].iter().fold(kept * own, |sum, v| RATE.mul_add(*v, sum)),
        }
    }

    fn has(&self, bug: Bug) -> bool {
        self.bug == Some(bug)
    }
}

fn bugs() -> Vec<Bug> {
    let mut bugs = vec![Bug::FullLastPass, Bug::TilesInPlace];
    bugs.extend([0, 1].map(|axis| Bug::TileBound { axis }));
    bugs.extend([false, true].map(|backwards| Bug::InPlace { backwards }));
    for side in 0..4 {
        bugs.extend([Bug::ThinHalo { side }, Bug::StaleHalo { side }]);
        bugs.extend([-1, 1].map(|by| Bug::WallBound { side, by }));
        bugs.extend(NEIGHBOURS.map(|by| Bug::Offset { side, by }));
        bugs.extend([-2.0, -1.0, 1e-3, 1e-7, 1e-11].map(|by| Bug::Weight { side, by }));
    }
    bugs
}

fn noise() -> Array2<f64> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    Array2::from_shape_simple_fn(SHAPE, || rng.random_range(-1.0..1.0))
}

fn check(kernel: &Kernel, steps: u64) -> Result<f64, Error> {
    let heat = Stencil::parse("u + 0.2*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)").unwrap();
    check_kernel(&heat.with_boundary(Boundary::Fixed), &noise(), steps, |u, steps| {
        kernel.advance(u, steps)
    })
}

/// The first step and cell at which `kernel` is farther from a plain loop than that step's tolerance.
fn first_difference(kernel: &Kernel, tolerances: &[f64]) -> Option<(u64, Vec<usize>)> {
    let mut plain = noise();
    (1..).zip(tolerances).find_map(|(steps, &tolerance)| {
        let old = plain.clone();
        for (y, x) in iproduct!(1..SHAPE[0] - 1, 1..SHAPE[1] - 1) {
            let around = old[[y - 1, x]] + old[[y + 1, x]] + old[[y, x - 1]] + old[[y, x + 1]];
            plain[[y, x]] += RATE * (around - 4.0 * old[[y, x]]);
        }
        let mut tiled = noise();
        kernel.advance(&mut tiled, 0..steps);
        let wrong =
            tiled.indexed_iter().find(|(cell, value)| (*value - plain[*cell]).abs() > tolerance);
        wrong.map(|((y, x), _)| (steps, vec![y, x]))
    })
}

#[test]
fn every_mutant_that_differs_is_caught_at_its_first_step_and_cell() {
    let correct =
        Kernel { tile: SHAPE, depth: 1, form: Form::AsWritten, backwards: false, bug: None };
    let tolerances: Vec<_> = (1..=STEPS).map(|steps| check(&correct, steps).unwrap()).collect();
    assert!(tolerances.iter().all(|&tolerance| tolerance < 1e-12), "{tolerances:?}");
    let tilings = [([8, 8], 1), ([5, 7], 3), ([4, 23], 4), ([19, 6], 5), ([19, 23], 2)];
    let (mut caught, mut late, mut harmless) = (0, 0, 0);
    for ((tile, depth), bug) in iproduct!(tilings, bugs()) {
        let mutant = Kernel { tile, depth, bug: Some(bug), ..correct };
        let reported = match check(&mutant, STEPS) {
            Ok(_) => None,
            Err(Error::WrongKernel(found)) => Some((found.steps.end, found.cell)),
            Err(error) => panic!("{mutant:?}: {error}"),
        };
        assert_eq!(reported, first_difference(&mutant, &tolerances), "{mutant:?}");
        caught += usize::from(reported.is_some());
        harmless += usize::from(reported.is_none());
        late += usize::from(reported.is_some_and(|(step, _)| step > 1));
    }
    println!("{caught} caught, {late} of them after the first step; {harmless} change nothing");
    assert!(caught >= 200 && late >= 10, "{caught}, {late}");
}

#[test]
fn no_correct_variant_is_caught() {
    let tiles = [[1, 23], [3, 4], [5, 7], [8, 8], [19, 2], [32, 32]];
    let forms = [Form::AsWritten, Form::Reversed, Form::Factored, Form::MultipliedOut, Form::Fused];
    for (tile, depth, form, backwards) in iproduct!(tiles, [1, 2, 5, 12], forms, [false, true]) {
        let kernel = Kernel { tile, depth, form, backwards, bug: None };
        check(&kernel, STEPS).unwrap_or_else(|error| panic!("{kernel:?}: {error}"));
    }
}
