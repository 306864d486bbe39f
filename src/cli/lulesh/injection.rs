//! `lulesh --inject`: one changed value, between two kernels.

use itertools::Itertools;
use lulesh::{Domain, Field, Pause, Values};
use rand::prelude::*;

use crate::failure::Failure;
use crate::faults::FaultOptions;
use crate::injection::{Change, Strike, Wish, refusal};
use crate::job::Job;

struct Injection {
    cycle: u64,
    field: Field,
    index: usize,
    change: Change,
    repeats: bool,
    replica: usize,
    has_struck: bool,
}

/// Those of one rank. All its replicas note each strike, and one suffers it.
pub struct Injections {
    planned: Vec<Injection>,
    /// This process's, if the job has several.
    replica: Option<usize>,
    pub strikes: Vec<Strike>,
}

impl Injections {
    pub fn new(options: &FaultOptions, job: &Job, domain: &Domain) -> Result<Self, Failure> {
        let mut rng = options.rng(job);
        options.inject.iter().try_for_each(|wish| wish.check_process(job, 0))?;
        let is_own = |wish: &&Wish| match wish {
            Wish::Exact { rank: Some(rank), .. } => domain.rank() == *rank,
            _ => domain.rank() == 0,
        };
        let planned = (options.inject.iter().filter(is_own))
            .map(|wish| Injection::new(wish, domain, &mut rng))
            .try_collect()
            .map_err(refusal)?;
        let replica = job.several().map(|ranks| ranks.replica());
        Ok(Self { planned, replica, strikes: Vec::new() })
    }

    /// Goes on after a `cycle`, up to which all ranks had these `strikes`.
    pub fn resume(&mut self, cycle: u64, strikes: Vec<Strike>, domain: &Domain) {
        self.planned.iter_mut().for_each(|one| one.has_struck = one.cycle <= cycle);
        self.strikes = if domain.rank() == 0 { strikes } else { Vec::new() };
    }

    pub fn offer(&mut self, pause: Pause<'_>) {
        for injection in &mut self.planned {
            let is_due =
                (injection.cycle, injection.field.last_live_after()) == (pause.cycle, pause.after);
            if is_due && (injection.repeats || !injection.has_struck) {
                injection.has_struck = true;
                let suffers = injection.replica == self.replica.unwrap_or(0);
                let mut strike = injection.strike(pause.domain, suffers);
                if self.replica.is_some() {
                    strike.name_process(pause.domain.rank(), injection.replica);
                }
                self.strikes.push(strike);
            }
        }
    }

    /// How many `cycles` a blast takes is known only at its end.
    pub fn require_all_struck(&self, cycles: u64) -> Result<(), Failure> {
        let Some(late) = self.planned.iter().find(|injection| !injection.has_struck) else {
            return Ok(());
        };
        let cycle = late.cycle;
        Err(refusal(format!("nothing was injected in cycle {cycle}; the run had {cycles} cycles")))
    }
}

impl Injection {
    fn new(wish: &Wish, domain: &Domain, rng: &mut impl Rng) -> Result<Self, String> {
        let (sedov, energy) = (domain.sedov(), "e".to_owned());
        let (cycle, at, change, name, repeats, replica) = match wish.clone() {
            Wish::Exact { step, at, change, field, repeats, replica, .. } => {
                (step, at, change, field.unwrap_or(energy), repeats, replica)
            }
            // The origin's energy, in a cycle that every blast reaches.
            Wish::Random => {
                let cycle = rng.random_range(0..=sedov.max_cycles.min(sedov.size as u64));
                (cycle, vec![0], Change::Spoil { seed: rng.random() }, energy, false, 0)
            }
        };
        let field = domain.field(&name).ok_or_else(|| {
            let names = domain.fields().map(|field| field.name).join(", ");
            format!("the run holds no array `{name}`; it holds {names}")
        })?;
        let count = domain.count(field);
        match (&at[..], change) {
            _ if cycle > sedov.max_cycles => {
                Err(format!("cycle {cycle} is past the last, {}", sedov.max_cycles))
            }
            (_, Change::Flip(bit)) if bit >= field.bits() => {
                Err(format!("`{name}` has bits 0 to {}", field.bits() - 1))
            }
            (_, Change::Add(_)) if field.bits() == 32 => {
                Err(format!("`{name}` is held as 32-bit words; give `bit` in place of `add`"))
            }
            (&[index], _) if index < count => {
                Ok(Self { cycle, field, index, change, repeats, replica, has_struck: false })
            }
            _ => Err(format!("{at:?} is not in `{name}`; give one index from 0 to {}", count - 1)),
        }
    }

    fn strike(&self, domain: &mut Domain, suffers: bool) -> Strike {
        let (before, after, action) = match domain.values_mut(self.field) {
            Values::Reals(mut values) => {
                let before = values[self.index];
                let (after, action) = self.change.apply(before, || before.abs());
                values[self.index] = if suffers { after } else { before };
                (before, after, action)
            }
            Values::Words(words) => {
                let before = words[self.index];
                let (after, action) = self.change.apply(f32::from_bits(before), || 0.0);
                words[self.index] = if suffers { after.to_bits() } else { before };
                (before.into(), after.to_bits().into(), action)
            }
        };
        Strike::new(&action, self.field.name, &[self.index], self.cycle, [before, after])
    }
}
