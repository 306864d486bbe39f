//! The FailAmp report, against one that version 0.1.0 wrote.

use serde_json::{Map, Value};

use crate::folder::Folder;

#[test]
fn report_keeps_the_released_keys_and_values() {
    let directory = Folder::new();
    directory.write("scale.c", include_str!("../released/format1/scale.c"));
    directory
        .run("stencilguard cc -O1 -c --failamp-skip=get_first --failamp-report=report scale.c");
    for line in include_str!("../released/format1/failamp-report.jsonl").lines() {
        let released: Map<String, Value> = serde_json::from_str(line).unwrap();
        let current = directory.record(released["function"].as_str().unwrap());
        for (key, value) in &released {
            assert_eq!(current[key], *value, "{key} of {line}");
        }
    }
}
