//! LULESH on eight ranks with its probes, FailAmp and replicas together, and without each in turn.
//!
//! `composed run NAME` runs the blast under one of the set-ups, and `composed TRIALS` puts each
//! through a campaign of three kinds of fault. Those in registers need Linux on x86-64.

use std::error::Error;
use std::process::exit;

use stencilguard::campaign::{Campaign, Experiment, Outcome, Victim, on_lulesh_ranks};
use stencilguard::inject::machine::{Model, Program};
use stencilguard::lulesh::{Guard, Run, Sedov};
use stencilguard::redundancy::{Communicator, Layout};
use twox_hash::XxHash3_64;

const SEDOV: Sedov = Sedov { size: 2, max_cycles: 12, regions: 11, balance: 1, cost: 1 };

/// Each with its guard, and the ranks that have two replicas. There is room for only some.
const SET_UPS: [(&str, Guard, Option<&str>); 5] = [
    ("together", Guard::Standard, Some("0-3")),
    ("no-probes", Guard::Addresses, Some("0-3")),
    ("no-failamp", Guard::Data, Some("0-3")),
    ("no-replicas", Guard::Standard, None),
    ("all-replicated", Guard::Standard, Some("0-7")),
];

fn layout(replicated: Option<&str>) -> Result<Layout, Box<dyn Error>> {
    Ok(replicated.map_or(Layout::new(8, 1), |ranks| Layout::new(8, 2)?.only(ranks))?)
}

/// Under mpirun, each process would do this with `Communicator::from_env()`.
fn blast(world: &Communicator, guard: Guard) -> Result<Run, stencilguard::lulesh::Error> {
    let has_replicas = world.layout().processes() > world.size();
    let mut run = Run::over(SEDOV, guard, Some(world.ranks()), has_replicas)?;
    run.finish()?;
    Ok(run)
}

fn run(name: &str) -> Result<(), Box<dyn Error>> {
    let (_, guard, replicated) =
        SET_UPS.into_iter().find(|set| set.0 == name).ok_or("no such set-up")?;
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global()?;
    for run in Communicator::on_threads(&layout(replicated)?, |world| blast(&world, guard)) {
        let run = run?;
        if run.report().unrepaired().is_some() {
            exit(3);
        }
        run.report().detections.iter().for_each(|found| println!("repaired: {found}"));
        let domain = run.domain();
        let fields = domain.element_fields().flat_map(|(_, values)| values.to_vec());
        let values: Vec<f64> =
            fields.chain(domain.positions().iter().chain(domain.velocities()).copied()).collect();
        println!(
            "rank {}: {:016x}",
            domain.rank(),
            XxHash3_64::oneshot(bytemuck::cast_slice(&values))
        );
    }
    Ok(())
}

/// Flips in the registers of the kernels of any process.
fn in_registers(name: &str, model: Model) -> Result<Box<dyn Experiment>, Box<dyn Error>> {
    let command = [std::env::current_exe()?.into_os_string(), "run".into(), name.into()];
    let program = Program {
        sources: vec!["lulesh/src/kernels".into()],
        repaired: Some("^repaired".into()),
        // Higher bits of an address mostly crash.
        bits: if model == Model::Address { 3..=11 } else { 0..=63 },
        ..Program::new(command, model)
    };
    Ok(program.prepare()?.0)
}

fn campaign(trials: u64) -> Result<(), Box<dyn Error>> {
    println!("| Silent / detected | Memory | Address | Arithmetic |\n|---|---|---|---|");
    for (name, guard, replicated) in SET_UPS {
        let memory = Box::new(on_lulesh_ranks(SEDOV, guard, layout(replicated)?, Victim::Memory)?);
        print!("| `{name}` |");
        for kind in [memory, in_registers(name, Model::Address)?, in_registers(name, Model::Float)?]
        {
            let results = Campaign::new(trials, 1).run(&*kind)?;
            print!(" {} / {} |", results.count(Outcome::Silent), results.count(Outcome::Detected));
        }
        println!();
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => run("together"),
        [trials] => campaign(trials.parse()?),
        [_, name, ..] => run(name),
    }
}
