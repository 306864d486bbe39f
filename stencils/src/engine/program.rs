//! The sums of a stage as a list of kernel calls.

use std::array::from_fn;
use std::ops::Range;

use fearless_simd::Level;
use itertools::iproduct;

use super::addresses::{Manner, Trail};
use super::form::Form;
use super::frame::Frame;
use super::kernel::{CARRY, COEFFICIENT, Kernel, OWN_STREAMS, Operands, RESULT, Recipe, TERMS};
use super::pipeline::Node;
use super::rings::{Rings, Seat};
use crate::operator::{Read, Stage, Sum, Value};
use crate::{Offset, Real};

/// Partial sums live in this many runs at the start of the scratch memory: the total so far, and
/// the two between which the passes of a sum alternate.
pub(super) const PARTIAL_SUMS: usize = 3;

/// Where a kernel finds an array: on a seat that is moved across planes, at a distance within one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Source {
    pub seat: Seat,
    pub distance: isize,
}

impl Source {
    /// The start of what is read for the cells of `plane` from `place` on, and for how many planes
    /// it goes on in memory.
    #[inline(always)]
    pub fn stretch(&self, rings: &Rings, plane: isize, place: usize) -> (usize, isize) {
        let (start, planes) = rings.stretch(self.seat, plane);
        ((start + place).wrapping_add_signed(self.distance), planes)
    }
}

/// What a kernel reads or writes.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stream {
    /// A partial sum by its start, which is the same for every run.
    Partial(usize),
    Planes(Source),
}

impl Stream {
    fn raised(mut self, planes: usize) -> Self {
        if let Self::Planes(source) = &mut self {
            source.seat.rise += planes.cast_signed();
        }
        self
    }
}

#[derive(Debug)]
struct Pass<T> {
    kernel: Kernel<T>,
    recipe: Recipe<T>,
    /// Those of the program's that are its own.
    streams: Range<usize>,
}

#[derive(Debug, Default)]
pub(super) struct Program<T> {
    passes: Vec<Pass<T>>,
    /// Those of every pass, in order.
    pub streams: Vec<Stream>,
    /// How many planes a call takes.
    pub planes: usize,
}

/// What turns the reads of a stage into those of a node on a tile.
pub(super) struct Linker<'a, W> {
    pub nodes: &'a [Node],
    pub node: &'a Node,
    pub frame: &'a Frame,
    /// The room for each partial sum.
    pub run: usize,
    pub takes_lines: bool,
    pub is_chained: bool,
    pub weight: W,
}

impl<W> Linker<'_, W> {
    pub fn source(&self, value: Value, [planes, rows, columns]: Offset) -> Source {
        let Seat { track, rise } = self.nodes[self.node.inputs[&value]].seat;
        let distance = self.frame.distance([rows, columns]);
        Source { seat: Seat { track, rise: rise + planes }, distance }
    }

    fn stream(&self, read: &Read) -> Stream {
        Stream::Planes(self.source(read.value, read.offset))
    }
}

impl<T: Real> Program<T> {
    pub fn new(stage: &Stage, linker: &Linker<'_, impl Fn(&Read) -> T>) -> Self {
        let (mut terms, sums) = stage.terms_and_sums();
        let (mut program, mut total) = (Self { planes: 1, ..Self::default() }, None);
        for sum in sums {
            total = Some(match sum.coefficient {
                None => program.add_sum(sum, total, None, linker),
                Some(array) => {
                    let result = program.add_sum(sum, None, total, linker);
                    program.scale(array, total, std::mem::take(&mut terms), linker);
                    result
                }
            });
        }
        if total.is_none() {
            program.add_sum(&Sum::new(None, Vec::new()), None, None, linker);
        }
        program.connect(RESULT, Stream::Planes(Source { seat: linker.node.seat, distance: 0 }));
        program
    }

    /// The same as a stack of this `form`.
    pub fn stacked(&self, form: Form, is_chained: bool) -> Self {
        let within_plane = &self.streams[..self.streams.len() - 2 * form.planes];
        let own = within_plane.iter().chain(&self.streams[self.streams.len() - 2..]);
        let streams: Vec<_> =
            iproduct!(0..form.planes, own).map(|(plane, stream)| stream.raised(plane)).collect();
        let (kernel, recipe) = (form.kernel(is_chained), self.passes[0].recipe);
        let passes = vec![Pass { kernel, recipe, streams: 0..streams.len() }];
        Self { passes, streams, planes: form.planes }
    }

    /// Adds the reads of `sum` to the partial sum `carry`, leaves `kept` alone, and returns where the sum is.
    fn add_sum(
        &mut self,
        sum: &Sum,
        mut carry: Option<usize>,
        kept: Option<usize>,
        linker: &Linker<'_, impl Fn(&Read) -> T>,
    ) -> usize {
        let mut reads = &sum.reads[..];
        let mut weights = sum.products().map(|reads| (linker.weight)(&reads[0]));
        loop {
            let form @ Form { radius, taps, is_folded, .. } =
                Form::starting(sum, reads, linker.takes_lines);
            let own = reads.split_off(..form.reads()).expect("a form that fits");
            let (in_lines, others) = own.split_at(own.len() - taps);
            let centre = if is_folded { 0 } else { radius };
            let centres = in_lines.iter().skip(centre).step_by(2 * radius + 1);
            let first = self.streams.len();
            self.streams.extend([Stream::Partial(0); OWN_STREAMS]);
            self.streams.extend(centres.chain(others).map(|read| linker.stream(read)));
            let mut weights = weights.by_ref().take(own.len());
            self.passes.push(Pass {
                kernel: form.kernel(linker.is_chained),
                recipe: Recipe {
                    weights: from_fn(|_| weights.next().unwrap_or(T::zero())),
                    term_weights: [T::one(); 2],
                    zero: T::zero(),
                    is_used: [false; OWN_STREAMS],
                    is_shifted: [false; OWN_STREAMS],
                },
                streams: first..self.streams.len(),
            });
            let result = spare([carry, kept], linker.run);
            self.connect(RESULT, Stream::Partial(result));
            if let Some(carry) = carry.replace(result) {
                self.connect(CARRY, Stream::Partial(carry));
            }
            if reads.is_empty() {
                return result;
            }
        }
    }

    /// Has the last pass multiply its sum by an `array` of data, and add a `total` or some `terms`.
    /// So a total of few reads, such as a leapfrog's, needs no pass of its own.
    fn scale(
        &mut self,
        array: usize,
        total: Option<usize>,
        terms: &[Read],
        linker: &Linker<'_, impl Fn(&Read) -> T>,
    ) {
        self.connect(COEFFICIENT, Stream::Planes(linker.source(Value::Data(array), [0; 3])));
        for (term, read) in terms.iter().enumerate() {
            self.connect(TERMS + term, linker.stream(read)).term_weights[term] =
                (linker.weight)(read);
        }
        if let Some(total) = total {
            // Only this zero leaves the sign of either zero as it is.
            self.connect(TERMS, Stream::Partial(total)).zero = T::neg_zero();
        }
    }

    /// Sets one of the last pass's own streams.
    fn connect(&mut self, own: usize, stream: Stream) -> &mut Recipe<T> {
        let Pass { recipe, streams, .. } = self.passes.last_mut().expect("a sum has a pass");
        self.streams[streams.start + own] = stream;
        (recipe.is_used[own], recipe.is_shifted[own]) = (true, matches!(stream, Stream::Planes(_)));
        recipe
    }

    /// Computes the `cells` that lie so far past the `starts` of the streams.
    #[inline(always)]
    pub fn run(
        &self,
        (level, trail): (Level, &mut Trail<impl Manner>),
        scratch: &mut [T],
        starts: &[usize],
        cells: Range<usize>,
    ) {
        let (shift, len, end) = (cells.start, cells.len(), scratch.as_ptr_range().end.addr());
        for Pass { kernel, recipe, streams } in &self.passes {
            let starts = &starts[streams.clone()];
            let places = starts.iter().fold(0_usize, |sum, &start| sum.rotate_left(1) ^ start);
            trail.sign([places, shift, 3 * len]);
            let operands = Operands { starts, shift, len, recipe, end };
            trail.work(
                #[inline(always)]
                || kernel(level, &operands, scratch),
            );
        }
    }
}

/// The start of a partial sum that is none of those `in_use`.
fn spare(in_use: [Option<usize>; 2], run: usize) -> usize {
    let mut starts = (0..PARTIAL_SUMS).map(|index| index * run);
    starts.find(|&start| !in_use.contains(&Some(start))).expect("three partial sums")
}
