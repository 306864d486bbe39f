//! Where in scratch memory each plane of each node lies.
//!
//! A *track* is a ring of planes that some nodes share, each just behind the one before. So a node
//! writes over the planes that have just been read for the last time, and are still in the cache. Its
//! planes also follow each other in memory, so one call of a kernel can take many small ones.

/// A node's place on a track, which is `rise` planes from the track's last at the sweep's front.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Seat {
    pub track: usize,
    pub rise: isize,
}

#[derive(Debug)]
struct Ring {
    first: usize,
    planes: isize,
    /// The front at which the track's last plane was the first of the ring.
    origin: isize,
}

#[derive(Debug)]
pub(super) struct Rings {
    rings: Vec<Ring>,
    plane_len: usize,
    /// Where their memory ends.
    pub end: usize,
}

impl Rings {
    /// Rings of so many `planes` each, for a sweep that starts at `front`. They lie in the memory
    /// from `first` on, with a `gap` around each.
    pub fn new(
        planes: impl Iterator<Item = usize>,
        front: isize,
        plane_len: usize,
        (first, gap): (usize, usize),
    ) -> Self {
        let mut end = first + gap;
        let ring = |planes: usize| {
            let first = end;
            end += planes * plane_len + gap;
            Ring { first, planes: planes.cast_signed(), origin: front }
        };
        Self { rings: planes.map(ring).collect(), plane_len, end }
    }

    /// Moves on to the next round, which may be at most a ring's length ahead.
    #[inline(always)]
    pub fn advance(&mut self, front: isize) {
        for ring in self.rings.iter_mut().filter(|ring| front - ring.origin >= ring.planes) {
            ring.origin += ring.planes;
        }
    }

    /// Where a plane that a node holds starts, and how many lie from there to the ring's end.
    #[inline(always)]
    pub fn stretch(&self, seat: Seat, plane: isize) -> (usize, isize) {
        let Ring { first, planes, origin } = self.rings[seat.track];
        let index = plane + seat.rise - origin;
        let index = if index < planes { index } else { index - planes };
        debug_assert!((0..planes).contains(&index));
        (first + index.cast_unsigned() * self.plane_len, planes - index)
    }

    #[inline(always)]
    pub fn start(&self, seat: Seat, plane: isize) -> usize {
        self.stretch(seat, plane).0
    }
}
