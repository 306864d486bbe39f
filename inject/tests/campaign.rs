//! Campaigns, records and reports, on an experiment that only throws dice.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use inject::{
    Campaign, Description, Error, Experiment, Fault, Outcome, Results, Shard, Share, Stream, Trial,
};
use rand::RngExt;
use tempfile::tempdir;

#[derive(Default)]
struct Dice {
    name: &'static str,
    throws: AtomicU64,
}

impl Experiment for Dice {
    fn description(&self) -> Description {
        Description { subject: self.name.into(), tolerance: 0.1, ..Description::default() }
    }

    fn trial(&self, stream: &mut Stream) -> Result<Trial, Error> {
        self.throws.fetch_add(1, Relaxed);
        let (function, size) = (Some(self.name.into()), Some(stream.random()));
        let fault =
            Fault { function, size, bit: Some(stream.random_range(0..64)), ..Fault::default() };
        let outcome = Outcome::ALL[stream.random_range(0..6)];
        Ok(Trial { error: Some(f64::MAX), ..Trial::new(outcome, vec![fault]) })
    }
}

fn recorded(trials: u64, path: &Path) -> Campaign {
    Campaign { record: Some(path.into()), ..Campaign::new(trials, 7) }
}

fn whole(trials: u64) -> Results {
    Campaign::new(trials, 7).run(&Dice::default()).unwrap()
}

#[track_caller]
fn refusal(outcome: Result<Results, Error>) -> String {
    match outcome {
        Err(Error::Refused(message)) => message,
        other => panic!("{other:?}"),
    }
}

#[test]
fn results_depend_on_the_seed_and_not_on_the_threads() {
    let on = |threads, seed| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| Campaign::new(200, seed).run(&Dice::default()).unwrap().trials)
    };
    assert_eq!(on(1, 7), on(5, 7));
    let (own, other) = (on(1, 7), on(1, 8));
    assert!(own.values().all(|trial| other.values().all(|another| trial != another)));
}

#[test]
fn replay_gives_the_trial_of_the_campaign() {
    let trial = Campaign::new(50, 7).replay(&Dice::default(), 31).unwrap();
    assert_eq!(trial, whole(50).trials[&31]);
}

#[test]
fn shards_merge_into_the_whole_despite_duplicates_and_tell_their_gaps() {
    let folder = tempdir().unwrap();
    let [a, b, c] = [0, 1, 2].map(|index| {
        let path = folder.path().join(format!("{index}.jsonl"));
        let shard = Shard::new(index, 3).unwrap();
        Campaign { shard, ..recorded(10, &path) }.run(&Dice::default()).unwrap();
        path
    });
    assert_eq!(Results::merge(&[&c, &a, &b, &a]).unwrap(), whole(10));
    assert!(Results::merge(&[&a, &c]).unwrap().missing().eq([1, 4, 7]));
    let joined = folder.path().join("joined.jsonl");
    fs::write(&joined, [a, b, c].map(|path| fs::read(path).unwrap()).concat()).unwrap();
    assert_eq!(Results::merge(&[joined]).unwrap(), whole(10));
}

#[test]
fn trial_recorded_with_two_outcomes_is_disputed() {
    let folder = tempdir().unwrap();
    let [first, second] = ["a", "b"].map(|name| folder.path().join(name));
    let results = recorded(30, &first).run(&Dice::default()).unwrap();
    fs::write(&second, fs::read_to_string(&first).unwrap().replace("\"hung\"", "\"masked\""))
        .unwrap();
    let merged = Results::merge(&[first, second]).unwrap();
    assert_eq!(merged.trials, results.trials);
    assert_eq!(merged.disputed.len() as u64, results.count(Outcome::Hung));
    assert!(!merged.disputed.is_empty());
}

#[test]
fn record_cut_at_any_byte_resumes_and_runs_only_what_is_missing() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("record.jsonl");
    let expected = recorded(3, &path).run(&Dice::default()).unwrap();
    let text = fs::read(&path).unwrap();
    for length in 0..=text.len() {
        fs::write(&path, &text[..length]).unwrap();
        let dice = Dice::default();
        assert_eq!(recorded(3, &path).run(&dice).unwrap(), expected);
        let whole_lines = text.iter().take(length + 1).filter(|&&byte| byte == b'\n').count();
        assert_eq!(dice.throws.into_inner(), 3 - whole_lines.saturating_sub(1) as u64);
        assert_eq!(Results::merge(&[&path]).unwrap(), expected);
    }
}

#[test]
fn record_can_be_extended_to_more_trials() {
    let folder = tempdir().unwrap();
    let (path, dice) = (folder.path().join("record.jsonl"), Dice::default());
    recorded(4, &path).run(&dice).unwrap();
    assert_eq!(recorded(9, &path).run(&dice).unwrap(), whole(9));
    assert_eq!(recorded(2, &path).run(&dice).unwrap(), whole(2));
    assert_eq!(dice.throws.into_inner(), 9);
    assert_eq!(Results::merge(&[path]).unwrap(), whole(9));
}

#[test]
fn other_campaigns_are_neither_resumed_nor_merged() {
    let folder = tempdir().unwrap();
    let [first, second] = ["a", "b"].map(|name| folder.path().join(name));
    recorded(4, &first).run(&Dice::default()).unwrap();
    let reseeded = Campaign { seed: 8, ..recorded(4, &first) };
    assert!(refusal(reseeded.run(&Dice::default())).contains("seed is `7` and not `8`"));
    recorded(4, &second).run(&Dice { name: "loaded", ..Dice::default() }).unwrap();
    assert!(refusal(Results::merge(&[first, second])).contains("subject is `loaded`"));
}

#[test]
fn file_that_is_no_sound_record_is_refused_and_left_alone() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("record.jsonl");
    recorded(4, &path).run(&Dice::default()).unwrap();
    let sound = fs::read_to_string(&path).unwrap();
    for (text, complaint) in [
        ("my notes".into(), "no record"),
        ("{\"a\": 1}\n".into(), "no record"),
        (sound.replace('\n', "\r"), "no record"),
        (sound.replacen("campaign\":2", "campaign\":3", 1), "format 3"),
        (sound.replacen("\"outcome\"", "\"outc", 1), "line 2"),
        (sound.replacen("\"trial\":3", "\"trial\":4", 1), "no trial 4"),
    ] {
        fs::write(&path, &text).unwrap();
        assert!(refusal(recorded(4, &path).run(&Dice::default())).contains(complaint), "{text}");
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
}

#[test]
fn record_has_one_writer_at_a_time() {
    let folder = tempdir().unwrap();
    let campaign = recorded(1, &folder.path().join("record.jsonl"));
    let second = |_| assert!(refusal(campaign.run(&Dice::default())).contains("is writing it"));
    campaign.run_with(&Dice::default(), second).unwrap();
}

#[test]
fn shares_leave_out_faults_that_did_not_land() {
    let results = whole(120);
    let not_landed = results.count(Outcome::NotLanded);
    assert!(not_landed > 0);
    assert_eq!(results.share(Outcome::Masked).total, 120 - not_landed);
    assert_eq!(results.share(Outcome::NotLanded), Share { count: not_landed, total: 120 });
}

/// By the definition: at each limit, a count as extreme as the one seen has a probability of 2.5%.
#[test]
fn intervals_are_those_of_clopper_and_pearson() {
    let at_most = |count: u64, total: u64, p: f64| {
        let mut log = total as f64 * (-p).ln_1p();
        let terms = (0..=count).map(|k| {
            let next = log + ((total - k) as f64 / (k + 1) as f64 * p / (1.0 - p)).ln();
            std::mem::replace(&mut log, next).exp()
        });
        terms.sum::<f64>()
    };
    for (count, total) in
        [(1, 2), (7, 20), (1, 100_000), (480, 1000), (49_000, 100_000), (4_000_000, 10_000_000)]
    {
        let [low, high] = Share { count, total }.interval();
        for tail in [1.0 - at_most(count - 1, total, low), at_most(count, total, high)] {
            assert!((tail - 0.025).abs() < 1e-4, "{count} of {total}: {tail}");
        }
    }
    let [low, high] = Share { count: 0, total: 10_000_000 }.interval();
    assert!(low == 0.0 && (high / (1.0 - 0.025_f64.powf(1e-7)) - 1.0).abs() < 1e-4, "{high}");
    assert_eq!(Share::default().interval(), [0.0, 1.0]);
}

#[test]
fn names_stay_text_in_the_csv_and_the_report() {
    let name = "=HYPERLINK(\"x\",\n\"<script>alert(1)</script>\")";
    let results = Campaign::new(20, 7).run(&Dice { name, ..Dice::default() }).unwrap();
    let text = results.csv();
    let mut table = csv::Reader::from_reader(text.as_bytes());
    let column = table.headers().unwrap().iter().position(|name| name == "function").unwrap();
    let cells: Vec<_> = table.records().map(|row| row.unwrap()[column].to_owned()).collect();
    assert_eq!(cells, vec![format!("'{name}"); 20]);
    let page = results.report();
    assert!(page.contains("&lt;script&gt;alert") && !page.contains("<script"));
}
