//! The command line, through the binary.

mod binary;
#[cfg(target_os = "linux")]
mod process_io;

use std::fs;
use std::process::Command;

use binary::{command, outcome, success};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

const HEAT: &str = "heat-2d --size 64 --steps 50 --lookahead 20";
const POISSON: &str = "poisson-2d --size 64 --steps 50 --lookahead 20";
const PLAN_KEYS: [&str; 4] = ["lookahead", "guaranteed_bits", "coverage", "memory_bytes"];

fn json_of(words: &str) -> Value {
    success(&mut command(tempdir().unwrap().path(), words))
}

/// The JSON of a run, and the bytes of its output.
fn run(words: &str) -> (Value, Vec<u8>) {
    let folder = tempdir().unwrap();
    let json = success(&mut command(folder.path(), &format!("run {words} --output u.npy")));
    (json, fs::read(folder.path().join("u.npy")).unwrap())
}

fn problem(update: &str) -> String {
    format!("shape = [32]\nsteps = 900\n[[field]]\nname = 'u'\ninitial = 1\nupdate = '{update}'\n")
}

fn file_count(folder: &TempDir) -> usize {
    fs::read_dir(folder).unwrap().count()
}

#[test]
fn json_has_the_documented_keys() {
    let plan = json_of(&format!("plan {HEAT}"));
    assert!(PLAN_KEYS.iter().all(|key| plan[key].is_number()), "{plan}");
    let (run, _) = run(&format!("{HEAT} --inject step=30,at=12:7,bit=51"));
    assert!(PLAN_KEYS.iter().all(|key| run[key] == plan[key]), "{run}");
    for key in ["seconds", "plan_seconds", "points_per_second"] {
        assert!(run[key].is_f64(), "{key}: {run}");
    }
    assert!(run["steps"] == 50 && run["rollbacks"] == 1, "{run}");
    let found = &run["detections"][0];
    assert!(found["window"] == json!([20, 40]) && found["field"] == "u", "{found}");
    assert!(found["region"].is_array() && found["host"].is_string(), "{found}");
    assert!(found["error"].as_f64().unwrap() > found["threshold"].as_f64().unwrap(), "{found}");
}

#[test]
fn injected_fault_is_repaired_to_the_bit_and_spoils_an_unguarded_run() {
    let faults = [
        (HEAT, "step=30,at=12:7,bit=51"),
        (HEAT, "step=30,at=12:7,bit=62"),
        (HEAT, "step=20,at=0:0,add=1e-6"),
        (HEAT, "step=0,at=30:30,bit=40"),
        (HEAT, "step=50,at=63:1,add=-1e-6"),
        (HEAT, "step=5,at=9:9,bit=50 --inject step=45,at=40:9,bit=50"),
        (HEAT, "random --seed 1"),
        (HEAT, "random --seed 2"),
        (POISSON, "step=25,at=20:20,bit=51,field=f"),
    ];
    for (problem, fault) in faults {
        let (clean_json, clean) = run(problem);
        assert_eq!(clean_json["detections"], json!([]));
        let (json, repaired) = run(&format!("{problem} --inject {fault}"));
        let detections = json["detections"].as_array().unwrap();
        assert_eq!(detections.len(), 1 + fault.matches("--inject").count(), "{fault}: {json}");
        assert!(detections.iter().all(|found| found["repaired"] == true), "{fault}: {json}");
        assert!(repaired == clean, "{fault}");
        assert!(run(&format!("{problem} --guard off")).1 == clean);
        assert!(run(&format!("{problem} --guard off --inject {fault}")).1 != clean, "{fault}");
    }
}

#[test]
fn fault_that_returns_exits_with_3_and_its_place_and_no_output() {
    let folder = tempdir().unwrap();
    let words = format!("run {HEAT} --inject step=30,at=12:7,bit=51,repeat --output u.npy");
    let outcome = outcome(&mut command(folder.path(), &words));
    assert_eq!((outcome.code, file_count(&folder)), (3, 0), "{outcome:?}");
    assert!(outcome.stderr.contains("steps 20..40, u["), "{outcome:?}");
    let found = &outcome.json["detections"][0];
    let region: [[usize; 2]; 2] = serde_json::from_value(found["region"].clone()).unwrap();
    assert!(region.iter().zip([12, 7]).all(|(&[start, end], at)| (start..end).contains(&at)));
    assert!(found["repaired"] == false && outcome.json["steps"] == 20, "{outcome:?}");
}

#[test]
fn observer_reports_a_fault_and_leaves_it() {
    let (folder, words) = (tempdir().unwrap(), format!("{HEAT} --inject step=30,at=12:7,bit=40"));
    let mut command = command(folder.path(), &format!("run {words} --output u.npy"));
    let observed = outcome(command.env("STENCILGUARD", "observe"));
    assert!(observed.code == 3 && observed.json["rollbacks"] == 0, "{observed:?}");
    assert_eq!(observed.json["detections"][0]["repaired"], false);
    assert!(
        fs::read(folder.path().join("u.npy")).unwrap() == run(&format!("{words} --guard off")).1
    );
    assert_eq!(outcome(command.env("STENCILGUARD", "obsrve")).code, 2);
}

#[test]
fn result_is_the_same_on_one_thread_and_on_three() {
    for problem in ["heat-2d --size 701 --steps 30", "heat-3d --size 67 --steps 20"] {
        let [one, three] = [1, 3].map(|threads| run(&format!("{problem} --threads {threads}")));
        assert!(three.0["threads"] == 3 && one.1 == three.1, "{problem}");
    }
}

#[test]
fn threads_come_from_the_option_then_from_rayon_then_from_openmp() {
    let folder = tempdir().unwrap();
    for (option, rayon, openmp, threads) in
        [("--threads 3", "5", "7", 3), ("", "5", "7", 5), ("", "", "7", 7), ("", "", "7,2", 7)]
    {
        let mut command = command(folder.path(), &format!("run {HEAT} {option}"));
        command.envs([("RAYON_NUM_THREADS", rayon), ("OMP_NUM_THREADS", openmp)]);
        assert_eq!(success(&mut command)["threads"], threads, "{command:?}");
    }
}

#[test]
fn large_heat_problems_get_their_bits_on_every_cell() {
    let plans = [
        ("heat-2d --size 4096", 26),
        ("heat-3d --size 256", 22),
        ("heat-2d --size 4096 --bits 30", 30),
    ];
    for (problem, bits) in plans {
        let plan = json_of(&format!("plan {problem}"));
        println!("{problem}: {}", plan["guaranteed_bits"]);
        assert!(
            plan["guaranteed_bits"].as_i64() >= Some(bits) && plan["coverage"] == 1.0,
            "{plan}"
        );
    }
}

#[test]
fn bad_input_exits_with_2_and_leaves_the_output_alone() {
    let (folder, good) = (tempdir().unwrap(), problem("0.5*(u[-1] + u[1])"));
    let reading =
        |file: &str| good.replace("initial = 1", &format!("initial = {{ file = '{file}' }}"));
    let files = [
        ("key.toml", good.replace("steps", "stpes")),
        ("name.toml", problem("u + missing")),
        ("square.toml", problem("u*u[1]")),
        ("absent.toml", reading("absent.txt")),
        ("short.toml", reading("short.txt")),
        ("short.txt", "1 2 3".into()),
        ("nan.toml", reading("nan.txt")),
        ("nan.txt", "1\n".repeat(31) + "nan"),
        ("old.npy", "an earlier result".into()),
    ];
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let refusals = [
        ("key.toml", "key.toml:2"),
        ("name.toml", "name.toml:6"),
        ("square.toml", "square.toml:6"),
        ("absent.toml", "absent.txt"),
        ("short.toml", "short.txt"),
        ("nan.toml", "nan.txt"),
        ("heat-4d", "heat-3d"),
        ("heat-3d --size 20000", "memory"),
        ("heat-2d --size 64 --bits 60", "the best on offer"),
        ("heat-2d --size 64 --coverage 2", "coverage"),
        ("heat-2d --size 64 --threads 0", "--threads"),
        ("heat-2d --size 64 --inject step=1,at=64:0,bit=3", "no cell"),
        ("heat-2d --size 64 --inject step=1,at=0:0,bit=64", "bits 0 to 63"),
        ("heat-2d --size 64 --inject step=1", "`at`"),
    ];
    for (words, reason) in refusals {
        for output in ["old.npy", "new.npy"] {
            let outcome = outcome(&mut command(folder.path(), &format!("run {words} -o {output}")));
            assert!(outcome.code == 2 && outcome.stderr.contains(reason), "{words}: {outcome:?}");
        }
    }
    assert_eq!(outcome(&mut command(folder.path(), &format!("run {HEAT} -o no/u.npy"))).code, 2);
    assert_eq!(file_count(&folder), files.len());
    assert_eq!(fs::read(folder.path().join("old.npy")).unwrap(), b"an earlier result");
}

#[test]
fn widened_tripwire_is_reported_in_text_and_json() {
    let clean = json_of(&format!("run {HEAT}"));
    assert_eq!(clean.get("widened_tripwire"), Some(&Value::Null));
    // Within the proven threshold, so a replay that reproduces it widens the tripwire.
    let change = clean["guaranteed_size"].as_f64().unwrap() / 16.0;
    let arguments = format!("run {HEAT} --inject step=39,at=12:7,add={change:e},repeat");
    let tripwire = &json_of(&arguments)["widened_tripwire"];
    assert!(tripwire["field"] == "u" && tripwire["factor"].as_f64() > Some(3.0), "{tripwire}");
    let output =
        Command::new(env!("CARGO_BIN_EXE_stencilguard")).args(arguments.split(' ')).output();
    let text = String::from_utf8(output.unwrap().stdout).unwrap();
    let sensitivity = tripwire["sensitivity"].as_f64().unwrap();
    assert!(text.contains(&format!("changes below {sensitivity:.1e} ×")), "{text}");
}

#[test]
fn unstable_scheme_exits_with_1_and_no_output() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("p.toml"), problem("u[-1] + u + u[1]")).unwrap();
    for guard in ["data", "off"] {
        let outcome =
            outcome(&mut command(folder.path(), &format!("run p.toml --guard {guard} -o u.npy")));
        assert!(outcome.code == 1 && outcome.stderr.contains("unstable"), "{outcome:?}");
    }
    assert_eq!(file_count(&folder), 1);
}

// Windows allows no `<` in the name of a file.
#[cfg(unix)]
#[test]
fn name_of_a_problem_stays_text_in_its_picture() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("a<b>&c.toml"), problem("u + 0.2*(u[-1] + u[1] - 2*u)")).unwrap();
    for probes in ["point", "summed"] {
        let words = format!("plan a<b>&c.toml --probes {probes} --picture {probes}.svg");
        success(&mut command(folder.path(), &words));
        let svg = fs::read_to_string(folder.path().join(format!("{probes}.svg"))).unwrap();
        assert!(svg.contains("<svg") && svg.trim_end().ends_with("</svg>"));
        assert!(svg.contains("a&lt;b&gt;&amp;c") && !svg.contains("<b>"));
    }
}

#[test]
fn every_problem_in_the_catalogue_runs() {
    let catalogue = json_of("catalogue");
    let problems = catalogue["problems"].as_array().unwrap();
    assert!(problems.len() >= 8, "{catalogue}");
    for name in problems.iter().map(|problem| problem["name"].as_str().unwrap()) {
        assert_eq!(run(&format!("{name} --size 24 --steps 10 --guard off")).0["steps"], 10);
    }
}

#[cfg(feature = "exact")]
#[test]
fn plans_are_certified() {
    for problem in [HEAT, POISSON, "heat-1d --size 200 --lookahead 16 --probes point"] {
        let plan = json_of(&format!("plan {problem} --certify"));
        let certificate = &plan["certificate"];
        assert!(certificate["holds"] == true && certificate["tables"].as_u64() > Some(0), "{plan}");
    }
}

#[cfg(not(feature = "exact"))]
#[test]
fn build_that_cannot_certify_says_how_to_get_one() {
    let outcome =
        outcome(&mut command(tempdir().unwrap().path(), &format!("plan {HEAT} --certify")));
    assert!(outcome.code == 2 && outcome.stderr.contains("--features exact"), "{outcome:?}");
}

#[cfg(not(feature = "mpi"))]
#[test]
fn build_without_mpi_is_never_one_of_several_lone_copies() {
    let folder = tempdir().unwrap();
    for (rank, size) in [
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("PMI_RANK", "PMI_SIZE"),
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ] {
        for words in [&format!("run {HEAT}"), "lulesh -s 3"] {
            let outcome = outcome(command(folder.path(), words).envs([(rank, "0"), (size, "4")]));
            assert!(outcome.code == 2 && outcome.stderr.contains("--features mpi"), "{outcome:?}");
        }
    }
}
