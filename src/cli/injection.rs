//! `--inject`: one changed value, between two steps.

use std::str::FromStr;

use inject::Word;
use rand::prelude::*;
use serde_json::{Value, json};
use stencils::{Engine, Real, Shape};

use crate::failure::Failure;
use crate::job::Job;
use crate::part::Part;

const FORM: &str = "write `random`, or `step=40,at=12:7,bit=51` with `add=1e-6` in place of `bit` \
                    if you like, and optionally `field=NAME`, `rank=N`, `replica=N` and `repeat`";

/// An injection as it is typed.
#[derive(Clone, Debug)]
pub enum Wish {
    Random,
    Exact {
        step: u64,
        at: Vec<usize>,
        change: Change,
        field: Option<String>,
        repeats: bool,
        rank: Option<usize>,
        replica: usize,
    },
}

impl Wish {
    /// Refuses a rank or a replica that `job` does not have. `rank` is the one that is struck unless
    /// another is named.
    pub fn check_process(&self, job: &Job, rank: usize) -> Result<(), Failure> {
        let Self::Exact { rank: named, replica, .. } = *self else { return Ok(()) };
        job.check_process(named.unwrap_or(rank), replica).map_err(refusal)
    }
}

/// The failure for a wish that does not fit the run.
pub fn refusal(fault: String) -> Failure {
    Failure::bad_input(format!("--inject: {fault}"))
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Flip(u32),
    Add(f64),
    /// Flip any bit that changes the value by about as much as the field holds, or more.
    Spoil {
        seed: u64,
    },
}

impl FromStr for Wish {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        fn number<N: FromStr>(key: &str, text: &str) -> Result<N, String> {
            text.trim().parse().map_err(|_| format!("`{text}` is no value for `{key}`; {FORM}"))
        }
        if text.eq_ignore_ascii_case("random") {
            return Ok(Self::Random);
        }
        let (mut step, mut at, mut change, mut field, mut repeats) =
            (None, None, None, None, false);
        let (mut rank, mut replica) = (None, None);
        for part in text.split(',') {
            let (key, value) = part.split_once('=').unwrap_or((part, ""));
            let was_given = match key.trim() {
                "step" => step.replace(number(key, value)?).is_some(),
                "at" => {
                    let indices = value.split(':').map(|index| number(key, index));
                    at.replace(indices.collect::<Result<_, _>>()?).is_some()
                }
                "bit" => change.replace(Change::Flip(number(key, value)?)).is_some(),
                "add" => change.replace(Change::Add(number(key, value)?)).is_some(),
                "field" => field.replace(value.trim().to_owned()).is_some(),
                "rank" => rank.replace(number(key, value)?).is_some(),
                "replica" => replica.replace(number(key, value)?).is_some(),
                "repeat" if value.is_empty() => std::mem::replace(&mut repeats, true),
                _ => return Err(format!("`{part}` is not understood; {FORM}")),
            };
            if was_given {
                return Err(format!("`{part}` says again what was already said; {FORM}"));
            }
        }
        match (step, at, change) {
            (Some(step), Some(at), Some(change)) => Ok(Self::Exact {
                step,
                at,
                change,
                field,
                repeats,
                rank,
                replica: replica.unwrap_or(0),
            }),
            _ => Err(format!("it needs `step`, `at`, and `bit` or `add`; {FORM}")),
        }
    }
}

/// An injection that fits its problem.
#[derive(Clone, Debug)]
pub struct Injection {
    pub step: u64,
    /// Whether it strikes again on every replay.
    pub repeats: bool,
    field: String,
    /// Among the arrays of the state, followed by those of the data.
    array: usize,
    at: Vec<usize>,
    change: Change,
    /// The process that is struck.
    rank: usize,
    replica: usize,
}

/// What an injection did.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Strike {
    pub text: String,
    pub json: Value,
}

impl Injection {
    /// It strikes the rank that owns the cell, unless the wish names one that has it in its halo.
    pub fn new(wish: &Wish, part: &Part<'_>, rng: &mut impl Rng) -> Result<Self, Failure> {
        let Wish::Exact { step, at, change, field, repeats, rank, replica } = wish.clone() else {
            return Ok(Self::random(part, rng));
        };
        let (problem, partition) = (part.problem, &part.share.partition);
        let (shape, precision, last) = (problem.shape(), problem.precision(), problem.steps());
        let mut names = problem.stencil().state_names();
        names.extend(problem.stencil().data.iter().map(|array| array.name.clone()));
        let field = field.unwrap_or_else(|| names[0].clone());
        let Some(array) = names.iter().position(|name| *name == field) else {
            let names = names.join(", ");
            return Err(refusal(format!("the run holds no array `{field}`; it holds {names}")));
        };
        if step > last {
            return Err(refusal(format!("step {step} is past the last, {last}")));
        }
        if at.len() != shape.axes() || at.iter().zip(shape.to_vec()).any(|(&i, len)| i >= len) {
            return Err(refusal(format!(
                "{at:?} is no cell of a {shape} grid; give one index per axis, from 0"
            )));
        }
        let bits = 8 * precision.bytes() as u32;
        if matches!(change, Change::Flip(bit) if bit >= bits) {
            return Err(refusal(format!("an {precision} has bits 0 to {}", bits - 1)));
        }
        let cell = Shape::embed(&at, 0);
        let owner = partition.owner(cell);
        let rank = rank.unwrap_or(owner);
        wish.check_process(part.job, rank)?;
        if partition.subdomain(rank).held.local(cell).is_none() {
            return Err(refusal(format!("rank {rank} does not hold {at:?}; rank {owner} does")));
        }
        Ok(Self { step, repeats, field, array, at, change, rank, replica })
    }

    /// Away from the walls and from the start, where a fault might fade before the end.
    fn random(Part { problem, share, .. }: &Part<'_>, rng: &mut impl Rng) -> Self {
        let index = |length: usize| rng.random_range(length / 4..=length * 3 / 4).min(length - 1);
        let at: Vec<_> = problem.shape().to_vec().into_iter().map(index).collect();
        Self {
            step: rng.random_range(problem.steps() / 2..=problem.steps()),
            change: Change::Spoil { seed: rng.random() },
            repeats: false,
            field: problem.stencil().state_names().swap_remove(0),
            array: 0,
            rank: share.partition.owner(Shape::embed(&at, 0)),
            replica: 0,
            at,
        }
    }

    /// All processes call it. Each replica of the struck rank learns what is done to one of them.
    pub fn strike<T: Real>(&self, engine: &mut Engine<T>, part: &Part<'_>) -> Option<Strike> {
        let Self { rank, replica, .. } = *self;
        let array = match self.array.checked_sub(engine.state().len()) {
            None => &mut engine.state_mut()[self.array],
            Some(array) => &mut engine.data[array],
        };
        // This takes all ranks. It never repeats, so it falls into no replay that one makes alone.
        let peak = if let Change::Spoil { .. } = self.change { part.peak(array) } else { 0.0 };
        let cell = part.share.subdomain.held.local(Shape::embed(&self.at, 0));
        let cell = cell.filter(|_| part.share.ranks.rank() == rank)?;
        let before = array.view()[cell];
        let (after, action) = self.change.apply(before, || peak);
        if part.share.ranks.replica() == replica {
            array.view_mut()[cell] = after;
        }
        let mut strike =
            Strike::new(&action, &self.field, &self.at, self.step, [before, after].map(T::widen));
        if part.job.several().is_some() {
            strike.name_process(rank, replica);
        }
        Some(strike)
    }
}

impl Strike {
    pub fn new(
        action: &str,
        field: &str,
        at: &[usize],
        step: u64,
        [before, after]: [f64; 2],
    ) -> Self {
        Self {
            text: format!(
                "{action} {field}{at:?} after step {step}: {before:.6e} became {after:.6e}"
            ),
            json: json!({"step": step, "field": field, "at": at, "before": before, "after": after}),
        }
    }

    /// Adds which of several processes was struck.
    pub fn name_process(&mut self, rank: usize, replica: usize) {
        self.text += &format!(", in replica {replica} of rank {rank}");
        (self.json["rank"], self.json["replica"]) = (rank.into(), replica.into());
    }
}

impl Change {
    /// What becomes of `value` in an array with that `peak`, and the words for it.
    pub fn apply<T: Real>(self, value: T, peak: impl FnOnce() -> f64) -> (T, String) {
        let flip = |bit: u32| (value.flipped(bit), format!("flipped bit {bit} of"));
        match self {
            Self::Add(amount) => {
                (T::nearest(value.widen() + amount), format!("added {amount:e} to"))
            }
            Self::Flip(bit) => flip(bit),
            Self::Spoil { seed } => flip(spoiling_bit(value, peak(), seed)),
        }
    }
}

fn spoiling_bit<T: Real>(value: T, peak: f64, seed: u64) -> u32 {
    let bits = 0..T::WIDTH;
    let spoils = |&bit: &u32| (value.flipped(bit).widen() - value.widen()).abs() > peak / 4.0;
    bits.clone().filter(spoils).choose(&mut StdRng::seed_from_u64(seed)).unwrap_or(bits.end - 2)
}
