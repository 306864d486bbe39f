//! `stencilguard campaign PROBLEM`, and `campaign lulesh`.

use clap::value_parser;
use inject::{Description, Experiment, Setup, Target, read_format1_description};
use stencilguard::campaign::{MAX_DEFAULT_TOLERANCE, on_lulesh, on_problem};

use super::{Arguments, TrialOptions};
use crate::failure::Failure;
use crate::lulesh::choose_default_guard;
use crate::summary::print_diagnostic;

/// The options of a campaign within this process.
#[derive(clap::Args)]
#[command(next_help_heading = "Faults in a problem")]
pub struct InProcessOptions {
    /// Where faults strike: any of state, coefficients, tables and saved, with commas between.
    #[arg(long, value_name = "T", value_delimiter = ',', default_value = "state")]
    target: Vec<Target>,
    /// Let a trial's faults all strike within this many steps [default: anywhere in the run].
    #[arg(long, value_name = "STEPS", value_parser = value_parser!(u64).range(1..))]
    within: Option<u64>,
    /// The memory for copies of the clean run, from which trials start. With 0, each is a whole run.
    #[arg(long, value_name = "MiB", default_value_t = Setup::default().memory >> 20)]
    copies_memory: u64,
}

impl InProcessOptions {
    pub(super) fn setup(&self, trials: &TrialOptions) -> Result<Setup, Failure> {
        Ok(Setup {
            model: trials.model.parse().map_err(Failure::bad_input)?,
            targets: self.target.clone(),
            faults: trials.faults,
            within: self.within,
            tolerance: trials.tolerance,
            memory: self.copies_memory.saturating_mul(1 << 20),
        })
    }
}

pub fn experiment(name: &str, arguments: &Arguments) -> Result<Box<dyn Experiment>, Failure> {
    let setup = arguments.in_process.setup(&arguments.trials)?;
    // The command that started a record resumes it, even where a default has changed since.
    let recorded = arguments.trials.record.as_deref().and_then(read_format1_description);
    if arguments.guard.chains_addresses() {
        return Err(Failure::bad_input(
            "these faults strike values, which FailAmp does not check\nhelp: to strike addresses, run \
             `campaign --model address -- stencilguard run …`",
        ));
    }
    if name.eq_ignore_ascii_case("lulesh") {
        arguments.check_outputs(None)?;
        let recorded_guard = recorded.as_ref().and_then(|recorded| recorded.identity.get("guard"));
        let guard = arguments.guard.for_lulesh()?.unwrap_or(choose_default_guard(recorded_guard));
        return Ok(Box::new(on_lulesh(arguments.extent.sedov(), guard, setup)?));
    }
    let problem = arguments.extent.load(name)?;
    arguments.check_outputs(Some(&problem))?;
    let tolerance = setup.tolerance.or_else(|| find_uncapped_tolerance(&recorded?));
    let request = arguments.guard.request(&problem)?;
    Ok(on_problem(&problem, request, Setup { tolerance, ..setup })?)
}

/// Returns the tolerance of a format 1 record if it is above the largest default, and warns of it.
fn find_uncapped_tolerance(recorded: &Description) -> Option<f64> {
    let tolerance = recorded.tolerance;
    (tolerance > MAX_DEFAULT_TOLERANCE).then(|| {
        print_diagnostic(format_args!(
            "warning: the record has a tolerance of {tolerance:.1e}, so errors up to that count as \
             masked; start a new record for the default of at most {MAX_DEFAULT_TOLERANCE:.1e}"
        ));
        tolerance
    })
}
