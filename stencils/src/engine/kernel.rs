//! The inner loop: a weighted sum over a run of consecutive cells.
//!
//! Any stencil is a few *passes* of some lines and some other taps. A pass is compiled for each
//! [form](super::form::Form), so its weights and addresses stay in registers. A wide load that is off by one
//! column often straddles two cache lines; a *line* therefore loads each vector once, and shifts its
//! neighbours out of the registers. A *stack* takes as many planes at once as a star's radius, so that
//! they share the loads of its arms across the planes.

use failamp::{AddressFault, Addressing, Blocks};
use fearless_simd::{Level, prelude::*};

use super::vectors::{BLOCK, add_products, added, shifted, vectors, zeros};
use crate::{Fused, Real, vectorize};

/// The most weights in a pass.
const MAX_WEIGHTS: usize = 9 + 16;
const MAX_RADIUS: usize = 4;
/// The narrowest vector that holds the widest radius of a line.
pub(super) const LINE_VECTOR_BYTES: usize = MAX_RADIUS * size_of::<f64>();
/// Narrower vectors come with too few registers for a stack.
pub(super) const STACK_VECTOR_BYTES: usize = 64;

/// The streams that come before the lines and taps: where the pass writes, the sum so far, a
/// coefficient that multiplies the sum, and two terms of the total to which that is added.
pub(super) const OWN_STREAMS: usize = 5;
pub(super) const RESULT: usize = 0;
pub(super) const CARRY: usize = 1;
pub(super) const COEFFICIENT: usize = 2;
pub(super) const TERMS: usize = 3;

/// Where one call finds its streams. The result may overwrite one that it does not run ahead of.
#[derive(Clone, Copy, Debug)]
pub(super) struct Operands<'a, T> {
    /// For each plane: the [own streams](OWN_STREAMS), the centre of each line, and each other tap.
    pub starts: &'a [usize],
    /// How far past them the run starts, and its length, which is a whole number of cache lines.
    pub shift: usize,
    pub len: usize,
    pub recipe: &'a Recipe<T>,
    /// The address at which the memory ends.
    pub end: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Recipe<T> {
    /// Those of the lines, then those of the other taps.
    pub weights: [T; MAX_WEIGHTS],
    /// Those of the total's terms, and the zero to which they are added.
    pub term_weights: [T; 2],
    pub zero: T,
    /// For each own stream: whether it is in use, and whether it lies in a plane and so is shifted.
    pub is_used: [bool; OWN_STREAMS],
    pub is_shifted: [bool; OWN_STREAMS],
}

pub(super) type Kernel<T> = fn(Level, &Operands<'_, T>, &mut [T]) -> Result<(), AddressFault>;

/// A [form](super::form::Form) as a type. `STREAMS` counts those of all its planes.
pub(super) struct Compiled<
    const PLANES: usize,
    const LINES: usize,
    const RADIUS: usize,
    const STREAMS: usize,
    const IS_FOLDED: bool,
>;

/// A loop of at most four turns, which the compiler would not unroll.
macro_rules! unrolled {
    ($index:ident in 0..$count:ident => $body:block) => {
        unrolled!($index, $count, $body, 0 1 2 3)
    };
    ($index:ident, $count:ident, $body:block, $($turn:literal)*) => {$(
        if const { $turn < $count } {
            let $index = $turn % $count.max(1);
            $body
        }
    )*};
}

impl<
    const PLANES: usize,
    const LINES: usize,
    const RADIUS: usize,
    const STREAMS: usize,
    const IS_FOLDED: bool,
> Compiled<PLANES, LINES, RADIUS, STREAMS, IS_FOLDED>
{
    /// The streams of one plane.
    const WIDTH: usize = STREAMS / PLANES;
    /// Its taps, of which a stack has only the outermost pair across the planes, and takes that apart.
    const TAPS: usize = Self::WIDTH - OWN_STREAMS - LINES - if PLANES > 1 { 2 } else { 0 };

    pub fn kernel<T: Real, A: Addressing>(
        level: Level,
        operands: &Operands<'_, T>,
        memory: &mut [T],
    ) -> Result<(), AddressFault> {
        vectorize!(level, simd => A::checked(
            #[inline(always)]
            |addressing| Self::pass(simd, addressing, operands, memory),
        ))?
    }

    #[inline(always)]
    fn pass<S: Simd, T: Real>(
        simd: S,
        addressing: &impl Addressing,
        operands: &Operands<'_, T>,
        memory: &mut [T],
    ) -> Result<(), AddressFault> {
        if const {
            RADIUS > 0 && S::u8s::LEN < LINE_VECTOR_BYTES
                || PLANES > 1 && S::u8s::LEN < STACK_VECTOR_BYTES
        } {
            unreachable!("lines and stacks are for wide vectors");
        }
        let Operands { starts, shift, len, recipe, end } = addressing.load(operands);
        // This slice has been passed on the stack too, and cannot be copied out through the chain.
        let drift = memory.as_ptr_range().end.addr().wrapping_sub(end).cast_signed();
        if addressing.chain().is_some() && drift != 0 {
            return Err(AddressFault { drift });
        }
        let (lanes, recipe) = (T::Native::<S>::LEN, &addressing.load(recipe));
        let mut starts: [_; STREAMS] = addressing.load(starts.first_chunk().expect("all streams"));
        // A line runs one vector ahead, and these are the two before it.
        let mut behind = [[zeros::<S, T, 2>(simd); LINES]; PLANES];
        unrolled!(plane in 0..PLANES => {
            let starts = &mut starts[plane * Self::WIDTH..][..Self::WIDTH];
            for (stream, start) in starts.iter_mut().enumerate() {
                *start += if recipe.is_shifted.get(stream) == Some(&false) { 0 } else { shift };
            }
            for line in 0..if RADIUS > 0 { LINES } else { 0 } {
                let start = &mut starts[OWN_STREAMS + line];
                let mut first = addressing.reader(&memory[*start - lanes..][..2 * lanes]);
                behind[plane][line] =
                    first.with_next(2 * lanes, #[inline(always)] |block| vectors(simd, block));
                *start += lanes;
            }
        });
        let mut streams = addressing.lockstep(memory, starts, len);
        if const { PLANES == 1 } {
            streams.for_each(
                BLOCK * lanes,
                #[inline(always)]
                |blocks| Self::fill::<S, T, BLOCK>(simd, recipe, &mut behind, blocks),
            );
        }
        streams.for_each(
            lanes,
            #[inline(always)]
            |blocks| Self::fill::<S, T, 1>(simd, recipe, &mut behind, blocks),
        );
        Ok(())
    }

    /// Computes the next `N` vectors of each plane.
    #[inline(always)]
    fn fill<S: Simd, T: Real, const N: usize>(
        simd: S,
        recipe: &Recipe<T>,
        behind: &mut [[[T::Native<S>; 2]; LINES]; PLANES],
        blocks: &mut Blocks<'_, '_, T, impl Addressing, STREAMS>,
    ) {
        macro_rules! next {
            ($plane:expr, $stream:expr) => {
                blocks.with(
                    $plane * Self::WIDTH + $stream,
                    #[inline(always)]
                    |block| vectors::<S, T, N>(simd, block),
                )
            };
        }
        let mut sums = [zeros::<S, T, N>(simd); PLANES];
        let (first_tap, per_line) =
            (OWN_STREAMS + LINES, if IS_FOLDED { RADIUS + 1 } else { 2 * RADIUS + 1 });
        let tap_weights = &recipe.weights[LINES * per_line..];
        // The centres of a stack, with as many planes below and above.
        let mut centres = [zeros::<S, T, N>(simd); 3 * MAX_RADIUS];
        unrolled!(plane in 0..PLANES => {
            let sums = &mut sums[plane];
            if PLANES == 1 && recipe.is_used[CARRY] {
                *sums = next!(plane, CARRY);
            }
            unrolled!(line in 0..LINES => {
                let (weights, ahead) = (&recipe.weights[line * per_line..], next!(plane, OWN_STREAMS + line));
                centres[PLANES + plane] = Self::add_line::<S, T, N>(weights, &mut behind[plane][line], ahead, sums);
            });
            let products = if IS_FOLDED { Self::TAPS / 2 } else { Self::TAPS };
            for (product, &weight) in tap_weights[..products].iter().enumerate() {
                let values = match IS_FOLDED {
                    true => added(next!(plane, first_tap + 2 * product), next!(plane, first_tap + 2 * product + 1)),
                    false => next!(plane, first_tap + product),
                };
                add_products(sums, weight, values);
            }
        });
        if const { PLANES > 1 } {
            unrolled!(arm in 0..PLANES => {
                centres[PLANES - 1 - arm] = next!(PLANES - 1 - arm, Self::WIDTH - 2);
                centres[2 * PLANES + arm] = next!(arm, Self::WIDTH - 1);
                for (plane, sums) in sums.iter_mut().enumerate() {
                    let pair = added(centres[PLANES + plane - arm - 1], centres[PLANES + plane + arm + 1]);
                    add_products(sums, tap_weights[Self::TAPS / 2 + arm], pair);
                }
            });
        }
        if recipe.is_used[COEFFICIENT] {
            let mut totals = [[T::Native::<S>::splat(simd, recipe.zero); N]; PLANES];
            for term in 0..2 {
                if recipe.is_used[TERMS + term] {
                    unrolled!(plane in 0..PLANES => {
                        add_products(&mut totals[plane], recipe.term_weights[term], next!(plane, TERMS + term));
                    });
                }
            }
            unrolled!(plane in 0..PLANES => {
                let coefficients = next!(plane, COEFFICIENT);
                for (index, sum) in sums[plane].iter_mut().enumerate() {
                    *sum = coefficients[index].fused(*sum, totals[plane][index]);
                }
            });
        }
        let lanes = T::Native::<S>::LEN;
        unrolled!(plane in 0..PLANES => {
            blocks.with(plane * Self::WIDTH + RESULT, #[inline(always)] |block| {
                for (index, sum) in sums[plane].iter().enumerate() {
                    sum.store_slice(&mut block[index * lanes..][..lanes]);
                }
            });
        });
    }

    /// Adds a line to the `sums`, and returns its centres.
    #[inline(always)]
    fn add_line<S: Simd, T: Real, const N: usize>(
        weights: &[T],
        behind: &mut [T::Native<S>; 2],
        ahead: [T::Native<S>; N],
        sums: &mut [T::Native<S>; N],
    ) -> [T::Native<S>; N] {
        if RADIUS == 0 {
            add_products(sums, weights[0], ahead);
            return ahead;
        }
        let mut row = [behind[0]; BLOCK + 2];
        row[1] = behind[1];
        row[2..][..N].copy_from_slice(&ahead);
        *behind = [row[N], row[N + 1]];
        macro_rules! for_each_product {
            ($($index:literal)*) => {$(
                if const { !IS_FOLDED && $index < 2 * RADIUS + 1 } {
                    add_products(sums, weights[$index], shifted::<S, _, N>(row, $index - RADIUS as isize));
                } else if const { IS_FOLDED && $index < RADIUS + 1 } {
                    let left = shifted::<S, _, N>(row, -$index);
                    let values = if $index == 0 { left } else { added(left, shifted(row, $index)) };
                    add_products(sums, weights[$index], values);
                }
            )*};
        }
        for_each_product!(0 1 2 3 4 5 6 7 8);
        shifted(row, 0)
    }
}
