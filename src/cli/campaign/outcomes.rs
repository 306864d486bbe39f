//! What a campaign tells of its experiment, its outcomes and a single trial.

use std::time::Duration;

use inject::{Description, Magnitude, Outcome, Results, Trial};
use serde_json::{Map, Value, json};

use crate::summary::{Summary, count};

pub fn describe_experiment(description: &Description, summary: &mut Summary) {
    let Description { subject, settings, tolerance, guaranteed_size, .. } = description;
    summary.line("subject", subject);
    settings.iter().for_each(|(name, value)| summary.text(format_args!("{name:<10} {value}")));
    summary.line("tolerance", Magnitude(*tolerance));
    summary.set("subject", subject.as_str());
    summary.set("settings", json!(settings));
    summary.set("tolerance", *tolerance);
    summary.set("guaranteed_relative_size", *guaranteed_size);
}

pub fn describe(results: &Results, time: Duration, summary: &mut Summary) {
    let (trials, seconds) = (results.trials.len() as u64, time.as_secs_f64());
    summary.line(
        "trials",
        format_args!(
            "{trials} with seed {}, in {seconds:.2} s; intervals are exact, at 95%",
            results.seed
        ),
    );
    let width = trials.to_string().len();
    for outcome in Outcome::ALL {
        let (count, share) = (results.count(outcome), results.share(outcome));
        let remark = remark(results, outcome).unwrap_or_default();
        summary.line(&outcome.to_string(), format_args!("{count:>width$}  {share}{remark}"));
    }
    let for_each = |value: &dyn Fn(Outcome) -> Value| {
        Map::from_iter(Outcome::ALL.map(|outcome| (outcome.name().into(), value(outcome))))
    };
    summary.set("trials", trials);
    summary.set("seed", results.seed);
    summary.set("seconds", seconds);
    summary.set("outcomes", for_each(&|outcome| results.count(outcome).into()));
    summary.set("intervals", for_each(&|outcome| results.share(outcome).interval().into()));
    summary.set("repaired", results.repaired().count);
    summary.set("latency", results.latencies().map(spread));
    summary.set("silent_error", results.silent_errors().map(spread));
}

fn spread<T: Into<Value>>(values: [T; 3]) -> Map<String, Value> {
    ["least", "median", "most"].map(String::from).into_iter().zip(values.map(T::into)).collect()
}

fn remark(results: &Results, outcome: Outcome) -> Option<String> {
    match outcome {
        Outcome::Detected => (results.count(outcome) > 0).then(|| {
            let latency = results.latencies().map(|[_, median, most]| {
                format!("; median latency {}, at most {most}", count(median, "step"))
            });
            format!("; {} repaired{}", results.repaired().count, latency.unwrap_or_default())
        }),
        Outcome::Silent => results.silent_errors().map(|errors| {
            let [_, median, most] = errors.map(Magnitude);
            format!("; median error {median}, at most {most}")
        }),
        _ => None,
    }
}

pub fn describe_trial(number: u64, trial: &Trial, summary: &mut Summary) {
    summary.line("trial", number);
    trial.faults.iter().for_each(|fault| summary.line("injected", fault));
    let latency = trial.latency.map(|steps| format!(" after {}", count(steps, "step")));
    let fate =
        trial.repaired.map(|repaired| if repaired { "; repaired" } else { "; NOT repaired" });
    summary.line(
        "outcome",
        format_args!(
            "{}{}{}",
            trial.outcome,
            latency.unwrap_or_default(),
            fate.unwrap_or_default()
        ),
    );
    if let Some(error) = trial.error {
        let bound = if trial.error_is_bound { "at most " } else { "" };
        summary.line("error", format_args!("{bound}{}", Magnitude(error)));
    }
    trial.note.iter().for_each(|note| summary.line("note", note));
    summary.set("number", number);
    summary.set("trial", json!(trial));
}
