use std::path::Path;

use rand::prelude::*;
use rand_chacha::ChaCha8Rng;
use stencils::Boundary::{Fixed, Mirror, Odd, Zero};
use stencils::{
    Boundaries, Boundary, Emitter, Grid, Overrides, Problem, Real, Series, Shape, Stencil, Walls,
};

#[derive(Clone)]
pub struct Case<T: Real> {
    pub text: String,
    pub is_diffusion: bool,
    pub stencil: Stencil,
    pub shape: Shape,
    pub steps: u64,
    pub state: Vec<Grid<T>>,
    pub data: Vec<Grid<T>>,
}

impl<T: Real> Case<T> {
    fn from_toml(text: String) -> Self {
        let problem = Problem::from_toml(&text, Path::new("case.toml"), Overrides::default());
        let problem = problem.unwrap_or_else(|error| panic!("{error}"));
        let arrays = problem.arrays().unwrap();
        let (stencil, shape, steps) = (problem.stencil().clone(), problem.shape(), problem.steps());
        Self {
            text,
            is_diffusion: false,
            stencil,
            shape,
            steps,
            state: arrays.state,
            data: arrays.data,
        }
    }

    /// Constant weights that are not negative, on any walls, with or without sources.
    pub fn diffusion(rng: &mut ChaCha8Rng) -> Self {
        let lengths = random_lengths(rng);
        let offsets = random_offsets(rng, lengths.len());
        let shares: Vec<f64> = match rng.random_bool(0.5) {
            true => offsets.iter().map(|_| rng.random()).collect(),
            false => vec![1.0; offsets.len()],
        };
        // A total of 1 leaves the cell itself no weight, as in a Jacobi sweep.
        let total = *[0.1, 0.5, 0.9, 1.0].choose(rng).unwrap() / shares.iter().sum::<f64>();
        let flows = offsets
            .iter()
            .zip(&shares)
            .map(|(offset, share)| format!("{}*(u{offset:?} - u)", share * total));
        let reaction = *["", "", " + 0.002*u", " - 0.01*u"]
            [..if total * shares.iter().sum::<f64>() < 0.95 { 4 } else { 3 }]
            .choose(rng)
            .unwrap();
        let source = *["", "", " + 0.3*f", " - f + 0.25"].choose(rng).unwrap();
        let update = format!("u + {}{reaction}{source}", flows.collect::<Vec<_>>().join(" + "));
        let fields = format!(
            "[[field]]\nname = 'u'\nupdate = '{update}'\n[[field]]\nname = 'f'\ninitial = 0"
        );
        let mut case = Self::from_toml(format!("{}\n{fields}", header(rng, &lengths)));
        case.is_diffusion = true;
        case.stencil.fields[0].boundaries = random_walls(rng, &[Zero, Mirror, Fixed]);
        for array in case.state.iter_mut().chain(&mut case.data) {
            fill(rng, array);
        }
        case
    }

    /// Waves of orders 2 to 16, media, high-order and coupled schemes, and sources that vary in time.
    pub fn general(rng: &mut ChaCha8Rng) -> Self {
        let lengths = random_lengths(rng);
        let axes = lengths.len();
        let along = |name: &str, axis: usize, by: i32| {
            format!(
                "{name}{:?}",
                (0..axes).map(|a| if a == axis { by } else { 0 }).collect::<Vec<_>>()
            )
        };
        let radius = *[1, 1, 2, 4, 8][..6 - axes].choose(rng).unwrap();
        let laplacian = |radius: i32| {
            let arms = (0..axes).flat_map(|axis| (1..=radius).map(move |by| (axis, by)));
            let arms = arms.map(|(a, by)| {
                format!(
                    "{}*({} + {} - 2*u)",
                    second_difference(radius, by),
                    along("u", a, -by),
                    along("u", a, by)
                )
            });
            format!("({})", arms.collect::<Vec<_>>().join(" + "))
        };
        let (wide, narrow) = (laplacian(radius), laplacian(1));
        let source = *["", "", " + 0.3*f", " + sin(0.3*n)*f - 0.01*n"].choose(rng).unwrap();
        let updates = match rng.random_range(0..7) {
            0 => vec![format!("2*u - prev.u + 0.1*{wide}{source}")],
            1 => vec![format!("(2*u - (1 - d)*prev.u + 0.1*c^2*{wide}{source}) / (1 + d)")],
            2 => vec![format!("u + 0.15*c*{narrow}{source}")],
            3 => vec![format!("u + 0.05*{wide}{source} + cos(n)")],
            4 => vec![
                format!("u + 0.1*{narrow} + 0.1*(v - u)"),
                format!("v + 0.2*d*(next.u - v){source}"),
            ],
            5 => vec![
                format!("u - 100*c*(v - {})", along("v", axes - 1, -1)),
                format!("v - 0.005*({} - next.u){source}", along("next.u", axes - 1, 1)),
            ],
            _ => vec![format!("0.9*u + 0.1*prev.u + 0.1*{narrow}{source}")],
        };
        let mut text = header(rng, &lengths);
        for (name, update) in ["u", "v"].iter().zip(updates) {
            text += &format!("\n[[field]]\nname = '{name}'\nupdate = '{update}'");
        }
        for (name, initial) in
            [("f", "cos(7*i)"), ("c", "0.4 + 0.2*floor(3*i/ni) + 0.1*sin(i)"), ("d", "0.3*i/ni")]
        {
            text += &format!("\n[[field]]\nname = '{name}'\ninitial = '{initial}'");
        }
        let mut case = Self::from_toml(text);
        let mut walls = random_walls(rng, &[Zero, Mirror, Odd, Fixed]);
        for field in &mut case.stencil.fields {
            field.boundaries = walls;
            if rng.random_bool(0.2) {
                walls = random_walls(rng, &[Zero, Fixed]);
            }
        }
        case.state.iter_mut().for_each(|array| fill(rng, array));
        for _ in 0..rng.random_range(0..3) {
            let cell = case.shape.lengths().map(|length| rng.random_range(0..length));
            case.stencil.fields[0].emitters.push(Emitter {
                cell,
                weight: rng.random(),
                series: case.stencil.series.len(),
            });
            case.stencil.series.push(Series::from_fn(|step| (0.4 * step as f64).sin()));
        }
        case
    }
}

/// The weight at distance `by` of the central second difference that reaches `radius` cells.
fn second_difference(radius: i32, by: i32) -> f64 {
    let ratio: f64 = (1..=by).map(|k| -f64::from(radius - k + 1) / f64::from(radius + k)).product();
    -2.0 * ratio / f64::from(by * by)
}

fn header(rng: &mut ChaCha8Rng, lengths: &[usize]) -> String {
    format!("shape = {lengths:?}\nsteps = {}", rng.random_range(1..=40))
}

fn random_walls(rng: &mut ChaCha8Rng, sides: &[Boundary]) -> Boundaries {
    [0; 3].map(|_| match (rng.random_range(0..4), [0; 2].map(|_| *sides.choose(rng).unwrap())) {
        (0, _) => Boundary::Periodic.into(),
        (1, [low, high]) => Walls::new(low, high).unwrap(),
        (_, [both, _]) => both.into(),
    })
}

fn random_lengths(rng: &mut ChaCha8Rng) -> Vec<usize> {
    let axes = rng.random_range(1..=3);
    let choices: &[usize] =
        [&[1, 2, 3, 31, 257, 1500][..], &[1, 2, 5, 24, 53, 101], &[1, 2, 3, 7, 16, 23]][axes - 1];
    (0..axes).map(|_| *choices.choose(rng).unwrap()).collect()
}

/// A star, or offsets anywhere within a radius of 3.
fn random_offsets(rng: &mut ChaCha8Rng, axes: usize) -> Vec<Vec<i32>> {
    if rng.random_bool(0.5) {
        let unit =
            |axis: usize, sign: i32| (0..axes).map(|a| sign * i32::from(a == axis)).collect();
        return (0..axes).flat_map(|axis| [unit(axis, -1), unit(axis, 1)]).collect();
    }
    let radius = rng.random_range(1..=3);
    (0..rng.random_range(1..=5))
        .map(|_| (0..axes).map(|_| rng.random_range(-radius..=radius)).collect())
        .collect()
}

/// Smooth, of mixed signs, up to 200 binades apart, subnormal, constant or all zero.
fn fill<T: Real>(rng: &mut ChaCha8Rng, array: &mut Grid<T>) {
    let (kind, len) = (rng.random_range(0..8), array.len() as f64);
    let half_span = if size_of::<T>() == 8 { 100.0 } else { 50.0 };
    for (index, value) in array.iter_mut().enumerate() {
        let (noise, place) = (rng.random_range(-1.0..1.0), index as f64 / len);
        *value = T::nearest(match kind {
            0 => 2.0 + (7.0 * place).sin(),
            1 => noise,
            2 => noise * f64::exp2(rng.random_range(-half_span..half_span)),
            3 => noise * f64::exp2(half_span * (2.0 * place - 1.0)),
            4 => noise * f64::exp2(if place < 0.5 { half_span } else { -half_span }),
            5 => noise * T::min_positive_value().widen(),
            6 => 1.0 / 3.0,
            _ => 0.0,
        });
    }
}
