//! Which elements are of which material, and what each material costs.
//!
//! All regions hold the same gas, so they change the work and never the result. They are drawn as
//! LULESH draws them on Linux, so that both programs do the same work.

use bytemuck::{Pod, Zeroable};
use itertools::Itertools;

use crate::Sedov;
use crate::lanes::{Indices, LANES};
use crate::records::BLOCK;

/// For each class of runs of elements: the thousandths of all runs in it or a shorter class, its
/// least length, and its number of lengths.
const RUN_LENGTHS: [(u32, u32, u32); 7] = [
    (773, 1, 15),
    (937, 16, 16),
    (970, 32, 32),
    (974, 64, 64),
    (978, 128, 128),
    (981, 256, 256),
    (1000, 512, 1537),
];

/// Elements of one region, by their place in one block. The last is repeated to fill the lanes.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Batch {
    pub elements: Indices,
    /// How often their equation of state is evaluated.
    pub repeats: u32,
}

impl Sedov {
    /// The chances of the regions, each added to those before, unless they overflow.
    pub(crate) fn cumulative_weights(&self) -> Option<Vec<u32>> {
        let mut total = 0_i32;
        let add = |rank: u32| {
            total = total.checked_add(rank.cast_signed().checked_pow(self.balance)?)?;
            Some(total.cast_unsigned())
        };
        (1..=self.regions).map(add).collect()
    }

    /// The region of each element, from 0. Each `rank` draws its own, and favours another.
    pub(crate) fn element_regions(&self, rank: usize) -> impl Iterator<Item = u32> + use<> {
        let weights = self.cumulative_weights().expect("weights that were checked");
        let (mut random, mut last) = (Random::new(rank as u32), None);
        let runs = std::iter::repeat_with(move || {
            let region = loop {
                let draw = random.below(weights[weights.len() - 1]);
                let drawn = weights.partition_point(|&weight| weight <= draw);
                let region = ((drawn + rank) % weights.len()) as u32;
                if last != Some(region) || weights.len() == 1 {
                    break *last.insert(region);
                }
            };
            let draw = random.below(1000);
            let (_, least, count) = RUN_LENGTHS[RUN_LENGTHS.partition_point(|kind| kind.0 <= draw)];
            std::iter::repeat_n(region, (least + random.below(count)) as usize)
        });
        runs.flatten().take(self.elements())
    }

    /// Half of the regions are cheap, and about one in twenty is ten times as dear as the rest.
    pub(crate) fn repeats(&self, region: u32) -> u32 {
        match region {
            _ if region < self.regions / 2 => 1,
            _ if region < self.regions - (self.regions + 15) / 20 => 1 + self.cost,
            _ => 10 * (1 + self.cost),
        }
    }

    /// The region lists of each block, and where each block's begin and the last one's end.
    pub(crate) fn batches(&self, rank: usize) -> (Vec<Batch>, Vec<u32>) {
        let (mut batches, mut starts) = (Vec::new(), vec![0]);
        for block in &self.element_regions(rank).chunks(BLOCK) {
            let members = block.zip(0..).sorted().collect_vec();
            let lists = members.chunk_by(|a, b| a.0 == b.0);
            batches.extend(lists.flat_map(|list| list.chunks(LANES)).map(|part| Batch {
                elements: std::array::from_fn(|lane| part[lane.min(part.len() - 1)].1),
                repeats: self.repeats(part[0].0),
            }));
            starts.push(batches.len() as u32);
        }
        (batches, starts)
    }
}

/// The sequence of the GNU C library's `rand`: a lagged Fibonacci generator,
/// started by a Lehmer generator.
struct Random {
    recent: [u32; 31],
    oldest: usize,
}

impl Random {
    fn new(seed: u32) -> Self {
        let mut recent = [seed.max(1); 31];
        for index in 1..31 {
            recent[index] = (u64::from(recent[index - 1]) * 16_807 % 0x7FFF_FFFF) as u32;
        }
        let mut random = Self { recent, oldest: 3 };
        (0..310).for_each(|_| _ = random.below(1));
        random
    }

    fn below(&mut self, limit: u32) -> u32 {
        let next = self.recent[self.oldest].wrapping_add(self.recent[(self.oldest + 28) % 31]);
        (self.recent[self.oldest], self.oldest) = (next, (self.oldest + 1) % 31);
        (next >> 1) % limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_numbers_are_those_of_the_gnu_c_library() {
        let mut random = Random::new(0);
        assert_eq!(
            [0; 3].map(|_| random.below(u32::MAX)),
            [1_804_289_383, 846_930_886, 1_681_692_777]
        );
        assert_eq!(Random::new(2).below(u32::MAX), 1_505_335_290);
    }

    #[test]
    fn every_element_is_in_the_list_of_its_region() {
        let sedov = Sedov { size: 13, regions: 30, cost: 2, ..Sedov::default() };
        let ((batches, starts), mut listed) = (sedov.batches(3), vec![0; sedov.elements()]);
        for (block, range) in starts.windows(2).enumerate() {
            for Batch { elements, repeats } in &batches[range[0] as usize..range[1] as usize] {
                elements
                    .iter()
                    .dedup()
                    .for_each(|&e| listed[block * BLOCK + e as usize] += repeats);
            }
        }
        assert_eq!(listed, sedov.element_regions(3).map(|r| sedov.repeats(r)).collect_vec());
        assert_eq!([14, 15, 27, 28].map(|region| sedov.repeats(region)), [1, 3, 3, 30]);
    }
}
