//! The injector: clean runs for the result, one counted run for the sites, then a run per trial.

mod assembler;
mod binary;
mod breakpoint;
mod callers;
mod comparison;
mod detour;
mod executable;
mod lanes;
mod launcher;
mod meter;
mod observers;
mod operand;
mod processes;
mod reference;
mod registers;
mod sites;
mod source;
mod task;
mod tracer;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use rand::RngExt;
use rand::seq::IndexedRandom;

use self::binary::{Binary, Function, Image};
use self::callers::Callers;
use self::comparison::Comparison;
use self::executable::ExecLog;
use self::launcher::Launcher;
use self::observers::{Census, Injection, InjectionRun, Progress};
use self::processes::TargetCode;
use self::reference::Reference;
use self::sites::{Candidates, Site};
use self::source::Source;
use self::tracer::Limits;
use super::{Profile, Program};
use crate::{Description, Error, Experiment, Fault, Identity, Outcome, Stream, Trial};

/// The time that a run without a fault may use, unless the user says otherwise.
const CLEAN_TIME: Duration = Duration::from_secs(600);

struct Injector {
    program: Program,
    executable: PathBuf,
    /// Whether another executable starts `executable`.
    has_launcher: bool,
    digest: u64,
    image: Image,
    functions: Vec<Function>,
    callers: Callers,
    sites: Vec<Site>,
    launcher: Launcher,
    reference: Reference,
    limits: Limits,
}

pub fn prepare(program: &Program) -> Result<(Box<dyn Experiment>, Profile), Error> {
    let (low, high) = program.bits.clone().into_inner();
    if low > high || high > 63 {
        return Err(Error::Refused(format!("bits {low} to {high}: give a range within 0 to 63")));
    }
    if program.detected_exit_codes.contains(&0) {
        return Err(Error::Refused("--detected-exit 0 is the code of a clean run; give 1 to 255, or use --detected PATTERN".into()));
    }
    let (launcher, comparison) = (Launcher::new(program)?, Comparison::new(program)?);
    let time = program.time_limit.unwrap_or(CLEAN_TIME);
    let mut limits = Limits { time, memory: program.memory_limit, output: program.output_limit };
    let mut exec_log = ExecLog::default();
    let first_run = launcher.run(limits, &mut exec_log)?;
    reference::require_success(&first_run, limits, "without a fault")?;
    let executable = exec_log.choose_executable(program)?;

    let Binary { image, digest, functions } =
        Binary::read(program.library.as_ref().unwrap_or(&executable))?;
    let mut source = Source::open(&image.path, program)?;
    let candidates = Candidates::find(program, &functions, &mut source)?;
    let reference = Reference::establish(program, &launcher, comparison, limits, first_run)?;
    if candidates.addresses.is_empty() {
        return Err(nothing_to_strike(program, &candidates));
    }
    let callers = Callers::find(&functions);
    let copied = callers.gather(&functions, &candidates.functions);
    let is_library = program.library.is_some();
    let code =
        TargetCode { executable: &executable, image: &image, is_library, functions: &copied };
    let mut census = Census::new(code, &candidates.addresses);
    let counted = launcher.run(limits, &mut census)?;
    reference.confirm(&counted, limits, "while its instructions are counted").map_err(|cause| {
        Error::Refused(format!(
            "{cause}\nif it always works otherwise, it may read its own code or walk its own stack; \
             leave that part out with --function"
        ))
    })?;
    let sites = candidates.executed(&census.counts, program, &functions, &source);
    if sites.is_empty() {
        return Err(nothing_to_strike(program, &candidates));
    }

    // A trial counts one site, so the run that counted all bounds what that costs.
    let ample = 10 * reference.time + 2 * counted.time + Duration::from_millis(500);
    limits.time = program.time_limit.unwrap_or(ample);
    let profile = profile(&executable, &sites, candidates.left_out, limits.time);
    if !(1..=profile.executions).contains(&(program.fault_count as u64)) {
        return Err(Error::Refused(format!(
            "--faults {}: the chosen code has {} executions to inject into; give 1 to that number",
            program.fault_count, profile.executions
        )));
    }
    let has_launcher = executable != exec_log.get_first_executable();
    let program = program.clone();
    let injector = Injector {
        program,
        executable,
        has_launcher,
        digest,
        image,
        functions,
        callers,
        sites,
        launcher,
        reference,
        limits,
    };
    Ok((Box::new(injector), profile))
}

fn nothing_to_strike(program: &Program, candidates: &Candidates) -> Error {
    let remedy = match &candidates.left_out[..] {
        [] => {
            "choose another --model, other functions or bits, or the --library that does the work"
                .into()
        }
        names => format!("assembly that cannot be counted leaves out {}", names.join(", ")),
    };
    Error::Refused(format!(
        "the chosen code executes no instruction that the `{}` model can strike; {remedy}",
        program.model.name()
    ))
}

fn profile(
    executable: &Path,
    sites: &[Site],
    left_out: Vec<String>,
    time_limit: Duration,
) -> Profile {
    let mut functions = BTreeMap::<String, u64>::new();
    for site in sites {
        *functions.entry(site.frame.function.clone()).or_default() += site.executions;
    }
    let executions = functions.values().sum();
    let mut functions: Vec<_> = functions.into_iter().collect();
    functions.sort_by_key(|(_, executions)| Reverse(*executions));
    Profile {
        executable: executable.into(),
        process_count: sites[0].process_executions.len(),
        sites: sites.len(),
        executions,
        functions,
        left_out,
        time_limit,
    }
}

impl Experiment for Injector {
    fn description(&self) -> Description {
        let program = &self.program;
        let paths = |paths: &[PathBuf]| {
            paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", ")
        };
        let limit = |mebibytes: u64| format!("{} MiB", mebibytes >> 20);
        let settings = [
            ("model", program.model.name().into()),
            ("bits", format!("{} to {}", program.bits.start(), program.bits.end())),
            ("functions", program.functions.join(", ")),
            ("sources", program.sources.join(", ")),
            // These four are empty by default, so that records from before them keep their identity.
            (
                "executable",
                self.executable
                    .file_name()
                    .filter(|_| self.has_launcher)
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into(),
            ),
            (
                "faults",
                if program.fault_count > 1 {
                    program.fault_count.to_string()
                } else {
                    String::new()
                },
            ),
            ("detected", program.detected.clone().unwrap_or_default()),
            ("detected exit", program.detected_exit_codes.iter().sorted().dedup().join(", ")),
            ("library", paths(program.library.as_slice())),
            ("inputs", paths(&program.inputs)),
            ("standard input", paths(program.stdin.as_slice())),
            ("compared", paths(&program.outputs)),
            ("ignored", program.ignore.join(", ")),
            ("repaired", program.repaired.clone().unwrap_or_default()),
            (
                "scale",
                if program.scale > 0.0 { format!("{:e}", program.scale) } else { String::new() },
            ),
            ("time limit", program.time_limit.map(|time| format!("{time:?}")).unwrap_or_default()),
            ("memory limit", limit(program.memory_limit)),
            ("output limit", limit(program.output_limit)),
            ("code digest", format!("{:016x}", self.digest)),
            (
                "result digest",
                self.reference.digest().map(|d| format!("{d:016x}")).unwrap_or_default(),
            ),
        ];
        let given = settings.into_iter().filter(|(_, value)| !value.is_empty());
        let words: Vec<_> = program.command.iter().map(|word| word.to_string_lossy()).collect();
        // The names are keys of `--json`, and the values are those of the options. Only the values
        // that are formatted for display need another encoding.
        let identity = given
            .clone()
            .fold(Identity::default(), |all, (name, value)| all.with(name.replace(' ', "_"), value))
            .with("kind", "program")
            .with("command", words.join(" "))
            .with("bits", format_args!("{},{}", program.bits.start(), program.bits.end()))
            .with("memory_limit", program.memory_limit >> 20)
            .with("output_limit", program.output_limit >> 20)
            .with_optional("time_limit", program.time_limit.map(|time| time.as_nanos()));
        Description {
            subject: words.join(" "),
            settings: given.map(|(name, value)| (name.into(), value)).collect(),
            identity,
            tolerance: program.tolerance,
            guaranteed_size: None,
        }
    }

    fn trial(&self, stream: &mut Stream) -> Result<Trial, Error> {
        let mut injections: Vec<_> = std::iter::repeat_with(|| self.draw_injection(stream))
            .unique_by(|injection| (injection.site.address, injection.process, injection.execution))
            .take(self.program.fault_count)
            .collect();
        injections.sort_by_key(|injection| Reverse(injection.execution));
        let (addresses, functions): (Vec<_>, Vec<_>) = injections
            .iter()
            .map(|injection| (injection.site.address, injection.site.function))
            .unzip();
        let code = TargetCode {
            executable: &self.executable,
            image: &self.image,
            is_library: self.program.library.is_some(),
            functions: &self.callers.gather(&self.functions, &functions),
        };
        let run = self
            .launcher
            .run(self.limits, &mut InjectionRun::new(code, &addresses, &mut injections))?;

        let mut faults: Vec<_> = injections.iter().filter_map(describe_fault).collect();
        if faults.is_empty() {
            let execution = describe_execution(&injections[0]);
            let note = Some(match injections[0].progress {
                Progress::NoLane => format!("{execution} had every lane masked off"),
                _ => format!("the run ended ({}) before {execution}", run.ending),
            });
            return Ok(Trial { note, ..Trial::new(Outcome::NotLanded, Vec::new()) });
        }
        faults.sort_by(|left, right| left.time.partial_cmp(&right.time).expect("times are finite"));
        Ok(Trial { faults, ..self.reference.judge(&run) })
    }
}

impl Injector {
    /// The order of the draws from `stream` is part of what a record's seed means.
    fn draw_injection(&self, stream: &mut Stream) -> Injection<'_> {
        let Program { bits, model, .. } = &self.program;
        let (site, execution) = sites::draw(&self.sites, stream);
        let (process, execution) = site.locate_execution(execution);
        let operand = site.operands.choose(stream).expect("a site has an operand");
        Injection {
            site,
            process,
            execution,
            operand,
            is_early: operand::strikes_input(*model),
            bit: stream.random_range(*bits.start()..operand.width.min(bits.end() + 1)),
            lane_seed: stream.random::<u32>() as usize,
            progress: Progress::Unreached,
        }
    }
}

fn describe_execution(injection: &Injection) -> String {
    let Injection { site, process, execution, .. } = injection;
    let suffix =
        if site.process_executions.len() > 1 { format!(" in {process}") } else { String::new() };
    format!("execution {execution} of {:#x}{suffix}", site.address)
}

/// Returns `None` if the fault did not land.
fn describe_fault(injection: &Injection) -> Option<Fault> {
    let Progress::Landed { lane } = injection.progress else { return None };
    let Injection { site, process, execution, operand, bit, .. } = *injection;
    Some(Fault {
        time: Some((execution as f64 - 0.5) / site.process_executions[&process] as f64),
        bit: Some(bit),
        function: Some(site.frame.function.clone()),
        line: site.frame.line.as_ref().map(|(file, line)| format!("{file}:{line}")),
        instruction: Some(format!("{} ({})", site.instruction, describe_execution(injection))),
        register: Some(operand.name(lane)),
        ..Fault::default()
    })
}
