//! Cuts a stream into lines, at the same places however its bytes arrive.

/// A longer line is dealt with in pieces.
const LONGEST_LINE: usize = 1 << 16;

#[derive(Clone, Default)]
pub struct Lines {
    bytes: Vec<u8>,
    start: usize,
    /// The bytes taken since they were last asked for.
    freed: usize,
}

impl Lines {
    pub fn push(&mut self, bytes: &[u8]) {
        if 2 * self.start > self.bytes.len() {
            self.bytes.drain(..std::mem::take(&mut self.start));
        }
        self.bytes.extend_from_slice(bytes);
    }

    /// The first whole line, with the byte that ends it, which is one of `ends`.
    pub fn first(&self, ends: &[u8]) -> Option<&[u8]> {
        let rest = self.rest();
        let end = rest.iter().take(LONGEST_LINE).position(|byte| ends.contains(byte));
        rest.get(..end.map_or(LONGEST_LINE, |end| end + 1))
    }

    pub fn rest(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    pub fn discard(&mut self, length: usize) {
        self.start += length;
        self.freed += length;
    }

    pub fn take_freed(&mut self) -> usize {
        std::mem::take(&mut self.freed)
    }
}
