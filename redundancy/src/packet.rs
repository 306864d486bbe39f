//! The bytes that pass between processes: a checked header, and perhaps a message.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use twox_hash::{XxHash3_64, XxHash3_128};

use crate::memory::Memory;

const HEADER: usize = size_of::<Header>();
/// The most bytes in one message, since MPI counts a packet's in an `int`.
pub const LONGEST_MESSAGE: usize = i32::MAX as usize - HEADER;

/// What a receive can select a message by, besides its source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Envelope {
    /// The communicator.
    pub context: u32,
    /// The program's tag.
    pub tag: i32,
    /// 1 if the sender waits until a receive has matched it.
    pub synchronous: u32,
}

/// What a packet is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Contiguous)]
#[repr(u8)]
pub(crate) enum Kind {
    /// A whole message.
    Copy,
    /// Only its digest.
    Digest,
    /// All messages before the stamp are verified.
    Verified,
    /// Send this much of each message from the stamp on.
    PullCopies,
    PullDigests,
    PullNothing,
    /// The synchronous message with the stamp has been matched.
    Matched,
    Decision,
    /// All decisions before the stamp are held.
    Held,
    PullDecisions,
    Ping,
    Pong,
    /// A packet was garbled, so repeat every standing request.
    Again,
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Header {
    /// Of the envelope and the message.
    pub digest: [u64; 2],
    /// The logical time: how many messages went from the one rank to the other before this.
    pub stamp: u64,
    pub envelope: Envelope,
    pub kind: u8,
    /// The sender's siblings that it knew to be dead. What it sends may depend on that.
    pub dead: u8,
    pub padding: [u8; 2],
    /// Of the rest of the header.
    pub check: u64,
}

impl Header {
    fn checksum(&self) -> u64 {
        XxHash3_64::oneshot(&bytemuck::bytes_of(self)[..HEADER - size_of::<u64>()])
    }
}

/// The bytes of a message, aligned for any number, with room for a header before them.
#[derive(Debug)]
pub struct Buffer {
    memory: Memory,
    /// With the header.
    len: usize,
}

/// A buffer that is on its way, or in a log.
pub type Packet = Arc<Buffer>;

impl Buffer {
    /// A buffer of `len` bytes, which must all be overwritten.
    pub fn new(len: usize) -> Self {
        Self { memory: Memory::new(len + HEADER), len: len + HEADER }
    }

    /// A buffer for a packet of `len` bytes, header and all.
    pub fn for_packet(len: usize) -> Self {
        Self::new(len.saturating_sub(HEADER))
    }

    /// The header and the message.
    pub(crate) fn packet(&self) -> &[u8] {
        &self.memory[..self.len]
    }

    /// The same, for writing.
    pub(crate) fn packet_mut(&mut self) -> &mut [u8] {
        &mut self.memory[..self.len]
    }

    /// The whole values in it.
    pub(crate) fn values<T: Pod>(&self) -> Vec<T> {
        let mut values = vec![T::zeroed(); self.len() / size_of::<T>()];
        let bytes = bytemuck::cast_slice_mut(&mut values);
        bytes.copy_from_slice(&self[..bytes.len()]);
        values
    }

    pub(crate) fn header(&self) -> &Header {
        bytemuck::from_bytes(&self.packet()[..HEADER])
    }

    /// What the packet is for, unless its header is garbled.
    pub(crate) fn kind(&self) -> Option<Kind> {
        let header = self.header();
        bytemuck::Contiguous::from_integer(header.kind)
            .filter(|_| header.checksum() == header.check)
    }

    pub(crate) fn digest(&self, envelope: &Envelope) -> [u64; 2] {
        let seed = XxHash3_64::oneshot(bytemuck::bytes_of(envelope));
        bytemuck::cast(XxHash3_128::oneshot_with_seed(seed, self))
    }

    /// Whether the message is the one that its header speaks of.
    pub(crate) fn is_intact(&self) -> bool {
        self.digest(&self.header().envelope) == self.header().digest
    }

    pub(crate) fn seal(mut self, kind: Kind, mut header: Header) -> Packet {
        header.kind = kind as u8;
        header.check = header.checksum();
        self.packet_mut()[..HEADER].copy_from_slice(bytemuck::bytes_of(&header));
        Arc::new(self)
    }
}

impl From<&[u8]> for Buffer {
    fn from(bytes: &[u8]) -> Self {
        let mut buffer = Self::new(bytes.len());
        buffer.copy_from_slice(bytes);
        buffer
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        let mut buffer = Self::new(self.len());
        buffer.packet_mut().copy_from_slice(self.packet());
        buffer
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.packet()[HEADER..]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.packet_mut()[HEADER..]
    }
}
