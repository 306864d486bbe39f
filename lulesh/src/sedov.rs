//! The problem: a point blast in a corner of a cube, between three planes of symmetry.

use crate::part::Part;
use crate::{Error, Guard};

/// The energy of the first element where 45 lie along a side.
const ENERGY_OF_45: f64 = 3.948746e7;

/// A run's parameters. The default is LULESH's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sedov {
    /// The elements along a side, of each rank's cube.
    pub size: usize,
    /// The most cycles. The run also ends at time 0.01.
    pub max_cycles: u64,
    /// The number of regions.
    pub regions: u32,
    /// The power of its number to which a region's share of the elements is proportional.
    pub balance: u32,
    /// How many more evaluations of the equation of state the dearer regions take.
    pub cost: u32,
}

impl Default for Sedov {
    fn default() -> Self {
        Self { size: 30, max_cycles: 9_999_999, regions: 11, balance: 1, cost: 1 }
    }
}

impl Sedov {
    /// The largest size, at which the slabs' forces can still be numbered in 32 bits.
    pub const MAX_SIZE: usize = 1400;
    const MAX_REGIONS: u32 = 1_000_000;
    const MAX_BALANCE: u32 = 10;
    const MAX_COST: u32 = 100_000;

    /// The number of elements of each rank.
    pub fn elements(&self) -> usize {
        self.size.pow(3)
    }

    /// The number of nodes of each rank.
    pub fn nodes(&self) -> usize {
        (self.size + 1).pow(3)
    }

    /// A little more than the memory that a rank takes.
    pub fn bytes(&self, guard: Guard) -> u64 {
        let copies = match guard {
            Guard::Off => 0,
            Guard::Addresses | Guard::Data | Guard::Standard => 128,
            // It is set up twice.
            Guard::Duplicate => 420,
        };
        (400 + copies) * self.nodes() as u64
    }

    /// Refuses what cannot be run on this host.
    pub(crate) fn check(&self, guard: Guard) -> Result<(), Error> {
        let Self { size, regions, balance, cost, .. } = *self;
        let limits = [
            ("size", size as u64, 1, Self::MAX_SIZE as u64),
            ("number of regions", regions.into(), 1, Self::MAX_REGIONS.into()),
            ("balance", balance.into(), 0, Self::MAX_BALANCE.into()),
            ("cost", cost.into(), 0, Self::MAX_COST.into()),
        ];
        let is_outside = |&(_, value, least, most): &_| value < least || value > most;
        if let Some((name, value, least, most)) = limits.into_iter().find(is_outside) {
            return Err(Error::Refused(format!(
                "the {name} is {value}; it must be from {least} to {most}"
            )));
        }
        if self.cumulative_weights().is_none() {
            return Err(Error::Refused(format!(
                "with a balance of {balance}, the weights of {regions} regions pass 2^31; lower either"
            )));
        }
        require_memory(&format!("size {size}"), self.bytes(guard), 1, "choose a smaller size")
    }

    /// The energy per mass of the first element, which keeps the total the same at every size.
    pub(crate) fn blast_energy(part: &Part) -> f64 {
        let scale = part.whole_size() as f64 / 45.0;
        ENERGY_OF_45 * scale * scale * scale
    }
}

/// Rejects a `subject` that needs more `bytes` than are available to each of `process_count`
/// processes on this host, and names the `remedy`.
pub fn require_memory(
    subject: &str,
    bytes: u64,
    process_count: usize,
    remedy: &str,
) -> Result<(), Error> {
    let Some(room) =
        stencils::get_available_memory_per_process(process_count).filter(|&room| room < bytes)
    else {
        return Ok(());
    };
    let [needed, room] = [bytes, room].map(|bytes| bytes as f64 / 1e9);
    Err(Error::Refused(format!(
        "{subject} needs {needed:.1} GB, and {room:.1} GB are available; {remedy}"
    )))
}
