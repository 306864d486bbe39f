//! Faults that the public hooks cannot inject: a wrong result with a valid checksum, and a change
//! after the last window.

use std::cell::Cell;

use recovery::Evidence;
use stencils::output::{self, Hexahedra, OutputError};

use super::*;
use crate::{Breakdown, Kernel};

const SEDOV: Sedov = Sedov { size: 7, max_cycles: 54, regions: 11, balance: 1, cost: 1 };

/// Runs to the end. In the first `count` executions of cycle 52, `kernel` computes a wrong result:
/// `corrupt` changes the state before its checksums are taken.
fn run_with_wrong_result(
    guard: Guard,
    kernel: Kernel,
    mut count: usize,
    corrupt: impl Fn(&mut State),
) -> Result<Run, Error> {
    let mut run = Run::new(SEDOV, guard)?;
    while !run.is_over() {
        run.advance(&Recovery::default(), |pause| {
            if pause.cycle == 52 && pause.after == kernel && count > 0 {
                count -= 1;
                corrupt(&mut pause.domain.state);
                pause.domain.state.renew_digests();
            }
        })?;
    }
    Ok(run)
}

fn run_without_faults() -> Run {
    let mut run = Run::new(SEDOV, Guard::default()).unwrap();
    run.finish().unwrap();
    run
}

#[test]
fn default_guard_repairs_wrong_arithmetic_that_standard_misses() {
    let expected = run_without_faults();
    for (guard, evidence) in
        [(Guard::Standard, None), (Guard::default(), Some(Evidence::Duplicate))]
    {
        let corrupt = |state: &mut State| state.material[0][0] *= 1.08;
        let run = run_with_wrong_result(guard, Kernel::Material, 1, corrupt).unwrap();
        assert_eq!(run.report().detections.first().map(|found| found.evidence), evidence);
        assert_eq!(run.domain().goes_on_like(expected.domain()), evidence.is_some());
    }
}

#[test]
fn breakdown_is_an_error_only_if_it_survives_a_replay() {
    let invert_element = |state: &mut State| {
        let x = state.nodes[3][0];
        state.nodes[3][0] = std::mem::replace(&mut state.nodes[6][0], x);
    };
    let run = |count| run_with_wrong_result(Guard::Standard, Kernel::Motion, count, invert_element);
    let repaired = run(1).unwrap();
    assert_eq!(repaired.report().detections[0].evidence, Evidence::Magnitude);
    assert!(repaired.domain().goes_on_like(run_without_faults().domain()));

    let error = run(usize::MAX).unwrap_err();
    assert!(
        matches!(
            error,
            Error::Broken { cycle: 52, element: 3 | 5, breakdown: Breakdown::NegativeVolume, .. }
        ),
        "{error}"
    );
}

#[test]
fn final_state_that_changed_after_its_check_is_neither_read_nor_plotted() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("plot.vtu");
    let mut run = run_without_faults();
    assert_eq!(run.read_checked(Domain::origin_energy), Some(run.domain().origin_energy()));
    run.plot(&path).unwrap();
    let expected = std::fs::read(&path).unwrap();

    run.domain.state.material[0][0] *= 2.0;
    assert_eq!(run.read_checked(Domain::origin_energy), None);
    assert!(matches!(run.plot(&path), Err(OutputError::Corrupt(_))));
    assert!(std::fs::read(&path).unwrap() == expected);
}

#[test]
fn fault_in_a_value_derived_from_the_final_state_is_detected() {
    let call_count = Cell::new(0.0);
    let differ_on_each_call = || call_count.replace(call_count.get() + 1.0);
    assert_eq!(run_without_faults().read_checked(|_| differ_on_each_call()), None);

    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("plot.vtu");
    let build_mesh = || Hexahedra {
        points: vec![differ_on_each_call(); 3],
        cells: Vec::new(),
        point_data: Vec::new(),
        cell_data: Vec::new(),
    };
    let result = output::write_hexahedra(&path, build_mesh, || true);
    assert!(matches!(result, Err(OutputError::Corrupt(_))) && !path.exists());
}
