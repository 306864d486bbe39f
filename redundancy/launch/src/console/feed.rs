//! Hands standard input to every replica of rank 0, each at its own pace.

use std::collections::VecDeque;

/// The bytes by which one replica may be ahead of another, and that a fresh start can replay.
const MOST_KEPT: usize = 16 << 20;

#[derive(Clone, Copy, Default)]
struct Reader {
    /// The chunks that it has been given.
    position: usize,
    is_busy: bool,
    is_gone: bool,
}

#[derive(Default)]
pub struct Feed {
    readers: Vec<Reader>,
    /// An empty chunk is the last.
    chunks: VecDeque<Vec<u8>>,
    dropped: usize,
    kept_bytes: usize,
    /// Whether a chunk has been asked for, or there will be no more.
    is_asked: bool,
}

impl Feed {
    pub fn new(replicas: usize) -> Self {
        Self { readers: vec![Reader::default(); replicas], ..Self::default() }
    }

    /// Goes back to the start of the input, if that is still possible.
    pub fn restart(&mut self) -> bool {
        self.readers.fill(Reader::default());
        self.dropped == 0
    }

    pub fn push(&mut self, chunk: Vec<u8>) {
        self.is_asked = chunk.is_empty();
        self.kept_bytes += chunk.len();
        self.chunks.push_back(chunk);
    }

    pub fn acknowledge(&mut self, replica: usize) {
        self.readers[replica].is_busy = false;
    }

    pub fn close(&mut self, replica: usize) {
        self.readers[replica].is_gone = true;
    }

    /// The chunk to send to a replica now.
    pub fn next(&mut self, replica: usize) -> Option<Vec<u8>> {
        let reader = &mut self.readers[replica];
        if reader.is_busy || reader.is_gone {
            return None;
        }
        let chunk = self.chunks.get(reader.position - self.dropped)?;
        (reader.position, reader.is_busy) = (reader.position + 1, true);
        Some(chunk.clone())
    }

    /// Whether to read another chunk now.
    pub fn ask(&mut self) -> bool {
        while self.is_full() && self.live().all(|reader| reader.position > self.dropped) {
            self.kept_bytes -= self.chunks.pop_front().expect("a chunk").len();
            self.dropped += 1;
        }
        let is_due = !self.is_asked && !self.is_full() && self.is_anyone_waiting();
        self.is_asked |= is_due;
        is_due
    }

    /// Whether a sibling cannot read on until this replica does.
    pub fn is_holding_up(&self, replica: usize) -> bool {
        self.is_full() && self.is_anyone_waiting() && self.readers[replica].position == self.dropped
    }

    fn is_full(&self) -> bool {
        self.kept_bytes >= MOST_KEPT
    }

    fn is_anyone_waiting(&self) -> bool {
        self.live()
            .any(|reader| !reader.is_busy && reader.position == self.dropped + self.chunks.len())
    }

    fn live(&self) -> impl Iterator<Item = &Reader> {
        self.readers.iter().filter(|reader| !reader.is_gone)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_that_does_not_read_stops_the_input_at_the_limit_until_it_is_gone() {
        let mut feed = Feed::new(2);
        let mut read = 0;
        while feed.ask() {
            feed.push(vec![0; 1 << 20]);
            read += feed.next(0).unwrap().len();
            feed.acknowledge(0);
        }
        assert_eq!(read, MOST_KEPT);
        assert!(feed.is_holding_up(1) && !feed.is_holding_up(0));
        feed.close(1);
        assert!(feed.ask() && !feed.restart());
    }
}
