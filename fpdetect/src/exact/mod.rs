//! Rechecks a plan in multiple precision, with the code that made it.

mod directed;

use std::fmt;

use stencils::Real;

pub(crate) use self::directed::{Above, Enclosure};
use crate::{Error, Plan};

/// How a plan's `f64` numbers compare with those from multiple precision and directed rounding.
///
/// It vouches for the arithmetic, and not for the inequalities, which both sides share. The bits
/// of point probes rest on thresholds that it rechecks, and on a map of weights that it does not.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Certificate {
    /// How many tables were rechecked.
    pub tables: usize,
    /// The largest error of any entry, as a share of what the analysis allows for its rounding.
    pub allowance_used: f64,
    /// The most bits by which a threshold exceeds the one from multiple precision.
    pub looseness_bits: f64,
    /// The bits that the summed probes guarantee by the multiple-precision bounds.
    pub summed_bits: Option<i32>,
    /// What does not hold.
    pub failures: Vec<String>,
}

impl Certificate {
    /// Whether every table, bound and threshold passed.
    pub fn holds(&self) -> bool {
        self.failures.is_empty()
    }

    pub(crate) fn merged(self, other: Self) -> Self {
        Self {
            tables: self.tables + other.tables,
            allowance_used: self.allowance_used.max(other.allowance_used),
            looseness_bits: self.looseness_bits.max(other.looseness_bits),
            summed_bits: self.summed_bits.into_iter().chain(other.summed_bits).min(),
            failures: [self.failures, other.failures].concat(),
        }
    }
}

impl fmt::Display for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.failures[..] {
            [] => write!(
                f,
                "the tables use {:.0}% of their rounding allowance, and the thresholds are at most \
                 {:.1e} bits above the exact ones",
                (100.0 * self.allowance_used).ceil(),
                self.looseness_bits
            ),
            [only] => f.write_str(only),
            [first, rest @ ..] => write!(f, "{first}, and {} more", rest.len()),
        }
    }
}

impl<T: Real> Plan<T> {
    /// Builds the plan's tables and thresholds again in multiple precision, and compares. That
    /// takes about a thousand times as long as planning.
    ///
    /// # Errors
    /// Unless the stencil is a diffusion. A plan that fails is no error: see
    /// [`Certificate::holds`].
    pub fn certify(&self) -> Result<Certificate, Error> {
        let mut certificate = Certificate::default();
        for lattice in self.choice.lattices.iter().filter(|lattice| !lattice.probes.is_on_traces())
        {
            certificate = certificate.merged(lattice.probes.certify()?);
        }
        let promised = self.guarantee().bits;
        if let Some(bits) = certificate.summed_bits.filter(|&bits| bits < promised) {
            certificate.failures.push(format!("the sums give {bits} bits, not {promised}"));
        }
        Ok(certificate)
    }
}
