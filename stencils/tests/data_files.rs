//! Reading fields from files, and writing them.

mod text_tables;

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use stencils::{Grid, Overrides, Partition, Problem, Shape, output};

const CLEAN: [f64; 6] = [1.5, 1.5, 1.5, -4.0, 0.25, 6.0];

fn load(
    name: &str,
    contents: &[u8],
    shape: &str,
    order: &str,
    size: Option<usize>,
) -> Result<Vec<f64>, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), contents).unwrap();
    let text = format!(
        "shape = {shape}\nsteps = 1\n[[field]]\nname = 'u'\nupdate = 'u'\ninitial = {{ file = '{name}'{order} }}"
    );
    let problem =
        Problem::from_toml(&text, &folder.path().join("p.toml"), Overrides { size, steps: None });
    let arrays = problem.and_then(|problem| problem.arrays::<f64>());
    arrays.map(|arrays| arrays.state[0].to_vec()).map_err(|error| error.to_string())
}

fn text(contents: &str) -> Result<Vec<f64>, String> {
    load("u.txt", contents.as_bytes(), "[2, 3]", "", None)
}

fn npy(dtype: &str, fortran: &str, shape: &str, data: &[u8]) -> Result<Vec<f64>, String> {
    let header = format!("{{'descr': '{dtype}', 'fortran_order': {fortran}, 'shape': {shape}}}\n");
    let file =
        [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data];
    load("u.npy", &file.concat(), "[2, 3]", "", None)
}

#[test]
fn text_as_people_save_it_gives_the_clean_values() {
    let saved = [
        "# made by savetxt\n1.5e+00 1.5e+00 1.5e+00\n-4 .25 6 # the last row\n",
        "1.5\n1.5\n1.5\n-4\n0.25\n6",
        " 3*1.5D+00\n -0.4+001 2.5d-1 6.\n\n",
        "\u{feff}2024 survey\r\na,b,c\r\n1.5,1.5,1.5,\r\n,,\r\n-4, 0.25, 6,\r\n",
        "1.5,,1.5,1.5\n-4,,0.25,6\n",
        "sep=;\n1,5;1,5;1,5\n-4;0,25;6\n",
        "1,5\t1,5\t1,5\r−4\t0,25\t6\r",
        "\"1,5\",\"1,5\",\"1,5\"\n\"-4\",\"0,25\",\"6\"\n",
        "1,5\n1,5\n1,5\n-4\n0,25\n6\n",
    ];
    for contents in saved {
        assert_eq!(text(contents), Ok(CLEAN.to_vec()), "{contents}");
    }
}

#[test]
fn column_major_text_is_read_when_the_order_is_stated() {
    let values = load("u.txt", b"0 4 2 6 1 5 3 7", "[2, 2, 2]", ", order = 'F'", None);
    assert_eq!(values, Ok((0..8).map(f64::from).collect()));
}

#[test]
fn text_that_could_be_misread_is_refused_with_its_line() {
    let cases = [
        ("1 2\n3 4\n5 6\n", 1, "transposed"),
        ("1 2 3 4\n5 6\n", 2, "the first has 4"),
        ("1 2 3\n4 5\n", 2, "ends after 5 values"),
        ("1 2 3\n4 5 6\n7\n", 3, "more than the 6"),
        ("1 2 3\n99999999999999*1\n", 2, "more than the 6"),
        ("1 2 3\n4 NaN 6\n", 2, "cell [1, 1]"),
        ("1 2.O 3\n4 5 6\n", 1, "`2.O` is not a number"),
        ("1,2,3\n4,,6\n", 2, "empty cell"),
        ("NA,2,3\n4,5,6\n", 1, "`NA` is not a number"),
        ("1,2,3\n#N/A,5,6\n", 2, "not a number"),
        ("1,234 5 6\n7 8 9,100\n", 1, "thousands"),
        ("1,5;2;3\n1.234;5;6\n", 2, "both points and commas"),
        ("", 1, "ends after 0"),
    ];
    for (contents, line, cause) in cases {
        let error = text(contents).unwrap_err();
        assert!(error.contains(&format!("u.txt:{line}: ")) && error.contains(cause), "{error}");
    }
}

#[test]
fn npy_is_read_in_any_real_dtype_and_order() {
    let halves =
        [0x3e00_u16, 0x3e00, 0x3e00, 0xc400, 0x3400, 0x4600].map(u16::to_le_bytes).concat();
    assert_eq!(npy("<f2", "False", "(2, 3)", &halves), Ok(CLEAN.to_vec()));
    let singles = CLEAN.map(|x| (x as f32).to_be_bytes()).concat();
    assert_eq!(npy(">f4", "False", "(2, 3)", &singles), Ok(CLEAN.to_vec()));
    let columns = [1_i16, -4, 2, -5, 3, -6].map(i16::to_be_bytes).concat();
    assert_eq!(npy(">i2", "True", "(2, 3)", &columns), Ok(vec![1.0, 2.0, 3.0, -4.0, -5.0, -6.0]));
    assert_eq!(
        npy("|b1", "False", "(2, 3)", &[1, 0, 0, 0, 0, 1]),
        Ok(vec![1.0, 0.0, 0.0, 0.0, 0.0, 1.0])
    );
}

#[test]
fn a_wrong_npy_is_refused_with_the_cause() {
    let cases = [
        (npy("|u1", "False", "(3, 2)", &[0; 6]), "[3, 2], but the problem has [2, 3]"),
        (npy("|u1", "False", "(99999999999, 99999999999)", &[]), "has the shape"),
        (npy("|u1", "False", "(2, 3)", &[0; 5]), "cut short"),
        (npy("|u1", "False", "(2, 3)", &[0; 7]), "goes on"),
        (npy("<c8", "False", "(2, 3)", &[0; 48]), "dtype"),
        (npy("<f4", "False", "(2, 3)", &[0xff; 24]), "cell [0, 0]"),
        (load("u.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "[2]", "", None), "header claims"),
        (load("u.txt", b"1 2", "[2]", "", Some(2)), "--size"),
    ];
    for (result, cause) in cases {
        let error = result.unwrap_err();
        assert!(error.contains("p.toml:6: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn nested_npy_header_is_refused_before_it_is_parsed() {
    for bracket in ["(", "[", "{"] {
        for depth in [40, 60_000] {
            let error = npy("<f8", "False", &bracket.repeat(depth), &[]).unwrap_err();
            assert!(error.contains("damaged header"), "{error}");
        }
    }
}

#[test]
fn short_npy_is_refused_before_its_values_are_read() {
    let folder = tempfile::tempdir().unwrap();
    let header = "{'descr': '|u1', 'fortran_order': True, 'shape': (4194304, 4194304)}\n";
    let file = [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes()];
    fs::write(folder.path().join("c.npy"), file.concat()).unwrap();
    File::options()
        .write(true)
        .open(folder.path().join("c.npy"))
        .unwrap()
        .set_len(1 << 36)
        .unwrap();
    let error = scaled_source(folder.path(), "file = 'c.npy'").unwrap_err();
    assert!(error.contains("cut short"), "{error}");
}

/// The scale at one cell of a grid of 2⁴⁴, given by a field that comes from a file.
fn scaled_source(folder: &Path, file: &str) -> Result<f64, String> {
    let text = format!(
        "shape = [4194304, 4194304]\nsteps = 1\n[[field]]\nname = 'u'\nupdate = 'u'\n\
         [[field]]\nname = 'c'\ninitial = {{ {file} }}\n\
         [[source]]\nfield = 'u'\nat = [4194303, 5]\nseries = 1\nscale = 'c'"
    );
    let problem = Problem::from_toml(&text, &folder.join("p.toml"), Overrides::default());
    Ok(problem.map_err(|error| error.to_string())?.stencil().fields[0].emitters[0].weight)
}

#[test]
fn repeated_value_costs_only_the_cells_that_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("c.txt"), format!("{0}*2 {0}*3", 1_u64 << 43)).unwrap();
    assert_eq!(scaled_source(folder.path(), "file = 'c.txt'"), Ok(3.0));
    assert_eq!(scaled_source(folder.path(), "file = 'c.txt', order = 'F'"), Ok(2.0));
}

#[test]
fn each_rank_keeps_its_own_cells_of_a_file_in_either_order() {
    let folder = tempfile::tempdir().unwrap();
    let words: String = (0..144).map(|x| format!("3*{x} {x}.5\n")).collect();
    fs::write(folder.path().join("u.txt"), words).unwrap();
    for order in ["C", "F"] {
        let text = format!(
            "shape = [8, 9, 8]\nsteps = 1\nboundary = 'periodic'\n[[field]]\nname = 'u'\n\
             update = 'u[1,1,1]'\ninitial = {{ file = 'u.txt', order = '{order}' }}"
        );
        let origin = folder.path().join("p.toml");
        let problem = Problem::from_toml(&text, &origin, Overrides::default()).unwrap();
        let whole = problem.arrays::<f64>().unwrap().state.remove(0);
        for rank in 0..27 {
            let held = Partition::new(&problem, 27).unwrap().subdomain(rank).held;
            let part = problem.arrays_of::<f64>(&held).unwrap().state.remove(0);
            for (cells, local) in held.boxes() {
                assert_eq!(local.cut(part.view()), cells.cut(whole.view()));
            }
        }
    }
}

#[test]
fn file_without_line_feeds_is_not_read_to_its_end() {
    let folder = tempfile::tempdir().unwrap();
    File::create(folder.path().join("c.bin")).unwrap().set_len(1 << 36).unwrap();
    let error = scaled_source(folder.path(), "file = 'c.bin'").unwrap_err();
    assert!(error.contains("c.bin:1: 1 GiB goes by"), "{error}");
}

#[test]
fn every_row_of_a_series_must_be_finite_in_the_precision() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("s.txt"), "15000*0 1e39 4999*0").unwrap();
    let text = "shape = [3]\nsteps = 20000\nprecision = 'f32'\n[[field]]\nname = 'u'\nupdate = 'u'\n\
        [[source]]\nfield = 'u'\nat = 1\nseries = { file = 's.txt' }";
    let problem = Problem::from_toml(text, &folder.path().join("p.toml"), Overrides::default());
    assert!(problem.unwrap_err().to_string().contains("not finite in f32 at n = 15000"));
}

#[test]
fn written_arrays_read_back() {
    let folder = tempfile::tempdir().unwrap();
    let shape = Shape::new(&[2, 3]).unwrap();
    let (u, v) = (Grid::from_fn(shape, |[i, _, j]| CLEAN[3 * i + j]), Grid::zeros(shape));
    let (single, archive) = (folder.path().join("u.NPY"), folder.path().join("all.npz"));
    output::write(&single, &[("u", &u), ("v", &v)]).unwrap();
    output::write(&archive, &[("v", &v), ("u", &u)]).unwrap();

    let bytes = fs::read(single).unwrap();
    assert_eq!(load("u.npy", &bytes, "[2, 3]", "", None), Ok(CLEAN.to_vec()));
    let mut archive = zip::ZipArchive::new(File::open(archive).unwrap()).unwrap();
    let mut member = Vec::new();
    archive.by_name("u.npy").unwrap().read_to_end(&mut member).unwrap();
    assert_eq!(member, bytes);
}

#[test]
fn a_check_or_a_failed_write_leaves_the_folder_as_it_was() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.npz");
    fs::write(&path, "earlier").unwrap();
    let grid = Grid::<f32>::zeros(Shape::new(&[4]).unwrap());
    output::check_writable(&path).unwrap();
    assert!(output::write(&path, &[("twice", &grid), ("twice", &grid)]).is_err());
    assert!(output::check_writable(&folder.path().join("absent/out.npy")).is_err());
    assert!(output::check_writable(&folder.path().join("out.csv")).is_err());
    assert_eq!(fs::read_to_string(&path).unwrap(), "earlier");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
