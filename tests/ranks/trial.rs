//! One run of a problem on some processes, perhaps with a fault.

use std::ops::Range;

use stencilguard::fpdetect::{Arithmetic, Driver, Request, Share, run_without_probes};
use stencilguard::recovery::{Recovery, Report};
use stencilguard::redundancy::{Communicator, Layout};
use stencilguard::stencils::{Engine, Grid, Operator, Partition, Precision, Problem, Real, Shape};
use stencilguard::{Error, Guarantee, Verdict, gather};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Level {
    /// No rollback loop.
    Off,
    /// Chained addresses, and replicas if there are any.
    Addresses,
    #[default]
    Data,
}

/// Something that happens to one process after some steps.
#[derive(Clone, Debug)]
pub struct Fault {
    pub rank: usize,
    pub replica: usize,
    pub step: u64,
    pub harm: Harm,
    pub repeats: bool,
}

#[derive(Clone, Debug)]
pub enum Harm {
    /// To a cell of the whole, in one of the arrays of the state and then of the data.
    Flip {
        array: usize,
        cell: Vec<usize>,
        bit: u32,
    },
    Add {
        cell: Vec<usize>,
        amount: f64,
    },
    /// The same, and the chain of addresses notices.
    WrongAddress {
        cell: Vec<usize>,
    },
    /// To the next message, which is a halo.
    Halo {
        bit: u64,
    },
    /// To the first message after the run, which is a part of the result.
    Result {
        bit: u64,
    },
    /// To the first field after the run.
    Late {
        cell: Vec<usize>,
    },
}

impl Fault {
    pub fn new(rank: usize, step: u64, harm: Harm) -> Self {
        Self { rank, replica: 0, step, harm, repeats: false }
    }
}

#[derive(Clone, Debug)]
pub struct Trial<'a> {
    pub problem: &'a Problem,
    pub layout: Layout,
    pub level: Level,
    pub window: Option<u64>,
    pub request: Request,
    pub faults: Vec<Fault>,
}

/// What the processes of rank 0 have in the end.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    /// The values of the fields and the traces, or none if the run failed.
    pub values: Vec<u64>,
    pub report: Report,
    pub guarantee: Option<Guarantee>,
}

/// The values of the fields and the traces from a plain engine.
pub fn expected(problem: &Problem) -> Vec<u64> {
    fn plain<T: Real>(problem: &Problem) -> Vec<u64> {
        let (stencil, arrays) = (problem.stencil(), problem.arrays::<T>().unwrap());
        let mut engine =
            Engine::new(Operator::new(stencil, problem.shape()), arrays.state, arrays.data);
        engine.sweeper.record(problem.receivers(), problem.steps());
        engine.advance(0..problem.steps());
        bits(engine.state()[..stencil.fields.len()].iter().chain(engine.sweeper.traces()))
    }
    match problem.precision() {
        Precision::F32 => plain::<f32>(problem),
        Precision::F64 => plain::<f64>(problem),
    }
}

fn bits<'a, T: Real>(arrays: impl Iterator<Item = &'a Grid<T>>) -> Vec<u64> {
    arrays.flat_map(|array| array.iter().map(|value| value.widen().to_bits())).collect()
}

impl<'a> Trial<'a> {
    pub fn new(problem: &'a Problem, ranks: usize, replicas: usize) -> Self {
        let (steps, arithmetic) = (Some(problem.steps()), Arithmetic::Engine);
        Self {
            problem,
            layout: Layout::new(ranks, replicas).unwrap(),
            level: Level::default(),
            window: None,
            request: Request { steps, arithmetic, ..Request::default() },
            faults: Vec::new(),
        }
    }

    pub fn with(&self, fault: Fault) -> Self {
        Self { faults: vec![fault], ..self.clone() }
    }

    pub fn partition(&self) -> Partition {
        let partition = Partition::new(self.problem, self.layout.ranks()).unwrap();
        let window = self.window.unwrap_or(partition.window());
        partition.with_window(window)
    }

    /// What each process ends with.
    pub fn outcomes(&self) -> Vec<Result<Outcome, Error>> {
        Communicator::on_threads(&self.layout, |world| match self.problem.precision() {
            Precision::F32 => self.process::<f32>(world),
            Precision::F64 => self.process::<f64>(world),
        })
    }

    /// The outcome of a run in which all processes tell the same story.
    pub fn run(&self) -> Outcome {
        let mut outcomes: Vec<_> = self.outcomes().into_iter().map(Result::unwrap).collect();
        for (process, outcome) in outcomes.iter().enumerate() {
            assert_eq!(outcome.report, outcomes[0].report, "{:?}", self.faults);
            assert_eq!(outcome.guarantee, outcomes[0].guarantee);
            assert!(self.layout.role(process).0 > 0 || outcome.values == outcomes[0].values);
        }
        outcomes.swap_remove(0)
    }

    fn process<T: Real>(&self, world: Communicator) -> Result<Outcome, Error> {
        let (problem, steps) = (self.problem, 0..self.problem.steps());
        let share = Share::new(self.partition(), world.ranks());
        let arrays = problem.arrays_of::<T>(&share.subdomain.held).unwrap();
        let plan = || share.plan(problem, &arrays.data, self.request.clone());
        let plan = (self.level == Level::Data).then(plan).transpose()?;
        let guarantee = plan.as_ref().map(|plan| plan.guarantee());
        let is_own =
            |fault: &&Fault| (fault.rank, fault.replica) == (world.rank(), world.replica());
        let faults = self.faults.iter().filter(is_own).cloned().collect();
        let engine = share.engine(problem, arrays);
        let mut driver = Faulty { engine, share: &share, world: &world, faults, drift: None };
        let recovery = Recovery { ranks: Some(world.ranks()), ..Recovery::default() };
        let mut report = match plan {
            Some(plan) => plan.run(&mut driver, steps.clone(), &recovery)?,
            None if self.level == Level::Addresses => {
                driver.engine.sweeper.chain_addresses();
                run_without_probes(&mut driver, steps.clone(), None, &recovery)?
            }
            None => driver.run_unguarded(steps.end),
        };
        let mut values = Vec::new();
        if report.steps == steps.end {
            std::mem::take(&mut driver.faults)
                .iter()
                .filter(|fault| fault.is_late())
                .for_each(|fault| driver.suffer(&fault.harm));
            let contents = (problem.stencil().fields.len(), true);
            let gathered = gather(&share, problem, &driver.engine, contents, steps.end);
            report.detections.extend(gathered.detections);
            values = bits(gathered.arrays.iter());
        }
        Ok(Outcome { values, report, guarantee })
    }
}

impl Fault {
    fn is_late(&self) -> bool {
        matches!(self.harm, Harm::Result { .. } | Harm::Late { .. })
    }
}

struct Faulty<'a, T> {
    engine: Engine<T>,
    share: &'a Share,
    world: &'a Communicator,
    /// In the order of their steps.
    faults: Vec<Fault>,
    drift: Option<isize>,
}

impl<T: Real> Faulty<'_, T> {
    fn run_unguarded(&mut self, steps: u64) -> Report {
        let window = self.share.partition.window();
        for start in (0..steps).step_by(window as usize) {
            let rest = self.intervene(start..steps.min(start + window));
            self.share.advance(&mut self.engine, rest);
        }
        Report { steps, ..Report::default() }
    }

    fn suffer(&mut self, harm: &Harm) {
        match *harm {
            Harm::Flip { array, ref cell, bit } => {
                self.change(array, cell, |value| f64::from_bits(value.to_bits() ^ 1 << bit))
            }
            Harm::Add { ref cell, amount } => self.change(0, cell, |value| value + amount),
            Harm::Late { ref cell } => self.change(0, cell, |value| value + 1.0),
            Harm::WrongAddress { ref cell } => {
                self.change(0, cell, |_| 0.0);
                self.drift = Some(8);
            }
            Harm::Halo { bit } | Harm::Result { bit } => self.world.flip(0, bit),
        }
    }

    fn change(&mut self, array: usize, cell: &[usize], change: impl FnOnce(f64) -> f64) {
        let cell = self.share.subdomain.held.local(Shape::embed(cell, 0)).expect("a held cell");
        let array = match array.checked_sub(self.engine.state().len()) {
            None => &mut self.engine.state_mut()[array],
            Some(array) => &mut self.engine.data[array],
        };
        let value = &mut array.view_mut()[cell];
        *value = T::nearest(change(value.widen()));
    }
}

impl<T: Real> Driver<T> for Faulty<'_, T> {
    fn engine(&self) -> &Engine<T> {
        &self.engine
    }

    fn engine_mut(&mut self) -> &mut Engine<T> {
        &mut self.engine
    }

    fn share(&self) -> Option<&Share> {
        Some(self.share)
    }

    fn intervene(&mut self, mut steps: Range<u64>) -> Range<u64> {
        let due = steps.start + 1..=steps.end;
        let is_due = |fault: &Fault| due.contains(&fault.step) && !fault.is_late();
        for fault in self.faults.clone().into_iter().filter(is_due) {
            self.engine.advance(steps.start..fault.step);
            steps.start = fault.step;
            self.suffer(&fault.harm);
        }
        self.faults.retain(|fault| fault.repeats || !is_due(fault));
        steps
    }

    fn check_addresses(&mut self, window: &Range<u64>) -> Verdict {
        let drift = self.engine.sweeper.check_addresses().err().map(|fault| fault.drift);
        let wrong = |drift| Verdict::wrong_address(window.clone(), "engine", drift);
        drift.or(self.drift.take()).map_or(Verdict::Clean, wrong)
    }
}
