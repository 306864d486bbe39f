//! A guard that takes turns with a loop.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use fpdetect::{Guarantee, StateChecksums};
use recovery::{Detection, Report, Verdict};
use stencils::Precision;

use crate::array::State;
use crate::typed::{self, EarlyChecksums, Lent, Typed};
use crate::worker::{Answer, Caller, Progress, Worker};
use crate::{AllReduce, Array, Error, Placement, Setup, Turn};

/// What a plan promises.
#[derive(Clone, Copy, Debug)]
pub struct Promise {
    /// The bits and their coverage.
    pub guarantee: Guarantee,
    /// The most steps between two checks.
    pub lookahead: u64,
}

/// What a guard does with a loop, turn by turn.
#[derive(Clone, Debug)]
pub enum Task {
    /// `fpdetect::Guard::run`.
    Run(Range<u64>),
    /// `fpdetect::Guard::self_check`, from this step.
    SelfCheck(u64),
    /// `fpdetect::check_kernel`, over so many steps. Each turn starts from a copy of the first
    /// arrays, which are used until the task ends.
    KernelCheck(u64),
}

/// A guard for arrays of another language. The first state that it sees settles its plan.
///
/// A state's arrays are used only during the call to which they are passed.
pub struct Guard {
    worker: Worker,
    setup: Setup,
    planned: Option<Planned>,
    phase: Phase,
    /// The name of the first field, once a state has been passed.
    field: Option<String>,
    precision: Option<Precision>,
    findings: Findings,
    /// `None` once a run or `arm` has taken over the initial state.
    early_checksums: Option<EarlyChecksums>,
}

#[derive(Clone)]
struct Planned {
    guard: Arc<Mutex<Box<dyn Typed>>>,
    promise: Promise,
}

#[derive(Default)]
enum Phase {
    #[default]
    Idle,
    Ready(Task),
    /// The flag says that the caller has broken off, and takes only rewinds.
    Waiting(Turn, Answer, bool),
}

/// What the last task or check has found.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// Its `steps` are kept up during a run, and the rest comes at the end.
    pub report: Report,
    /// The bound on rounding within which a kernel has passed its check.
    pub tolerance: f64,
}

/// A state, or why the caller's arrays are none. Other ranks may be waiting to hear that.
type Passed = Result<Vec<Array>, Error>;

type Outcome = Result<Findings, fpdetect::Error>;

impl Guard {
    /// A guard that has not planned yet.
    pub fn new(setup: Setup) -> Result<Self, Error> {
        let worker = Worker::new(setup.options.threads)?;
        let (planned, phase, field, precision, findings) = Default::default();
        let early_checksums = Some(EarlyChecksums::default());
        Ok(Self { worker, setup, planned, phase, field, precision, findings, early_checksums })
    }

    /// The setup, for the function called `call` to add to.
    pub fn setup(&mut self, call: &str) -> Result<&mut Setup, Error> {
        match self.field {
            None => Ok(&mut self.setup),
            Some(_) => Err(Error::bad_input(format!(
                "`{call}` comes too late: the guard has seen a state; call it before that"
            ))),
        }
    }

    /// Makes the arrays one rank's part of a grid. `all_reduce` runs on the thread of each call.
    pub fn set_part(&mut self, placement: Placement, all_reduce: AllReduce) -> Result<(), Error> {
        self.setup("part")?.placement = Some(placement);
        self.worker.all_reduce = Some(all_reduce);
        Ok(())
    }

    /// Passes an array of data, or replaces a source. Every later call uses it, until it is replaced.
    pub fn set_data(&mut self, array: Array) -> Result<(), Error> {
        self.precision.iter().try_for_each(|&precision| array.require_precision(precision))?;
        if self.planned.is_some() {
            let array = array.clone();
            self.call("data", move |guard| guard.set_source(&array))?;
        } else if let Some(checksums) = &mut self.early_checksums {
            array.add_checksum_to(&mut checksums.data);
        }
        self.setup.data.retain(|known| known.name() != array.name());
        self.setup.data.push(array);
        Ok(())
    }

    /// What the plan promises.
    pub fn promise(&self) -> Result<Promise, Error> {
        Ok(self.planned()?.promise)
    }

    /// What the last task or check has found.
    pub fn findings(&self) -> &Findings {
        &self.findings
    }

    /// The guarantee in words, a line for each of those detections, and one for a widened tripwire.
    pub fn summary(&self) -> String {
        let guarantee = self.planned.iter().map(|planned| planned.promise.guarantee.to_string());
        let describe = |found: &Detection| {
            format!("{}: {found}", if found.repaired { "repaired" } else { "not repaired" })
        };
        let lines = guarantee.chain(self.findings.report.detections.iter().map(describe));
        let tripwire = self.findings.report.widened_tripwire.iter().map(ToString::to_string);
        lines.chain(tripwire).collect::<Vec<_>>().join("\n")
    }

    /// Plans for a state like `arrays`, unless there is a plan. It rejects the names, shapes, types
    /// and series that a run would reject, but reads none of its values.
    pub fn plan(&mut self, arrays: Passed) -> Result<Promise, Error> {
        // The caller may have written to the state since an earlier call, which has failed.
        self.early_checksums.iter_mut().for_each(|early| early.state = StateChecksums::default());
        let is_collective = self.planned.is_none() && self.setup.placement.is_some();
        let state = match self.planned {
            Some(_) => self.state(arrays?)?,
            None => self.agreed_state(arrays, self.setup.options.steps.unwrap_or(0))?,
        };
        let planned = self.plan_for(&state)?;
        // During a run the guard is busy, and checks the state in each turn.
        if let Phase::Waiting(..) = self.phase {
            return Ok(planned.promise);
        }
        self.worker.call(move |caller| {
            let own = planned.with(|guard| guard.validate_state(&state)).and_then(|own| Ok(own?));
            if is_collective { caller.share(own) } else { own }.map(|()| planned.promise)
        })
    }

    /// Sets the task that [`Self::next`] works through.
    pub fn start(&mut self, task: Task) -> Result<(), Error> {
        self.require_idle("start")?;
        self.findings = Findings::default();
        match &task {
            Task::Run(Range { start, end }) if start > end => {
                return Err(Error::bad_input(format!(
                    "`start` is {start}, after the end at {end}"
                )));
            }
            Task::Run(steps) => {
                self.setup.options.steps.get_or_insert(steps.end);
                self.findings.report.steps = steps.start;
            }
            Task::SelfCheck(step) => self.findings.report.steps = *step,
            Task::KernelCheck(_) => {}
        }
        self.phase = Phase::Ready(task);
        Ok(())
    }

    /// Takes the state as the last turn has left it, and returns the next turn, or `None` at the end.
    pub fn next(&mut self, arrays: Passed) -> Result<Option<Turn>, Error> {
        let state = match self.phase {
            Phase::Ready(Task::Run(Range { end, .. })) => self.accept_initial_state(arrays, end)?,
            Phase::Ready(Task::SelfCheck(_)) => self.accept_initial_state(arrays, 0)?,
            Phase::Ready(Task::KernelCheck(end)) => self.agreed_state(arrays, end)?,
            _ => self.state(arrays?)?,
        };
        match std::mem::take(&mut self.phase) {
            Phase::Idle => {
                Err(Error::bad_input("no run is in progress; call `start` before `next`"))
            }
            Phase::Ready(task) => self.launch(task, state).and_then(|()| self.proceed(false)),
            Phase::Waiting(_, answer, has_broken_off) => {
                drop(answer.send(state));
                self.proceed(has_broken_off)
            }
        }
    }

    /// Ends the task early. The turns that are left are rewinds to the last state that passed.
    pub fn break_off(&mut self) -> Result<Option<Turn>, Error> {
        match std::mem::take(&mut self.phase) {
            Phase::Waiting(turn @ Turn::Rewind(_), answer, _) => {
                self.phase = Phase::Waiting(turn.clone(), answer, true);
                Ok(Some(turn))
            }
            Phase::Waiting(_, answer, _) => {
                drop(answer);
                self.proceed(true)
            }
            _ => Ok(None),
        }
    }

    /// Ends the task at once, and leaves the arrays as they are.
    pub fn abandon(&mut self) {
        // The other ranks may be anywhere by now.
        let all_reduce = self.worker.all_reduce.take();
        while let Phase::Waiting(_, answer, _) = std::mem::take(&mut self.phase) {
            drop(answer);
            drop(self.proceed(true));
        }
        self.worker.all_reduce = all_reduce;
    }

    /// Ends the task, and fails unless the state can be trusted.
    pub fn finish(&mut self) -> Result<(), Error> {
        let is_unchecked =
            matches!(self.phase, Phase::Waiting(Turn::Advance(_) | Turn::Rewind(_), ..));
        self.abandon();
        if is_unchecked {
            return Err(Error::bad_input(
                "`finish` came within a window, so the state is not checked; leave the loop only \
                 where the window is `verified`",
            ));
        }
        let Some(planned) = &self.planned else { return Ok(()) };
        Ok(planned.with(|guard| guard.finish())??)
    }

    /// `fpdetect::Guard::arm`.
    pub fn arm(&mut self, step: u64, arrays: Passed) -> Result<(), Error> {
        self.require_idle("arm")?;
        let state = self.accept_initial_state(arrays, 0)?;
        self.plan_for(&state)?;
        let checksums = self.early_checksums.take().map(|checksums| checksums.state);
        self.call("arm", move |guard| guard.arm(step, state, checksums))
    }

    /// `fpdetect::Guard::check`.
    pub fn check(&mut self, step: u64, arrays: Vec<Array>) -> Result<Verdict, Error> {
        self.setup.require_series(step)?;
        let state = self.state(arrays)?;
        let check =
            move |guard: &mut dyn Typed| Ok((guard.check(step, &state)?, guard.take_repairs()));
        let (verdict, mut detections) = self.call("check", check)?;
        if let Verdict::Suspect(found) | Verdict::Corrupt(found) = &verdict {
            detections.push(found.clone());
        }
        self.findings.report.detections = detections;
        Ok(verdict)
    }

    /// `fpdetect::Guard::restore`.
    pub fn restore(&mut self, arrays: Vec<Array>) -> Result<u64, Error> {
        let state = self.state(arrays)?;
        self.call("restore", move |guard| guard.restore(state))
    }

    /// Like [`Self::agreed_state`], for a state whose values count from now on.
    fn accept_initial_state(&mut self, arrays: Passed, last: u64) -> Result<State, Error> {
        let mut checksums = StateChecksums::default();
        if self.early_checksums.is_some() {
            arrays.iter().flatten().for_each(|array| array.add_checksum_to(&mut checksums));
        }
        let state = self.agreed_state(arrays, last)?;
        if let Some((early, field)) = self.early_checksums.as_mut().zip(self.field.as_ref()) {
            checksums.name_unnamed_array(field);
            early.state = checksums;
        }
        Ok(state)
    }

    /// The state at the start of work that goes up to step `last`. If one rank's is refused, all are.
    fn agreed_state(&mut self, arrays: Passed, last: u64) -> Result<State, Error> {
        let own = arrays.and_then(|arrays| self.state(arrays));
        let own = own.and_then(|state| self.setup.require_series(last).map(|()| state));
        match self.setup.placement {
            Some(_) => self.worker.call(|caller| caller.share(own)),
            None => own,
        }
    }

    fn state(&mut self, arrays: Vec<Array>) -> Result<State, Error> {
        let field = match &self.field {
            Some(field) => field.clone(),
            None => self.setup.clone().first_field(&self.worker)?,
        };
        let state = State::new(arrays, &field)?;
        state.require_precision(self.precision.unwrap_or(state.find(&field)?.precision()))?;
        self.field = Some(field);
        Ok(state)
    }

    fn first_field(&self, state: &State) -> Result<Array, Error> {
        state.find(self.field.as_deref().unwrap_or_default()).cloned()
    }

    fn planned(&self) -> Result<Planned, Error> {
        self.planned.clone().ok_or_else(|| {
            Error::bad_input("the guard has no plan yet; call `plan` or `arm`, or run it")
        })
    }

    fn plan_for(&mut self, state: &State) -> Result<Planned, Error> {
        if self.planned.is_none() {
            let (setup, field) = (self.setup.clone(), self.first_field(state)?);
            let checksums = self.early_checksums.clone().unwrap_or_default();
            let (precision, state) = (field.precision(), state.clone());
            let guard = self
                .worker
                .call(move |caller| typed::build(&setup, &field, state, &checksums, caller))?;
            let promise = guard.promise();
            self.planned = Some(Planned { guard: Arc::new(Mutex::new(guard)), promise });
            self.precision = Some(precision);
        }
        self.planned()
    }

    fn require_idle(&self, call: &str) -> Result<(), Error> {
        match self.phase {
            Phase::Idle => Ok(()),
            _ => Err(Error::bad_input(format!("`{call}` came during a run; finish that first"))),
        }
    }

    fn call<R: Send + 'static>(
        &self,
        name: &str,
        job: impl FnOnce(&mut dyn Typed) -> Result<R, fpdetect::Error> + Send + 'static,
    ) -> Result<R, Error> {
        self.require_idle(name)?;
        let planned = self.planned()?;
        self.worker.call(move |_| Ok(planned.with(job)??))
    }

    fn launch(&mut self, task: Task, state: State) -> Result<(), Error> {
        let so_far = self.findings.clone();
        if let Task::KernelCheck(steps) = task {
            let (setup, field) = (self.setup.clone(), self.first_field(&state)?);
            self.precision = Some(field.precision());
            let initial = state.with_data(&setup.data);
            initial.require_precision(field.precision())?;
            return self.worker.start::<Outcome>(move |caller| {
                let stencil = setup.stencil(field.shape())?;
                let passed =
                    typed::check_kernel(field.precision(), &stencil, &initial, steps, caller);
                Ok(passed.map(|tolerance| Findings { tolerance, ..so_far }))
            });
        }
        let planned = self.plan_for(&state)?;
        if let Some(checksums) = self.early_checksums.take_if(|_| matches!(task, Task::Run(_))) {
            planned.with(|guard| guard.expect_state(checksums.state))?;
        }
        self.worker.start::<Outcome>(move |caller: &Caller| {
            let lent = Lent { state, caller };
            planned.with(|guard| match task {
                Task::Run(steps) => {
                    guard.run(lent, steps).map(|report| Findings { report, ..so_far })
                }
                _ => guard.self_check(lent, so_far.report.steps..u64::MAX).map(|()| so_far),
            })
        })
    }

    fn proceed(&mut self, has_broken_off: bool) -> Result<Option<Turn>, Error> {
        loop {
            let progress = match self.worker.wait::<Outcome>() {
                // The caller has the cause, which this error would hide.
                Err(_) if has_broken_off && self.worker.has_failed_to_reduce.get() => {
                    return Ok(None);
                }
                progress => progress?,
            };
            match progress {
                Progress::Waits(turn, answer) => {
                    if let Turn::Verified(step) = turn {
                        self.findings.report.steps = step;
                    }
                    if !has_broken_off || matches!(turn, Turn::Rewind(_)) {
                        self.phase = Phase::Waiting(turn.clone(), answer, has_broken_off);
                        return Ok(Some(turn));
                    }
                }
                Progress::Done(outcome) => return self.conclude(outcome).map(|()| None),
            }
        }
    }

    fn conclude(&mut self, outcome: Outcome) -> Result<(), Error> {
        match outcome {
            Ok(findings) => self.findings = findings,
            Err(fpdetect::Error::Interrupted { .. }) => {}
            Err(error) => {
                if let fpdetect::Error::Unrepaired(report) | fpdetect::Error::Observed(report) =
                    &error
                {
                    self.findings.report = report.clone();
                }
                return Err(error.into());
            }
        }
        Ok(())
    }
}

impl Planned {
    fn with<R>(&self, job: impl FnOnce(&mut dyn Typed) -> R) -> Result<R, Error> {
        let failed = |_| Error::failed("the guard has failed before; make a new one");
        Ok(job(&mut **self.guard.lock().map_err(failed)?))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.abandon();
    }
}
