//! Bits, coverage and overhead of summed and of point probes, on each problem in `suite/`.
//! Arguments pick the problems whose names hold them.

mod pairs;

use std::path::Path;

use stencilguard::ProbeKind;
use stencilguard::fpdetect::Request;
use stencilguard::stencils::{Overrides, Problem};

fn main() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/suite");
    let mut files: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    println!(
        "| Problem | Summed: bits | coverage | overhead | Points: bits | coverage | overhead |"
    );
    println!("|---|---|---|---|---|---|---|");
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    for file in files {
        let problem = Problem::load(file.to_str().unwrap(), Overrides::default()).unwrap();
        if !pairs::is_wanted(problem.name()) {
            continue;
        }
        let [summed, points] = [ProbeKind::Summed, ProbeKind::Point].map(|probes| {
            let request = Request { probes, ..Request::default() };
            match pool.install(|| {
                pairs::measure::<f64>(
                    &problem,
                    &request,
                    if probes == ProbeKind::Point { 2 } else { 8 },
                )
            }) {
                Ok(cost) => {
                    format!("{} | {:.3} | {:.1}%", cost.bits, cost.coverage, cost.quartile(2))
                }
                Err(error) => format!("{error} | |"),
            }
        });
        println!("| {} | {summed} | {points} |", problem.name());
    }
}
