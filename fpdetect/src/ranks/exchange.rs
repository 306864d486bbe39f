//! The exchange of halos that ends a window.

use std::ops::Range;

use recovery::{Detection, Evidence, Ranks, Verdict};
use stencils::{Border, Cells, Engine, Grid, Parcel, Patch, Real, Subdomain, Visitor};

use super::Share;
use crate::detector::Pace;
use crate::reading::{Readings, Survey, show_boxes};

const TAG: u16 = 1;
/// How many cells a thread finishes between two looks at the messages.
const CELLS_PER_LOOK: usize = 1 << 18;

/// The parcels that one attempt at a window has sent and received.
#[derive(Debug)]
pub(crate) struct Exchange {
    share: Share,
    sent: Vec<Parcel>,
    received: Vec<Parcel>,
}

impl Share {
    /// Takes `engine` through `steps`, which end a window, and replaces its halo. Nothing is checked.
    pub fn advance<T: Real>(&self, engine: &mut Engine<T>, steps: Range<u64>) {
        if !self.is_part() {
            return engine.advance(steps);
        }
        let mut exchange = Exchange::new(self.clone());
        exchange.send(engine, steps, &mut vec![(); engine.sweeper.threads()]);
        exchange.receive(engine.state());
        exchange.unpack(engine.state_mut());
    }
}

impl Exchange {
    pub fn new(share: Share) -> Self {
        Self { share, sent: Vec::new(), received: Vec::new() }
    }

    pub fn longest_window(&self) -> u64 {
        self.share.partition.window()
    }

    /// Takes `engine` through `steps`, which end a window, and replaces its halo.
    ///
    /// No value is unguarded in between. Each own cell is read once, for both readings. One that is
    /// sent is read after its digest was taken, and one that is received before its digest is checked.
    ///
    /// A replay at the tracking `pace` is this rank's own affair. It sends nothing, and takes the
    /// halo that the attempt before it has received.
    pub fn conclude<T: Real>(
        &mut self,
        engine: &mut Engine<T>,
        steps: Range<u64>,
        survey: &Survey,
        pace: Pace,
    ) -> Readings {
        let Subdomain { own, core, .. } = self.share.subdomain.clone();
        let inside = survey.take_surely(|readers| {
            match pace {
                Pace::Full => self.send(engine, steps, readers),
                Pace::Tracking => engine.advance_core_last(steps, &core, |_| (), readers),
            }
            show_boxes(engine.state(), &own.without(&core), readers);
        });
        let halo = Cells::all(survey.shape).without(&own);
        let closing = inside.clone().merged(survey.read_boxes(engine.state(), &halo));
        if pace == Pace::Full {
            self.receive(engine.state());
        }
        self.unpack(engine.state_mut());
        let renewed = Some(inside.merged(survey.read_boxes(engine.state(), &halo)));
        Readings { closing, renewed }
    }

    /// Adds to a `verdict` whether the borders of `state` are what was sent and received, and places
    /// it in the whole grid.
    pub fn review<T: Real>(
        &self,
        state: &[Grid<T>],
        window: &Range<u64>,
        verdict: Verdict,
    ) -> Verdict {
        let (held, mut parcels) =
            (&self.share.subdomain.held, self.sent.iter().chain(&self.received));
        let damage = parcels.find(|parcel| !parcel.fits(state)).map(|parcel| {
            let region = held.shape().project(&parcel.cells().ranges());
            Detection::new(Evidence::Digest, window.clone(), "halo", region, 1.0, 0.0)
        });
        let mut verdict = verdict.or(damage.map_or(Verdict::Clean, Verdict::Corrupt));
        verdict.edit(|found| found.region = held.enclosing(&found.region));
        verdict
    }

    /// The cells that others need are finished first, and travel while the core is.
    fn send<T: Real>(
        &mut self,
        engine: &mut Engine<T>,
        steps: Range<u64>,
        visitors: &mut [impl Visitor<T>],
    ) {
        let Share { subdomain, ranks, .. } = &self.share;
        let hand_over = |state: &[Grid<T>]| {
            let send = |Border { rank, cells }: &Border| {
                let parcel = Parcel::pack(state, cells);
                ranks.send(*rank, TAG, &parcel.bytes);
                parcel
            };
            self.sent = subdomain.sends.iter().map(send).collect();
        };
        let couriers =
            visitors.iter_mut().map(|visitor| Courier { visitor, ranks: &**ranks, cells: 0 });
        engine.advance_core_last(steps, &subdomain.core, hand_over, &mut Vec::from_iter(couriers));
    }

    fn receive<T: Real>(&mut self, state: &[Grid<T>]) {
        let Share { subdomain, ranks, .. } = &self.share;
        let receive = |Border { rank, cells }: &Border| {
            let mut parcel = Parcel::blank(state, cells);
            ranks.receive(*rank, TAG, &mut parcel.bytes);
            parcel
        };
        self.received = subdomain.receives.iter().map(receive).collect();
    }

    fn unpack<T: Real>(&self, state: &mut [Grid<T>]) {
        self.received.iter().for_each(|parcel| parcel.unpack(state));
    }
}

/// A visitor that also keeps messages moving, which MPI does only while it is called.
struct Courier<'a, V> {
    visitor: &'a mut V,
    ranks: &'a dyn Ranks,
    /// Those seen since the last look.
    cells: usize,
}

impl<T, V: Visitor<T>> Visitor<T> for Courier<'_, V> {
    fn visit(&mut self, patch: Patch<'_, T>) {
        self.cells += patch.values.len();
        self.visitor.visit(patch);
        if self.cells >= CELLS_PER_LOOK {
            self.cells = 0;
            self.ranks.progress();
        }
    }
}
