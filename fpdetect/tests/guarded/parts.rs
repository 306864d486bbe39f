//! Guards on the parts of a decomposed grid, with a thread for each rank, and on other layouts.

use std::ops::{ControlFlow, Range};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fpdetect::{Builder, Error, Guard, Reduction};
use ndarray::{Array2, Array3, ArrayView2, ShapeBuilder, s};
use recovery::{Evidence, Report, Verdict};
use stencils::{Boundary, Grid, Operator, Point, Shape, Stencil, oracle};

const WHOLE: [usize; 2] = [24, 31];
/// Uneven, and one of them a single row.
const PARTS: [[Range<usize>; 2]; 4] =
    [[0..11, 0..14], [0..11, 14..31], [11..12, 0..31], [12..24, 0..31]];
const STEPS: u64 = 24;
const HEAT: &str = "u + 0.2*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)";

type State = [(&'static str, Array2<f64>); 2];

fn rough(seed: usize) -> Array2<f64> {
    Array2::from_shape_fn(WHOLE, |(y, x)| {
        0.4 + 0.1 * ((31 * y * y + 7 * x * x + seed) as f64).sin()
    })
}

fn heat() -> Stencil {
    Stencil::parse(HEAT).unwrap().with_boundary(Boundary::Fixed)
}

fn flow() -> Stencil {
    let flow = Stencil::parse("0.5*u + 0.3*u[-1,0] + 0.1*u[0,1] + 0.1*u[1,-1] + 0.01*c").unwrap();
    flow.with_boundaries(&[Boundary::Periodic, Boundary::Mirror])
}

fn wave() -> Stencil {
    let update = "2*u - prev.u + c[0,1]*c*(u[-1,0] + u[1,0] + 0.5*(u[0,-1] + u[0,1]) - 3*u)";
    let wave = Stencil::parse(update).unwrap().with_boundaries(&[Boundary::Odd, Boundary::Zero]);
    let on_a_cut = Point::new(&[10.5, 13.5], &WHOLE).unwrap();
    wave.with_point_source("u", &on_a_cut, |n| 0.1 * (n as f64).sin()).unwrap()
}

/// One step of `u` and `prev.u` on the whole grid.
fn step(stencil: &Stencil, whole: &mut [Array2<f64>; 2], step: u64) {
    let shape = Shape::new(&WHOLE).unwrap();
    let embed = |array: &Array2<f64>| Shape::embed_array(array.clone().into_dyn());
    let c = embed(&rough(9));
    let form = |data: &stencils::Data| match &data.formula {
        Some(formula) => formula.evaluate(shape, &[c.view()], stencil.fields[0].boundaries),
        None => Grid::from_fn(shape, |cell| c[cell]),
    };
    let data: Vec<_> = stencil.data.iter().map(form).collect();
    let data: Vec<_> = data.iter().map(Grid::view).collect();
    let mut state: Vec<Array3<f64>> = whole[..stencil.state().len()].iter().map(embed).collect();
    oracle::advance(&Operator::new(stencil, shape), &mut state, &data, step..step + 1);
    whole.iter_mut().zip(state).for_each(|(whole, new)| whole.assign(&new.slice(s![.., 0, ..])));
}

fn unguarded(stencil: &Stencil) -> Array2<f64> {
    let mut whole = [rough(0), rough(0)];
    (0..STEPS).for_each(|now| step(stencil, &mut whole, now));
    whole[0].clone()
}

#[derive(Clone)]
struct Rank {
    index: usize,
    /// For each sender and receiver.
    lines: Arc<[[Line; PARTS.len()]; PARTS.len()]>,
}

type Line = (Sender<Vec<i64>>, Mutex<Receiver<Vec<i64>>>);

fn on_ranks<R: Send>(work: impl Fn(Rank) -> R + Sync) -> [R; PARTS.len()] {
    let line = |(sender, receiver)| (sender, Mutex::new(receiver));
    let lines = Arc::new(PARTS.map(|_| PARTS.map(|_| line(channel()))));
    std::thread::scope(|scope| {
        let ranks = std::array::from_fn(|index| Rank { index, lines: lines.clone() });
        ranks.map(|rank| scope.spawn(|| work(rank))).map(|thread| thread.join().unwrap())
    })
}

impl Rank {
    fn all_reduce(&self, values: &mut [i64], reduction: Reduction) {
        self.lines[self.index].iter().for_each(|(to, _)| to.send(values.to_vec()).unwrap());
        let all = self.lines.each_ref().map(|from| {
            let line = from[self.index].1.lock().unwrap();
            line.recv_timeout(Duration::from_secs(300)).expect("all ranks make the same calls")
        });
        for (place, value) in values.iter_mut().enumerate() {
            let all = all.iter().map(|theirs| theirs[place]);
            *value = if reduction == Reduction::Sum { all.sum() } else { all.max().unwrap() };
        }
    }

    fn own<'a>(&self, whole: &'a Array2<f64>) -> ArrayView2<'a, f64> {
        let [rows, columns] = PARTS[self.index].clone();
        whole.slice(s![rows, columns])
    }

    fn builder<'a>(&self, stencil: &Stencil, shift: usize) -> Builder<'a, f64> {
        let ([rows, columns], rank) = (&PARTS[self.index], self.clone());
        let builder = Guard::builder(stencil, [rows.len(), columns.len()]).lookahead(8);
        let builder = match stencil.data.is_empty() {
            true => builder,
            false => builder.data("c", self.own(&rough(9)).to_owned()),
        };
        let offset = [rows.start + shift, columns.start];
        builder.part(&WHOLE, &offset, move |values, how| rank.all_reduce(values, how))
    }

    fn guard<'a>(&self, stencil: &Stencil) -> Guard<'a, f64> {
        self.builder(stencil, 0).roll_back("prev.u").tripwire(false).build().unwrap()
    }

    fn start(&self) -> State {
        ["u", "prev.u"].map(|name| (name, self.own(&rough(0)).to_owned()))
    }

    /// Gets what it needs of the other ranks before every step.
    fn advance(&self, stencil: &Stencil, state: &mut State, steps: Range<u64>) {
        let [rows, columns] = &PARTS[self.index];
        for now in steps {
            let mut whole = state.each_ref().map(|(_, own)| {
                let mut bits = Array2::zeros(WHOLE);
                let own = own.mapv(|value| value.to_bits().cast_signed());
                bits.slice_mut(s![rows.clone(), columns.clone()]).assign(&own);
                self.all_reduce(bits.as_slice_mut().unwrap(), Reduction::Sum);
                bits.mapv(|bits| f64::from_bits(bits.cast_unsigned()))
            });
            step(stencil, &mut whole, now);
            state.iter_mut().zip(&whole).for_each(|((_, own), new)| own.assign(&self.own(new)));
        }
    }

    /// A run in which `size` is added once to a `cell` of the whole grid, after `after` steps.
    fn run(
        &self,
        guard: &mut Guard<'_, f64>,
        stencil: &Stencil,
        (cell, after, mut size): ([usize; 2], u64, f64),
    ) -> (Report, Array2<f64>) {
        let (mut state, cells) = (self.start(), &PARTS[self.index]);
        let is_own = (0..2).all(|axis| cells[axis].contains(&cell[axis]));
        let report = guard.run(&mut state, STEPS, |state, steps| {
            for now in steps {
                self.advance(stencil, state, now..now + 1);
                if is_own && now + 1 == after {
                    let at = [0, 1].map(|axis| cell[axis] - cells[axis].start);
                    state[0].1[at] += std::mem::take(&mut size);
                }
            }
        });
        (report.unwrap(), state[0].1.clone())
    }
}

#[test]
fn parts_have_the_guarantee_of_the_whole_and_raise_no_alarm() {
    for stencil in [heat(), flow(), wave()] {
        let mut whole = Guard::<f64>::builder(&stencil, WHOLE).lookahead(8);
        if !stencil.data.is_empty() {
            whole = whole.data("c", rough(9));
        }
        let (guarantee, expected) = (whole.build().unwrap().guarantee(), unguarded(&stencil));
        on_ranks(|rank| {
            let mut guard = rank.guard(&stencil);
            let (report, u) = rank.run(&mut guard, &stencil, ([0, 0], 0, 0.0));
            assert_eq!((report.detections.len(), report.replays), (0, 0));
            assert_eq!((guard.guarantee(), u.view()), (guarantee, rank.own(&expected)));
        });
    }
}

#[test]
fn fault_of_the_guaranteed_size_beside_a_cut_is_repaired_on_all_ranks() {
    let (stencil, expected) = (heat(), unguarded(&heat()));
    on_ranks(|rank| {
        let mut guard = rank.guard(&stencil);
        // No value exceeds a half, and no term of the update exceeds a value.
        let size = 0.5 * guard.guarantee().relative_size();
        for cell in [[10, 13], [10, 14], [11, 5], [12, 29], [1, 13]] {
            let (report, u) = rank.run(&mut guard, &stencil, (cell, 16, size));
            assert_eq!((report.rollbacks, u.view()), (1, rank.own(&expected)), "{cell:?}");
            let region = &report.detections[0].region;
            assert!(region[0].contains(&cell[0]) && region[1].contains(&cell[1]));
        }
    });
}

#[test]
fn fault_that_crosses_a_cut_is_repaired_in_any_scheme() {
    for stencil in [heat(), flow(), wave()] {
        let expected = unguarded(&stencil);
        on_ranks(|rank| {
            let mut guard = rank.guard(&stencil);
            for size in [1e-4, 1e200, f64::NAN] {
                let (report, u) = rank.run(&mut guard, &stencil, ([11, 14], 10, size));
                assert_eq!((report.rollbacks, u.view()), (1, rank.own(&expected)), "{size}");
            }
        });
    }
}

#[test]
fn fault_in_the_tables_of_one_rank_is_repaired() {
    let stencil = heat();
    on_ranks(|rank| {
        let mut guard = rank.guard(&stencil);
        if rank.index == 3 {
            guard.tables_mut().into_iter().flatten().for_each(|weight| *weight += 0.5);
        }
        assert_eq!(rank.run(&mut guard, &stencil, ([0, 0], 0, 0.0)).0.rollbacks, 1);
    });
}

#[test]
fn two_calls_give_all_ranks_one_verdict() {
    let stencil = flow();
    on_ranks(|rank| {
        let (mut guard, mut state) = (rank.guard(&stencil), rank.start());
        guard.arm(0, &state).unwrap();
        rank.advance(&stencil, &mut state, 0..5);
        assert_eq!(guard.check(5, &state).unwrap(), Verdict::Clean);
        rank.advance(&stencil, &mut state, 5..13);
        state[0].1[[0, 0]] += if rank.index == 1 { 1e-3 } else { 0.0 };
        let verdict = guard.check(13, &state).unwrap();
        assert!(matches!(verdict, Verdict::Corrupt(found) if found.evidence == Evidence::Probe));
        assert_eq!(guard.restore(&mut state).unwrap(), 5);
    });
}

#[test]
fn each_rank_replaces_its_own_part_of_a_source() {
    for stencil in [flow(), Stencil::parse("0.5*u + 0.1*u[1,0] + c^2").unwrap()] {
        on_ranks(|rank| {
            let (mut guard, mut state) = (rank.guard(&stencil), rank.start());
            guard.arm(0, &state).unwrap();
            for (seed, is_that_of_the_loop) in [(5, false), (9, true)] {
                guard.set_source("c", rank.own(&rough(seed)).to_owned()).unwrap();
                guard.restore(&mut state).unwrap();
                rank.advance(&stencil, &mut state, 0..8);
                let is_clean = matches!(guard.check(8, &state), Ok(Verdict::Clean));
                assert_eq!(is_clean, is_that_of_the_loop);
            }
        });
    }
}

#[test]
fn wrong_loop_on_one_rank_stops_all() {
    let stencil = heat();
    let errors = on_ranks(|rank| {
        let outcome = rank.guard(&stencil).run(&mut rank.start(), STEPS, |state, steps| {
            rank.advance(&stencil, state, steps);
            if rank.index == 3 {
                state[0].1[[8, 9]] += 1e-6;
            }
        });
        outcome.unwrap_err()
    });
    assert!(matches!(&errors[3], Error::WrongKernel(found) if found.cell == [20, 9]));
    assert!(errors[..3].iter().all(|error| matches!(error, Error::OnAnotherRank)));
}

#[test]
fn ranks_that_do_not_fit_together_are_all_refused() {
    on_ranks(|rank| {
        let refusal = |builder: Builder<'_, f64>| builder.build().unwrap_err().to_string();
        let is_odd_one = usize::from(rank.index == 2);
        assert!(refusal(rank.builder(&heat(), is_odd_one)).contains("overlap or leave a gap"));
        assert!(refusal(rank.builder(&heat(), 0).steps(8 << is_odd_one)).contains("settings"));
        let beyond = refusal(rank.builder(&heat(), 99 * is_odd_one));
        assert!(beyond.contains(["another rank", "`offset`"][is_odd_one]), "{beyond}");
    });
}

#[test]
fn column_major_arrays_keep_the_meaning_of_offsets_walls_points_and_regions() {
    for stencil in [flow(), wave()] {
        let columns = |array: Array2<f64>| Array2::from_shape_fn(WHOLE.f(), |cell| array[cell]);
        let builder = Guard::builder(&stencil, WHOLE).column_major().roll_back("prev.u");
        let mut guard = builder.lookahead(8).data("c", columns(rough(9))).build().unwrap();
        let (mut state, mut fault) = (["u", "prev.u"].map(|name| (name, columns(rough(0)))), 1e-3);
        let report = guard.run(&mut state, STEPS, |state: &mut State, steps| {
            let mut whole = state.each_ref().map(|(_, array)| array.clone());
            steps.clone().for_each(|now| step(&stencil, &mut whole, now));
            whole[0][[2, 29]] += if steps.end == 16 { std::mem::take(&mut fault) } else { 0.0 };
            state.iter_mut().zip(whole).for_each(|((_, array), new)| array.assign(&new));
        });
        let [found] = &report.unwrap().detections[..] else { panic!("one fault") };
        assert!(found.region[0].contains(&2) && found.region[1].contains(&29), "{found}");
        assert_eq!(state[0].1, unguarded(&stencil));
    }
}

/// Heat on a ring, whose loop refreshes its ghost cells after each step and not before.
fn ring_step(u: &mut Array2<f64>) {
    let old = u.clone();
    for x in 1..=40 {
        u[[0, x]] = 0.25 * old[[0, x - 1]] + 0.5 * old[[0, x]] + 0.25 * old[[0, x + 1]];
    }
    (u[[0, 0]], u[[0, 41]]) = (u[[0, 40]], u[[0, 1]]);
}

fn ring<'a>() -> (Guard<'a, f64>, Array2<f64>) {
    let ring = Stencil::parse("0.25*u[0,-1] + 0.5*u + 0.25*u[0,1]").unwrap();
    let builder = Guard::builder(&ring.with_boundary(Boundary::Periodic), [1, 40]);
    let mut u = Array2::from_shape_fn([1, 42], |(_, x)| (x * x % 7) as f64);
    ring_step(&mut u);
    (builder.ghosts(&[[0, 0], [1, 1]]).lookahead(8).build().unwrap(), u)
}

#[test]
fn ghost_cells_are_rolled_back() {
    let (mut guard, mut u) = ring();
    let report = guard.run(&mut u, STEPS, |u, steps| steps.for_each(|_| ring_step(u)));
    assert_eq!(report.unwrap().detections, []);
}

#[test]
fn loop_that_breaks_off_leaves_the_last_state_that_passed() {
    for (breaks_at, passed) in [(1, 0), (5, 0), (19, 16)] {
        let (mut guard, mut u) = ring();
        let mut expected = u.clone();
        (0..passed).for_each(|_| ring_step(&mut expected));
        let advance = |u: &mut Array2<f64>, mut steps: Range<u64>| {
            steps.try_for_each(|now| {
                ring_step(u);
                if now == breaks_at { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })
        };
        let outcome = guard.try_run(&mut u, 0..STEPS, advance, |_, _| ControlFlow::Continue(()));
        assert!(matches!(outcome, Err(Error::Interrupted { step }) if step == passed));
        assert_eq!(u, expected);
    }
}
