//! What a read outside the grid finds.

/// The rule at one wall.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Boundary {
    /// Zero.
    #[default]
    Zero,
    /// Cell −1 is cell 0, so nothing flows through the wall.
    Mirror,
    /// Cell −k is minus cell k: a free surface through the outermost cells.
    Odd,
    /// The cell at the other end of the axis. It takes both walls.
    Periodic,
    /// Zero, and a cell whose own update reads outside keeps its value.
    Fixed,
}

/// The rules at the two ends of an axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Walls([Boundary; 2]);

/// The walls across planes, rows and columns.
pub type Boundaries = [Walls; 3];

/// The cell that a read finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    /// Its index.
    pub index: usize,
    /// Whether the read gives minus its value.
    pub is_negated: bool,
}

impl From<Boundary> for Walls {
    fn from(both: Boundary) -> Self {
        Self([both; 2])
    }
}

impl Walls {
    /// `None` if just one of the two is periodic.
    pub fn new(low: Boundary, high: Boundary) -> Option<Self> {
        ((low == Boundary::Periodic) == (high == Boundary::Periodic)).then_some(Self([low, high]))
    }

    /// The rules below cell 0 and above the last cell.
    pub fn sides(self) -> [Boundary; 2] {
        self.0
    }

    /// Whether either wall has this rule.
    pub fn has(self, boundary: Boundary) -> bool {
        self.0.contains(&boundary)
    }

    /// What a read of `index` finds on an axis of `length` cells, or `None` for a zero.
    #[inline]
    pub fn resolve(self, mut index: isize, length: usize) -> Option<Image> {
        let (last, mut is_negated) = (length as isize - 1, false);
        // On a short axis a reflection may land beyond the other wall.
        while !(0..=last).contains(&index) {
            let (wall, outwards) = if index < 0 { (0, -1) } else { (last, 1) };
            match self.0[usize::from(index > 0)] {
                Boundary::Zero | Boundary::Fixed => return None,
                Boundary::Periodic => index = index.rem_euclid(last + 1),
                Boundary::Mirror => index = 2 * wall + outwards - index,
                Boundary::Odd if last == 0 => return None,
                Boundary::Odd => (index, is_negated) = (2 * wall - index, !is_negated),
            }
        }
        Some(Image { index: index as usize, is_negated })
    }
}
