//! The forms of pass for which a kernel is compiled. Each costs seconds to build.

use failamp::{Addressing, Chain, Plain};
use fearless_simd::{Level, prelude::*};

use super::kernel::{Compiled, Kernel, LINE_VECTOR_BYTES, OWN_STREAMS, STACK_VECTOR_BYTES};
use crate::operator::{Read, Stage, Sum, folded_radius, line_radius};
use crate::{Real, vectorize};

/// What a pass adds up: first some lines of one radius, and then other taps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Form {
    /// More than one for a stack.
    pub planes: usize,
    pub lines: usize,
    pub radius: usize,
    pub taps: usize,
    /// Whether it is a whole [folded](Sum::is_folded) sum. Its one line may be the centre alone.
    pub is_folded: bool,
}

macro_rules! forms {
    ($(planes $planes:literal, lines $lines:literal, radius $radius:literal, folded $is_folded:literal: $($taps:literal)*;)*) => {
        const FORMS: &[Form] = &[$($(
            Form { planes: $planes, lines: $lines, radius: $radius, taps: $taps, is_folded: $is_folded },
        )*)*];

        fn kernels<T: Real, A: Addressing>() -> [Kernel<T>; FORMS.len()] {
            [$($(
                Compiled::<$planes, $lines, $radius, { $planes * (OWN_STREAMS + $lines + $taps) }, $is_folded>::kernel::<T, A>,
            )*)*]
        }
    };
}

forms! {
    planes 1, lines 0, radius 0, folded false: 0 1 2 3 4 5 6 7 8 12;
    planes 1, lines 1, radius 1, folded false: 0 1 2 3 4 5 6;
    planes 1, lines 1, radius 2, folded false: 0 4 6 8;
    planes 1, lines 1, radius 4, folded false: 0 8 10 16;
    planes 1, lines 3, radius 1, folded false: 0;
    planes 1, lines 1, radius 0, folded true: 2 4 6 8 12 16 24;
    planes 1, lines 1, radius 1, folded true: 0 2 4;
    planes 1, lines 1, radius 2, folded true: 0 4 8;
    planes 1, lines 1, radius 4, folded true: 0 8 16;
    planes 2, lines 1, radius 2, folded true: 2 6;
    planes 4, lines 1, radius 4, folded true: 2 10;
}

impl Form {
    /// The form that takes most of `reads`, which are the rest of a `sum`.
    pub fn starting(sum: &Sum, reads: &[Read], takes_lines: bool) -> Self {
        if sum.is_folded {
            let radius = if takes_lines { folded_radius(reads) } else { 0 };
            return Self {
                planes: 1,
                lines: 1,
                radius,
                taps: reads.len() - 1 - 2 * radius,
                is_folded: true,
            };
        }
        let radius_at = |read: usize| if takes_lines { line_radius(&reads[read..]) } else { 0 };
        let fits = |form: &&Self| {
            let width = 2 * form.radius + 1;
            (form.radius, form.is_folded) == (radius_at(0), false)
                && form.reads() <= reads.len()
                && (0..form.lines).all(|line| radius_at(line * width) == form.radius)
                && (form.lines * width..form.reads()).all(|tap| radius_at(tap) == 0)
        };
        *FORMS.iter().rfind(fits).expect("a form without taps for each radius")
    }

    /// The stack for a `stage` that is one folded sum, whose last arms are long and cross the planes.
    pub fn stack_of(stage: &Stage) -> Option<Self> {
        let (terms, [sum]) = stage.terms_and_sums() else { return None };
        // The planes of a stack cannot lag each other, so none may overwrite what another has yet to read.
        if terms.iter().any(|term| term.offset != [0; 3]) {
            return None;
        }
        let form @ Self { radius, taps, is_folded, .. } = Self::starting(sum, &sum.reads, true);
        let is_stackable = is_folded && radius > 1 && sum.reads.last()?.offset[0] != 0;
        is_stackable.then(|| Self { planes: radius, taps: taps + 2 - 2 * radius, ..form })
    }

    pub fn reads(self) -> usize {
        self.lines * (2 * self.radius + 1) + self.taps
    }

    pub fn kernel<T: Real>(self, is_chained: bool) -> Kernel<T> {
        let index = FORMS.iter().position(|&form| form == self).expect("a form that is compiled");
        if is_chained { kernels::<T, Chain>()[index] } else { kernels::<T, Plain>()[index] }
    }
}

/// Whether the vectors of `level` are wide enough for lines. If not, a line is just so many taps.
pub(super) fn takes_lines(level: Level) -> bool {
    vector_bytes(level) >= LINE_VECTOR_BYTES
}

/// Whether `level` has the registers for stacks.
pub(super) fn takes_stacks(level: Level) -> bool {
    vector_bytes(level) >= STACK_VECTOR_BYTES
}

pub(super) fn vector_bytes(level: Level) -> usize {
    fn of<S: Simd>(_: S) -> usize {
        S::u8s::LEN
    }
    vectorize!(level, simd => of(simd))
}
