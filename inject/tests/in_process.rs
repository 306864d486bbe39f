//! Fault models and outcomes, on a simulation that only keeps an array.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use inject::{
    Campaign, Description, Error, InProcess, Injector, Model, Outcome, Progress, Region, Results,
    Setup, Simulation, Status, Target, distance,
};
use ndarray::Array2;

const STEPS: u64 = 20;
const SHAPE: (usize, usize) = (10, 30);

fn clean_values() -> Array2<f64> {
    Array2::from_shape_fn(SHAPE, |(i, j)| 1.0 + (30 * i + j) as f64 / 512.0)
}

/// Takes one step in each window, and then does as `react` says.
#[derive(Clone)]
struct Still<R> {
    values: Array2<f64>,
    step: u64,
    react: R,
}

impl<R: Fn(&mut Array2<f64>, Progress) -> Progress + Clone + Send + Sync> Simulation for Still<R> {
    fn description(&self) -> Description {
        Description { tolerance: 1e-6, ..Description::default() }
    }

    fn regions(&self) -> Vec<Region> {
        let words = self.values.len();
        vec![Region { name: "u".into(), target: Target::State, words, cloned_bytes: 8 * words }]
    }

    fn advance(&mut self, injector: &mut Injector) -> Result<Progress, String> {
        for due in injector.due(self.step..self.step + 1) {
            injector.strike(due, self.values.view_mut().into_dyn(), 1.0);
        }
        self.step += 1;
        let status = if self.step == STEPS { Status::Finished } else { Status::Running };
        Ok((self.react)(&mut self.values, Progress { step: self.step, alarm: false, status }))
    }

    fn error(&self, clean: &Self) -> f64 {
        distance(self.values.view().into_dyn(), clean.values.view().into_dyn(), 1.0)
    }

    fn final_error_bound(&self, clean: &Self) -> Option<f64> {
        (self.values == clean.values).then_some(0.0)
    }
}

fn campaign(
    setup: Setup,
    react: impl Fn(&mut Array2<f64>, Progress) -> Progress + Clone + Send + Sync,
) -> Result<Results, Error> {
    let experiment = InProcess::new(Still { values: clean_values(), step: 0, react }, setup)?;
    Campaign::new(200, 1).run(&experiment)
}

/// For each trial: the indices that differ at the end, with their old and new bits.
fn damage(model: Model) -> Vec<Vec<(usize, u64, u64)>> {
    let all = Mutex::new(Vec::new());
    let note = |values: &mut Array2<f64>, progress: Progress| {
        let pairs = clean_values().into_iter().zip(&*values).enumerate();
        let pairs = pairs.map(|(index, (old, new))| (index, old.to_bits(), new.to_bits()));
        let changed: Vec<_> = pairs.filter(|(_, old, new)| old != new).collect();
        if progress.status == Status::Finished && !changed.is_empty() {
            all.lock().unwrap().push(changed);
        }
        progress
    };
    campaign(Setup { model, ..Setup::default() }, note).unwrap();
    all.into_inner().unwrap()
}

#[test]
fn each_model_does_the_damage_that_it_describes() {
    let clean = clean_values().into_raw_vec_and_offset().0;
    for model in Model::ALL {
        let trials = damage(model);
        assert!(trials.len() == 200 || model == Model::StuckBit && trials.len() > 50, "{model}");
        for changed in trials {
            let (first, old, new) = changed[0];
            let (indices, bits) = (changed.iter().map(|change| change.0), (old ^ new).count_ones());
            let is_right = match model {
                Model::Lane => {
                    let is_same_bit = changed.iter().all(|(_, a, b)| a ^ b == old ^ new);
                    bits == 1 && is_same_bit && indices.eq((first..300).step_by(8).take(16))
                }
                Model::CacheLine => first % 8 == 0 && indices.eq((first..300).take(8)),
                _ if changed.len() > 1 => false,
                Model::BitFlip | Model::StuckBit => bits == 1,
                Model::MultiBit => (2..=8).contains(&bits),
                Model::RandomWord => bits > 8,
                Model::ZeroWord => new == 0,
                Model::WrongOffset => {
                    let source = clean.iter().position(|value| value.to_bits() == new).unwrap();
                    (source ^ first).is_power_of_two()
                }
            };
            assert!(is_right, "{model}: {changed:x?}");
        }
    }
}

#[test]
fn record_tells_the_cell_the_bit_and_the_size_and_the_tolerance_parts_masked_from_silent() {
    let results = campaign(Setup::default(), |_, progress| progress).unwrap();
    for trial in results.trials.values() {
        let fault = &trial.faults[0];
        let old = clean_values()[[fault.at[0], fault.at[1]]];
        let size =
            (f64::from_bits(old.to_bits() ^ 1 << fault.bit.unwrap()) - old).abs().min(f64::MAX);
        assert_eq!((fault.size, trial.error), (Some(size), Some(size)));
        assert_eq!(trial.outcome, if size > 1e-6 { Outcome::Silent } else { Outcome::Masked });
    }
    let steps = || results.trials.values().map(|trial| trial.faults[0].step.unwrap());
    assert_eq!((steps().min(), steps().max()), (Some(1), Some(STEPS)));
}

#[test]
fn bit_stuck_at_the_value_that_it_has_does_not_land() {
    let setup = Setup { model: Model::StuckBit, ..Setup::default() };
    let results = campaign(setup, |_, progress| progress).unwrap();
    assert!(results.count(Outcome::NotLanded) > 50);
    for trial in results.trials.values() {
        assert_eq!(trial.outcome == Outcome::NotLanded, trial.error == Some(0.0));
    }
}

#[test]
fn several_faults_all_land_and_keep_within_their_steps() {
    let setup = Setup { faults: 5, within: Some(3), ..Setup::default() };
    for trial in campaign(setup, |_, progress| progress).unwrap().trials.values() {
        let steps: Vec<_> = trial.faults.iter().map(|fault| fault.step.unwrap()).collect();
        assert!(steps.len() == 5 && steps.is_sorted() && steps[4] - steps[0] < 3, "{steps:?}");
    }
}

#[test]
fn panic_is_a_crash_and_an_endless_run_has_hung() {
    let crashed = campaign(Setup::default(), |values, progress| {
        assert!(*values == clean_values(), "spoilt");
        progress
    });
    for trial in crashed.unwrap().trials.values() {
        assert_eq!((trial.outcome, trial.faults.len()), (Outcome::Crashed, 1));
        assert_eq!(trial.note.as_deref(), Some("panicked: spoilt"));
    }
    let hung = campaign(Setup::default(), |values, progress| match *values == clean_values() {
        true => progress,
        false => Progress { status: Status::Running, ..progress },
    });
    assert_eq!(hung.unwrap().count(Outcome::Hung), 200);
}

#[test]
fn detection_has_its_latency_and_is_repaired_only_if_the_result_is_right() {
    for repairs in [true, false] {
        let check_every_fifth = move |values: &mut Array2<f64>, progress: Progress| {
            let alarm = progress.step.is_multiple_of(5) && *values != clean_values();
            if alarm && repairs {
                *values = clean_values();
            }
            Progress { alarm, ..progress }
        };
        let setup = Setup { model: Model::ZeroWord, ..Setup::default() };
        for trial in campaign(setup, check_every_fifth).unwrap().trials.values() {
            let step = trial.faults[0].step.unwrap();
            assert_eq!((trial.outcome, trial.repaired), (Outcome::Detected, Some(repairs)));
            assert_eq!(trial.latency, Some(step.next_multiple_of(5) - step));
        }
    }
}

#[test]
fn copies_keep_to_their_memory_and_save_steps() {
    let steps_taken = |memory| {
        let steps = Arc::new(AtomicU64::new(0));
        let results = campaign(Setup { memory, ..Setup::default() }, |values, progress| {
            steps.fetch_add(1, Relaxed);
            *values = clean_values();
            progress
        });
        (results.unwrap().description.settings["shortcut"].clone(), steps.load(Relaxed) / 200)
    };
    assert_eq!(steps_taken(0), ("none".into(), STEPS));
    assert_eq!(steps_taken(7 * 2400), ("5 copies of the clean run".into(), 4));
    assert_eq!(steps_taken(1 << 30), ("20 copies of the clean run".into(), 1));
}

#[test]
fn run_that_is_unsound_without_a_fault_is_refused() {
    let noise = AtomicU64::new(0);
    let varying = campaign(Setup::default(), |values, progress| {
        values[[0, 0]] = noise.fetch_add(1, Relaxed) as f64;
        progress
    });
    assert!(varying.unwrap_err().to_string().contains("differs"));
    let alarming = campaign(Setup::default(), |_, progress| Progress { alarm: true, ..progress });
    assert!(alarming.unwrap_err().to_string().contains("alarm at step 1"));
    let absent =
        campaign(Setup { targets: vec![Target::Tables], ..Setup::default() }, |_, progress| {
            progress
        });
    assert!(absent.unwrap_err().to_string().contains("choose from state"));
}
