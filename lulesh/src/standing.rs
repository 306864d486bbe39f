//! What all ranks agree on after each cycle, in one reduction.

use bytemuck::{Pod, Zeroable, bytes_of};
use recovery::Ranks;

use crate::checksum::checksum_record;
use crate::clock::Limits;

/// The limits on the next step, and whether there is one.
///
/// Only this decides when a window ends, so a process with corrupt data makes the calls that the
/// others make. A flag is a whole word that is read by majority, and so outlasts a flipped bit.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Standing {
    pub limits: Limits,
    has_stopped: u64,
    has_found: u64,
    /// Covers the other words.
    checksum: u64,
}

impl Standing {
    pub fn new(limits: Limits, has_stopped: bool, has_found: bool) -> Self {
        let [has_stopped, has_found] = [has_stopped, has_found].map(|is| u64::MAX * u64::from(is));
        let open = Self { limits, has_stopped, has_found, checksum: 0 };
        Self { checksum: open.compute_checksum(), ..open }
    }

    pub fn of_all(self, ranks: Option<&dyn Ranks>) -> Self {
        let Some(ranks) = ranks else { return self };
        let read = |bytes: &[u8]| bytemuck::try_pod_read_unaligned(bytes).unwrap_or_default();
        let join = |a: &[u8], b: &[u8]| bytes_of(&Self::join(read(a), read(b))).to_vec();
        read(&ranks.all_reduce(bytes_of(&self).to_vec(), &join))
    }

    /// If either was changed on its way, so is the result.
    fn join(a: Self, b: Self) -> Self {
        let (has_stopped, has_found) =
            (a.has_stopped() || b.has_stopped(), a.has_found() || b.has_found());
        let mut both = Self::new(a.limits.and(b.limits), has_stopped, has_found);
        both.checksum ^= u64::from(!a.is_intact() || !b.is_intact());
        both
    }

    /// Whether the blast is over.
    pub fn has_stopped(&self) -> bool {
        self.has_stopped.count_ones() > u64::BITS / 2
    }

    /// Whether any rank has a finding.
    pub fn has_found(&self) -> bool {
        self.has_found.count_ones() > u64::BITS / 2
    }

    pub fn is_intact(&self) -> bool {
        self.compute_checksum() == self.checksum
    }

    fn compute_checksum(&self) -> u64 {
        let [words @ .., _checksum] = bytemuck::cast::<_, [f64; 5]>(*self);
        checksum_record(0, words)
    }
}
