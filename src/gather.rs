//! Brings a result from all ranks to the first, and checks that it has come whole.

use std::slice;

use fpdetect::Share;
use ndarray::Axis;
use recovery::{Detection, Evidence};
use stencils::{Cells, Engine, Grid, Parcel, Problem, Real, Receiver, Shape};

const TAG: u16 = 2;
/// How often a result is sent before a difference counts as lasting.
const TRIES: usize = 3;

/// What [`gather`] brings.
#[derive(Debug)]
pub struct Gathered<T> {
    /// On rank 0, the whole fields and then the traces. On other ranks nothing, and nowhere anything
    /// if a detection is not repaired.
    pub arrays: Vec<Grid<T>>,
    /// The faults that were met on the way. They are the same on every process.
    pub detections: Vec<Detection>,
}

/// Gathers the first `fields` of a run at `step`, and the traces if they are wanted. All processes
/// must call it.
///
/// Each part carries a digest, and the replicas of rank 0 compare what they have put together.
pub fn gather<T: Real>(
    share: &Share,
    problem: &Problem,
    engine: &Engine<T>,
    (fields, with_traces): (usize, bool),
    step: u64,
) -> Gathered<T> {
    let receivers = if with_traces { problem.receivers() } else { &[] };
    let (ranks, mut detections) = (&share.ranks, Vec::<Detection>::new());
    for _ in 0..TRIES {
        let mut collector = Collector { share, is_whole: true };
        let mut arrays = Vec::new();
        for field in &engine.state()[..fields] {
            arrays.extend(collector.field(field));
        }
        let mut traces = engine.sweeper.traces().iter();
        for receiver in receivers {
            let is_recorded = !share.subdomain.columns(receiver).is_empty();
            let own = if is_recorded { traces.next() } else { None };
            arrays.extend(collector.traces(receiver, own, problem.steps()));
        }
        let found = ranks.reduce(&collector.check(&mut arrays, step), |a, b| [a, b].concat());
        let is_settled = found.iter().all(|found| found.repaired);
        for found in found {
            if !detections.contains(&found) {
                detections.push(found);
            }
        }
        if is_settled {
            detections.iter_mut().for_each(|found| found.repaired = true);
            return Gathered { arrays, detections };
        }
    }
    Gathered { arrays: Vec::new(), detections }
}

/// One try at gathering. Its methods return an array on rank 0 alone.
struct Collector<'a> {
    share: &'a Share,
    /// Whether every parcel has fitted its digest.
    is_whole: bool,
}

impl Collector<'_> {
    fn field<T: Real>(&mut self, own: &Grid<T>) -> Option<Grid<T>> {
        let Share { partition, subdomain, ranks } = self.share;
        let mut own = self.send(own, &subdomain.own);
        own.as_ref()?;
        let mut whole = Grid::zeros(partition.shape());
        for rank in 0..ranks.size() {
            self.receive(rank, own.take(), &mut whole, &partition.own(rank));
        }
        Some(whole)
    }

    fn traces<T: Real>(
        &mut self,
        receiver: &Receiver,
        own: Option<&Grid<T>>,
        steps: u64,
    ) -> Option<Grid<T>> {
        let Share { partition, ranks, .. } = self.share;
        let mut own = own.and_then(|traces| self.send(traces, &Cells::all(traces.shape())));
        if ranks.rank() > 0 {
            return None;
        }
        let mut columns = vec![Vec::new(); ranks.size()];
        for (column, point) in receiver.points.iter().enumerate() {
            columns[partition.recorder(point)].push(column);
        }
        let table = |width| Grid::zeros(Shape::new(&[steps as usize, width]).expect("some traces"));
        let mut whole = table(receiver.points.len());
        for (rank, columns) in columns.iter().enumerate().filter(|(_, own)| !own.is_empty()) {
            let mut part = table(columns.len());
            let cells = Cells::all(part.shape());
            self.receive(rank, own.take(), &mut part, &cells);
            for (&column, values) in columns.iter().zip(part.view().axis_iter(Axis(2))) {
                whole.view_mut().index_axis_mut(Axis(2), column).assign(&values);
            }
        }
        Some(whole)
    }

    /// Sends some `cells` to rank 0, which gets its own back in place of a message.
    fn send<T: Real>(&self, array: &Grid<T>, cells: &Cells) -> Option<Vec<u8>> {
        let (bytes, ranks) = (Parcel::pack(slice::from_ref(array), cells).bytes, &self.share.ranks);
        if ranks.rank() == 0 {
            return Some(bytes);
        }
        ranks.send(0, TAG, &bytes);
        None
    }

    fn receive<T: Real>(
        &mut self,
        rank: usize,
        own: Option<Vec<u8>>,
        into: &mut Grid<T>,
        cells: &Cells,
    ) {
        let into = slice::from_mut(into);
        let mut parcel = Parcel::blank(into, cells);
        match own {
            Some(bytes) => parcel.bytes = bytes,
            None => self.share.ranks.receive(rank, TAG, &mut parcel.bytes),
        }
        parcel.unpack(into);
        self.is_whole &= parcel.fits(into);
    }

    /// Has the replicas vote on the `arrays`, and returns what this rank has found wrong.
    fn check<T: Real>(self, arrays: &mut [Grid<T>], step: u64) -> Vec<Detection> {
        let ranks = &self.share.ranks;
        for array in arrays {
            ranks.adopt(bytemuck::cast_slice_mut::<T, u8>(array));
        }
        let damage =
            || Detection::new(Evidence::Digest, step..step, "output", Vec::new(), 1.0, 0.0);
        let damage = ranks.once(|| (!self.is_whole).then(damage));
        ranks.take_mismatches(&(step..step)).into_iter().chain(damage).collect()
    }
}
