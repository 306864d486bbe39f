//! What a kernel or a check can find. None of it allocates.

use std::iter::once;
use std::ops::Range;

use failamp::AddressFault;
use recovery::{Detection, Evidence, Verdict};

use crate::kernels::Trouble;
use crate::probes::Miss;
use crate::records::BLOCK;
use crate::{Breakdown, Kernel, Sedov};

/// An array that changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Array {
    Clock,
    Nodes,
    Material,
    Forces,
    Strains,
    Rates,
    /// What is on its way between ranks.
    Halo,
}

impl Array {
    pub fn name(self) -> &'static str {
        ["clock", "nodes", "material", "forces", "strains", "rates", "halo"][self as usize]
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Finding {
    /// Impossible without a fault.
    Fault { evidence: Evidence, array: Array, indices: Range<usize>, miss: Miss },
    /// An access of a kernel went astray.
    Address(Kernel, AddressFault),
    /// Either a fault, or the scheme itself has failed.
    Broken { element: usize, breakdown: Breakdown, value: f64 },
}

impl Finding {
    /// A `block` that differs from what it should be, by that `evidence`.
    #[inline(always)]
    pub fn differs(evidence: Evidence, array: Array, block: usize) -> Self {
        let (indices, miss) = (block * BLOCK..(block + 1) * BLOCK, Miss { error: 1.0, limit: 0.0 });
        Self::Fault { evidence, array, indices, miss }
    }

    #[inline(always)]
    pub fn changed(has_changed: bool, array: Array, block: usize) -> Option<Self> {
        has_changed.then(|| Self::differs(Evidence::Digest, array, block))
    }

    #[inline(always)]
    pub fn missed(miss: Option<Miss>, array: Array, indices: Range<usize>) -> Option<Self> {
        miss.map(|miss| Self::Fault { evidence: Evidence::Probe, array, indices, miss })
    }

    /// The trouble of a block that starts at the element `first`.
    #[inline(always)]
    pub fn broken(Trouble(trouble): Trouble, first: usize) -> Option<Self> {
        trouble.map(|(place, breakdown, value)| Self::Broken {
            element: first + place,
            breakdown,
            value,
        })
    }

    /// A fault before a breakdown, and otherwise the first.
    pub fn gravest(first: Option<Self>, second: Option<Self>) -> Option<Self> {
        match (first, second) {
            (Some(Self::Broken { .. }), fault @ Some(Self::Fault { .. } | Self::Address(..))) => {
                fault
            }
            (first, second) => first.or(second),
        }
    }

    pub fn verdict(&self, window: Range<u64>, sedov: &Sedov) -> Verdict {
        match self.clone() {
            Self::Fault { evidence, array, indices, miss: Miss { error, limit } } => {
                let count = match (array, evidence) {
                    (Array::Clock, _) => 1,
                    (Array::Nodes, _) | (Array::Forces, Evidence::Digest) => sedov.nodes(),
                    _ => sedov.elements(),
                };
                let region = once(indices.start.min(count - 1)..indices.end.min(count));
                let region = region.filter(|_| array != Array::Halo).collect();
                Verdict::Corrupt(Detection::new(
                    evidence,
                    window,
                    array.name(),
                    region,
                    error,
                    limit,
                ))
            }
            Self::Address(kernel, fault) => {
                Verdict::wrong_address(window, &format!("{kernel:?}").to_lowercase(), fault.drift)
            }
            Self::Broken { element, breakdown, value } => {
                let (name, limit) = breakdown.quantity();
                let region = once(element..element + 1).collect();
                Verdict::Suspect(Detection::new(
                    Evidence::Magnitude,
                    window,
                    name,
                    region,
                    value,
                    limit,
                ))
            }
        }
    }
}
