//! Runs without a fault.

use stencilguard::fpdetect::{Plan, Request};
use stencilguard::redundancy::Layout;
use stencilguard::stencils::{Grid, Overrides, Partition, Problem, Real, output};
use stencilguard::{Error, ProbeKind};

use crate::problems::{ALL, HEAT, SHOT, problem};
use crate::trial::{Level, Trial, expected};

#[track_caller]
fn assert_clean(trial: &Trial<'_>) {
    let (outcome, partition) = (trial.run(), trial.partition());
    assert!(outcome.values == expected(trial.problem), "{:?} on {partition:?}", trial.level);
    assert_eq!(outcome.report.detections, [], "{partition:?}");
}

#[test]
fn every_kind_of_problem_gives_the_same_bits_on_any_ranks_with_no_alarm() {
    for problem in ALL.map(problem) {
        for ranks in [1, 2, 3, 4, 8] {
            for level in [Level::Off, Level::Addresses, Level::Data] {
                assert_clean(&Trial { level, ..Trial::new(&problem, ranks, 1) });
            }
        }
    }
}

#[test]
fn halos_may_reach_past_the_next_rank() {
    for problem in ALL.map(problem) {
        for (ranks, window) in [(2, 3), (3, 5), (8, 4), (8, 100)] {
            let trial = Trial::new(&problem, ranks, 1);
            assert_clean(&Trial { level: Level::Off, window: Some(window), ..trial });
        }
    }
}

#[test]
fn any_two_boundaries_may_meet_at_a_cut() {
    let walls = ["'zero'", "'fixed'", "'mirror'", "'odd'", "'periodic'", "['odd', 'fixed']"];
    for (first, second) in walls.iter().flat_map(|first| walls.map(|second| (first, second))) {
        let problem = problem(&format!(
            "shape = [41]\nsteps = 5\n\
             [[field]]\nname = 'u'\nboundary = [{first}]\ninitial = 'cos(i^2)'\n\
             update = '0.5*u[-2] - 0.3*v[1] + 0.1*prev.u[1]'\n\
             [[field]]\nname = 'v'\nboundary = [{second}]\ninitial = 'u[3] + u[-2]'\n\
             update = '0.4*v[2] + 0.2*next.u[-1]'"
        ));
        for ranks in [2, 5] {
            let trial = Trial::new(&problem, ranks, 1);
            assert_clean(&Trial { level: Level::Off, window: Some(2), ..trial });
        }
    }
}

#[test]
fn replicas_raise_no_alarm() {
    for problem in [HEAT, SHOT].map(problem) {
        let some = Layout::new(3, 2).unwrap().only("1").unwrap();
        let layouts =
            [(1, 2), (2, 2), (4, 3)].map(|(ranks, replicas)| Layout::new(ranks, replicas));
        for layout in layouts.into_iter().map(Result::unwrap).chain([some]) {
            for level in [Level::Addresses, Level::Data] {
                assert_clean(&Trial {
                    level,
                    layout: layout.clone(),
                    ..Trial::new(&problem, 1, 1)
                });
            }
        }
    }
}

#[test]
fn point_probes_and_overlapping_watches_run_over_ranks() {
    let heat = problem(HEAT);
    let trial = Trial { window: Some(8), ..Trial::new(&heat, 2, 1) };
    for (probes, overlap) in [(ProbeKind::Both, None), (ProbeKind::Point, Some(true))] {
        let request = Request { probes, overlap, lookahead: Some(4), ..trial.request.clone() };
        assert_clean(&Trial { request, ..trial.clone() });
    }
}

#[test]
fn each_rank_reads_its_cells_of_a_data_file() {
    let folder = tempfile::tempdir().unwrap();
    let values = problem(HEAT).arrays::<f64>().unwrap().state.remove(0);
    output::write(&folder.path().join("u.npy"), &[("u", &values)]).unwrap();
    let words: Vec<_> = values.iter().map(|value| value.widen().to_string()).collect();
    std::fs::write(folder.path().join("u.txt"), words.join("\n")).unwrap();
    for file in ["{ file = 'u.npy' }", "{ file = 'u.txt', order = 'F' }"] {
        let text = HEAT.replace("\"2 + sin(i + 3*j)\"", file).replace("mirror", "periodic");
        let origin = folder.path().join("heat.toml");
        let problem = Problem::from_toml(&text, &origin, Overrides::default()).unwrap();
        assert_clean(&Trial { level: Level::Off, ..Trial::new(&problem, 8, 1) });
    }
}

#[test]
fn guarantee_is_that_of_the_weakest_rank() {
    // Only the last rank holds the source, and so needs the coarser analysis.
    let driven = problem(&format!("{HEAT}[[source]]\nfield = 'u'\nat = [[30, 5]]\nseries = 1"));
    let mut trial = Trial { window: Some(4), ..Trial::new(&driven, 2, 1) };
    (trial.request.lookahead, trial.request.window) = (Some(4), Some(4));
    let [first, last] = [0, 1].map(|rank| {
        let part = trial.partition().subdomain(rank);
        let (stencil, request) = (part.stencil(driven.stencil()), trial.request.clone());
        Plan::<f64>::new(&stencil, part.held.shape(), &[], request).unwrap().guarantee().bits
    });
    assert!(last < first, "{first} and {last} bits");
    assert_eq!(trial.run().guarantee.unwrap().bits, last);

    trial.request.bits = Some(60);
    let offer = |outcome| match outcome {
        Err(Error::Unattainable { best_bits, .. }) => best_bits,
        other => panic!("{other:?}"),
    };
    let offers: Vec<_> = trial.outcomes().into_iter().map(offer).collect();
    assert_eq!(offers[0], offers[1]);
    trial.request.bits = Some(offers[0]);
    assert_clean(&trial);
}

const STRING: &str = "shape = [120]\nsteps = 100\n[[field]]\nname = 'u'\n\
                      initial = 'exp(-(i - 20)^2 / 8)'\n\
                      update = '2*u - prev.u + 0.9*(u[-1] + u[1] - 2*u)'";

#[test]
fn wave_that_comes_to_a_quiet_rank_is_no_instability() {
    assert_clean(&Trial::new(&problem(STRING), 2, 1));
}

#[test]
fn instability_on_one_rank_stops_all() {
    let unstable = problem(&STRING.replace("0.9*", "(0.9 + 0.4*max(0, floor(2 - i/15)))*"));
    for outcome in Trial::new(&unstable, 3, 2).outcomes() {
        assert!(matches!(outcome, Err(Error::Unstable { .. })), "{outcome:?}");
    }
}

#[test]
fn subdomain_thinner_than_the_halo_is_refused_and_one_as_thin_works() {
    let wide = problem(
        "shape = [12]\nsteps = 4\n[[field]]\nname = 'u'\ninitial = 'i'\nupdate = '(u[-3] + u[3])/2'",
    );
    let refusal = Partition::new(&wide, 5).unwrap_err().to_string();
    assert!(refusal.contains("5 sub-domains") && refusal.contains("3 cells"), "{refusal}");
    assert!(refusal.ends_with("such as 4"), "{refusal}");
    assert_clean(&Trial::new(&wide, 4, 1));
}

#[test]
fn large_grids_are_shared_out_with_little_to_spare() {
    let heat =
        |size| Problem::load("heat-2d", Overrides { size: Some(size), steps: None }).unwrap();
    for (size, ranks, most) in [(4096, 2, 1.05), (4096, 8, 1.2), (1 << 20, 100_000, 1.1)] {
        let partition = Partition::new(&heat(size), ranks).unwrap();
        let held = [0, ranks * 2 / 3].map(|rank| partition.subdomain(rank).held.shape().cells());
        let share = held[0].max(held[1]) as f64 * ranks as f64 / (size * size) as f64;
        assert!(share < most, "{share} on {partition:?}");
    }
    // No array of the whole is made, not even for the scale of a source.
    let huge = problem(&SHOT.replace("[24, 20]", "[1000000, 1000000]"));
    let held = Partition::new(&huge, 1 << 24).unwrap().subdomain(12345).held;
    let arrays = huge.arrays_of::<f64>(&held).unwrap();
    assert!(arrays.state.iter().map(Grid::shape).all(|shape| shape == held.shape()));
}
