//! The order in which a sum takes its reads: whole lines first, which the engine is fastest at,
//! and the arms of a symmetric star in pairs, which halves its multiplications.

use std::array::from_fn;

use itertools::iproduct;

use super::{Read, Sum};

/// The radii that a line can have, widest first.
const LINE_RADII: [usize; 3] = [4, 2, 1];

impl Sum {
    pub(super) fn arrange(&mut self) {
        match folded(&self.reads) {
            Some(reads) => (self.reads, self.is_folded) = (reads, true),
            None => self.put_lines_first(),
        }
    }

    /// Moves the reads that fill most of a line to the front, with a weight of zero in its gaps.
    fn put_lines_first(&mut self) {
        let mut rest = std::mem::take(&mut self.reads);
        let mut tried = 0;
        while let Some(centre) = rest.get(tried).map(|read| along(read, 0)) {
            let find =
                |rest: &[Read], column: isize| rest.iter().position(|r| is_at(r, &centre, column));
            let is_worthwhile = |&radius: &isize| {
                let taken = (-radius..=radius).filter(|&column| find(&rest, column).is_some());
                let is_wide = |column: isize| column.abs() > radius / 2;
                taken.clone().count() > radius as usize && taken.into_iter().any(is_wide)
            };
            let Some(radius) = LINE_RADII.map(usize::cast_signed).into_iter().find(is_worthwhile)
            else {
                tried += 1;
                continue;
            };
            for column in -radius..=radius {
                let read = find(&rest, column).map(|index| rest.remove(index));
                self.reads.push(read.unwrap_or(Read { weight: 0.0, ..along(&centre, column) }));
            }
            tried = 0;
        }
        self.reads.extend(rest);
    }
}

/// The centre of a star and then its pairs, the last axis first, if `reads` are just that: arms of
/// one radius along some axes, with the same weights on both sides.
fn folded(reads: &[Read]) -> Option<Vec<Read>> {
    let centre = *reads.iter().find(|read| read.offset == [0; 3])?;
    let axes = (0..3).rev().filter(|&axis| reads.iter().any(|read| read.offset[axis] != 0));
    let is_whole = |radius: &usize| reads.len() == 1 + 2 * radius * axes.clone().count();
    let radius = LINE_RADII.into_iter().find(is_whole).filter(|_| reads.len() > 1)?;
    let mut star = vec![centre];
    for (axis, distance) in iproduct!(axes, 1..=radius as isize) {
        let [low, high] = [-distance, distance].map(|distance| {
            let offset = from_fn(|other| if other == axis { distance } else { 0 });
            reads.iter().find(|read| (read.value, read.offset) == (centre.value, offset))
        });
        let (&low, &high) = (low?, high?);
        if (low.weight, low.series) != (high.weight, high.series) {
            return None;
        }
        star.extend([low, high]);
    }
    Some(star)
}

/// How many pairs of a folded sum lie along the last axis, if they are its first.
pub(crate) fn folded_radius(reads: &[Read]) -> usize {
    reads[1..].iter().take_while(|read| read.offset[2] != 0).count() / 2
}

/// The radius of the line that `reads` start with, or zero if they start with none.
///
/// A *line* reads one value at the columns `-radius..=radius` of one row, in that order.
pub(crate) fn line_radius(reads: &[Read]) -> usize {
    let is_line = |&radius: &usize| {
        let columns = -(radius as isize)..=radius as isize;
        reads.len() > 2 * radius
            && columns.zip(reads).all(|(column, read)| is_at(read, &reads[0], column))
    };
    LINE_RADII.into_iter().find(is_line).unwrap_or(0)
}

fn along(read: &Read, column: isize) -> Read {
    Read { offset: [read.offset[0], read.offset[1], column], ..*read }
}

/// Whether `read` is at `column` of the row of `other`.
fn is_at(read: &Read, other: &Read, column: isize) -> bool {
    read.value == other.value && read.offset == along(other, column).offset
}
