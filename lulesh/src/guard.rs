//! The levels of protection.

use std::fmt;

/// How a run is protected. Every guard seals the mesh and rolls back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Guard {
    /// Not at all, unless by replicas.
    Off,
    /// By relativized addresses.
    Addresses,
    /// By digests between kernels, and probes on the linear parts.
    Data,
    /// By both. It misses most faults in arithmetic.
    Standard,
    /// By both, and by computing everything twice.
    #[default]
    Duplicate,
}

impl Guard {
    /// Returns the value of `--guard`, which checkpoints and campaign records also store.
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Addresses => "addresses",
            Self::Data => "data",
            Self::Standard => "standard",
            Self::Duplicate => "duplicate",
        }
    }

    /// Whether it has the digests and the probes.
    pub fn checks_values(self) -> bool {
        !matches!(self, Self::Off | Self::Addresses)
    }

    /// Whether its addresses are relativized.
    pub fn chains_addresses(self) -> bool {
        !matches!(self, Self::Off | Self::Data)
    }
}

impl fmt::Display for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.get_name())
    }
}
