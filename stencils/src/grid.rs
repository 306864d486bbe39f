//! Storage for one value per cell.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};

use itertools::{Either, iproduct};
use memmap2::MmapMut;
use ndarray::{ArrayView3, ArrayViewD, ArrayViewMut3, ArrayViewMutD};
use rayon::prelude::*;

use crate::{Real, Shape};

/// The bytes of a cache line, and of the widest vector.
pub(crate) const LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// A row-major array that starts on a cache line. It dereferences to a flat slice.
///
/// Large grids ask for huge pages: tiles walk many distant rows at once, which with small pages
/// costs a TLB miss on nearly every row. Small ones lie on the heap, since a planner makes thousands,
/// and unmapping one interrupts every thread.
#[derive(Debug)]
pub struct Grid<T> {
    memory: Either<Vec<u8>, MmapMut>,
    bytes: Range<usize>,
    shape: Shape,
    values: PhantomData<T>,
}

impl<T> Grid<T> {
    /// A grid of zeros, which takes up memory as it is written.
    ///
    /// # Panics
    /// If the system refuses the memory.
    pub fn zeros(shape: Shape) -> Self {
        let bytes = shape.cells() * size_of::<T>();
        let memory = match (bytes >= HUGE_PAGE / 8).then(|| map_huge_pages(bytes)).flatten() {
            Some(pages) => Either::Right(pages),
            // After a failed mapping too, so that a program's global allocator sees every failure.
            None => Either::Left(allocate_zeroed(bytes + LINE)),
        };
        let start = memory.as_ptr().addr().wrapping_neg() % LINE;
        Self { memory, bytes: start..start + bytes, shape, values: PhantomData }
    }
}

/// Panics on failure, which a caller can catch, where `vec!` would abort the process.
fn allocate_zeroed(byte_count: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let is_allocated = bytes.try_reserve_exact(byte_count).is_ok();
    assert!(is_allocated, "out of memory: cannot allocate {byte_count} bytes for a grid");
    bytes.resize(byte_count, 0);
    bytes
}

fn map_huge_pages(byte_count: usize) -> Option<MmapMut> {
    let pages = MmapMut::map_anon(byte_count.next_multiple_of(HUGE_PAGE)).ok()?;
    // Only advice: the grid works as well, if more slowly, where it is refused.
    #[cfg(target_os = "linux")]
    let _ = pages.advise(memmap2::Advice::HugePage);
    Some(pages)
}

impl<T: Real> Grid<T> {
    /// A grid whose value at each (plane, row, column) comes from `value`.
    pub fn from_fn(shape: Shape, mut value: impl FnMut([usize; 3]) -> T) -> Self {
        let mut grid = Self::zeros(shape);
        let [planes, rows, columns] = shape.lengths();
        for ((plane, row), slots) in iproduct!(0..planes, 0..rows).zip(grid.chunks_mut(columns)) {
            (0..).zip(slots).for_each(|(column, slot)| *slot = value([plane, row, column]));
        }
        grid
    }

    /// A grid of zeros whose memory the system hands over now, and not at the first write.
    pub fn resident(shape: Shape) -> Self {
        let mut grid = Self::zeros(shape);
        let pages =
            grid.memory.par_chunks_mut(HUGE_PAGE).flat_map_iter(|part| part.chunks_mut(4096));
        pages.for_each(|page| page[0] = 0);
        grid
    }

    /// The largest magnitude, or NaN if there is one.
    pub fn peak(&self) -> f64 {
        let peaks = self
            .par_chunks(1 << 16)
            .map(|part| part.iter().fold(T::zero(), |peak, &value| peak.louder(value)));
        peaks.reduce(T::zero, T::louder).widen()
    }

    /// The grid's shape.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The grid as planes, rows and columns.
    pub fn view(&self) -> ArrayView3<'_, T> {
        Shape::embed_array(self.array())
    }

    /// The grid as planes, rows and columns, for writing.
    pub fn view_mut(&mut self) -> ArrayViewMut3<'_, T> {
        Shape::embed_array(self.array_mut())
    }

    /// The grid with the axes that the user gave.
    pub fn array(&self) -> ArrayViewD<'_, T> {
        ArrayViewD::from_shape(self.shape.to_vec(), self).expect("one value per cell")
    }

    /// The grid with the axes that the user gave, for writing.
    pub fn array_mut(&mut self) -> ArrayViewMutD<'_, T> {
        ArrayViewMutD::from_shape(self.shape.to_vec(), self).expect("one value per cell")
    }
}

impl<T> Clone for Grid<T> {
    fn clone(&self) -> Self {
        let mut copy = Self::zeros(self.shape);
        copy.memory[copy.bytes.clone()].copy_from_slice(&self.memory[self.bytes.clone()]);
        copy
    }
}

impl<T: Real> Deref for Grid<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.memory[self.bytes.clone()])
    }
}

impl<T: Real> DerefMut for Grid<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.memory[self.bytes.clone()])
    }
}
