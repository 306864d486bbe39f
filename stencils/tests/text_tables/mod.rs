//! Text files of series and points, whose shape comes from their lines.

use std::fs;

use stencils::{Overrides, Problem};

/// Loads a problem of the given `shape` and `steps`, whose `tables` read `contents` as `data.txt`.
fn load_problem(shape: &str, steps: u64, tables: &str, contents: &str) -> Result<Problem, String> {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("data.txt"), contents).unwrap();
    let text =
        format!("shape = {shape}\nsteps = {steps}\n[[field]]\nname = 'u'\nupdate = 'u'\n{tables}");
    Problem::from_toml(&text, &directory.path().join("p.toml"), Overrides::default())
        .map_err(|error| error.to_string())
}

/// The columns of the series of a source with `point_count` points.
fn read_series(contents: &str, steps: u64, point_count: usize) -> Result<Vec<Vec<f64>>, String> {
    let points = Vec::from_iter(0..point_count);
    let tables =
        format!("[[source]]\nfield = 'u'\nat = {points:?}\nseries = {{ file = 'data.txt' }}");
    let problem = load_problem("[8]", steps, &tables, contents)?;
    let columns = problem.stencil().series.iter();
    Ok(columns.map(|series| (0..steps).map(|step| series.evaluate(step)).collect()).collect())
}

/// The number of points that a receiver on a grid of `shape` reads from `contents`.
fn count_points(contents: &str, shape: &str) -> Result<usize, String> {
    let tables = "[[receiver]]\nname = 'trace'\nfield = 'u'\nat = { file = 'data.txt' }";
    Ok(load_problem(shape, 1, tables, contents)?.receivers()[0].points.len())
}

#[track_caller]
fn assert_error_at<T: std::fmt::Debug>(result: Result<T, String>, line: usize, cause: &str) {
    let error = result.unwrap_err();
    assert!(error.contains(&format!("data.txt:{line}: ")) && error.contains(cause), "{error}");
}

#[test]
fn series_is_not_reshaped_to_fit_the_step_count() {
    assert_error_at(read_series("# wavelet\n1\n2\n3\n4\n", 2, 2), 2, "4 rows of 1");
    assert_error_at(read_series("1 2\n3 4\n", 4, 2), 1, "2 rows of 2");
    assert_error_at(read_series("0 1.5\n1 2.5\n", 4, 1), 1, "2 rows of 2");
    assert_error_at(read_series("1 2 3\n4 5 6\n", 6, 3), 1, "2 rows of 3");
    assert_error_at(read_series("1 2 3\n4 5 6\n", 6, 2), 1, "2 rows of 3");
    assert_error_at(read_series("1 2\n3\n4\n", 2, 2), 2, "the first has 2");
    assert_error_at(read_series("1.5,2\n3,\n5,6\n", 3, 2), 2, "the first has 2");
}

#[test]
fn series_with_an_unambiguous_layout_is_accepted() {
    for contents in ["1\n2\n3\n4\n5\n6\n", "1 2 3 4 5 6", "1 2 3 4\n5 6\n", "1 2 3\n4 5 6\n"] {
        assert_eq!(read_series(contents, 6, 1), Ok(vec![vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0]]));
    }
    for contents in ["0,0\n1.5,2\n", "0, 0\n1.5, 2\n", "left;right\n0;0\n1,5;2\n"] {
        assert_eq!(read_series(contents, 2, 2), Ok(vec![vec![0.0, 1.5], vec![0.0, 2.0]]));
    }
    for contents in ["0\n0,5\n2\n", "0,0;\n0,5\n2,0\n", "0,00\n0,50\n2,00\n"] {
        assert_eq!(read_series(contents, 3, 1), Ok(vec![vec![0.0, 0.5, 2.0]]));
    }
}

#[test]
fn title_with_digits_is_skipped_above_a_series() {
    for title in ["Ricker 25Hz", "Shot 12", "3D survey", "2024-01-05"] {
        assert_eq!(read_series(&format!("{title}\n1\n2\n"), 2, 1), Ok(vec![vec![1.0, 2.0]]));
    }
}

#[test]
fn comma_that_may_be_a_separator_or_a_decimal_mark_is_rejected() {
    assert_error_at(read_series("0,100\n1,25\n2,7\n", 3, 1), 1, "decimal comma");
    assert_error_at(read_series("0,05\n1,25\n", 2, 2), 1, "decimal comma");
    assert_error_at(count_points("0,100\n1,25\n", "[200]"), 1, "decimal comma");
    assert_error_at(
        super::load("data.txt", b"0,100\n1,25\n2,7\n", "[3]", "", None),
        1,
        "decimal comma",
    );
    assert_eq!(count_points("0,100\n1,25\n", "[200, 200]"), Ok(2));
}

#[test]
fn invalid_first_row_of_points_is_not_skipped_as_a_header() {
    for row in ["NA,NA", "1m,2m", "n/a,null", "#N/A,#N/A", "-,-", "(1,2)", "-1.5km,.5km"] {
        for (header, line) in [("", 1), ("x,y\n", 2)] {
            let contents = format!("{header}{row}\n3,4\n5,6\n");
            assert_error_at(count_points(&contents, "[8, 8]"), line, "not a number");
        }
    }
    for header in ["x1,x2", "Receivers of line 7\nx (m),y (m)", "x,y\nm,m"] {
        assert_eq!(count_points(&format!("{header}\n3,4\n5,6\n"), "[8, 8]"), Ok(2), "{header}");
    }
}

#[test]
fn coordinates_are_not_regrouped_across_rows() {
    assert_error_at(count_points("1,2\n3,\n,4\n", "[8, 8]"), 2, "the first has 2");
    assert_error_at(count_points("1\n2\n", "[8, 8]"), 1, "2 rows of 1");
    assert_error_at(count_points("1 2\n3 4\n", "[8]"), 1, "2 rows of 2");
    assert_eq!(count_points("1 2 3 4\n", "[8]"), Ok(4));
}
