//! The summary of `mpirun`, which users' scripts read.

use serde_json::{Value, json};

/// The keys that the command adds to the launcher's report.
const COMMAND_KEYS: [&str; 3] = ["format", "ranks", "processes"];

#[test]
fn summary_keeps_the_released_keys() {
    let released: Value =
        serde_json::from_str(include_str!("format1/mpirun-summary.json")).unwrap();
    let current = json!(launch::Report::default());
    for pointer in ["", "/counts"] {
        let [released, current] =
            [&released, &current].map(|json| json.pointer(pointer).unwrap().as_object().unwrap());
        for key in released.keys().filter(|key| !COMMAND_KEYS.contains(&key.as_str())) {
            assert!(current.contains_key(key), "no key {pointer}/{key}");
        }
    }
}
