//! What relativized addresses cost the engine: the same steps with and without, in turn.

use std::time::Instant;

use stencilguard::stencils::{Engine, Operator, Overrides, Problem, Sweeper};

const PAIRS: usize = 21;
/// The cell-steps of one timing.
const WORK: usize = 1 << 28;

fn main() {
    println!("| Problem | Threads | Overhead |\n|---|---|---|");
    for (name, size) in [
        ("heat-2d", 512),
        ("heat-2d", 4096),
        ("heat-3d", 256),
        ("wave-2d", 2048),
        ("acoustic-3d", 192),
    ] {
        let problem = Problem::load(name, Overrides { size: Some(size), steps: None }).unwrap();
        let arrays = problem.arrays::<f64>().unwrap();
        let operator = Operator::new(problem.stencil(), problem.shape());
        let mut engine = Engine::new(operator.clone(), arrays.state, arrays.data);
        let depth = engine.sweeper.tiling.depth;
        let steps = (WORK / problem.shape().cells()).next_multiple_of(depth) as u64;
        // Where the scratch memory happens to lie moves the time by several percent, so each timing
        // gets its own. One sweep maps it, and has the rehearsal that a run has once.
        let mut seconds = |is_chained| {
            engine.sweeper = Sweeper::new(operator.clone());
            if is_chained {
                engine.sweeper.chain_addresses();
            }
            engine.advance(0..depth as u64);
            let started = Instant::now();
            engine.advance(0..steps);
            engine.sweeper.check_addresses().unwrap();
            started.elapsed().as_secs_f64()
        };
        let mut overheads = [(); PAIRS].map(|()| {
            let [plain, chained] = [false, true].map(&mut seconds);
            100.0 * (chained / plain - 1.0)
        });
        overheads.sort_by(f64::total_cmp);
        let [low, median, high] = [1, 2, 3].map(|quartile| overheads[PAIRS * quartile / 4]);
        let threads = rayon::current_num_threads();
        println!("| {name} {size} | {threads} | {median:.1}% ({low:.1} to {high:.1}) |");
    }
}
