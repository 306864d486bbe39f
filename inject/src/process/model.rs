//! What a fault does to an array.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;
use rand::RngExt;
use rand::seq::index::sample;

use super::word::{Word, from_bits, to_bits};
use crate::Stream;

/// The bytes of a cache line, and of the widest vector.
const LINE: usize = 64;
/// The vectors that pass through a faulty lane.
const VECTORS: usize = 16;

/// A kind of fault. Values count as neighbours in row-major order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Model {
    /// One bit of one value is inverted.
    #[default]
    BitFlip,
    /// Two to eight bits of one value are inverted.
    MultiBit,
    /// One value becomes random bits.
    RandomWord,
    /// One value becomes zero.
    ZeroWord,
    /// One bit of one value is forced to 0 or to 1 after every step from then on, replays included.
    StuckBit,
    /// The same bit is inverted in one lane of 16 consecutive 64-byte vectors.
    Lane,
    /// The 64 bytes around a value become random bits.
    CacheLine,
    /// A value is read from the index that differs from its own in one bit, by all that read it.
    WrongOffset,
}

impl Model {
    /// Every model.
    pub const ALL: [Self; 8] = [
        Self::BitFlip,
        Self::MultiBit,
        Self::RandomWord,
        Self::ZeroWord,
        Self::StuckBit,
        Self::Lane,
        Self::CacheLine,
        Self::WrongOffset,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::BitFlip => "bit-flip",
            Self::MultiBit => "multi-bit",
            Self::RandomWord => "random-word",
            Self::ZeroWord => "zero-word",
            Self::StuckBit => "stuck-bit",
            Self::Lane => "lane",
            Self::CacheLine => "cache-line",
            Self::WrongOffset => "wrong-offset",
        }
    }

    /// The indices and new values of a fault somewhere among `len` values, at least one.
    pub(super) fn changes<W: Word>(
        self,
        len: usize,
        read: impl Fn(usize) -> W,
        stream: &mut Stream,
    ) -> Vec<(usize, W)> {
        let (index, bit) = (stream.random_range(0..len), stream.random_range(0..W::WIDTH));
        let (value, lanes) = (read(index), LINE / size_of::<W>());
        let new = match self {
            Self::BitFlip => value.flipped(bit),
            Self::MultiBit => {
                let count = stream.random_range(2..=8);
                let bits = sample(stream, W::WIDTH as usize, count);
                bits.iter().fold(value, |value, bit| value.flipped(bit as u32))
            }
            Self::RandomWord => from_bits(stream.random()),
            Self::ZeroWord => W::zero(),
            Self::StuckBit if to_bits(value) >> bit & 1 == stream.random_range(0..2) => value,
            Self::StuckBit => value.flipped(bit),
            Self::WrongOffset => {
                let wrong =
                    (0..usize::BITS).map(|bit| index ^ 1 << bit).filter(|&other| other < len);
                let wrong = wrong.collect_vec();
                wrong
                    .get(stream.random_range(0..wrong.len().max(1)))
                    .map_or(value, |&other| read(other))
            }
            Self::Lane => {
                let lane = (index..len).step_by(lanes).take(VECTORS);
                return lane.map(|index| (index, read(index).flipped(bit))).collect();
            }
            Self::CacheLine => {
                let line = (index - index % lanes..len).take(lanes);
                return line.map(|index| (index, from_bits(stream.random()))).collect();
            }
        };
        vec![(index, new)]
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// `address` is another name for `wrong-offset`.
impl FromStr for Model {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.eq_ignore_ascii_case("address") {
            true => Ok(Self::WrongOffset),
            false => named(&Self::ALL, text, "model of a fault in memory"),
        }
    }
}

/// A kind of memory that faults can strike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// The arrays that the steps update.
    State,
    /// The arrays that they only read: coefficients and sources.
    Coefficients,
    /// What the detector has worked out in advance.
    Tables,
    /// The copy of the state that a rollback goes back to.
    Saved,
}

impl Target {
    /// Every target.
    pub const ALL: [Self; 4] = [Self::State, Self::Coefficients, Self::Tables, Self::Saved];
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::State => "state",
            Self::Coefficients => "coefficients",
            Self::Tables => "tables",
            Self::Saved => "saved",
        })
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        named(&Self::ALL, text, "target")
    }
}

fn named<T: Copy + fmt::Display>(all: &[T], text: &str, kind: &str) -> Result<T, String> {
    let found = all.iter().find(|one| one.to_string().eq_ignore_ascii_case(text));
    found
        .copied()
        .ok_or_else(|| format!("`{text}` is no {kind}; choose from {}", all.iter().join(", ")))
}
