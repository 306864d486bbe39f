//! Heat on a plate, by loops whose addresses are relativized.
//!
//! `addresses [rows|tiles|cells|gather|box] [chain|plain] [SIZE] [STEPS]` prints a digest of the result, or
//! exits with code 3 at a wrong address. Each loop is written once, for both kinds of addressing.

use std::array::from_fn;
use std::hash::{DefaultHasher, Hasher};
use std::process::ExitCode;

use stencilguard::failamp::{AddressFault, Addressing, Chain, Plain, from_fn_unrolled};
use stencilguard::ndarray::Array2;

/// The cells that are computed side by side. The plate's inner width is a multiple of it.
const LANES: usize = 8;
const STAR: [[isize; 2]; 5] = [[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]];

fn update<const N: usize>([centre, north, south, west, east]: [[f64; N]; 5]) -> [f64; N] {
    from_fn(|x| 0.2 * (centre[x] + north[x] + south[x] + west[x] + east[x]))
}

/// A cursor for each tap, which is the fastest way.
#[inline(never)]
fn sweep_rows<A: Addressing>(old: &Array2<f64>, new: &mut Array2<f64>) -> Result<(), AddressFault> {
    let side = old.ncols();
    let (old, new) = (old.as_slice().unwrap(), new.as_slice_mut().unwrap());
    A::checked(|addressing| {
        for first in (1..side - 1).map(|row| row * side + 1) {
            let row = |start: usize| addressing.reader(&old[start..][..side - 2]);
            let (mut north, mut south) = (row(first - side), row(first + side));
            let (mut west, mut centre, mut east) = (row(first - 1), row(first), row(first + 1));
            let mut results = addressing.writer(&mut new[first..][..side - 2]);
            for _ in 0..(side - 2) / LANES {
                results.put_block::<LANES>(update([
                    centre.next_block(),
                    north.next_block(),
                    south.next_block(),
                    west.next_block(),
                    east.next_block(),
                ]));
            }
        }
    })
}

/// Neighbourhoods by index, in any order.
#[inline(never)]
fn sweep_tiles<A: Addressing>(
    old: &Array2<f64>,
    new: &mut Array2<f64>,
) -> Result<(), AddressFault> {
    const TILE: usize = 16;
    let end = old.ncols() - 1;
    A::checked(|addressing| {
        let (old, mut new) = (addressing.view(old), addressing.view_mut(new));
        for top in (1..end).step_by(TILE) {
            for left in (1..end).step_by(TILE) {
                for row in top..end.min(top + TILE) {
                    for column in (left..end.min(left + TILE)).step_by(LANES) {
                        let around = old.neighbourhood::<LANES, _>([row, column], STAR);
                        new.set_block([row, column], update(around));
                    }
                }
            }
        }
    })
}

/// One cell at a time, down the columns.
#[inline(never)]
fn sweep_cells<A: Addressing>(
    old: &Array2<f64>,
    new: &mut Array2<f64>,
) -> Result<(), AddressFault> {
    let end = old.ncols() - 1;
    A::checked(|addressing| {
        let (old, mut new) =
            (addressing.view(old.t()), addressing.view_mut(new.view_mut().reversed_axes()));
        for i in 1..end {
            for j in 1..end {
                let around = [[i, j], [i, j - 1], [i, j + 1], [i - 1, j], [i + 1, j]];
                let values = from_fn_unrolled(
                    #[inline(always)]
                    |tap| [old.get(around[tap])],
                );
                new.set([i, j], update(values)[0]);
            }
        }
    })
}

/// Through a list of each cell's neighbours, as on an unstructured mesh.
#[inline(never)]
fn sweep_gather<A: Addressing>(
    stars: &[[u32; 5]],
    old: &Array2<f64>,
    new: &mut Array2<f64>,
) -> Result<(), AddressFault> {
    A::checked(|addressing| {
        let old = addressing.view(old.as_slice().unwrap());
        let mut new = addressing.view_mut(new.as_slice_mut().unwrap());
        for star in stars {
            let star = addressing.load(star);
            new.scatter([star[0]], update(old.gather(star).map(|value| [value])), |_, new| new);
        }
    })
}

/// A box of 25 taps, whose loop is too long for the optimiser to unroll by its own choice.
#[inline(never)]
fn sweep_box<A: Addressing>(old: &Array2<f64>, new: &mut Array2<f64>) -> Result<(), AddressFault> {
    let side = old.ncols();
    A::checked(|addressing| {
        let old = addressing.view(old.as_slice().unwrap());
        let mut new = addressing.view_mut(new.as_slice_mut().unwrap());
        for row in 2..side - 2 {
            for centre in row * side + 2..(row + 1) * side - 2 {
                let corner = centre - 2 * side - 2;
                let taps: [_; 25] = old.gather(from_fn_unrolled(
                    #[inline(always)]
                    |tap| corner + tap / 5 * side + tap % 5,
                ));
                new.set(centre, taps.iter().sum::<f64>() / 25.0);
            }
        }
    })
}

fn run<A: Addressing>(order: &str, inner: usize, steps: usize) -> Result<u64, AddressFault> {
    let side = inner.next_multiple_of(LANES) + 2;
    let mut old =
        Array2::from_shape_fn((side, side), |(i, j)| 2.0 + ((i * i + 3 * j) as f64).sin());
    let mut new = old.clone();
    let cells = (1..side - 1).flat_map(|i| (1..side - 1).map(move |j| i * side + j));
    let star =
        |cell: usize| [cell, cell - side, cell + side, cell - 1, cell + 1].map(|cell| cell as u32);
    let stars: Vec<_> = cells.map(star).collect();
    for _ in 0..steps {
        match order {
            "rows" => sweep_rows::<A>(&old, &mut new),
            "tiles" => sweep_tiles::<A>(&old, &mut new),
            "cells" => sweep_cells::<A>(&old, &mut new),
            "gather" => sweep_gather::<A>(&stars, &old, &mut new),
            "box" => sweep_box::<A>(&old, &mut new),
            _ => panic!("`{order}` is none of rows, tiles, cells, gather and box"),
        }?;
        std::mem::swap(&mut old, &mut new);
    }
    let mut digest = DefaultHasher::new();
    old.iter().for_each(|value| digest.write_u64(value.to_bits()));
    Ok(digest.finish())
}

fn main() -> ExitCode {
    let word = |index, default: &str| std::env::args().nth(index).unwrap_or(default.into());
    let run = if word(2, "chain") == "plain" { run::<Plain> } else { run::<Chain> };
    let [size, steps] = [word(3, "32"), word(4, "4")].map(|word| word.parse().expect("a number"));
    match run(&word(1, "rows"), size, steps) {
        Ok(digest) => println!("{digest:016x}"),
        Err(fault) => {
            eprintln!("{fault}");
            return ExitCode::from(3);
        }
    }
    ExitCode::SUCCESS
}
