//! A set of the replicas of one rank.

use std::ops::{BitAnd, BitOr, Sub};

use crate::MOST_REPLICAS;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Replicas(pub u8);

impl Replicas {
    pub const NONE: Self = Self(0);

    /// Those below `end`.
    pub fn below(end: usize) -> Self {
        Self(((1_u16 << end) - 1) as u8)
    }

    pub fn one(replica: usize) -> Self {
        Self(1 << replica)
    }

    pub fn contains(self, replica: usize) -> bool {
        self.0 >> replica & 1 == 1
    }

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = usize> {
        (0..MOST_REPLICAS).filter(move |&replica| self.contains(replica))
    }

    pub fn lowest(self) -> Option<usize> {
        self.iter().next()
    }

    /// The first from `start` on, going round. In an empty set, `start`.
    pub fn first_from(self, start: usize) -> usize {
        (self - Self::below(start)).lowest().or(self.lowest()).unwrap_or(start)
    }

    pub fn filter(self, mut keeps: impl FnMut(usize) -> bool) -> Self {
        self.iter().filter(|&replica| keeps(replica)).map(Self::one).fold(Self::NONE, BitOr::bitor)
    }
}

impl BitAnd for Replicas {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Replicas {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Sub for Replicas {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
