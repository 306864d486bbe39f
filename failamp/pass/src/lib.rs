//! FailAmp as an LLVM 22 plugin, which `stencilguard cc`, `c++` and `fortran` load. For Rust, the same
//! library drives rustc's own LLVM (`bitcode`).
//!
//! ```sh
//! opt-22 -load-pass-plugin libfailamp_pass.so -passes=failamp -S kernel.ll
//! ```
//!
//! It runs after all optimisation. Addresses are read as polynomials (`algebra`) and given registers
//! (`plan`), whose faults last (`streams`, or `chain`) and add up in one word (`ledger`), which every
//! way out of the function checks (`alarm`).
//!
//! # What is not guaranteed
//!
//! It does not see a value that was wrong before it became part of an address, nor a fault within
//! one instruction's own address adder. `docs/compilers.md` has all limits.

mod access;
mod alarm;
mod algebra;
mod bitcode;
mod by_value;
mod chain;
mod flow;
mod lanes;
mod ledger;
mod llvm;
mod loads;
mod loops;
mod plan;
mod polynomial;
mod report;
mod settings;
mod spills;
mod streams;
mod tail_calls;
mod target;

use crate::alarm::Alarm;
use crate::algebra::Algebra;
use crate::flow::Flow;
use crate::ledger::Ledger;
use crate::llvm::{Function, Module};
use crate::plan::Plan;
use crate::report::{Reason, Tally};
use crate::settings::{Form, Settings, readable_name};
use crate::target::Target;

/// Where in the pipeline the plugin is called.
#[repr(C)]
#[allow(dead_code, reason = "the shim makes them")]
enum Stage {
    Start,
    /// The end of a compilation that LTO will continue.
    BeforeLink,
    Last,
}

fn run(module: Module, stage: Stage, optimised: bool) -> Result<(), String> {
    let settings = Settings::from_environment()?;
    match stage {
        Stage::Start => {
            name_fortran_source(module);
            keep_named_functions_apart(module, &settings);
        }
        Stage::BeforeLink if optimised => module.link(include_str!("promise.ll")),
        Stage::BeforeLink | Stage::Last => {
            module.remove_global(c"failamp_needs_linking_with_stencilguard");
            let (tallies, source) = (protect(module, &settings, optimised)?, module.source());
            if let Some(warning) = report::warning(&tallies) {
                eprintln!("stencilguard: warning: {source}: {warning}");
            }
            if let Some(path) = &settings.report {
                report::write(path, &source, &tallies)
                    .map_err(|cause| format!("the report {}: {cause}", path.display()))?;
            }
        }
    }
    Ok(())
}

/// flang gives every module the same source name. The file is the last argument of its front end.
fn name_fortran_source(module: Module) {
    if module.source() == "FIRModule"
        && let Some(path) = std::env::args_os().next_back()
    {
        module.set_source(&path.to_string_lossy());
    }
}

/// Inlined into its callers, a function would share their fate.
fn keep_named_functions_apart(module: Module, settings: &Settings) {
    for function in module.definitions() {
        if settings.names(&readable_name(function)) && !function.has("alwaysinline") {
            function.add("noinline");
        }
    }
}

fn protect(module: Module, settings: &Settings, optimised: bool) -> Result<Vec<Tally>, String> {
    let target = Target::of(module)?;
    let (mut tallies, mut chosen) = (Vec::new(), Vec::new());
    for function in module.definitions() {
        let mut tally = Tally::new(readable_name(function));
        if !settings.includes(&tally.function) {
            tally.skip(Reason::LeftOut, access::count(module, function));
        } else if !optimised || function.has("optnone") {
            // The quick register allocator uses copies, whose faults are lost.
            tally.skip(Reason::NotOptimised, access::count(module, function));
        } else if access::count(module, function) > 0 {
            lanes::split_gathers(function);
            tally.skip(Reason::BlockCopy, by_value::copy_arguments(module, function));
            chosen.push((function, tallies.len()));
        }
        tallies.push(tally);
    }
    if chosen.is_empty() {
        return Ok(tallies);
    }

    module.run_passes(c"function(instsimplify,loop-simplify)");
    let pass = Pass { module, settings, target, alarm: Alarm::add_to(module, target) };
    chosen.retain(|&(function, index)| pass.rewrite(function, &mut tallies[index]));
    module.run_passes(c"function(mem2reg,early-cse,instsimplify,adce,loop(indvars))");
    for (function, index) in chosen {
        pass.alarm.remove_needless_checks(function);
        // It may now end the program.
        ["memory", "willreturn", "speculatable"].into_iter().for_each(|name| function.remove(name));
        if !function.is_valid() {
            let name = &tallies[index].function;
            return Err(format!("a bug made invalid code of {name}; use --failamp-skip on it"));
        }
    }
    module.inline_marked_functions()?;
    Ok(tallies)
}

struct Pass<'a> {
    module: Module,
    settings: &'a Settings,
    target: Target,
    alarm: Alarm,
}

impl Pass<'_> {
    /// Returns whether the function changed.
    fn rewrite(&self, function: Function, tally: &mut Tally) -> bool {
        loads::merge(self.module, function);
        loads::sink(function);
        let mut algebra = Algebra::new(self.module);
        let accesses = access::find(function, &mut algebra, tally);
        if accesses.is_empty() {
            return false;
        }
        match self.settings.barriers {
            true => tally.protected = accesses.len(),
            false => tally.skip(Reason::NoBarriers, accesses.len()),
        }
        // These would let a load move away from its barrier.
        for access in &accesses {
            access.instruction.remove_metadata("invariant.load");
            access.instruction.remove_metadata("tbaa");
        }
        let (flow, ledger) = (Flow::new(function), Ledger::new(function, self.settings.barriers));
        // The back end would load from such a table through registers of its own.
        function.set("no-jump-tables", "true");
        let checks = self.alarm.place_calls(&flow, &ledger, &tally.function);
        match self.settings.form {
            Form::Streams => {
                let plan = Plan::new(&accesses, &flow, &mut algebra, self.target);
                streams::rewrite(&plan, &flow, &checks, &algebra, &ledger, self.target);
            }
            Form::Chain => chain::rewrite(&accesses, &flow, &checks, &algebra, &ledger),
        }
        true
    }
}
