//! Commands under a memory limit.

use serde_json::Value;
use tempfile::tempdir;

use super::build_shell_command;
use crate::binary::{Outcome, outcome};

/// The `ulimit` options for `RLIMIT_AS` and `RLIMIT_DATA`, each at about 1 GB.
const LIMITS: [&str; 2] = ["-v 1000000", "-d 1000000"];

fn run_with_limit(limit: &str, arguments: &str) -> Outcome {
    let directory = tempdir().unwrap();
    let setup = format!("ulimit {limit}");
    let mut command = build_shell_command(directory.path(), &setup, &format!("--json {arguments}"));
    outcome(command.env("RAYON_NUM_THREADS", "2"))
}

#[track_caller]
fn plan_with_limit(limit: &str, arguments: &str) -> Value {
    let result = run_with_limit(limit, &format!("plan {arguments}"));
    assert_eq!(result.code, 0, "{arguments}: {result:?}");
    result.json
}

#[test]
fn problem_above_a_resource_limit_exits_with_2_and_the_required_memory() {
    for limit in LIMITS {
        for (arguments, expected) in [
            ("run heat-2d --size 10000", "needs 2.2"),
            ("lulesh -s 200", "needs"),
            ("campaign heat-2d --size 5000", "needs"),
            ("campaign lulesh --size 200", "needs"),
        ] {
            let result = run_with_limit(limit, arguments);
            assert_eq!(result.code, 2, "ulimit {limit}, {arguments}: {result:?}");
            assert!(result.json["error"].as_str().unwrap().contains(expected), "{result:?}");
        }
    }
}

#[test]
fn guard_tables_above_a_resource_limit_exit_with_2_and_the_required_memory() {
    // The seven grids of the run take 117 MB.
    let result = run_with_limit("-d 170000", "run acoustic-3d --size 128 --steps 4");
    assert_eq!(result.code, 2, "{result:?}");
    assert!(result.stderr.contains("tables need"), "{result:?}");
}

#[test]
fn allocation_that_no_estimate_covers_exits_with_2() {
    let directory = tempdir().unwrap();
    let problem = "shape = [8]\nsteps = 1\n[[field]]\nname = 'u'\nupdate = 'u'\n\
        [[receiver]]\nname = 'trace'\nfield = 'u'\nat = { from = 0, to = 7, count = 4000000 }";
    let path = directory.path().join("p.toml");
    std::fs::write(&path, problem).unwrap();
    let result = run_with_limit("-d 60000", &format!("run {}", path.display()));
    assert_eq!(result.code, 2, "{result:?}");
    assert!(result.json["error"].as_str().unwrap().contains("out of memory"), "{result:?}");
}

#[test]
fn thread_stacks_above_a_resource_limit_exit_with_2() {
    let result = run_with_limit("-d 100000", "run heat-2d --size 16 --threads 1000");
    assert!(result.code == 2 && result.stderr.contains("--threads"), "{result:?}");
}

#[test]
fn plan_sizes_a_job_that_exceeds_the_memory_limit() {
    for (arguments, array_bytes) in
        [("acoustic-3d --size 1024", 8_u64 << 30), ("poisson-2d --size 32768", 8 << 30)]
    {
        let plan = plan_with_limit(LIMITS[0], arguments);
        assert!(plan["guaranteed_bits"].is_i64() && plan["lookahead"].is_u64(), "{plan}");
        assert!(plan["memory_bytes"].as_u64().unwrap() >= array_bytes, "{plan}");
        assert!(plan["total_memory_bytes"].as_u64().unwrap() >= 4 * array_bytes, "{plan}");
    }
}

#[test]
fn estimated_plan_is_close_to_the_exact_plan() {
    for (arguments, max_bit_difference) in
        [("heat-2d --size 3000", 0), ("acoustic-3d --size 144 --steps 8 --lookahead 4", 2)]
    {
        let exact = plan_with_limit("-d unlimited", arguments);
        let estimate = plan_with_limit("-d 150000", arguments);
        assert!(exact["estimated"] == false && estimate["estimated"] == true, "{estimate}");
        assert_eq!(estimate["probes"], exact["probes"]);
        let [bits, bytes] = ["guaranteed_bits", "memory_bytes"]
            .map(|key| [&estimate, &exact].map(|plan| plan[key].as_i64().unwrap()));
        assert!((bits[0] - bits[1]).abs() <= max_bit_difference, "{estimate} {exact}");
        assert!((bytes[0] - bytes[1]).abs() <= bytes[1] / 4, "{estimate} {exact}");
    }
}

#[test]
fn malloc_arenas_of_many_threads_leave_address_space_for_the_grids() {
    let result = run_with_limit(LIMITS[0], "run heat-2d --size 2500 --steps 1 --threads 32");
    assert_eq!(result.code, 0, "{result:?}");
}

#[test]
fn problem_with_a_scaled_source_is_loaded_in_the_requested_threads() {
    // Rayon's global pool would start 1000 threads, whose stacks exceed the limit.
    let directory = tempdir().unwrap();
    let arguments = "--json run shot-2d --size 64 --steps 1 --threads 1";
    let mut command = build_shell_command(directory.path(), "ulimit -d 500000", arguments);
    let result = outcome(command.env("RAYON_NUM_THREADS", "1000"));
    assert_eq!(result.code, 0, "{result:?}");
}
