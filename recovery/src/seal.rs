//! Checksums that find damage in an array, and undo it.

use std::ops::{DerefMut, Range};

use bytemuck::Pod;
use fearless_simd::{Level, dispatch};
use rayon::prelude::*;
use twox_hash::XxHash3_64;

/// The 32-bit words in a block: one page.
const BLOCK: usize = 1024;

/// An odd factor for each word of a block.
static FACTORS: Words = {
    let (mut factors, mut place) = ([0x9E37_79B9_u32; BLOCK], 1);
    while place < BLOCK {
        factors[place] = factors[place - 1].wrapping_mul(0x2C92_77B5);
        place += 1;
    }
    Words(factors)
};

/// A scrambled sum of each block of an array's words, and the word-by-word sum of all its blocks.
///
/// The first says which block changed, and the second what each of its words was. So any change
/// to one word is found, and damage within one block is undone. Sums wrap and commute, which lets
/// threads seal parts of an array in any order. It takes up a thousandth of the array.
///
/// In a plain sum two flips often cancel, and then a mend would move them into another block.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Seal {
    block_sums: Vec<u32>,
    parity: Box<Words>,
}

/// One for each place in a block. They lie on whole cache lines, since a vector that straddles two costs twice as much.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[repr(align(64))]
struct Words([u32; BLOCK]);

impl Seal {
    /// The seal of `len` values of which none has been added yet.
    pub fn blank<T: Pod>(len: usize) -> Self {
        let words = len * words_in::<T>();
        Self { block_sums: vec![0; words.div_ceil(BLOCK)], parity: Box::new(Words([0; BLOCK])) }
    }

    /// The seal of a whole array, on the threads of the current pool.
    pub fn of<T: Pod>(values: &[T]) -> Self {
        let words: &[u32] = bytemuck::cast_slice(values);
        let share = words.len().div_ceil(rayon::current_num_threads()).max(64 * BLOCK);
        let share = share.next_multiple_of(BLOCK);
        let parts = words.par_chunks(share).enumerate().map(|(index, part)| {
            let mut seal = Self::blank::<u32>(words.len());
            dispatch!(Level::new(), _ => seal.add(index * share, part));
            seal
        });
        let merged = |mut seal: Self, other| {
            seal.merge(&other);
            seal
        };
        parts.reduce_with(merged).unwrap_or_else(|| Self::blank::<u32>(0))
    }

    /// Takes in the `values` that stand from index `start` on.
    #[inline(always)]
    pub fn add<T: Pod>(&mut self, start: usize, values: &[T]) {
        let mut words: &[u32] = bytemuck::cast_slice(values);
        let mut place = start * words_in::<T>();
        while !words.is_empty() {
            let part;
            (part, words) = words.split_at(words.len().min(BLOCK - place % BLOCK));
            let mut sum = 0_u32;
            let words = part.iter().zip(&FACTORS.0[place % BLOCK..]);
            for (parity, (&word, &factor)) in self.parity.0[place % BLOCK..].iter_mut().zip(words) {
                *parity = parity.wrapping_add(word);
                sum = sum.wrapping_add((word ^ word >> 16).wrapping_mul(factor));
            }
            self.block_sums[place / BLOCK] = self.block_sums[place / BLOCK].wrapping_add(sum);
            place += part.len();
        }
    }

    /// Extends the array by `values`, which stand from index `start` on, after all earlier ones.
    pub fn append<T: Pod>(&mut self, start: usize, values: &[T]) {
        self.block_sums.resize(((start + values.len()) * words_in::<T>()).div_ceil(BLOCK), 0);
        dispatch!(Level::new(), _ => self.add(start, values));
    }

    /// Takes in the values that were added to another seal of the same array.
    pub fn merge(&mut self, other: &Self) {
        let own = self.block_sums.iter_mut().chain(&mut self.parity.0);
        for (sum, &part) in own.zip(other.block_sums.iter().chain(&other.parity.0)) {
            *sum = sum.wrapping_add(part);
        }
    }

    /// A short form, to tell whether two runs gave the same bits.
    pub fn fingerprint(seals: &[Self]) -> u64 {
        let words = seals.iter().flat_map(|seal| [&seal.block_sums[..], &seal.parity.0]);
        words
            .fold(0, |seed, words| XxHash3_64::oneshot_with_seed(seed, bytemuck::cast_slice(words)))
    }

    /// Returns whether two seals are of the same values. A change in an array alters both a block's
    /// sum and the parity, so a difference in only one word is a fault in a seal itself.
    pub fn matches(&self, other: &Self) -> bool {
        let block_sums = self.block_sums.iter().zip(&other.block_sums);
        let words = block_sums.chain(self.parity.0.iter().zip(&other.parity.0));
        self.block_sums.len() == other.block_sums.len()
            && words.filter(|(a, b)| a != b).count() <= 1
    }

    /// The indices that hold whatever differs between two seals of an array of `len` values.
    pub fn damage<T: Pod>(&self, now: &Self, len: usize) -> Option<Range<usize>> {
        if self.matches(now) {
            return None;
        }
        let per_block = BLOCK / words_in::<T>();
        let blocks = differences(&self.block_sums, &now.block_sums);
        let words = differences(&self.parity.0, &now.parity.0);
        match (blocks, words) {
            (Some(blocks), Some(words)) if blocks.len() == 1 => {
                let index = |word: usize| (blocks.start * BLOCK + word) / words_in::<T>();
                Some(index(words.start).min(len - 1)..len.min(index(words.end - 1) + 1))
            }
            (Some(blocks), _) => Some(blocks.start * per_block..len.min(blocks.end * per_block)),
            (None, _) => Some(0..len),
        }
    }

    /// Puts back the sealed values if the damage lies in one block. Returns whether they are back.
    #[must_use]
    pub fn mend<T: Pod>(&self, values: &mut [T]) -> bool {
        let now = Self::of(values);
        if self.matches(&now) {
            return true;
        }
        let damaged = differences(&self.block_sums, &now.block_sums);
        let Some(blocks) = damaged.filter(|blocks| blocks.len() == 1) else { return false };
        let words: &mut [u32] = bytemuck::cast_slice_mut(values);
        let changes =
            self.parity.0.iter().zip(&now.parity.0).map(|(was, is)| is.wrapping_sub(*was));
        for (word, change) in words[blocks.start * BLOCK..].iter_mut().zip(changes) {
            *word = word.wrapping_sub(change);
        }
        Self::of(values) == *self
    }

    /// The same for several arrays, each with its seal.
    #[must_use]
    pub fn mend_all<T: Pod>(seals: &[Self], arrays: &mut [impl DerefMut<Target = [T]>]) -> bool {
        seals.iter().zip(arrays).all(|(seal, array)| seal.mend(array))
    }
}

const fn words_in<T>() -> usize {
    size_of::<T>() / size_of::<u32>()
}

/// From the first index at which two lists differ to the last.
fn differences(a: &[u32], b: &[u32]) -> Option<Range<usize>> {
    let differs = |(a, b): (&u32, &u32)| a != b;
    Some(a.iter().zip(b).position(differs)?..a.iter().zip(b).rposition(differs)? + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values() -> Vec<f64> {
        (0..1300).map(|index| f64::from(index).sin()).collect()
    }

    #[test]
    fn any_flipped_bit_is_placed_and_undone() {
        let seal = Seal::of(&values());
        for (index, bit) in
            [0, 511, 512, 1299].into_iter().flat_map(|i| (0..64).map(move |b| (i, b)))
        {
            let mut damaged = values();
            damaged[index] = f64::from_bits(damaged[index].to_bits() ^ 1 << bit);
            assert_eq!(seal.damage::<f64>(&Seal::of(&damaged), 1300), Some(index..index + 1));
            assert!(seal.mend(&mut damaged));
            assert_eq!(damaged, values());
        }
    }

    #[test]
    fn flip_in_the_seal_is_no_change_in_the_array() {
        let [mut in_sum, mut in_parity] = [0; 2].map(|_| Seal::of(&values()));
        in_sum.block_sums[1] ^= 1 << 7;
        in_parity.parity.0[9] ^= 1 << 7;
        for seal in [in_sum, in_parity] {
            let mut intact = values();
            assert_eq!(seal.damage::<f64>(&Seal::of(&intact), 1300), None);
            assert!(seal.mend(&mut intact) && intact == values());
        }
    }

    #[test]
    fn lost_cache_line_is_undone() {
        let mut damaged = values();
        damaged[520..528].fill(0.0);
        assert!(Seal::of(&values()).mend(&mut damaged));
        assert_eq!(damaged, values());
    }

    #[test]
    fn damage_in_two_blocks_is_found_but_not_undone() {
        let mut damaged = values();
        damaged.swap(3, 515);
        assert!(!Seal::of(&values()).mend(&mut damaged));
    }

    #[test]
    fn flips_that_cancel_in_a_plain_sum_are_never_mended_wrongly() {
        let seal = Seal::of(&values());
        for (other, bit) in (521..560).flat_map(|other| (0..64).map(move |bit| (other, bit))) {
            let mut damaged = values();
            for index in [9, 520, other] {
                damaged[index] = f64::from_bits(damaged[index].to_bits() ^ 1 << bit);
            }
            assert!(!seal.mend(&mut damaged), "{other}, bit {bit}");
        }
    }

    #[test]
    fn parts_seal_like_the_whole() {
        let values = values();
        let [mut front, mut back] = [0; 2].map(|_| Seal::blank::<f64>(values.len()));
        back.add(701, &values[701..]);
        front.add(0, &values[..701]);
        front.merge(&back);
        assert_eq!(front, Seal::of(&values));
    }
}
