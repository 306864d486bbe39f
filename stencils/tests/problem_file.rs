//! Problem files and the catalogue.

use std::path::Path;

use stencils::{Boundary, Overrides, Precision, Problem, ProblemError, catalogue};

const WAVE: &str = r#"shape = [2, 3]
steps = 10
precision = "f32"
boundary = ["periodic", "mirror"]

[constants]
half = 0.5
dt = "half / ni"

[[field]]
name = "c"
initial = "10*i + j"

[[field]]
name = "u"
initial = "c[1,1]"
previous = "u - c"
update = """
2*u - prev.u \
  + dt^2 * c^2 * (u[-1,0] + u[1,0] - 2*u)"""
"#;

fn read(text: &str) -> Result<Problem, ProblemError> {
    Problem::from_toml(text, Path::new("wave.toml"), Overrides::default())
}

#[test]
fn arrays_come_in_the_order_of_the_stencil_and_follow_the_boundaries() {
    let problem = read(WAVE).unwrap();
    assert_eq!(
        (problem.name(), problem.steps(), problem.precision()),
        ("wave", 10, Precision::F32)
    );
    let arrays = problem.arrays::<f32>().unwrap();
    assert_eq!(*arrays.state[0], [11.0, 12.0, 12.0, 1.0, 2.0, 2.0]);
    assert_eq!(*arrays.state[1], [11.0, 11.0, 10.0, -9.0, -9.0, -10.0]);
    assert_eq!(arrays.data.len(), 1);
    assert_eq!(*arrays.data[0], [0.0, 1.0, 4.0, 100.0, 121.0, 144.0]);
}

#[test]
fn rows_longer_than_a_run_get_every_index() {
    let text = "shape = [2, 3, 2501]\nsteps = 1\n[[field]]\nname = 'u'\nupdate = 'u'\ninitial = '(i*nj + j)*nk + k'";
    let arrays = read(text).unwrap().arrays::<f64>().unwrap();
    assert!(arrays.state[0].iter().enumerate().all(|(index, &value)| value == index as f64));
}

#[test]
fn a_field_can_set_its_own_boundary() {
    let problem = read(&format!("{WAVE}boundary = 'fixed'")).unwrap();
    assert_eq!(
        problem.stencil().fields[0].boundaries,
        [Boundary::Fixed, Boundary::Zero, Boundary::Fixed].map(Into::into)
    );
}

#[test]
fn bom_crlf_and_letter_case_give_the_clean_result() {
    let saved = format!("\u{feff}{WAVE}")
        .replace('\n', "\r\n")
        .replace("f32", "F32")
        .replace("periodic", "Periodic");
    assert_eq!(read(&saved).unwrap().stencil().fields, read(WAVE).unwrap().stencil().fields);
}

#[test]
fn the_caret_is_right_inside_a_multi_line_string() {
    let error = read(&WAVE.replace("dt^2", "dtt^2")).unwrap_err().to_string();
    let expected = [
        "wave.toml:20: unknown name `dtt`",
        "      + dtt^2 * c^2 * (u[-1,0] + u[1,0] - 2*u)\"\"\"",
        "        ^^^",
        "help: did you mean `dt`?",
    ];
    assert_eq!(error, expected.join("\n"));
}

#[test]
fn mistakes_are_refused_with_their_line_and_cause() {
    let cases = [
        ("steps", "stpes", 2, "did you mean `steps`"),
        ("= 10", "= -1", 2, "whole number"),
        ("= 10", "= ", 2, "not valid TOML"),
        ("[2, 3]", "[2, 3, 4, 5]", 1, "1 to 3 axes"),
        ("[2, 3]", "[4000000000000, 4000000000000]", 1, "cannot fit"),
        ("[2, 3]", "[4000000, 4000000]", 1, "GiB"),
        (", \"mirror\"", "", 4, "number of boundaries"),
        ("0.5", "\"dt\"", 7, "constants above it"),
        ("0.5", "1e39", 7, "not finite in f32"),
        ("0.5", "nan", 7, "finite number"),
        ("0.5", "1e30", 20, "overflows f32"),
        ("half =", "pi =", 7, "hides a built-in"),
        ("\"c\"", "\"dt\"", 11, "defined twice"),
        ("10*i", "n", 12, "step number"),
        ("10*i", "k", 12, "axis 3"),
        ("10*i", "u", 12, "no values yet"),
        ("10*i", "1/(i - 1)", 12, "cell [1, 0]"),
        ("10*i", "max(sqrt(-1), 0)", 12, "NaN"),
        ("10*i", "1e30*i", 18, "`c^2` is not finite"),
        ("\"10*i + j\"", "{ file = 'absent.npy' }", 12, "absent.npy is missing"),
        ("prev.u", "prev.c", 19, "time level"),
        ("prev.u", "1/n", 18, "n = 0"),
        ("u[1,0]", "u[1]", 20, "number of offsets"),
        ("initial = \"10*i + j\"", "update = 'next.u'", 12, "not yet updated"),
    ];
    for (right, wrong, line, cause) in cases {
        let problem = read(&WAVE.replacen(right, wrong, 1));
        let error = problem.and_then(|problem| problem.arrays::<f32>()).unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("wave.toml:{line}: ")) && error.contains(cause),
            "{error}"
        );
    }
}

#[test]
fn a_size_that_cannot_fit_is_named() {
    let problem = Problem::load("heat-3d", Overrides { size: Some(20_000), steps: None }).unwrap();
    assert!(problem.check_fits(u64::MAX).unwrap_err().to_string().contains("--size 20000"));
    assert!(problem.check_fits(1).is_ok());
}

#[test]
fn an_unknown_problem_lists_the_catalogue() {
    let error = Problem::load("heat2d", Overrides::default()).unwrap_err().to_string();
    assert!(catalogue::entries().all(|entry| error.contains(entry.name)), "{error}");
}

#[test]
fn every_catalogue_problem_scales_and_starts_without_subnormals() {
    for entry in catalogue::entries() {
        for size in [1, 2, 37] {
            let problem =
                Problem::load(entry.name, Overrides { size: Some(size), steps: Some(3) }).unwrap();
            let arrays = problem.arrays::<f64>().unwrap();
            assert_eq!(arrays.state.len(), problem.stencil().state().len());
            assert_eq!(arrays.state[0].len(), size.pow(problem.shape().axes() as u32));
            assert!(arrays.state.iter().flat_map(|grid| grid.iter()).all(|x| !x.is_subnormal()));
        }
    }
}

/// A problem of three cells whose field `u` has this `update`, followed by `more`.
fn rod(update: &str, more: &str) -> Result<Problem, String> {
    let text =
        format!("shape = [3]\nsteps = 10000\n[[field]]\nname = 'u'\nupdate = '{update}'\n{more}");
    read(&text).map_err(|error| error.to_string())
}

#[test]
fn huge_unknown_name_is_not_compared_with_a_huge_known_one() {
    let error = rod(&"a".repeat(250_000), &format!("[constants]\n{} = 1", "b".repeat(700_000)));
    assert!(error.is_err_and(|error| error.contains("unknown name") && error.len() < 3000));
}

#[test]
fn control_characters_are_not_sent_to_the_terminal() {
    let error = rod("u", r#""\u001b[2J" = 1"#).unwrap_err();
    assert!(error.contains(r"unknown key `\u{1b}[2J`"), "{error}");
}

#[test]
fn terms_written_out_are_limited_in_all() {
    let doubled = (1..14).map(|n| format!("t{n} = 't{0} + t{0}'\n", n - 1)).collect::<String>();
    let copies = |count| (0..count).map(|n| format!("s{n} = 't13'\n")).collect::<String>();
    let with = |count| rod("s0", &format!("[terms]\nt0 = 'u'\n{doubled}{}", copies(count)));
    assert!(with(2).is_ok());
    assert!(with(240).unwrap_err().contains("1048576 bytes in all"));
}

#[test]
fn product_of_finite_functions_of_time_is_checked_among_thousands() {
    let wide: String = (0..10).map(|x| format!("*(i + cos({x}*n))")).collect();
    assert_eq!(rod(&format!("1{wide}"), "").unwrap().stencil().series.len(), 1023);
    let error = rod(&format!("u + exp(n)/exp(-n){wide}"), "").unwrap_err();
    assert!(error.contains("not finite in f64 at n = 355"), "{error}");
}

#[test]
fn points_are_limited_in_all() {
    let line = |name, count| {
        format!(
            "[[receiver]]\nname = '{name}'\nfield = 'u'\nat = {{ from = 0, to = 2, count = '{count}' }}\n"
        )
    };
    let error = rod("u", &(line("few", "2") + &line("many", "2^22"))).unwrap_err();
    assert!(error.contains("receiver `many` there are 4194306 points"), "{error}");
}

#[test]
fn name_is_found_twice_among_thousands_of_receivers() {
    let receiver = |n| format!("[[receiver]]\nname='r{:05}'\nfield='u'\nat=0\n", n % 20_000);
    let error = rod("u", &(0..=20_000).map(receiver).collect::<String>()).unwrap_err();
    assert!(error.starts_with("wave.toml:80007: `r00000` is defined twice"), "{error}");
}

#[test]
fn deeply_nested_toml_is_refused() {
    for deep in [
        "x = ".to_string() + &"[".repeat(500_000),
        "x = {".repeat(200_000),
        "x.".repeat(500_000) + "x = 1",
    ] {
        assert!(rod("u", &deep).unwrap_err().contains("not valid TOML"));
    }
}
