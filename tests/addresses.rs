//! Relativized addresses under faults in the registers of their machine code.

mod binary;

use binary::{command, outcome, success};
use tempfile::tempdir;

#[test]
fn chained_addresses_change_no_bit() {
    let folder = tempdir().unwrap();
    for problem in
        ["heat-1d --size 999", "shot-2d --size 70", "acoustic-3d --size 21", "fdtd-2d --size 45"]
    {
        let [off, addresses, all] = ["off", "addresses", "all"].map(|guard| {
            let words = format!("run {problem} --steps 30 --guard {guard} --output {guard}.npy");
            let found = outcome(&mut command(folder.path(), &words));
            assert_eq!((found.code, &found.json["rollbacks"]), (0, &0.into()), "{}", found.stderr);
            std::fs::read(folder.path().join(format!("{guard}.npy"))).unwrap()
        });
        assert!(off == addresses && off == all, "{problem}");
    }
    let json = success(&mut command(folder.path(), "run heat-1d --guard addresses"));
    assert!(json["guaranteed_bits"].is_null(), "addresses alone guarantee no bits");
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod struck {
    use std::path::Path;

    use super::*;

    const BINARY: &str = env!("CARGO_BIN_EXE_stencilguard");

    /// The silent and the detected trials, of 150 that flip low bits, which seldom crash.
    fn outcomes(options: &str, program: &Path, words: &str) -> [u64; 2] {
        let folder = tempdir().unwrap();
        let campaign = format!("campaign --model address --flip 3-9 --trials 150 {options} --");
        let json = success(command(folder.path(), &campaign).arg(program).args(words.split(' ')));
        ["silent", "detected"].map(|key| json["outcomes"][key].as_u64().unwrap())
    }

    #[test]
    fn array_types_turn_silent_corruption_into_alarms() {
        let example = Path::new(BINARY).with_file_name("examples").join("addresses");
        assert!(example.exists(), "run `cargo test` with no filter, which builds the examples");
        for order in ["rows", "tiles", "cells", "gather", "box"] {
            let [plain, chain] = ["plain", "chain"].map(|addressing| {
                outcomes("--function sweep_*", &example, &format!("{order} {addressing}"))
            });
            assert!(plain[0] > 50 && plain[1] == 0, "{order}: {plain:?}");
            // Debug assertions keep some of the types' own state in memory, where it can be struck.
            assert!(chain[0] * 20 <= plain[0] && chain[1] > 50, "{order}: {chain:?}");
        }
    }

    /// Most of these faults strike while the tables are built, or in the last copy of the result.
    #[test]
    fn probes_repair_faults_in_their_own_tables_and_in_the_copy_of_the_result() {
        let (heat, wave) = ("0.2*(u + SUM)", "u - prev.u + 0.25*(SUM)");
        for (update, source) in [(heat, "kernel.rs"), (wave, "kernel.rs"), (heat, "copy.rs")] {
            let update = update.replace("SUM", "u[-1,0] + u[1,0] + u[0,-1] + u[0,1]");
            let rough = format!(
                "shape = [100, 100]\nsteps = 8\n[[field]]\nname = 'u'\n\
                 initial = 'sin(i*i + 3*j*j)'\nupdate = '{update}'"
            );
            let folder = tempdir().unwrap();
            std::fs::write(folder.path().join("rough.toml"), rough).unwrap();
            let campaign = format!(
                "campaign --model address --flip 3-5 --trials 100 --source engine/{source} --compare u.npy \
                 --repaired ;.repaired --"
            );
            let run = "run rough.toml --threads 1 -o u.npy".split(' ');
            let json = success(command(folder.path(), &campaign).arg(BINARY).args(run));
            let detected = json["outcomes"]["detected"].as_u64().unwrap();
            assert!(detected > 20 && json["outcomes"]["silent"] == 0, "{source}: {json}");
            assert_eq!(json["repaired"], detected, "{source}");
        }
    }

    #[test]
    fn engine_and_lulesh_roll_back_after_a_wrong_address() {
        for (source, file, words) in [
            ("engine/kernel.rs", "u.npy", "run heat-2d --size 200 --steps 8"),
            ("lulesh/src/kernels", "u.vtu", "lulesh -s 4 -i 30"),
        ] {
            let options =
                format!("--source {source} --compare {file} --repaired address.*;.repaired");
            let [off, on] = ["off", "addresses"].map(|guard| {
                outcomes(
                    &options,
                    BINARY.as_ref(),
                    &format!("{words} --threads 1 -o {file} --guard {guard}"),
                )
            });
            assert!(off[0] > 20 && off[1] == 0, "{words}: {off:?}");
            assert!(on[0] * 3 <= off[0] && on[1] > 50, "{words}: {on:?}");
        }
    }
}
