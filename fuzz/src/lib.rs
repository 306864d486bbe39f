//! What the fuzz targets share: their seeds, and what must hold of any problem and any error.

mod confined;
mod data_file;

use std::fmt::Display;
use std::fs;
use std::path::Path;

pub use data_file::Reading;
use stencils::{Arrays, Input, Partition, Precision, Problem, Real, Stencil};

/// Writes the `inputs` that the `target` starts from into its corpus.
pub fn seed(target: &str, inputs: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (number, input) in inputs.into_iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), input).unwrap();
    }
}

/// The value, or `None` for an error that is short, safe to print, and has a remedy.
pub fn accepted<V>(outcome: Result<V, impl Display>) -> Option<V> {
    let check = |error: String| {
        assert!(error.chars().count() < 5000 && error.contains("\nhelp: "), "{error}");
        assert!(!error.contains(|c: char| c.is_control() && c != '\n'), "{error:?}");
    };
    outcome.map_err(|error| check(error.to_string())).ok()
}

/// Checks what the engine and the guard take for granted.
pub fn check_stencil(stencil: &Stencil) {
    for (place, field) in stencil.fields.iter().enumerate() {
        assert!(field.reach.as_flattened().iter().all(|&reach| reach <= Stencil::MAX_RADIUS));
        let is_series = |series: usize| series < stencil.series.len();
        assert!(field.emitters.iter().all(|one| one.weight.is_finite() && is_series(one.series)));
        for tap in field.taps() {
            assert!(tap.weight.abs() <= tap.magnitude && tap.magnitude.is_finite(), "{tap:?}");
            assert!(tap.series.is_none_or(is_series));
            for (along, [below, above]) in tap.offset.iter().zip(field.reach) {
                assert!((-(below as isize)..=above as isize).contains(along), "{field:?}");
            }
            match tap.input {
                Input::Next(earlier) => assert!(earlier < place),
                Input::Data(array) => assert!(array < stencil.data.len()),
                _ => {}
            }
        }
    }
}

/// Reads and checks the problem `text`, in a new folder with these `files`. Returns its first field.
pub fn check_problem(text: &str, files: &[(&str, &[u8])]) -> Option<Vec<f64>> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    let problem = confined::read(text, folder.path())?;
    check_stencil(problem.stencil());
    let emitters = problem.stencil().fields.iter().flat_map(|field| &field.emitters);
    let points = problem.receivers().iter().flat_map(|receiver| &receiver.points);
    let corners = points.flat_map(|point| point.corners()).map(|&(cell, _)| cell);
    for cell in emitters.map(|emitter| emitter.cell).chain(corners) {
        assert!((0..3).all(|axis| cell[axis] < problem.shape().lengths()[axis]), "{cell:?}");
    }
    match problem.precision() {
        Precision::F32 => check_arrays::<f32>(&problem),
        Precision::F64 => check_arrays::<f64>(&problem),
    }
}

fn check_arrays<T: Real>(problem: &Problem) -> Option<Vec<f64>> {
    let (stencil, arrays) = (problem.stencil(), accepted(problem.arrays::<T>())?);
    assert_eq!(
        [arrays.state.len(), arrays.data.len()],
        [stencil.state().len(), stencil.data.len()]
    );
    assert!(arrays.state.iter().chain(&arrays.data).all(|grid| grid.peak().is_finite()));
    let values = stencil
        .series
        .iter()
        .flat_map(|series| (0..problem.steps()).map(|step| series.evaluate(step)));
    assert!(values.map(T::nearest).all(|value| value.widen().is_finite()));
    check_part(problem, &arrays);
    Some(arrays.state[0].iter().map(|value| value.widen()).collect())
}

/// A rank that makes only its own part gets the values of the `whole`.
fn check_part<T: Real>(problem: &Problem, whole: &Arrays<T>) {
    let cut =
        |ranks| Some(Partition::new(problem, ranks).ok()?.with_window(1).subdomain(ranks - 1));
    let Some(subdomain) = [4, 3, 2].into_iter().find_map(cut) else { return };
    let part = problem.arrays_of::<T>(&subdomain.held).unwrap();
    for (part, whole) in
        part.state.iter().zip(&whole.state).chain(part.data.iter().zip(&whole.data))
    {
        for (cells, local) in subdomain.held.boxes() {
            assert!(local.cut(part.view()) == cells.cut(whole.view()), "{cells:?}");
        }
    }
}
