//! Rechecks the tables and bounds of a diffusion's probes in multiple precision.

#[cfg(test)]
mod tests;

use std::ops::Range;

use ndarray::Array3;
use rayon::prelude::*;
use stencils::{Precision, Shape};

use super::{Design, DiffusionProbes, Tables};
use crate::Certificate;
use crate::bound::{Bound, Up};
use crate::diffusion::bounds::Bounds;
use crate::diffusion::indicator;
use crate::exact::{Above, Enclosure};
use crate::layout::{Extent, Pattern};
use crate::table::Table;

impl DiffusionProbes {
    pub(super) fn certificate(&self) -> Certificate {
        let classes = self.layout.classes();
        let jobs = self.tables.par_iter().flat_map(|tables| {
            let check = move |(class, &extents)| self.certify_class(tables, class, extents);
            classes.par_iter().enumerate().map(check)
        });
        self.certify_bounds().merged(jobs.reduce(Certificate::default, Certificate::merged))
    }

    fn design(&self) -> Design<'_> {
        let design = Design::new(&self.model, &self.bounds, self.shape, self.pattern, 1.0);
        Design { table_group: self.cuts.end - 1, ..design }
    }

    fn exact_bounds(&self) -> Bounds<Above> {
        let widths = self.bounds.groups.iter().map(|group| group.widths).collect();
        Bounds::with_widths(&self.model, self.bounds.lookahead, |_, _| widths)
    }

    /// No `f64` bound may be below the same bound in multiple precision.
    fn certify_bounds(&self) -> Certificate {
        let (design, ours, exact) = (self.design(), &self.bounds, self.exact_bounds());
        let mut thresholds =
            vec![(design.relative_threshold(ours), design.relative_threshold(&exact))];
        let mut bounds = vec![
            ("the bound on growth", ours.growth, exact.growth.clone()),
            ("the bound on rounding", ours.rounding, exact.rounding.clone()),
            ("the bound on underflow", ours.underflow, exact.underflow.clone()),
            ("the largest threshold", thresholds[0].0, thresholds[0].1.clone()),
        ];
        for (ours, exact) in ours.groups.iter().zip(&exact.groups) {
            bounds.push(("the weight beyond a width", ours.strays, exact.strays.clone()));
        }
        for cut in self.cuts.clone() {
            let factors = exact.factors(cut, design.table_group, design.crowding);
            thresholds.push((Up::total(self.factors[cut].clone()), Above::total(factors.clone())));
            let pairs = self.factors[cut].iter().zip(factors);
            bounds.extend(pairs.map(|(&ours, exact)| ("a factor of the threshold", ours, exact)));
        }
        let too_low =
            bounds.into_iter().filter(|(_, ours, exact)| ours.0.is_nan() || ours.0 < exact.0);
        let looseness = thresholds.iter().map(|(ours, exact)| (ours.0 / exact.ceiling()).log2());
        Certificate {
            looseness_bits: looseness.fold(0.0, f64::max),
            summed_bits: matches!(self.pattern, Pattern::Sums(_))
                .then(|| design.summed_bits(&exact)),
            failures: too_low
                .map(|(name, ours, exact)| {
                    format!("{name} is {:e}, below {:e}", ours.0, exact.ceiling())
                })
                .collect(),
            ..Certificate::default()
        }
    }

    /// An entry is a sum of products that are not negative, so after `k` roundings it is within
    /// `γₖ` of the exact one, relatively. That of the sources has one more addition per step.
    fn certify_class(&self, tables: &Tables, class: usize, extents: [Extent; 3]) -> Certificate {
        let shape = self.shape.resized(extents.map(Extent::len));
        let exact = self.exact_tables(shape, extents.map(Extent::own_range), tables.steps);
        let roundings = tables.steps * self.model.adjoint_depth();
        let kinds = [
            ("state", &tables.state[..], roundings),
            ("sources", &tables.sources[..], roundings + tables.steps),
        ];
        let certify = |(exact, (name, table, roundings)): (_, (_, &[Table], _))| {
            let used = self.allowance_used(&table[class], exact, roundings);
            let failure = format!(
                "table {class} of the {name} for {} steps is off by {used:.1e} times its allowance",
                tables.steps
            );
            let failures = Vec::from_iter((used > 1.0).then_some(failure));
            Certificate { tables: 1, allowance_used: used, failures, ..Certificate::default() }
        };
        exact.iter().zip(kinds).map(certify).fold(Certificate::default(), Certificate::merged)
    }

    /// The weights on the state, and on any sources, of a probe of the cells `own` of a grid.
    fn exact_tables(
        &self,
        shape: Shape,
        own: [Range<usize>; 3],
        steps: u64,
    ) -> Vec<Array3<Enclosure>> {
        let with_sources = !self.model.sources.is_empty();
        let mut closing = vec![indicator(shape.lengths(), own)];
        closing.extend(with_sources.then(|| Array3::zeros(shape.lengths())));
        Enclosure::advance(&self.model.adjoint(shape, with_sources), &closing, 0..steps)
    }

    fn allowance_used(&self, table: &Table, exact: &Array3<Enclosure>, roundings: u64) -> f64 {
        let (relative, lengths) = (Up::gamma(roundings, Precision::F64).0, exact.shape());
        let used = |(cell, exact): ((usize, usize, usize), &Enclosure)| {
            // The second half of a folded axis is held to the entries that stand for it.
            let cell: [usize; 3] = cell.into();
            let entry = [0, 1, 2].map(|axis| match cell[axis] < self.layout.0[axis].slots {
                true => cell[axis],
                false => lengths[axis] - 1 - cell[axis],
            });
            // Far entries may underflow, which moves them by far less than the least normal number.
            exact.distance(table.rows(entry, false).0[0])
                / (relative * exact.floor() + f64::MIN_POSITIVE)
        };
        exact.indexed_iter().map(used).fold(0.0, f64::max)
    }
}
