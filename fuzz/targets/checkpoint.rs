//! The newest checkpoint of a folder, as an accident or a buggy writer might leave it.
//!
//! An input is an index and, after a zero byte, its part. Without that byte it is an index without
//! its last line, and gets parts and digests that fit whatever it says.

#![no_main]

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use recovery::checkpoint::{Array, Checkpoints, Identity, Place};
use recovery::{Detection, Evidence, Report};
use serde_json::Value;
use twox_hash::XxHash3_128;

/// The boxes in which the array is saved.
const PIECES: [[Range<usize>; 2]; 3] = [[0..4, 0..2], [0..1, 2..70], [1..4, 2..70]];
const FETCHED: [[Range<usize>; 2]; 2] = [[0..4, 0..70], [1..3, 1..5]];
/// No larger piece is written.
const MAX_VALUES: usize = 1000;

/// The index and the part of a whole checkpoint.
static WHOLE: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let values = PIECES.each_ref().map(values);
    let arrays = [0, 1, 2].map(|at| Array::new("u", Place::of(&PIECES[at]), &values[at]));
    open(folder.path()).save(&report(), &("extra", 1.5), &arrays, || true).unwrap();
    ["index", "part0"].map(|role| fs::read(file(folder.path(), 1, role)).unwrap())
});

libfuzzer_sys::fuzz_target!(init: seed(), |input: &[u8]| check(input));

fn seed() {
    let unsealed = str::from_utf8(&WHOLE[0][..WHOLE[0].len() - 33]).unwrap();
    let over_ranks = unsealed.replace("},{\"name\"", "}],[{\"name\"");
    fuzz::seed("checkpoint", [WHOLE.join(&0), unsealed.into(), over_ranks.into()]);
}

fn check(input: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let write = |number, role: &str, bytes: &[u8]| {
        fs::write(file(folder.path(), number, role), bytes).unwrap();
    };
    let (index, parts) = match input.iter().position(|&byte| byte == 0) {
        Some(end) => (input[..end].into(), vec![input[end + 1..].into()]),
        None => sealed(input),
    };
    write(1, "index", &WHOLE[0]);
    write(1, "part0", &WHOLE[1]);
    write(2, "index", &index);
    parts.iter().enumerate().for_each(|(rank, part)| write(2, &format!("part{rank}"), part));

    let resumed = open(folder.path()).resume(100, |saved| {
        saved.extras::<(String, f64)>()?;
        let fetched = FETCHED.each_ref().map(|cells| {
            let mut found = vec![u32::MAX; cells[0].len() * cells[1].len()];
            saved.fetch("u", &Place::of(cells), &mut found)?;
            assert_eq!(found, values(cells));
            Ok(())
        });
        fetched.into_iter().collect()
    });
    // The older one is whole, so the run goes on unless it is refused.
    if let Some(resumed) = fuzz::accepted(resumed) {
        assert!(
            resumed
                .passed_over
                .iter()
                .all(|damage| damage.contains("000002") && damage.len() < 5000)
        );
        resumed.report.unwrap().append(report());
    }
}

/// The index with the right digests, and parts that hold the right value of each cell.
fn sealed(input: &[u8]) -> (Vec<u8>, Vec<Vec<u8>>) {
    let (title, json) =
        input.split_at(input.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1));
    let (mut text, mut parts) = (input.to_vec(), Vec::new());
    if let Ok(mut index) = serde_json::from_slice::<Value>(json) {
        parts = items(index.get_mut("parts"))
            .map(|pieces| items(Some(pieces)).flat_map(sealed_piece).collect())
            .collect();
        text = [title, format!("{index}\n").as_bytes()].concat();
    }
    text.extend(format!("{}\n", digest(&text)).bytes());
    (text, parts)
}

/// The bytes of a piece, whose digest is made to fit them.
fn sealed_piece(piece: &mut Value) -> Vec<u8> {
    let cells = piece.get("cells").and_then(|cells| serde_json::from_value(cells.clone()).ok());
    let is_small = |[rows, columns]: &[Range<usize>; 2]| {
        rows.len().max(1).saturating_mul(columns.len().max(1)) <= MAX_VALUES
    };
    let Some(cells) = cells.filter(is_small) else { return Vec::new() };
    let bytes: Vec<_> = values(&cells).into_iter().flat_map(u32::to_ne_bytes).collect();
    piece["digest"] = digest(&bytes).into();
    bytes
}

fn items(list: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    list.and_then(Value::as_array_mut).into_iter().flatten()
}

fn digest(bytes: &[u8]) -> String {
    format!("{:032x}", XxHash3_128::oneshot(bytes))
}

fn values([rows, columns]: &[Range<usize>; 2]) -> Vec<u32> {
    let row = |row: usize| columns.clone().map(move |column| (row << 8 ^ column) as u32);
    rows.clone().flat_map(row).collect()
}

fn report() -> Report {
    let found = Detection::new(Evidence::Probe, 0..1, "u", vec![1..2, 0..5], 1.0, 0.1);
    let detections = vec![Detection { repaired: true, host: "host".into(), ..found }];
    Report { steps: 10, windows: 2, rollbacks: 1, replays: 1, detections, ..Report::default() }
}

fn open(folder: &Path) -> Checkpoints {
    let identity = Identity::default().with("shape", "4 × 70").with_digest("the update", "u");
    Checkpoints::open(folder, identity, None).unwrap()
}

fn file(folder: &Path, number: u64, role: &str) -> PathBuf {
    folder.join(format!("stencilguard-{number:06}.{role}"))
}
