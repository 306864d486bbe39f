//! Terms, walls per side, sources and receivers in problem files.

use std::fs;

use stencils::{Boundary, Engine, Operator, Overrides, Problem, ProblemError, Stencil, Walls};

const SHOT: &str = r#"shape = [4, 5]
steps = 3
boundary = ["periodic", ["odd", "zero"]]
[terms]
slope = "u[0,1] - u"
flux = "c^2 * slope"
[[field]]
name = "u"
update = "u + 0*(flux - flux[0,-1])"
[[field]]
name = "depth"
initial = "j"
[[field]]
name = "c"
initial = "1 + depth"
[[source]]
field = "u"
at = [[1, 2.25]]
series = "n + 1"
scale = "c"
[[receiver]]
name = "trace"
field = "u"
at = [[1, 2], [0.5, 3]]
"#;

fn read(text: &str, files: &[(&str, &str)]) -> Result<Problem, ProblemError> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    Problem::from_toml(text, &folder.path().join("shot.toml"), Overrides::default())
}

/// The first field at the end, and the traces.
fn run(problem: &Problem) -> (Vec<f64>, Vec<f64>) {
    let arrays = problem.arrays().unwrap();
    let operator = Operator::new(problem.stencil(), problem.shape());
    let mut engine = Engine::new(operator, arrays.state, arrays.data);
    engine.sweeper.record(problem.receivers(), problem.steps());
    engine.advance(0..problem.steps());
    (engine.state()[0].to_vec(), engine.sweeper.traces()[0].to_vec())
}

#[test]
fn each_side_gets_its_own_wall() {
    let walls = read(SHOT, &[]).unwrap().stencil().fields[0].boundaries[2];
    assert_eq!(Some(walls), Walls::new(Boundary::Odd, Boundary::Zero));
}

#[test]
fn source_is_scaled_at_each_corner_and_heard_in_the_same_step() {
    let (_, traces) = run(&read(SHOT, &[]).unwrap());
    assert_eq!(traces, [2.25, 0.5, 6.75, 1.5, 13.5, 3.0]);
}

#[test]
fn files_and_lines_give_what_lists_give() {
    let expected = run(&read(SHOT, &[]).unwrap());
    let line = SHOT.replace("[[1, 2], [0.5, 3]]", "{ from = [1, 2], to = ['2/ni', 3], count = 2 }");
    assert_eq!(run(&read(&line, &[]).unwrap()), expected);
    let text = SHOT
        .replace("[[1, 2], [0.5, 3]]", "{ file = 'at.csv' }")
        .replace("[[1, 2.25]]", "[[1, 2.25], [1, 2.25]]")
        .replace("\"n + 1\"", "{ file = 'series.txt' }");
    for at in ["1 2\n0.5 3", "x,y\r\n1,2\r\n0.5,3\r\n", "\u{feff}1;2\n0,5;3\n"] {
        for series in ["0.5\n1\n1.5\n", "# two points\n1 0\n0 2\n2 1\n"] {
            let problem = read(&text, &[("at.csv", at), ("series.txt", series)]).unwrap();
            assert_eq!(run(&problem), expected, "{at:?}, {series:?}");
        }
    }
}

#[test]
fn term_at_an_offset_moves_every_read_and_index() {
    let with = |update: &str| {
        let text =
            SHOT.replace("0*(flux - flux[0,-1])", update).replace("* slope", "* (1+j) * slope");
        read(&text, &[]).unwrap()
    };
    let named = with("(flux - flux[0,-1]) / 64");
    let written = with("(c^2*(1+j)*(u[0,1] - u) - c[0,-1]^2*j*(u - u[0,-1])) / 64");
    assert_eq!(run(&named), run(&written));
    assert_eq!(named.stencil().fields[0].reach, written.stencil().fields[0].reach);
    let names: Vec<_> = named.stencil().data.iter().map(|array| &array.name).collect();
    assert_eq!(names, ["c^2*(1+j)", "(c^2)[0,-1]*((1+j))[0,-1]"]);
}

#[test]
fn terms_that_double_each_other_are_refused_before_they_blow_up() {
    let doubled = (1..60).map(|n| format!("t{n} = 't{0} + t{0}'\n", n - 1)).collect::<String>();
    let error = read(&SHOT.replace("[terms]\n", &format!("[terms]\nt0 = 'u'\n{doubled}")), &[]);
    assert!(error.unwrap_err().to_string().contains("the limit is"));
}

#[test]
fn mistakes_are_refused_by_name_with_their_line() {
    let cases = [
        ("\"zero\"]", "\"periodic\"]", 3, "only one side"),
        (", \"zero\"]", "]", 3, "two sides"),
        ("u[0,1] - u", "u[0,1] * u", 5, "nonlinear"),
        ("u[0,1] - u", "flux", 5, "unknown name `flux`"),
        ("u[0,1] - u", "next.u", 5, "in-place"),
        ("flux =", "c =", 6, "defined twice"),
        ("flux[0,-1]", "flux[0,16]", 5, "add up to 17"),
        ("flux[0,-1]", "prev.flux", 9, "is a term"),
        ("field = \"u\"", "field = \"c\"", 17, "not an updated field"),
        ("2.25", "4.01", 18, "point 1 of source 1 of `u`: [1.0, 4.01] is outside"),
        ("2.25", "2, 3", 18, "number of coordinates"),
        ("\"n + 1\"", "'1/n'", 19, "at n = 0"),
        ("\"n + 1\"", "'i'", 19, "`scale`"),
        ("\"n + 1\"", "{ file = 'short.txt' }", 19, "source 1 of `u` needs 3 rows"),
        ("scale = \"c\"", "scale = 'u'", 20, "is updated"),
        ("scale = \"c\"", "scale = '1/(c - 3)'", 20, "cell [1, 2]"),
        ("\"trace\"", "'u'", 22, "defined twice"),
        ("0.5, 3", "-0.5, 3", 24, "point 2 of receiver `trace`"),
        ("[[1, 2], [0.5, 3]]", "{ file = 'empty.txt' }", 24, "rows of 2 coordinates"),
    ];
    for (right, wrong, line, cause) in cases {
        let error =
            read(&SHOT.replacen(right, wrong, 1), &[("short.txt", "1\n2\n"), ("empty.txt", "")]);
        let error = error.unwrap_err().to_string();
        assert!(error.contains(&format!("shot.toml:{line}: ")) && error.contains(cause), "{error}");
    }
}

#[test]
fn coupled_updates_must_agree_on_their_axes() {
    let error = Stencil::parse_fields(&[("v", "p[1]"), ("p", "v[0,1]")], &[]).unwrap_err();
    assert!(error.to_string().contains("2 axes"), "{error}");
}
