//! The options that the commands share.

use clap::{Args, ValueEnum, value_parser};
use fpdetect::{Arithmetic, ProbeKind, Request};
use lulesh::{Guard, Sedov};
use stencils::{Overrides, Problem};

use crate::failure::Failure;
use crate::job::Job;
use crate::threads::ThreadOptions;

#[derive(Args)]
pub struct ProblemOptions {
    /// A problem file, or a name from the catalogue.
    problem: String,
    #[command(flatten)]
    extent: ExtentOptions,
}

#[derive(Args)]
pub struct ExtentOptions {
    /// The length of every axis.
    #[arg(long, short_alias = 's', value_name = "N")]
    size: Option<usize>,
    /// The number of steps.
    #[arg(long, short_alias = 'i', value_name = "S")]
    steps: Option<u64>,
    #[command(flatten)]
    pub threads: ThreadOptions,
}

impl ProblemOptions {
    /// Loads the problem, and does `work` on it within the threads that were asked for.
    pub fn with_problem(
        &self,
        job: &Job,
        work: impl FnOnce(&Problem) -> Result<(), Failure> + Send,
    ) -> Result<(), Failure> {
        self.extent.threads.install_in(job, || work(&job.agree(self.extent.load(&self.problem))?))
    }
}

impl ExtentOptions {
    pub fn load(&self, problem: &str) -> Result<Problem, Failure> {
        Ok(Problem::load(problem, Overrides { size: self.size, steps: self.steps })?)
    }

    pub fn sedov(&self) -> Sedov {
        let usual = Sedov::default();
        Sedov {
            size: self.size.unwrap_or(usual.size),
            max_cycles: self.steps.unwrap_or(usual.max_cycles),
            ..usual
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Protection {
    /// No protection.
    Off,
    /// FPDetect, with rollback.
    Data,
    /// FailAmp, with rollback.
    Addresses,
    /// Both.
    All,
    #[value(hide = true)]
    Standard,
    #[value(hide = true)]
    Duplicate,
}

#[derive(Clone, Copy, ValueEnum)]
enum Probes {
    /// Sums over rows or slabs, which leave no holes.
    #[value(alias = "sum")]
    Summed,
    /// Single cells.
    Point,
    /// Both at once.
    Both,
}

#[derive(Args)]
#[command(next_help_heading = "Guard")]
pub struct GuardOptions {
    /// What is protected [default: data]. A campaign on a problem takes only off and data. LULESH has
    /// off, data, standard and duplicate (its default).
    #[arg(long, value_enum, ignore_case = true)]
    guard: Option<Protection>,
    /// The least number of guaranteed bits.
    #[arg(long, value_name = "B", allow_negative_numbers = true, value_parser = value_parser!(i32).range(-100..=1000))]
    bits: Option<i32>,
    /// The least share of cells and steps on which they hold, up to 1.
    #[arg(long, value_name = "C")]
    coverage: Option<f64>,
    /// The steps that a probe looks ahead.
    #[arg(long, value_name = "T")]
    lookahead: Option<u64>,
    /// The shape of the probes [default: summed].
    #[arg(long, value_enum, ignore_case = true)]
    probes: Option<Probes>,
    /// Whether the windows of point probes overlap in time [default: whichever is cheaper].
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    overlap: Option<bool>,
    /// Never replay a window just because its rounding is unusual.
    #[arg(long)]
    no_tripwire: bool,
}

impl GuardOptions {
    pub fn chains_addresses(&self) -> bool {
        matches!(self.guard, Some(Protection::Addresses | Protection::All))
    }

    /// Returns the options that decide a stencil's guarantee, as the command line spells them.
    /// Checkpoints store this text.
    pub fn encode(&self) -> String {
        let level = self.guard.unwrap_or(Protection::Data).to_possible_value();
        let words = [
            level.map(|level| level.get_name().to_owned()),
            self.bits.map(|bits| format!("--bits {bits}")),
            self.coverage.map(|coverage| format!("--coverage {coverage}")),
            self.lookahead.map(|lookahead| format!("--lookahead {lookahead}")),
            matches!(self.probes, Some(Probes::Point)).then(|| "--probes point".into()),
        ];
        Vec::from_iter(words.into_iter().flatten()).join(" ")
    }

    /// Returns the level of LULESH's guard, if one was given.
    pub fn for_lulesh(&self) -> Result<Option<Guard>, Failure> {
        let Self {
            guard,
            bits: None,
            coverage: None,
            lookahead: None,
            probes: None,
            overlap: None,
            no_tripwire: false,
        } = *self
        else {
            return Err(Failure::bad_input("LULESH's guard has no plan; give it only --guard"));
        };
        Ok(guard.map(|guard| match guard {
            Protection::Off => Guard::Off,
            Protection::Data => Guard::Data,
            Protection::Addresses => Guard::Addresses,
            Protection::Standard | Protection::All => Guard::Standard,
            Protection::Duplicate => Guard::Duplicate,
        }))
    }

    /// What to ask of the planner, or `None` without FPDetect.
    pub fn request(&self, problem: &Problem) -> Result<Option<Request>, Failure> {
        let Self { guard, bits, coverage, lookahead, probes, overlap, no_tripwire } = *self;
        if matches!(guard, Some(Protection::Standard | Protection::Duplicate)) {
            return Err(Failure::bad_input(
                "that guard is LULESH's; a stencil has `data`, `addresses`, `all` and `off`",
            ));
        }
        if matches!(guard, Some(Protection::Off | Protection::Addresses)) {
            return match bits.is_some() || coverage.is_some() {
                true => Err(Failure::bad_input(
                    "that guard guarantees no bits\nhelp: drop it, or --bits and --coverage",
                )),
                false => Ok(None),
            };
        }
        let probes = match probes {
            None | Some(Probes::Summed) => ProbeKind::Summed,
            Some(Probes::Point) => ProbeKind::Point,
            Some(Probes::Both) => ProbeKind::Both,
        };
        Ok(Some(Request {
            bits,
            coverage,
            lookahead,
            probes,
            overlap,
            steps: Some(problem.steps()),
            tripwire: !no_tripwire,
            arithmetic: Arithmetic::Engine,
            ..Request::default()
        }))
    }
}
