//! How the addresses of a sweep are checked.
//!
//! A chain sees an access go astray, but trusts the place that it is given. Those places come from
//! tables of planes, passes and walls, which are read too often to be chained. So a passage signs for
//! every piece of work that it orders. The values play no part in that, so the signature must be
//! that of a rehearsal, which plans the sweep anew and does none of the work.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::ops::Range;

use failamp::{AddressFault, Addressing, Chain, Plain};

use crate::Cells;

/// One of three ways to go through a tile. Each is compiled by itself, so the first pays nothing.
pub(super) trait Manner {
    type Addressing: Addressing;
    const IS_CHECKED: bool;
    const WORKS: bool = true;
}

pub(super) struct Unchecked;
pub(super) struct Checked;
pub(super) struct Rehearsed;

impl Manner for Unchecked {
    type Addressing = Plain;
    const IS_CHECKED: bool = false;
}

impl Manner for Checked {
    type Addressing = Chain;
    const IS_CHECKED: bool = true;
}

impl Manner for Rehearsed {
    type Addressing = Plain;
    const IS_CHECKED: bool = true;
    const WORKS: bool = false;
}

/// The signature of some work, or what its chains have found.
pub(super) type Signature = Result<usize, AddressFault>;

/// What a passage has ordered so far.
pub(super) struct Trail<M> {
    signature: usize,
    fault: Option<AddressFault>,
    manner: PhantomData<M>,
}

impl<M: Manner> Trail<M> {
    pub fn new() -> Self {
        Self { signature: 0, fault: None, manner: PhantomData }
    }

    /// Signs for a piece of work with the `words` that say where it is. A change to one of them
    /// changes the signature, and so, as a rule, does another order of the work.
    #[inline(always)]
    pub fn sign<const N: usize>(&mut self, words: [usize; N]) {
        if M::IS_CHECKED {
            let sum = words.into_iter().fold(0, usize::wrapping_add);
            self.signature = self.signature.rotate_left(7).wrapping_add(sum);
        }
    }

    /// Does `work`, unless this is a rehearsal, and notes what its chain finds.
    #[inline(always)]
    pub fn work(&mut self, work: impl FnOnce() -> Result<(), AddressFault>) {
        if M::WORKS
            && let Err(fault) = work()
        {
            self.fault = Some(fault);
        }
    }

    pub fn finish(self) -> Signature {
        self.fault.map_or(Ok(self.signature), Err)
    }
}

/// What a sweeper knows of the addresses of its sweeps.
#[derive(Debug, Default)]
pub(super) struct Audit {
    /// The first since the last check.
    pub fault: Option<AddressFault>,
    /// For each depth and box, the last signature that a rehearsal had too.
    confirmed: HashMap<(usize, [Range<isize>; 3]), usize>,
}

impl Audit {
    /// Whether a sweep's `signature` is right. Only one that is new, as after a change of the tiling,
    /// needs a rehearsal.
    pub fn accepts(
        &mut self,
        depth: usize,
        cells: &Cells,
        signature: Signature,
        rehearse: impl FnOnce() -> Signature,
    ) -> bool {
        let sweep = (depth, cells.0.clone());
        let fault = match signature {
            Ok(found) if self.confirmed.get(&sweep) == Some(&found) || rehearse() == signature => {
                self.confirmed.insert(sweep, found);
                return true;
            }
            Ok(_) => AddressFault { drift: 0 },
            Err(fault) => fault,
        };
        self.fault.get_or_insert(fault);
        false
    }
}
