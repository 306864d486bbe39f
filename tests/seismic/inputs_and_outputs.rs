//! The guarantee covers everything that a run reads and writes, and its report can be acted on.

use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use ndarray::{Array1, Array2};
use ndarray_npy::{NpzReader, write_npy};
use nix::fcntl::{FcntlArg, fcntl};
use tempfile::{TempDir, tempdir};

use crate::binary::{command, success};

/// A problem whose update carries every value past the receiver and out of the grid.
fn format_outflow_problem(update: &str) -> String {
    format!(
        "shape = [400]\nsteps = 200\n\
         [[field]]\nname = 'u'\ninitial = '2 + exp(-((i - 300)/20)^2)'\nupdate = '{update}'\n\
         [[receiver]]\nname = 'outlet'\nfield = 'u'\nat = [[390.5]]\n"
    )
}

#[test]
fn fault_that_passes_a_receiver_and_leaves_the_grid_is_repaired() {
    let upwind = "u - 0.9*(u - u[-1])";
    let variable_upwind = "u - (0.8 + 0.1*i/ni)*(u - u[-1])";
    let lax_wendroff = "u - 0.495*(u[1] - u[-1]) + 0.49005*(u[1] - 2*u + u[-1])";
    for update in [upwind, variable_upwind, lax_wendroff] {
        let directory = tempdir().unwrap();
        fs::write(directory.path().join("problem.toml"), format_outflow_problem(update)).unwrap();
        let run = |options: &str| {
            let words = format!("run problem.toml --lookahead 100 -o out.npz {options}");
            let json = success(&mut command(directory.path(), &words));
            (json, fs::read(directory.path().join("out.npz")).unwrap())
        };
        let (json, clean) = run("");
        assert_eq!((&json["rollbacks"], &json["replays"]), (&0.into(), &0.into()), "{update}");
        let just_above = 4.0 * json["guaranteed_size"].as_f64().unwrap().min(0.1);
        for change in ["bit=61".into(), format!("add={just_above}")] {
            let fault = format!("--no-tripwire --inject step=105,at=385,{change}");
            assert!(run(&format!("{fault} --guard off")).1 != clean, "{update}, {change}");
            assert!(run(&fault).1 == clean, "{update}, {change}");
        }
    }
}

const SHOT: &str = r#"shape = [40, 40]
steps = 640
[[field]]
name = "u"
initial = { file = "initial.npy" }
previous = "0.999 * u"
update = "2*u - prev.u + c*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)"
[[field]]
name = "c"
initial = { file = "c.npy" }
[[source]]
field = "u"
at = [[20, 8]]
series = { file = "wavelet.npy" }
[[receiver]]
name = "traces"
field = "u"
at = { from = [10, 12], to = [29, 12], count = 20 }
"#;

struct Shot {
    directory: TempDir,
    initial: Array2<f64>,
    coefficient: Array2<f64>,
    wavelet: Array1<f64>,
    clean_output: Vec<u8>,
}

impl Shot {
    fn create() -> Self {
        let directory = tempdir().unwrap();
        let noise = |(row, column): (usize, usize)| ((41 * row + column) as f64).sin();
        let initial = Array2::from_shape_fn((40, 40), noise);
        let coefficient = initial.mapv(|value| 0.2 + 0.01 * value);
        let wavelet = Array1::from_shape_fn(640, |step| (0.3 * step as f64).cos());
        fs::write(directory.path().join("shot.toml"), SHOT).unwrap();
        write_npy(directory.path().join("initial.npy"), &initial).unwrap();
        write_npy(directory.path().join("c.npy"), &coefficient).unwrap();
        write_npy(directory.path().join("wavelet.npy"), &wavelet).unwrap();
        success(&mut command(directory.path(), "run shot.toml --guard off -o clean.npz"));
        let clean_output = fs::read(directory.path().join("clean.npz")).unwrap();
        Self { directory, initial, coefficient, wavelet, clean_output }
    }

    fn create_command(&self, options: &str) -> Command {
        let words = format!("run shot.toml --lookahead 80 -o out.npz {options}");
        create_text_command(self.directory.path(), &words)
    }

    /// Waits until `child` blocks on the full `pipe`, flips a bit in each copy of `values[0]` that
    /// `values[1]` follows, and asserts that the run repairs it and reports `name`.
    fn assert_flip_is_repaired(
        &self,
        mut child: Child,
        mut pipe: PipeReader,
        (name, values): (&str, [f64; 2]),
    ) {
        wait_until_blocked_in_write(&child);
        assert!(flip_bit_in_memory(&child, values) > 0, "`{name}` is not in memory");
        let mut text = String::new();
        pipe.read_to_string(&mut text).unwrap();
        child.stdout.iter_mut().for_each(|stdout| _ = stdout.read_to_string(&mut text).unwrap());
        assert!(child.wait().unwrap().success(), "{name}: {}", text.trim());
        let output = fs::read(self.directory.path().join("out.npz")).unwrap();
        assert!(output == self.clean_output, "the flip in `{name}` changed the output");
        let is_reported = |line: &str| line.starts_with("caught") && line.contains(name);
        assert!(text.lines().any(is_reported), "{name}: {}", text.trim());
    }
}

fn create_text_command(directory: &Path, words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_stencilguard"));
    command.current_dir(directory).env_remove("STENCILGUARD").args(words.split_whitespace());
    command
}

/// Creates a pipe on which the next write blocks.
fn create_full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, mut writer) = io::pipe().unwrap();
    let capacity = fcntl(&writer, FcntlArg::F_GETPIPE_SZ).unwrap();
    writer.write_all(&vec![b'\n'; capacity as usize]).unwrap();
    (reader, writer)
}

fn wait_until_blocked_in_write(child: &Child) {
    let prefix = format!("{} ", nix::libc::SYS_write);
    for _ in 0..6000 {
        let tasks = fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().flatten();
        let mut calls = tasks.flat_map(|task| fs::read_to_string(task.path().join("syscall")));
        if calls.any(|call| call.starts_with(&prefix)) {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    panic!("the run never wrote to its pipe");
}

/// Returns the number of copies that were changed.
fn flip_bit_in_memory(child: &Child, values: [f64; 2]) -> usize {
    let path = format!("/proc/{}/mem", child.id());
    let memory = File::options().read(true).write(true).open(path).unwrap();
    let maps = fs::read_to_string(format!("/proc/{}/maps", child.id())).unwrap();
    let mut copy_count = 0;
    for line in maps.lines().filter(|line| line.contains(" rw-p ")) {
        let mut bounds = line.split([' ', '-']).map(|hex| u64::from_str_radix(hex, 16).unwrap());
        let (start, end) = (bounds.next().unwrap(), bounds.next().unwrap());
        let mut words = vec![0_u64; (end - start) as usize / 8];
        memory.read_exact_at(bytemuck::cast_slice_mut(&mut words), start).unwrap();
        for (address, pair) in (start..).step_by(8).zip(words.array_windows()) {
            if *pair == values.map(f64::to_bits) {
                memory.write_all_at(&(pair[0] ^ 1 << 55).to_ne_bytes(), address).unwrap();
                copy_count += 1;
            }
        }
    }
    copy_count
}

/// The first line is printed between loading and planning.
fn assert_flip_before_planning_is_repaired(shot: &Shot, name: &str, values: [f64; 2]) {
    let (reader, writer) = create_full_pipe();
    let child = shot.create_command("").stdout(writer).spawn().unwrap();
    shot.assert_flip_is_repaired(child, reader, (name, values));
}

#[test]
fn flip_in_the_initial_state_before_planning_is_repaired() {
    let shot = Shot::create();
    let values = [shot.initial[[7, 9]], shot.initial[[7, 10]]];
    assert_flip_before_planning_is_repaired(&shot, "u[7..8, 9..10]", values);
}

#[test]
fn flip_in_a_coefficient_before_planning_is_repaired() {
    let shot = Shot::create();
    let values = [shot.coefficient[[7, 9]], shot.coefficient[[7, 10]]];
    assert_flip_before_planning_is_repaired(&shot, "c[7..8, 9..10]", values);
}

/// The log is written after the window of the injected fault, which ends at step 80.
fn assert_flip_after_step_80_is_repaired(shot: &Shot, name: &str, values: [f64; 2]) {
    let (reader, writer) = create_full_pipe();
    let mut command = shot.create_command("--log /dev/stderr --inject step=70,at=5:5,add=1");
    let child = command.stdout(Stdio::piped()).stderr(writer).spawn().unwrap();
    drop(command);
    // The lines up to here go to a pipe with room, so the first write that blocks is the log's.
    shot.assert_flip_is_repaired(child, reader, (name, values));
}

#[test]
fn flip_in_a_wavelet_is_repaired() {
    let shot = Shot::create();
    let values = [shot.wavelet[110], shot.wavelet[111]];
    assert_flip_before_planning_is_repaired(&shot, "series[110..111", values);
    assert_flip_after_step_80_is_repaired(&shot, "series[110..111", values);
}

#[test]
fn flip_in_a_stored_trace_is_repaired() {
    let shot = Shot::create();
    let mut archive = NpzReader::new(io::Cursor::new(&shot.clean_output)).unwrap();
    let traces: Array2<f64> = archive.by_name("traces").unwrap();
    let values = [traces[[30, 19]], traces[[31, 0]]];
    assert_flip_after_step_80_is_repaired(&shot, "traces[30..31, 19..20]", values);
}

fn capture_stdout(directory: &Path, words: &str) -> String {
    let output = create_text_command(directory, words).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn report_of_a_shot_from_rest_has_no_number_far_from_the_size_of_the_wave() {
    let words =
        "run shot-2d --size 48 --steps 200 --lookahead 100 --inject step=150,at=20:9,add=1e200";
    let text = capture_stdout(tempdir().unwrap().path(), words);
    let threshold = text.split_once("threshold ").unwrap().1.split(';').next().unwrap();
    assert!(threshold.parse::<f64>().unwrap() < 1.0, "{text}");
    assert!(!text.contains("e-2") && text.contains("within the guarantee"), "{text}");
}

#[test]
fn result_without_guaranteed_bits_is_not_called_within_the_guarantee() {
    let shot = Shot::create();
    fs::write(shot.directory.path().join("f32.toml"), format!("precision = 'f32'\n{SHOT}"))
        .unwrap();
    let text = capture_stdout(shot.directory.path(), "run f32.toml --lookahead 60");
    assert!(!text.contains("within the guarantee") && text.contains("f64"), "{text}");
}
