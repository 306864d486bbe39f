//! The outcomes, sorted by what is known of each fault.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::chart::{Bar, Chart, Tally};
use crate::{Fault, Magnitude, Outcome, Results};

/// The most bars for times, cells and bits.
const TIMES: usize = 20;
const CELLS: usize = 32;
const BITS: usize = 128;
/// The decades of size that have bars of their own.
const DECADES: std::ops::RangeInclusive<i32> = -20..=3;

/// Every fault that landed, with the outcome of its trial.
pub(super) struct Breakdown<'a>(Vec<(&'a Fault, Outcome)>);

impl<'a> Breakdown<'a> {
    pub fn new(results: &'a Results) -> Self {
        let landed = results.trials.values().filter(|trial| trial.has_landed());
        Self(
            landed
                .flat_map(|trial| trial.faults.iter().map(|fault| (fault, trial.outcome)))
                .collect(),
        )
    }

    pub fn by_bit(&self) -> Option<Chart> {
        self.by_index("bit, from the lowest".into(), BITS, |fault| Some(fault.bit? as usize))
    }

    /// One chart for each axis of the arrays that have the most.
    pub fn by_cell(&self) -> Vec<Chart> {
        let axes = self.0.iter().map(|(fault, _)| fault.at.len()).max().unwrap_or(0).min(3);
        let along = |axis| {
            let index = |fault: &Fault| (fault.at.len() == axes).then(|| fault.at[axis]);
            self.by_index(format!("index along axis {axis}"), CELLS, index)
        };
        (0..axes).filter_map(along).collect()
    }

    pub fn by_time(&self) -> Option<Chart> {
        let tallies =
            self.tallies(|fault| Some(((fault.time? * TIMES as f64) as usize).min(TIMES - 1)));
        let bar = |index: usize| {
            let [from, to] = [index, index + 1].map(|edge| edge * 100 / TIMES);
            let tally = tallies.get(&index).copied().unwrap_or_default();
            Bar { tick: format!("{from}%"), range: format!("{from}–{to}% of the run"), tally }
        };
        (!tallies.is_empty()).then(|| Chart {
            axis: "share of the run before the fault".into(),
            bars: (0..TIMES).map(bar).collect(),
            ticks_are_edges: true,
            mark: None,
        })
    }

    pub fn by_size(&self, guaranteed: Option<f64>) -> Option<Chart> {
        let sizes = self.0.iter().filter_map(|&(fault, outcome)| Some((fault.size?, outcome)));
        by_decade(
            "size of the fault, relative to the scale",
            sizes,
            guaranteed.map(|size| (size, "guaranteed")),
        )
    }

    /// The places with the most silent trials first, and then those with the most faults.
    pub fn by_name(&self, name: fn(&Fault) -> Option<&str>) -> Vec<(&'a str, Tally)> {
        let harm = |(_, tally): &(_, Tally)| (tally.share(Outcome::Silent).count, tally.total());
        self.tallies(name).into_iter().sorted_by_key(|row| std::cmp::Reverse(harm(row))).collect()
    }

    fn by_index(
        &self,
        axis: String,
        most: usize,
        index: impl Fn(&Fault) -> Option<usize>,
    ) -> Option<Chart> {
        let last = self.0.iter().filter_map(|(fault, _)| index(fault)).max()?;
        let width = last / most + 1;
        let tallies = self.tallies(|fault| Some(index(fault)? / width));
        let bar = |bin: usize| {
            let (first, last) = (bin * width, last.min((bin * width).saturating_add(width - 1)));
            let range = if first == last { first.to_string() } else { format!("{first}–{last}") };
            Bar {
                tick: first.to_string(),
                range,
                tally: tallies.get(&bin).copied().unwrap_or_default(),
            }
        };
        Some(Chart {
            axis,
            bars: (0..=last / width).map(bar).collect(),
            ticks_are_edges: width > 1,
            mark: None,
        })
    }

    fn tallies<K: Ord>(&self, key: impl Fn(&'a Fault) -> Option<K>) -> BTreeMap<K, Tally> {
        tallies(self.0.iter().filter_map(|&(fault, outcome)| Some((key(fault)?, outcome))))
    }
}

/// The first bar also holds all that is smaller, and the last all that is larger.
fn by_decade(
    axis: &str,
    values: impl Iterator<Item = (f64, Outcome)>,
    mark: Option<(f64, &str)>,
) -> Option<Chart> {
    let (least, most) = DECADES.into_inner();
    let decade = |value: f64| (value.log10().floor() as i32).clamp(least, most);
    let tallies = tallies(values.map(|(value, outcome)| (decade(value), outcome)));
    tallies.first_key_value()?;
    let decades = tallies.keys().copied().chain(mark.map(|(value, _)| decade(value)));
    let (first, last) = decades.minmax().into_option()?;
    let bar = |decade: i32| {
        let (tick, range) = match decade {
            _ if decade == least => ("0".into(), format!("below 1e{}", decade + 1)),
            _ if decade == most => (format!("≥1e{decade}"), format!("1e{decade} or more")),
            _ => (format!("1e{decade}"), format!("1e{decade} to 1e{}", decade + 1)),
        };
        Bar { tick, range, tally: tallies.get(&decade).copied().unwrap_or_default() }
    };
    let place =
        |value: f64| value.log10().clamp(first.into(), f64::from(last + 1)) - f64::from(first);
    Some(Chart {
        axis: match last == most {
            true => format!("{axis}; the last bar holds all from 1e{most} up"),
            false => axis.into(),
        },
        bars: (first..=last).map(bar).collect(),
        ticks_are_edges: true,
        mark: mark.map(|(value, name)| (place(value), format!("{name}: {}", Magnitude(value)))),
    })
}

fn tallies<K: Ord>(keyed: impl Iterator<Item = (K, Outcome)>) -> BTreeMap<K, Tally> {
    let mut tallies = BTreeMap::<K, Tally>::new();
    keyed.for_each(|(key, outcome)| tallies.entry(key).or_default().add(outcome));
    tallies
}
