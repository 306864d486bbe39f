//! What replicas make of flips in the memory and the messages of LULESH on eight ranks.
//!
//! `cargo bench --bench lulesh_replicas [TRIALS]` has so many trials in each row.

use stencilguard::campaign::{Campaign, Outcome, Victim, on_lulesh_ranks};
use stencilguard::lulesh::{Guard, Sedov};
use stencilguard::redundancy::Layout;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let trials = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(500);
    // In these cycles the blast reaches every rank.
    let sedov = Sedov { size: 2, max_cycles: 12, ..Sedov::default() };
    println!(
        "| Replicas | Guard | Flips in | Masked | Detected | Of those, repaired | Silent | Crashed |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for (replicas, guard) in
        [(1, Guard::Off), (1, Guard::Standard), (2, Guard::Off), (3, Guard::Off)]
    {
        for victim in [Victim::Memory, Victim::Message] {
            let experiment = on_lulesh_ranks(sedov, guard, Layout::new(8, replicas)?, victim)?;
            let results = Campaign::new(trials, 1).run(&experiment)?;
            let [masked, detected, silent, crashed] =
                [Outcome::Masked, Outcome::Detected, Outcome::Silent, Outcome::Crashed]
                    .map(|outcome| results.count(outcome));
            let repaired = results.trials.values().filter(|t| t.repaired == Some(true)).count();
            println!(
                "| {replicas} | `{guard}` | {victim:?} | {masked} | {detected} | {repaired} | {silent} | {crashed} |"
            );
        }
    }
    Ok(())
}
