//! Checkpoints of one process.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use rand::prelude::*;
use recovery::checkpoint::{Array, Checkpoint, Checkpoints, Due, Error, Identity, Place, Resumed};
use recovery::{Detection, Evidence, Report};
use tempfile::{TempDir, tempdir};
use twox_hash::XxHash3_128;

const SHAPE: [usize; 3] = [4, 5, 6];

fn identity() -> Identity {
    Identity::default().with("shape", "4×5×6").with_digest("the update", "u + 1")
}

fn open(folder: &Path) -> Checkpoints {
    Checkpoints::open(folder, identity(), None).unwrap()
}

fn values(step: u64) -> Vec<f64> {
    (0..120).map(|cell| (1000 * step + cell) as f64).collect()
}

fn report(steps: u64) -> Report {
    let found = Detection::new(Evidence::Probe, 0..1, "u", vec![1..2, 0..5], f64::NAN, 0.1);
    Report { steps, detections: vec![Detection { repaired: true, ..found }], ..Report::default() }
}

/// Saves the array as two boxes, which cut every row.
fn save(checkpoints: &mut Checkpoints, report: &Report, is_intact: bool) -> Result<(), Error> {
    let values = values(report.steps);
    let arrays = [0..2, 2..6].map(|columns| {
        let corner = [0, 0, columns.start];
        Array::new("u", Place::of(&[0..4, 0..5, columns]).within(&SHAPE, &corner), &values)
    });
    checkpoints.save(report, &"extra", &arrays, || is_intact)
}

/// A folder in which steps 10, 20 and 30 were saved.
fn filled() -> TempDir {
    let folder = tempdir().unwrap();
    let mut checkpoints = open(folder.path());
    [10, 20, 30].iter().for_each(|&step| save(&mut checkpoints, &report(step), true).unwrap());
    folder
}

fn resume(checkpoints: &mut Checkpoints) -> Result<(Resumed, Vec<f64>), Error> {
    let mut values = vec![0.0; 120];
    let resumed = checkpoints.resume(100, |saved| {
        saved.extras::<String>()?;
        saved.fetch("u", &Place::whole(&SHAPE), &mut values)
    })?;
    Ok((resumed, values))
}

fn contents(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.map(|e| (e.file_name().into_string().unwrap(), fs::read(e.path()).unwrap())).collect()
}

/// Changes the text of an index, and makes its digest fit.
fn forge(index: &[u8], change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut text = index[..index.len() - 33].to_vec();
    change(&mut text);
    text.extend(format!("{:032x}\n", XxHash3_128::oneshot(&text)).bytes());
    text
}

fn mutate(bytes: &mut Vec<u8>, rng: &mut StdRng) {
    let at = rng.random_range(0..bytes.len());
    match rng.random_range(0..6) {
        0 => bytes.truncate(at),
        1 => bytes.push(rng.random()),
        2 => drop(bytes.remove(at)),
        3 => drop(bytes.splice(at..at, "9".repeat(rng.random_range(1..20)).bytes())),
        _ => bytes[at] ^= 1 << rng.random_range(0..8),
    }
}

#[test]
fn newest_is_resumed_with_its_report_and_two_are_kept() {
    let folder = filled();
    let (resumed, found) = resume(&mut open(folder.path())).unwrap();
    assert_eq!((resumed.report, found), (Some(report(30)), values(30)));
    let kept = ["-000002.index", "-000002.part0", "-000003.index", "-000003.part0", ".lock"];
    assert!(contents(folder.path()).into_keys().eq(kept.map(|end| format!("stencilguard{end}"))));
}

#[test]
fn any_box_is_fetched_into_an_array_with_a_halo() {
    let (folder, mut rng) = (filled(), StdRng::seed_from_u64(1));
    let mut checkpoints = open(folder.path());
    for _ in 0..200 {
        let cells = SHAPE.map(|length| {
            let start = rng.random_range(0..length);
            start..rng.random_range(start..=length)
        });
        let mut found = vec![-1.0; 512];
        let place = Place::of(&cells).within(&[8; 3], &[1, 2, 1]);
        checkpoints.resume(100, |saved| saved.fetch("u", &place, &mut found)).unwrap();
        let mut expected = vec![-1.0; 512];
        for (cell, value) in values(30).into_iter().enumerate() {
            let at = [cell / 30, cell / 6 % 5, cell % 6];
            if (0..3).all(|axis| cells[axis].contains(&at[axis])) {
                let [i, j, k] = [0, 1, 2].map(|axis| at[axis] - cells[axis].start);
                expected[(i + 1) * 64 + (j + 2) * 8 + k + 1] = value;
            }
        }
        assert_eq!(found, expected, "{cells:?}");
    }
}

#[test]
fn fingerprint_does_not_depend_on_the_cut_and_sees_a_swap() {
    let of = |values: &[f64], rows: std::ops::Range<usize>| {
        let corner = [0, rows.start, 0];
        let place = Place::of(&[0..4, rows, 0..6]).within(&SHAPE, &corner);
        Array::new("u", place, values).fingerprint(&SHAPE)
    };
    let mut u = values(1);
    let whole = of(&u, 0..5);
    assert_eq!(of(&u, 0..2).wrapping_add(of(&u, 2..5)), whole);
    u.swap(3, 77);
    assert_ne!(of(&u, 0..5), whole);
}

#[test]
fn any_mutation_of_the_newest_gives_the_older_and_names_the_file() {
    let (folder, mut rng) = (filled(), StdRng::seed_from_u64(2));
    let (mut checkpoints, whole) = (open(folder.path()), contents(folder.path()));
    for trial in 0..3000 {
        let name = ["stencilguard-000003.index", "stencilguard-000003.part0"][trial % 2];
        let mut bytes = whole[name].clone();
        mutate(&mut bytes, &mut rng);
        fs::write(folder.path().join(name), bytes).unwrap();
        let (resumed, found) = resume(&mut checkpoints).unwrap();
        assert_eq!((resumed.report, found), (Some(report(20)), values(20)), "trial {trial}");
        assert!(matches!(&resumed.passed_over[..], [damage] if damage.contains(name)));
        fs::write(folder.path().join(name), &whole[name]).unwrap();
    }
}

#[test]
fn mutated_index_with_a_fitting_digest_never_gives_wrong_values() {
    let (folder, mut rng) = (filled(), StdRng::seed_from_u64(3));
    let path = folder.path().join("stencilguard-000003.index");
    let (mut checkpoints, whole) = (open(folder.path()), fs::read(&path).unwrap());
    let mut outcomes = [0; 3];
    for trial in 0..5000 {
        fs::write(&path, forge(&whole, |text| mutate(text, &mut rng))).unwrap();
        let Ok((resumed, found)) = resume(&mut checkpoints) else {
            outcomes[2] += 1;
            continue;
        };
        assert_eq!(found, values([30, 20][resumed.passed_over.len()]), "trial {trial}");
        outcomes[resumed.passed_over.len()] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 0), "{outcomes:?}");
}

/// What is wrong with the newest index, once `change` has been made to the file at its path.
fn damage(change: impl FnOnce(&Path)) -> String {
    let folder = filled();
    change(&folder.path().join("stencilguard-000003.index"));
    let (mut resumed, found) = resume(&mut open(folder.path())).unwrap();
    assert_eq!(found, values(20));
    resumed.passed_over.remove(0)
}

/// Changes an index as a buggy writer would.
fn rewrite(path: &Path, right: &str, wrong: &str) {
    let replace =
        |text: &mut Vec<u8>| *text = str::from_utf8(text).unwrap().replace(right, wrong).into();
    fs::write(path, forge(&fs::read(path).unwrap(), replace)).unwrap();
}

#[test]
fn overlap_does_not_make_up_for_a_gap() {
    let shift = |path: &Path| rewrite(path, r#"{"start":2,"end":6}"#, r#"{"start":1,"end":5}"#);
    assert!(damage(shift).contains("two pieces of `u` overlap"));
}

#[test]
fn count_that_would_overflow_is_damage() {
    let highest = format!(r#""windows":{}"#, u64::MAX);
    assert!(damage(|path| rewrite(path, r#""windows":0"#, &highest)).contains("no run counts to"));
}

#[test]
fn huge_index_is_passed_over_unread() {
    let grow = |path: &Path| fs::File::create(path).unwrap().set_len(1 << 36).unwrap();
    assert!(damage(grow).contains("an index has at most"));
}

#[cfg(unix)]
#[test]
fn pipe_in_place_of_an_index_is_not_waited_for() {
    let replace = |path: &Path| {
        fs::remove_file(path).unwrap();
        assert!(std::process::Command::new("mkfifo").arg(path).status().unwrap().success());
    };
    assert!(damage(replace).contains("not a plain file"));
}

#[test]
fn what_an_index_says_is_quoted_briefly_and_without_control_characters() {
    let folder = filled();
    let noise = r"\u001b[2J".repeat(10_000);
    rewrite(&folder.path().join("stencilguard-000003.index"), "4×5×6", &noise);
    let refusal = resume(&mut open(folder.path())).unwrap_err().to_string();
    for message in [refusal, damage(|path| rewrite(path, "probe", &noise))] {
        assert!(message.len() < 1000 && !message.contains('\u{1b}'), "{message:?}");
    }
}

#[test]
fn tens_of_thousands_of_arrays_are_fetched() {
    let (folder, cell) = (tempdir().unwrap(), Place::whole(&[1]));
    let values = Vec::from_iter(0..40_000_u32);
    let arrays = values.chunks(1).map(|one| Array::new(one[0].to_string(), cell.clone(), one));
    let mut checkpoints = open(folder.path());
    checkpoints.save(&report(1), &(), &Vec::from_iter(arrays), || true).unwrap();
    let mut found = vec![0_u32; values.len()];
    let fetch_all = |saved: &Checkpoint<'_>| {
        let mut slots = found.chunks_mut(1).enumerate();
        slots.try_for_each(|(name, slot)| saved.fetch(&name.to_string(), &cell, slot))
    };
    checkpoints.resume(1, fetch_all).unwrap();
    assert_eq!(found, values);
}

#[test]
fn damaged_checkpoints_alone_are_an_error_and_stay() {
    let folder = filled();
    fs::remove_file(folder.path().join("stencilguard-000003.part0")).unwrap();
    fs::write(folder.path().join("stencilguard-000002.index"), "").unwrap();
    let before = contents(folder.path());
    let message = resume(&mut open(folder.path())).unwrap_err().to_string();
    assert!(message.contains("000003.part0") && message.contains("000002.index"), "{message}");
    assert_eq!(contents(folder.path()), before);
}

#[test]
fn checkpoint_that_was_resumed_outlives_a_damaged_newer_one() {
    let folder = filled();
    fs::write(folder.path().join("stencilguard-000003.part0"), "").unwrap();
    let mut checkpoints = open(folder.path());
    resume(&mut checkpoints).unwrap();
    save(&mut checkpoints, &report(40), true).unwrap();
    fs::write(folder.path().join("stencilguard-000004.part0"), "").unwrap();
    assert_eq!(resume(&mut checkpoints).unwrap().1, values(20));
}

#[test]
fn another_problem_a_later_step_and_another_format_are_refused() {
    let folder = filled();
    let refusal = |identity, last_step| {
        let mut checkpoints = Checkpoints::open(folder.path(), identity, None).unwrap();
        match checkpoints.resume(last_step, |_| Ok(())) {
            Err(Error::Refused(message)) => message,
            other => panic!("{other:?}"),
        }
    };
    let other = identity().with("shape", "7").with_digest("the update", "u + 2");
    assert!(refusal(other, 100).contains("shape: 4×5×6 there, 7 here\n  the update: not the same"));
    assert!(refusal(identity(), 25).contains("is at step 30, and this run ends at step 25"));
    let path = folder.path().join("stencilguard-000003.index");
    fs::write(&path, forge(&fs::read(&path).unwrap(), |text| text[24] = b'3')).unwrap();
    assert!(refusal(identity(), 100).contains("has format 3"));
}

#[test]
fn untrusted_state_is_not_saved() {
    let folder = filled();
    let (mut checkpoints, before) = (open(folder.path()), contents(folder.path()));
    assert_eq!(save(&mut checkpoints, &report(40), false), Err(Error::Changed));
    let mut spoilt = report(40);
    spoilt.detections[0].repaired = false;
    assert_eq!(save(&mut checkpoints, &spoilt, true), Err(Error::Unrepaired));
    assert_eq!(contents(folder.path()), before);
}

#[test]
fn unfinished_checkpoint_is_cleared_away_and_other_files_stay() {
    let folder = tempdir().unwrap();
    let others = ["notes", "stencilguard-000001.index.bak", "stencilguard-1.part0"];
    for name in others.iter().chain(&["stencilguard-000001.part3", "stencilguard-000001.draft"]) {
        fs::write(folder.path().join(name), "x").unwrap();
    }
    let mut checkpoints = open(folder.path());
    assert_eq!(resume(&mut checkpoints).unwrap().0.report, None);
    (1..4).for_each(|step| save(&mut checkpoints, &report(step), true).unwrap());
    let left = contents(folder.path());
    assert!(others.iter().all(|&name| left[name] == b"x"));
    assert_eq!(left.len(), others.len() + 5);
}

#[test]
fn folder_serves_one_run_at_a_time() {
    let folder = tempdir().unwrap();
    let first = open(folder.path());
    let second = Checkpoints::open(folder.path(), identity(), None);
    assert!(matches!(second, Err(Error::Refused(message)) if message.contains("another run")));
    drop(first);
    open(folder.path());
}

#[test]
fn one_is_due_after_the_interval_or_on_request() {
    let folder = tempdir().unwrap();
    let (checkpoints, never) = (open(folder.path()), Duration::MAX);
    assert_eq!(checkpoints.due(never, false), Due::No);
    assert_eq!(checkpoints.due(Duration::ZERO, false), Due::Yes);
    assert_eq!(checkpoints.due(never, true), Due::Stop);
}
