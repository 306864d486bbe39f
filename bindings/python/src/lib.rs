//! The module `stencilguard._native`. The package's own Python gives it its face, and
//! `help(stencilguard)` has an example and the limits.

mod arguments;
mod guard;

use bindings::{Error, Kind, Overrides, Promise, Values};
use numpy::IntoPyArray;
use pyo3::create_exception;
use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;

use crate::arguments::Options;

create_exception!(stencilguard, GuardError, PyException, "The guard cannot go on.");
create_exception!(stencilguard, CorruptionError, GuardError, "A fault was not repaired.");
create_exception!(stencilguard, WrongKernelError, GuardError, "The loop is not the stencil.");

fn raise(Error { kind, message }: Error) -> PyErr {
    match kind {
        Kind::BadInput => PyValueError::new_err(message),
        Kind::WrongKernel => WrongKernelError::new_err(message),
        Kind::Corrupt => CorruptionError::new_err(message),
        Kind::Failed => GuardError::new_err(message),
    }
}

/// The fields of `Guarantee`.
type Guarantee = (i32, f64, u64, String);

fn guarantee(Promise { guarantee, lookahead }: Promise) -> Guarantee {
    (guarantee.bits, guarantee.coverage, lookahead, guarantee.to_string())
}

/// A report as JSON, each of its detections in words, and its widened tripwire in words.
type Report = (String, Vec<String>, Option<String>);

fn report(report: &bindings::Report) -> Report {
    let json = serde_json::to_string(report).expect("a report has only numbers and text");
    let tripwire = report.widened_tripwire.as_ref().map(ToString::to_string);
    (json, report.detections.iter().map(ToString::to_string).collect(), tripwire)
}

type Named<'py> = (String, Bound<'py, PyAny>);

#[pyfunction]
fn solve<'py>(
    py: Python<'py>,
    problem: &str,
    size: Option<usize>,
    options: Options,
) -> PyResult<(Vec<Named<'py>>, Guarantee, Report)> {
    let (options, mut signal) = (options.checked()?, Ok(()));
    let goes_on = || {
        signal = Python::attach(|py| py.check_signals());
        signal.is_ok()
    };
    let overrides = Overrides { size, steps: options.steps };
    let solution = py.detach(|| bindings::solve(problem, overrides, &options, goes_on));
    signal?;
    let solution = solution.map_err(raise)?.expect("no signal has stopped it");
    let array = |(name, values)| match values {
        Values::F32(array) => (name, array.into_pyarray(py).into_any()),
        Values::F64(array) => (name, array.into_pyarray(py).into_any()),
    };
    let arrays = solution.arrays.into_iter().map(array).collect();
    Ok((arrays, guarantee(solution.promise), report(&solution.report)))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{CorruptionError, GuardError, WrongKernelError, guard::Guard, solve};
}
