//! Campaign records of every kind.

use std::fs;
use std::ops::Range;
use std::path::Path;

use serde_json::Value;
use stencilguard::campaign::{
    Campaign, Experiment, Results, Setup, Victim, on_loop, on_lulesh_ranks,
};
use stencilguard::lulesh::{self, Sedov};
use stencilguard::ndarray::Array1;
use stencilguard::redundancy::Layout;
use stencilguard::{Boundary, Guard, Stencil};

use crate::binary::{command, outcome, success};
use crate::{copy_fixtures, get_format2_identity, replace_in_file};

const TRIAL_COUNT: u64 = 8;
const SEED: u64 = 7;
const KEPT_TRIAL_COUNT: usize = 3;

const HEAT: &str = "heat-1d --size 32 --steps 32";
const WAVE: &str =
    "wave.toml --lookahead 8 --model multi-bit --target state,coefficients --faults 2 --within 4";

/// The name of each record, and the arguments that wrote it.
const CAMPAIGNS: [(&str, &str); 6] = [
    ("heat", HEAT),
    ("points", "heat-2d --size 16 --steps 16 --probes both --no-tripwire --model cache-line"),
    ("wave", WAVE),
    ("unguarded", "rod.toml --guard off --tolerance 1e-9 --model wrong-offset"),
    ("f32", "coupled.toml --guard off"),
    ("lulesh", "lulesh --size 3 --steps 12 --model random-word"),
];

fn format_arguments(record: &str, subject: &str) -> String {
    format!("campaign --trials {TRIAL_COUNT} --seed {SEED} --record {record} {subject}")
}

/// Cuts the `record` short and calls `resume`, which must add the faults that were cut off. That
/// also shows that the random stream is the released one.
#[track_caller]
fn assert_resumes_with_same_faults(record: &Path, resume: impl FnOnce()) {
    let read_faults = || {
        let trials = Results::merge(&[record]).unwrap().trials;
        Vec::from_iter(trials.into_values().map(|trial| trial.faults))
    };
    let expected = read_faults();
    assert_eq!(expected.len() as u64, TRIAL_COUNT);
    let text = fs::read_to_string(record).unwrap();
    let kept: String = text.split_inclusive('\n').take(1 + KEPT_TRIAL_COUNT).collect();
    fs::write(record, kept).unwrap();
    resume();
    assert_eq!(read_faults(), expected, "{}", record.display());
}

#[track_caller]
fn assert_library_record_resumes(name: &str, experiment: &dyn Experiment) {
    let directory = copy_fixtures();
    let record = directory.path().join("records").join(name);
    let campaign = Campaign { record: Some(record.clone()), ..Campaign::new(TRIAL_COUNT, SEED) };
    assert_resumes_with_same_faults(&record, || drop(campaign.run(experiment).unwrap()));
}

#[test]
fn command_line_records_resume_with_the_same_faults() {
    let directory = copy_fixtures();
    for (name, subject) in CAMPAIGNS {
        let record = format!("records/{name}.jsonl");
        assert_resumes_with_same_faults(&directory.path().join(&record), || {
            let json = success(&mut command(directory.path(), &format_arguments(&record, subject)));
            assert_eq!(json["resumed"], KEPT_TRIAL_COUNT, "{name}");
        });
    }
}

#[test]
fn loop_record_resumes_with_the_same_faults() {
    let diffuse = |u: &mut Array1<f64>, steps: Range<u64>| {
        for _ in steps {
            let old = u.clone();
            (1..39).for_each(|i| u[i] += 0.25 * (old[i - 1] + old[i + 1] - 2.0 * old[i]));
        }
    };
    let u = Array1::from_shape_fn(40, |i| 2.0 + 1.0 / (1.0 + i as f64));
    let heat =
        Stencil::parse("u + 0.25*(u[-1] + u[1] - 2*u)").unwrap().with_boundary(Boundary::Fixed);
    let guard = Guard::builder(&heat, u.dim()).lookahead(8).build().unwrap();
    let experiment = on_loop(&guard, &u, 32, diffuse, Setup::default()).unwrap();
    assert_library_record_resumes("loop.jsonl", &*experiment);
}

#[test]
fn lulesh_ranks_record_resumes_with_the_same_faults() {
    let sedov = Sedov { size: 2, max_cycles: 3, regions: 3, balance: 2, cost: 4 };
    let layout = Layout::new(8, 2).unwrap().only("0,5").unwrap();
    let experiment = on_lulesh_ranks(sedov, lulesh::Guard::Standard, layout, Victim::Memory);
    assert_library_record_resumes("lulesh-ranks.jsonl", &experiment.unwrap());
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn program_record_resumes() {
    let directory = copy_fixtures();
    let directory = directory.path();
    let mut compiler = std::process::Command::new("cc");
    compiler.current_dir(directory).args(["-O1", "-g", "sum.c", "-o", "sum"]);
    assert!(compiler.status().unwrap().success());
    let subject = "--model float --flip 40-62 --function sum_reciprocals --time-limit 20.5 --scale 1e-3 -- ./sum";
    // The digest of the code depends on the compiler, so the record gets that of this build.
    let [released, current] =
        ["campaign --merge records/program.jsonl", &format_arguments("new.jsonl", subject)]
            .map(|arguments| success(&mut command(directory, arguments)))
            .map(|json| json["settings"]["code digest"].as_str().unwrap().to_owned());
    replace_in_file(&directory.join("records/program.jsonl"), &released, &current);
    let arguments = format_arguments("records/program.jsonl", subject);
    assert_eq!(success(&mut command(directory, &arguments))["resumed"], TRIAL_COUNT);
}

#[test]
fn version_and_wording_are_not_part_of_the_identity() {
    let directory = copy_fixtures();
    let run = |arguments: &str| success(&mut command(directory.path(), arguments));
    run(&format_arguments("new.jsonl", HEAT));
    for record in ["records/heat.jsonl", "new.jsonl"] {
        let path = directory.path().join(record);
        replace_in_file(&path, r#""version":""#, r#""version":"9"#);
        replace_in_file(&path, r#""guard":"3"#, r#""guard":"reworded: 3"#);
        assert_eq!(run(&format_arguments(record, HEAT))["resumed"], TRIAL_COUNT);
    }
    assert_eq!(run("campaign --merge records/heat.jsonl new.jsonl")["trials"], TRIAL_COUNT);
}

#[test]
fn record_of_another_campaign_is_rejected() {
    let directory = copy_fixtures();
    for (name, subject, key) in [
        ("heat", format!("{HEAT} --guard off"), "guard"),
        ("heat", format!("{HEAT} --lookahead 16"), "another campaign"),
        ("heat", format!("{HEAT} --no-tripwire"), "tripwire"),
        ("heat", format!("{HEAT} --model lane"), "model"),
        ("wave", WAVE.replace("--within 4", "--within 5"), "within"),
        ("f32", "coupled.toml --guard off --tolerance 1e-4".into(), "tolerance"),
        ("lulesh", "lulesh -s 3 -i 12 --model random-word --guard duplicate".into(), "guard"),
    ] {
        let arguments = format_arguments(&format!("records/{name}.jsonl"), &subject);
        let result = outcome(&mut command(directory.path(), &arguments));
        assert!(result.code == 2 && result.stderr.contains(key), "{subject}: {result:?}");
    }
}

#[test]
fn resumed_record_gains_the_digest_of_its_problem() {
    let directory = copy_fixtures();
    let arguments = format_arguments("records/wave.jsonl", WAVE);
    success(&mut command(directory.path(), &arguments));
    replace_in_file(&directory.path().join("wave.toml"), "[[9, 7]]", "[[9, 6]]");
    let result = outcome(&mut command(directory.path(), &arguments));
    assert!(result.code == 2 && result.stderr.contains("problem_digest"), "{result:?}");
}

/// A change to this encoding would reject every existing record, so it needs a new format.
#[test]
fn campaign_identity_has_the_encoding_of_format_2() {
    let directory = copy_fixtures();
    success(&mut command(directory.path(), &format_arguments("new.jsonl", WAVE)));
    let record = fs::read_to_string(directory.path().join("new.jsonl")).unwrap();
    let header: Value = serde_json::from_str(record.lines().next().unwrap()).unwrap();
    assert_eq!(header["experiment"]["identity"], get_format2_identity("records", "wave"));
}
