//! [`bindings::Guard`] as a class. It releases the GIL while it works.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use bindings::{Array, Error, Placement, Reduction, Setup, Task, Turn, Verdict};
use numpy::{PyArray1, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::{Options, array, state};
use crate::{Guarantee, Named, Report, guarantee, raise, report};

#[pyclass(frozen)]
pub struct Guard {
    guard: Mutex<bindings::Guard>,
    /// The arrays of data, which the guard borrows. They are dropped after it.
    data: Mutex<HashMap<String, Py<PyAny>>>,
    /// What the user's all-reduce has raised.
    raised: Arc<Mutex<Option<PyErr>>>,
}

/// The keyword arguments of a guard that are no options.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Description {
    update: String,
    boundary: Option<String>,
    constants: Vec<(String, f64)>,
    sources: Vec<(String, Vec<f64>, Vec<f64>)>,
    roll_back: Vec<String>,
    ghosts: Vec<[usize; 2]>,
    log: Option<PathBuf>,
}

/// What is to be done, and the steps.
type Order = Option<(&'static str, u64, u64)>;

fn order(turn: Option<Turn>) -> Order {
    turn.map(|turn| match turn {
        Turn::Advance(steps) => ("advance", steps.start, steps.end),
        Turn::Rewind(step) => ("rewind", step, step),
        Turn::Verified(step) => ("verified", step, step),
    })
}

impl Guard {
    fn with<R: Send>(
        &self,
        py: Python<'_>,
        call: impl FnOnce(&mut bindings::Guard) -> Result<R, Error> + Send,
    ) -> PyResult<R> {
        let outcome = py.detach(|| match self.guard.try_lock() {
            Ok(mut guard) => call(&mut guard),
            Err(_) => {
                Err(Error::bad_input("the guard is in use; call it from one place at a time"))
            }
        });
        let raised = self.raised.lock().expect("no panic with the lock").take();
        raised.map_or_else(|| outcome.map_err(raise), Err)
    }

    /// The same for a call that takes a state. It hears of a refused one too, for the other ranks.
    fn with_state<R: Send>(
        &self,
        py: Python<'_>,
        arrays: &[Named<'_>],
        call: impl FnOnce(&mut bindings::Guard, Result<Vec<Array>, Error>) -> Result<R, Error> + Send,
    ) -> PyResult<R> {
        let arrays = state(arrays);
        let passed = arrays.as_ref().cloned().map_err(Error::bad_input);
        let outcome = self.with(py, |guard| call(guard, passed));
        arrays.and(outcome)
    }
}

#[pymethods]
impl Guard {
    #[new]
    fn new(description: Description, options: Options) -> PyResult<Self> {
        let Description { update, boundary, constants, sources, roll_back, ghosts, log } =
            description;
        let sources = sources.into_iter().map(|(field, at, series)| (field, at, series.into()));
        let (sources, options) = (sources.collect(), options.checked()?);
        let rest = Setup { update, boundary, constants, sources, ..Setup::default() };
        let setup = Setup { roll_back, ghosts, log, options, ..rest };
        let guard = Mutex::new(bindings::Guard::new(setup).map_err(raise)?);
        Ok(Self { guard, data: Mutex::default(), raised: Arc::default() })
    }

    fn set_data(&self, name: String, object: Bound<'_, PyAny>) -> PyResult<()> {
        let array = array(&name, &object, false)?;
        let outcome = self.with(object.py(), |guard| guard.set_data(array));
        // After an error the guard may have either array.
        let key = if outcome.is_ok() { name } else { format!("{:p}", object.as_ptr()) };
        let replaced =
            self.data.lock().expect("no panic with the lock").insert(key, object.unbind());
        drop(replaced);
        outcome
    }

    fn set_part(
        &self,
        py: Python<'_>,
        whole: Vec<usize>,
        offset: Vec<usize>,
        all_reduce: Py<PyAny>,
    ) -> PyResult<()> {
        let reduce = move |py: Python<'_>, values: &mut [i64], reduction| {
            let array = PyArray1::from_slice(py, values);
            all_reduce
                .call1(py, (&array, if reduction == Reduction::Sum { "sum" } else { "max" }))?;
            let reduced = Some(array.to_vec()?).filter(|reduced| reduced.len() == values.len());
            let resized = || PyValueError::new_err("`all_reduce` has resized its array");
            reduced.map(|reduced| values.copy_from_slice(&reduced)).ok_or_else(resized)
        };
        let raised = self.raised.clone();
        let reduce = move |values: &mut [i64], reduction| {
            let outcome = Python::attach(|py| reduce(py, values, reduction));
            outcome
                .map_err(|error| *raised.lock().expect("no panic with the lock") = Some(error))
                .is_ok()
        };
        self.with(py, |guard| guard.set_part(Placement { whole, offset }, Box::new(reduce)))
    }

    fn plan(&self, py: Python<'_>, arrays: Vec<Named<'_>>) -> PyResult<Guarantee> {
        self.with_state(py, &arrays, bindings::Guard::plan).map(guarantee)
    }

    fn guarantee(&self, py: Python<'_>) -> PyResult<Guarantee> {
        self.with(py, |guard| guard.promise()).map(guarantee)
    }

    fn report(&self, py: Python<'_>) -> PyResult<Report> {
        self.with(py, |guard| Ok(report(&guard.findings().report)))
    }

    fn tolerance(&self, py: Python<'_>) -> PyResult<f64> {
        self.with(py, |guard| Ok(guard.findings().tolerance))
    }

    fn start_run(&self, py: Python<'_>, start: u64, end: u64) -> PyResult<()> {
        self.with(py, |guard| guard.start(Task::Run(start..end)))
    }

    fn start_self_check(&self, py: Python<'_>, step: u64) -> PyResult<()> {
        self.with(py, |guard| guard.start(Task::SelfCheck(step)))
    }

    /// The caller holds the first arrays until the check has ended.
    fn start_kernel_check(&self, py: Python<'_>, steps: u64) -> PyResult<()> {
        self.with(py, |guard| guard.start(Task::KernelCheck(steps)))
    }

    fn next(&self, py: Python<'_>, arrays: Vec<Named<'_>>) -> PyResult<Order> {
        self.with_state(py, &arrays, bindings::Guard::next).map(order)
    }

    fn break_off(&self, py: Python<'_>) -> PyResult<Order> {
        self.with(py, bindings::Guard::break_off).map(order)
    }

    fn abandon(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, |guard| {
            guard.abandon();
            Ok(())
        })
    }

    fn arm(&self, py: Python<'_>, step: u64, arrays: Vec<Named<'_>>) -> PyResult<()> {
        self.with_state(py, &arrays, |guard, arrays| guard.arm(step, arrays))
    }

    fn check(&self, py: Python<'_>, step: u64, arrays: Vec<Named<'_>>) -> PyResult<&'static str> {
        let arrays = state(&arrays)?;
        Ok(match self.with(py, |guard| guard.check(step, arrays))? {
            Verdict::Clean => "clean",
            Verdict::Suspect(_) => "suspect",
            Verdict::Corrupt(_) => "corrupt",
        })
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, bindings::Guard::finish)
    }

    fn restore(&self, py: Python<'_>, arrays: Vec<Named<'_>>) -> PyResult<u64> {
        let arrays = state(&arrays)?;
        self.with(py, |guard| guard.restore(arrays))
    }
}
