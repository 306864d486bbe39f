//! The memory of packets. Fresh pages cost several times as much as copying and digesting them, so
//! large blocks are used again, and the largest lie on huge pages.

use std::ops::{Deref, DerefMut};
use std::sync::Mutex;

use memmap2::MmapMut;

const LARGE: usize = 64 << 10;
const HUGE: usize = 2 << 20;
const MOST_SPARES: usize = 128;
const MOST_SPARE_BYTES: usize = 512 << 20;

static SPARES: Mutex<Vec<MmapMut>> = Mutex::new(Vec::new());

/// Aligned for any number, and holding whatever it held before.
#[derive(Debug)]
pub(crate) enum Memory {
    Small(Vec<u128>),
    /// `None` only while it is dropped.
    Large(Option<MmapMut>),
}

impl Memory {
    /// At least `len` bytes.
    pub fn new(len: usize) -> Self {
        if len < LARGE {
            return Self::Small(vec![0; len.div_ceil(size_of::<u128>())]);
        }
        let reuse = || {
            let mut spares = SPARES.lock().ok()?;
            let index = spares.iter().rposition(|old| (len..4 * len).contains(&old.len()))?;
            Some(spares.remove(index))
        };
        Self::Large(Some(reuse().unwrap_or_else(|| map(len))))
    }
}

/// With room for the next message to be a little longer. Pages that are never touched cost nothing.
fn map(len: usize) -> MmapMut {
    let block =
        MmapMut::map_anon((len + len / 8).next_power_of_two()).expect("memory for a message");
    #[cfg(target_os = "linux")]
    if len >= HUGE {
        let _ = block.advise(memmap2::Advice::HugePage);
    }
    block
}

impl Drop for Memory {
    fn drop(&mut self) {
        let Self::Large(block) = self else { return };
        let Ok(mut spares) = SPARES.lock() else { return };
        spares.extend(block.take());
        let bytes = |spares: &[MmapMut]| spares.iter().map(|spare| spare.len()).sum::<usize>();
        while spares.len() > MOST_SPARES || bytes(&spares) > MOST_SPARE_BYTES {
            spares.remove(0);
        }
    }
}

impl Deref for Memory {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Small(words) => bytemuck::cast_slice(words),
            Self::Large(block) => block.as_deref().unwrap_or_default(),
        }
    }
}

impl DerefMut for Memory {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Small(words) => bytemuck::cast_slice_mut(words),
            Self::Large(block) => block.as_deref_mut().unwrap_or_default(),
        }
    }
}
