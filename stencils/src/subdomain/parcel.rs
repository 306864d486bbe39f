//! A box of cells on its way from one rank to another.

use std::hash::Hasher;
use std::ops::Range;

use itertools::iproduct;
use twox_hash::XxHash3_64;

use crate::{Cells, Grid, Real, Shape};

const DIGEST: usize = size_of::<u64>();

/// The values in one box of some arrays, with a digest.
///
/// The digest is taken from the sender's arrays and checked against the receiver's. So it covers the
/// copies on both sides, and their addresses, as well as the way between them.
#[derive(Clone, Debug)]
pub struct Parcel {
    cells: Cells,
    /// The digest, and then each array's rows.
    pub bytes: Vec<u8>,
}

impl Parcel {
    /// The `cells` of `arrays`.
    pub fn pack<T: Real>(arrays: &[Grid<T>], cells: &Cells) -> Self {
        let mut bytes = Vec::with_capacity(length(arrays, cells));
        bytes.extend(digest(arrays, cells));
        rows(arrays, cells).for_each(|row| bytes.extend_from_slice(row));
        Self { cells: cells.clone(), bytes }
    }

    /// Room for what is to go into the `cells` of `arrays`.
    pub fn blank<T: Real>(arrays: &[Grid<T>], cells: &Cells) -> Self {
        Self { cells: cells.clone(), bytes: vec![0; length(arrays, cells)] }
    }

    /// Puts its values into its cells of `arrays`.
    pub fn unpack<T: Real>(&self, arrays: &mut [Grid<T>]) {
        let mut rest = &self.bytes[DIGEST..];
        for array in arrays {
            for places in places(array.shape(), &self.cells) {
                let (row, values): (&mut [u8], _);
                row = bytemuck::cast_slice_mut(&mut array[places]);
                (values, rest) = rest.split_at(row.len());
                row.copy_from_slice(values);
            }
        }
    }

    /// Whether its cells of `arrays` hold the values that were packed.
    pub fn fits<T: Real>(&self, arrays: &[Grid<T>]) -> bool {
        self.bytes[..DIGEST] == digest(arrays, &self.cells)
    }

    /// Its cells, in the arrays of this rank.
    pub fn cells(&self) -> &Cells {
        &self.cells
    }
}

fn length<T>(arrays: &[Grid<T>], cells: &Cells) -> usize {
    DIGEST + arrays.len() * cells.0.iter().map(Range::len).product::<usize>() * size_of::<T>()
}

fn digest<T: Real>(arrays: &[Grid<T>], cells: &Cells) -> [u8; DIGEST] {
    let mut hasher = XxHash3_64::new();
    rows(arrays, cells).for_each(|row| hasher.write(row));
    hasher.finish().to_le_bytes()
}

fn rows<'a, T: Real>(arrays: &'a [Grid<T>], cells: &'a Cells) -> impl Iterator<Item = &'a [u8]> {
    arrays.iter().flat_map(|array| {
        places(array.shape(), cells).map(|places| bytemuck::cast_slice(&array[places]))
    })
}

/// Where each row of `cells` lies in a grid.
fn places(shape: Shape, cells: &Cells) -> impl Iterator<Item = Range<usize>> + use<> {
    let [planes, rows, columns] = cells.ranges();
    iproduct!(planes, rows).map(move |(plane, row)| {
        let start = shape.place([plane, row, columns.start]);
        start..start + columns.len()
    })
}
