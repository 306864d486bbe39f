//! The lines of LULESH's report that scripts parse, with its labels and its layout.

use lulesh::{Asymmetry, Clock, Domain, Run};

use crate::failure::Failure;
use crate::summary::Summary;

pub fn opening(domain: &Domain, summary: &Summary) {
    let (sedov, ranks) = (domain.sedov(), domain.ranks());
    summary.text(format_args!(
        "Running problem size {}^3 per domain until completion\nNum processors: {ranks}\n\
         Num threads: {}\nTotal number of elements: {}\n",
        sedov.size,
        rayon::current_num_threads(),
        sedov.elements() * ranks
    ));
}

pub fn progress(clock: &Clock, summary: &Summary) {
    let [time, dt] = [clock.time, clock.dt].map(scientific);
    summary.text(format_args!("cycle = {}, time = {time}, dt={dt}", clock.cycle));
}

/// The results that the report prints.
#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
pub struct FinalValues {
    cycles: u64,
    time: f64,
    energy: f64,
    max_abs: f64,
    total_abs: f64,
    max_rel: f64,
}

pub fn read_final_values(run: &Run) -> Result<FinalValues, Failure> {
    let values = run.read_checked(|domain| {
        let Clock { cycle: cycles, time, .. } = domain.clock();
        let Asymmetry { max_abs, total_abs, max_rel } = domain.asymmetry();
        FinalValues { cycles, time, energy: domain.origin_energy(), max_abs, total_abs, max_rel }
    });
    values.ok_or_else(|| {
        Failure::corrupt(
            "the final state changed after it was verified\nhelp: run the same command again",
        )
    })
}

/// This process has `taken` some of the cycles, in so many `seconds`.
pub fn closing(
    domain: &Domain,
    values: FinalValues,
    (taken, seconds): (u64, f64),
    is_quiet: bool,
    summary: &mut Summary,
) {
    let FinalValues { cycles, time, energy, max_abs, total_abs, max_rel } = values;
    let size = domain.sedov().size;
    let ranks = domain.ranks();
    let grind = 1e6 * seconds / taken as f64 / domain.sedov().elements() as f64;
    // Thousands of zones a second, whatever its label says.
    let merit = 1e3 / grind * ranks as f64;
    summary.set("size", size);
    summary.set("elements", domain.sedov().elements() * ranks);
    summary.set("threads", rayon::current_num_threads());
    summary.set("cycles", cycles);
    summary.set("time", time);
    summary.set("origin_energy", energy);
    summary.set("max_abs_diff", max_abs);
    summary.set("total_abs_diff", total_abs);
    summary.set("max_rel_diff", max_rel);
    summary.set("seconds", seconds);
    summary.set("grind_time", grind);
    summary.set("figure_of_merit", merit);
    if is_quiet {
        return;
    }
    let [energy, max_abs, total_abs, max_rel] =
        [energy, max_abs, total_abs, max_rel].map(scientific);
    summary.text(format_args!(
        "Run completed:
   Problem size        =  {size}
   MPI tasks           =  {ranks}
   Iteration count     =  {cycles}
   Final Origin Energy =  {energy}
   Testing Plane 0 of Energy Array on rank 0:
        MaxAbsDiff   = {max_abs}
        TotalAbsDiff = {total_abs}
        MaxRelDiff   = {max_rel}

Elapsed time         = {seconds:10.4} (s)
Grind time (us/z/c)  = {grind:10.8} (per dom)  ({seconds:10.6} overall)
FOM                  = {merit:10.4} (z/s)
"
    ));
}

/// As C's `%e`, which gives the exponent a sign and two digits.
fn scientific(value: f64) -> String {
    let text = format!("{value:.6e}");
    match text.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) => format!("{digits}e{exponent:+03}"),
        _ => text,
    }
}
