//! The engine against the oracle, and both against the meaning of a stencil.

use fearless_simd::Level;
use itertools::Itertools;
use ndarray::{Array3, ArrayView3};
use rand::prelude::*;
use rand_chacha::ChaCha8Rng;
use stencils::{
    Boundary, Data, Emitter, Engine, Field, Grid, Input, Operator, Patch, Point, Real, Receiver,
    Series, Shape, Stencil, Tap, Term, Tiling, Visitor, Walls, oracle,
};

const BOUNDARIES: [Boundary; 5] =
    [Boundary::Zero, Boundary::Mirror, Boundary::Odd, Boundary::Periodic, Boundary::Fixed];

/// Any kind of problem: coupled fields, two levels, coefficients, sources and mixed walls.
struct Case<T> {
    stencil: Stencil,
    shape: Shape,
    state: Vec<Grid<T>>,
    data: Vec<Grid<T>>,
}

impl<T: Real> Case<T> {
    fn random(rng: &mut ChaCha8Rng) -> Self {
        let axes = rng.random_range(1..=3);
        let lengths: &[usize] =
            [&[1, 2, 3, 7, 64, 131, 700][..], &[1, 2, 3, 5, 16, 37, 83], &[1, 2, 3, 5, 8, 13, 19]]
                [axes - 1];
        let lengths: Vec<_> = (0..axes).map(|_| *lengths.choose(rng).unwrap()).collect();
        let count = rng.random_range(1..=3);
        Self::on(rng, &lengths, count)
    }

    /// One field, on planes that are long enough to be stacked and cut into runs.
    fn wide(rng: &mut ChaCha8Rng) -> Self {
        let lengths = *[&[14, 530][..], &[13, 11, 70]].choose(rng).unwrap();
        let mut case = Self::on(rng, lengths, 1);
        let (radius, field) = (*[1, 2, 4].choose(rng).unwrap(), &mut case.stencil.fields[0]);
        field.terms = regular_terms(rng, lengths.len(), radius, 0);
        field.reach = reach_of(&field.terms);
        case.state = random_grids(rng, case.shape, case.stencil.state().len());
        case
    }

    fn on(rng: &mut ChaCha8Rng, lengths: &[usize], count: usize) -> Self {
        let (shape, axes) = (Shape::new(lengths).unwrap(), lengths.len());
        let stencil = Stencil {
            axes: Some(axes),
            fields: (0..count).map(|index| random_field(rng, shape, index, count)).collect(),
            data: ["a", "b"].map(|name| Data { name: name.into(), formula: None }).into(),
            series: vec![
                Series::from_fn(|step| (step as f64).cos()),
                Series::from_fn(|step| 0.3 + step as f64),
            ],
        };
        let state = random_grids(rng, shape, stencil.state().len());
        Self { stencil, shape, state, data: random_grids(rng, shape, 2) }
    }

    fn operator(&self) -> Operator {
        Operator::new(&self.stencil, self.shape)
    }

    fn engine(&self, operator: Operator) -> Engine<T> {
        Engine::new(operator, self.state.clone(), self.data.clone())
    }

    fn by_oracle(&self, operator: &Operator, steps: std::ops::Range<u64>) -> Vec<Array3<T>> {
        let mut state = self.state.iter().map(|array| array.view().to_owned()).collect();
        let data: Vec<_> = self.data.iter().map(Grid::view).collect();
        oracle::advance(operator, &mut state, &data, steps);
        state
    }

    /// The bits of the traces, by stopping the oracle after each step.
    fn traces_by_oracle(&self, receivers: &[Receiver], steps: u64) -> Vec<u64> {
        let states: Vec<_> =
            (1..=steps).map(|end| self.by_oracle(&self.operator(), 0..end)).collect();
        let mut traces = Vec::new();
        for (Receiver { field, points, .. }, state) in itertools::iproduct!(receivers, &states) {
            for point in points {
                let shares = point
                    .corners()
                    .iter()
                    .map(|&(cell, share)| share * state[*field][cell].widen());
                traces.push(T::nearest(shares.sum()).widen().to_bits());
            }
        }
        traces
    }
}

fn random_grids<T: Real>(rng: &mut ChaCha8Rng, shape: Shape, count: usize) -> Vec<Grid<T>> {
    (0..count).map(|_| Grid::from_fn(shape, |_| T::nearest(rng.random_range(-1.0..1.0)))).collect()
}

fn random_field(rng: &mut ChaCha8Rng, shape: Shape, index: usize, fields: usize) -> Field {
    let axes = shape.axes();
    let radius = *[1_i64, 1, 2, 4].choose(rng).unwrap();
    let tap = |rng: &mut ChaCha8Rng| {
        let offset: Vec<_> =
            (0..axes).map(|_| rng.random_range(-radius..=radius) as isize).collect();
        let (offset, field) = (Shape::embed(&offset, 0), rng.random_range(0..fields));
        let (input, offset, series) = match rng.random_range(0..8) {
            0 => (Input::Previous(field), offset, None),
            1 | 2 if field < index => (Input::Next(field), offset, None),
            3 => (Input::Data(1), [0; 3], rng.random_bool(0.5).then_some(0)),
            4 => (Input::One, [0; 3], rng.random_bool(0.5).then_some(0)),
            _ => (Input::Current(field), offset, None),
        };
        let weight: f64 = rng.random_range(-0.5..0.5);
        Tap { input, offset, weight, magnitude: weight.abs(), series }
    };
    let mut terms: Vec<_> = [None, Some(0), Some(1)][..rng.random_range(1..=3)]
        .iter()
        .map(|&coefficient| {
            let taps = (0..rng.random_range(0..6)).map(|_| tap(rng)).collect();
            Term { coefficient, taps }
        })
        .collect();
    if rng.random_bool(0.4) {
        terms = regular_terms(rng, axes, radius as isize, index);
    }
    let reach = reach_of(&terms);
    let boundaries = [0; 3].map(|_| {
        let [low, high] = [0; 2].map(|_| *BOUNDARIES.choose(rng).unwrap());
        Walls::new(low, high).unwrap_or(Boundary::Periodic.into())
    });
    Field {
        name: format!("u{index}"),
        boundaries,
        terms,
        emitters: (0..rng.random_range(0..6)).map(|_| random_emitter(rng, shape)).collect(),
        reach,
        roundings: 0,
        underflow_amplification: 0.0,
    }
}

fn reach_of(terms: &[Term]) -> [[usize; 2]; 3] {
    let offsets = |axis: usize| terms.iter().flat_map(|t| &t.taps).map(move |t| t.offset[axis]);
    [0, 1, 2].map(|axis| {
        [-offsets(axis).fold(0, isize::min), offsets(axis).fold(0, isize::max)].map(|r| r as usize)
    })
}

/// A symmetric star or a box, alone or in a leapfrog. These have kernels of their own.
fn regular_terms(rng: &mut ChaCha8Rng, axes: usize, radius: isize, field: usize) -> Vec<Term> {
    let tap = |input, offset: &[isize], weight: f64| Tap {
        input,
        offset: Shape::embed(offset, 0),
        weight,
        magnitude: weight.abs(),
        series: None,
    };
    let (is_box, size) = (rng.random_bool(0.3), rng.random_range(0.01..0.1));
    let radius = if is_box { 1 } else { radius };
    let offsets = (0..axes).map(|_| -radius..=radius).multi_cartesian_product();
    let offsets = offsets.filter(|cell| is_box || cell.iter().filter(|&&d| d != 0).count() < 2);
    let weight = |cell: &[isize]| {
        let distance: isize = (1..).zip(cell).map(|(scale, d)| scale * d.abs()).sum();
        size / (distance as f64 - 1.3)
    };
    let taps = offsets.map(|cell| tap(Input::Current(field), &cell, weight(&cell))).collect();
    if rng.random() {
        return vec![Term { coefficient: None, taps }];
    }
    let levels = [(Input::Current(field), 2.0), (Input::Previous(field), -1.0)];
    let offset = &[-isize::from(rng.random_bool(0.3)); 3][..axes];
    let levels = levels.map(|(level, weight)| tap(level, offset, weight)).into();
    vec![Term { coefficient: None, taps: levels }, Term { coefficient: Some(0), taps }]
}

fn random_emitter(rng: &mut ChaCha8Rng, shape: Shape) -> Emitter {
    let cell = shape.lengths().map(|length| rng.random_range(0..length));
    Emitter { cell, weight: rng.random_range(-1.0..1.0), series: rng.random_range(0..2) }
}

fn random_receiver(rng: &mut ChaCha8Rng, shape: Shape, field: usize) -> Receiver {
    let lengths = shape.to_vec();
    let mut point = || {
        let at = lengths.iter().map(|&n| rng.random_range(0..=3 * (n - 1)) as f64 / 3.0);
        Point::new(&at.collect::<Vec<_>>(), &lengths).unwrap()
    };
    Receiver { name: format!("r{field}"), field, points: vec![point(), point(), point()] }
}

fn levels() -> Vec<Level> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let narrower = best.as_avx2().map(Level::Avx2);
    #[cfg(not(target_arch = "x86_64"))]
    let narrower = None;
    [best, Level::baseline()].into_iter().chain(narrower).collect()
}

fn bits<'a, T: Real>(arrays: impl IntoIterator<Item = ArrayView3<'a, T>>) -> Vec<u64> {
    arrays.into_iter().flatten().map(|value| value.widen().to_bits()).collect()
}

fn random_tiling(rng: &mut ChaCha8Rng, shape: Shape) -> Tiling {
    let mut axes = [0, 1, 2];
    if rng.random() {
        axes.shuffle(rng);
    }
    let tile = axes.map(|axis| shape.lengths()[axis]).map(|n| rng.random_range(n.div_ceil(4)..=n));
    let (depth, batch) = (rng.random_range(1..6), *[1, 2, 3, 4, 9, 100].choose(rng).unwrap());
    Tiling { axes, depth, tile, batch, run: 16 * [1, 2, 3, 5, 8, 100].choose(rng).unwrap() }
}

fn engine_gives_the_oracles_bits<T: Real>(cases: u64, draw: fn(&mut ChaCha8Rng) -> Case<T>) {
    let pools = [1, 2, 5].map(|n| rayon::ThreadPoolBuilder::new().num_threads(n).build().unwrap());
    for seed in 0..cases {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let case = draw(rng);
        let operator = if seed % 4 == 0 { case.operator().transposed() } else { case.operator() };
        let steps = 3..rng.random_range(3..12);
        let expected = case.by_oracle(&operator, steps.clone());
        for (attempt, level) in levels().into_iter().cycle().take(4).enumerate() {
            let mut engine = pools.choose(rng).unwrap().install(|| case.engine(operator.clone()));
            if attempt > 0 {
                engine.sweeper.tiling = random_tiling(rng, case.shape);
                engine.sweeper.level = level;
            }
            if rng.random() {
                engine.sweeper.chain_addresses();
            }
            engine.advance(steps.clone());
            assert_eq!(engine.sweeper.check_addresses(), Ok(()), "seed {seed}");
            let same = bits(engine.state().iter().map(Grid::view))
                == bits(expected.iter().map(|array| array.view()));
            assert!(same, "seed {seed}, {level:?}, {:?}", engine.sweeper.tiling);
        }
    }
}

#[test]
fn every_thread_count_tiling_and_simd_level_gives_the_oracles_bits() {
    engine_gives_the_oracles_bits::<f64>(600, Case::random);
    engine_gives_the_oracles_bits::<f32>(200, Case::random);
}

#[test]
fn stacked_planes_and_those_written_in_place_give_the_oracles_bits() {
    engine_gives_the_oracles_bits::<f64>(120, Case::wide);
    engine_gives_the_oracles_bits::<f32>(60, Case::wide);
}

#[test]
fn work_in_place_waits_for_reads_that_wrap_round_a_packed_row() {
    let stencil = Stencil::parse("u[-1,0,0] + u[0,-2,4] + u[0,-1,-4] + u[0,0,1]").unwrap();
    let shape = Shape::new(&[8, 60, 2]).unwrap();
    let state = random_grids(&mut ChaCha8Rng::seed_from_u64(0), shape, 1);
    let case = Case::<f64> { stencil, shape, state, data: Vec::new() };
    let mut engine = case.engine(case.operator());
    engine.sweeper.tiling =
        Tiling { axes: [0, 1, 2], depth: 3, tile: [8, 60, 2], batch: 2, run: 16 };
    engine.advance(0..3);
    assert_eq!(engine.state()[0].view(), case.by_oracle(&case.operator(), 0..3)[0]);
}

#[test]
fn traces_have_the_oracles_bits_for_every_tiling_and_after_a_replay() {
    for seed in 0..200 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let case = Case::<f32>::random(rng);
        let fields = 0..case.stencil.fields.len();
        let receivers: Vec<_> =
            fields.map(|field| random_receiver(rng, case.shape, field)).collect();
        let mut engine = case.engine(case.operator());
        engine.sweeper.tiling = random_tiling(rng, case.shape);
        engine.sweeper.record(&receivers, 5);
        engine.advance(0..1);
        engine.save();
        engine.state_mut()[0].fill(7.0);
        engine.advance(1..4);
        engine.restore();
        engine.advance(1..6);
        let traces = bits(engine.sweeper.traces().iter().map(Grid::view));
        assert_eq!(traces, case.traces_by_oracle(&receivers, 5), "seed {seed}");
    }
}

/// One step read straight from the stencil, with no operator in between.
fn step_by_definition(case: &Case<f64>) -> Vec<Array3<f64>> {
    let (lengths, levels) = (case.shape.lengths(), case.stencil.state());
    let mut next: Vec<Array3<f64>> = Vec::new();
    for (index, field) in case.stencil.fields.iter().enumerate() {
        let read = |tap: &Tap, cell: [usize; 3]| {
            let (array, owner) = match tap.input {
                Input::One => return 1.0,
                Input::Data(array) => return case.data[array].view()[cell],
                Input::Next(owner) => (next[owner].view(), owner),
                Input::Current(owner) | Input::Previous(owner) => {
                    (case.state[levels.iter().position(|&l| l == tap.input).unwrap()].view(), owner)
                }
            };
            let walls = case.stencil.fields[owner].boundaries;
            match [0, 1, 2].map(|a| walls[a].resolve(cell[a] as isize + tap.offset[a], lengths[a]))
            {
                [Some(z), Some(y), Some(x)] => {
                    let sign = if z.is_negated ^ y.is_negated ^ x.is_negated { -1.0 } else { 1.0 };
                    sign * array[[z.index, y.index, x.index]]
                }
                _ => 0.0,
            }
        };
        next.push(Array3::from_shape_fn(lengths, |cell| {
            let cell: [usize; 3] = cell.into();
            let held = (0..3).any(|a| {
                let [below, above] = field.reach[a];
                let [low, high] = field.boundaries[a].sides();
                low == Boundary::Fixed && cell[a] < below
                    || high == Boundary::Fixed && cell[a] + above >= lengths[a]
            });
            let term = |term: &Term| {
                let sum: f64 = term.taps.iter().map(|tap| tap.weight * read(tap, cell)).sum();
                sum * term.coefficient.map_or(1.0, |array| case.data[array].view()[cell])
            };
            if held { case.state[index].view()[cell] } else { field.terms.iter().map(term).sum() }
        }));
        for Emitter { cell, weight, series } in &field.emitters {
            next[index][*cell] += weight * case.stencil.series[*series].evaluate(0);
        }
    }
    next
}

#[test]
fn wall_terms_mean_what_the_boundaries_say() {
    for seed in 0..600 {
        let case = Case::random(&mut ChaCha8Rng::seed_from_u64(seed));
        let stepped = case.by_oracle(&case.operator(), 0..1);
        for (found, expected) in stepped.iter().zip(step_by_definition(&case)) {
            assert!((found - expected).iter().all(|error| error.abs() < 1e-13), "seed {seed}");
        }
    }
}

#[test]
fn transpose_is_the_adjoint_on_every_kind_of_problem() {
    let dot = |a: &[Grid<f64>], b: &[Grid<f64>]| -> f64 {
        a.iter().zip(b).map(|(a, b)| (&a.view() * &b.view()).sum()).sum()
    };
    for seed in 0..600 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let mut case = Case::<f64>::random(rng);
        for term in case.stencil.fields.iter_mut().flat_map(|field| &mut field.terms) {
            term.taps.retain(|tap| !matches!(tap.input, Input::Data(_) | Input::One));
        }
        let weights = random_grids(rng, case.shape, case.state.len());
        let transposed = case.operator().transposed();
        case.stencil.fields.iter_mut().for_each(|field| field.emitters.clear());
        let mut adjoint = Engine::new(transposed.clone(), weights.clone(), case.data.clone());
        adjoint.advance(0..3);
        for operator in [case.operator(), transposed.transposed()] {
            let mut forward = case.engine(operator);
            forward.advance(0..3);
            let gap = dot(forward.state(), &weights) - dot(&case.state, adjoint.state());
            assert!(gap.abs() < 1e-10, "seed {seed}: {gap}");
        }
    }
}

#[derive(Clone)]
struct Copier(Vec<Array3<f64>>);

impl Visitor<f64> for Copier {
    fn visit(&mut self, patch: Patch<'_, f64>) {
        let [z, y, x] = patch.origin;
        for ((plane, row, column), value) in patch.values.indexed_iter() {
            self.0[patch.array][[z + plane, y + row, x + column]] += value;
        }
    }
}

#[test]
fn visitors_see_each_final_value_once() {
    for seed in 0..50 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let case = Case::random(rng);
        let mut engine = case.engine(case.operator());
        engine.sweeper.tiling = random_tiling(rng, case.shape);
        let blank = Copier(vec![Array3::zeros(case.shape.lengths()); case.state.len()]);
        let mut visitors = [blank.clone(), blank];
        engine.advance_visiting(0..5, &mut visitors);
        for (array, expected) in engine.state().iter().enumerate() {
            assert_eq!(&visitors[0].0[array] + &visitors[1].0[array], expected.view());
        }
    }
}

#[test]
fn saved_state_survives_steps_and_writes() {
    let case = Case::<f64>::random(&mut ChaCha8Rng::seed_from_u64(1));
    let mut engine = case.engine(case.operator());
    engine.save();
    engine.state_mut()[0].fill(7.0);
    engine.advance(0..100);
    let restored = engine.restore().iter().map(Grid::view);
    assert_eq!(bits(restored), bits(case.state.iter().map(Grid::view)));
}
