//! Shows the standard error of one rank's replicas once, without comparing it.

use std::collections::HashMap;

use redundancy::MOST_REPLICAS;
use twox_hash::XxHash3_64;

use super::lines::Lines;

/// At least this many of the latest distinct lines are remembered.
const REMEMBERED: usize = 1 << 14;

/// How often a line has been shown, and printed by each replica.
#[derive(Default)]
struct Repeats {
    shown: u64,
    printed: [u64; MOST_REPLICAS],
}

/// A line appears as often as any one replica prints it. So what only one has to say, such as a
/// backtrace or a complaint of MPI's, is neither hidden nor hides anything.
pub struct Echo {
    replicas: Vec<Lines>,
    /// By digest. When the newer is full, it takes the place of the older.
    newer: HashMap<u64, Repeats>,
    older: HashMap<u64, Repeats>,
}

impl Echo {
    pub fn new(replicas: usize) -> Self {
        Self {
            replicas: vec![Lines::default(); replicas],
            newer: HashMap::new(),
            older: HashMap::new(),
        }
    }

    /// Expects all lines again.
    pub fn restart(&mut self) {
        self.replicas.fill(Lines::default());
        self.newer
            .values_mut()
            .chain(self.older.values_mut())
            .for_each(|line| line.printed.fill(0));
    }

    /// What to show for these bytes, of which none mean the stream's end.
    pub fn push(&mut self, replica: usize, bytes: &[u8]) -> Vec<u8> {
        let mut lines = std::mem::take(&mut self.replicas[replica]);
        lines.push(bytes);
        let mut text = Vec::new();
        while let Some(line @ [_, ..]) =
            lines.first(b"\n\r").or(bytes.is_empty().then(|| lines.rest()))
        {
            if self.is_new(replica, XxHash3_64::oneshot(line)) {
                text.extend_from_slice(line);
            }
            lines.discard(line.len());
        }
        self.replicas[replica] = lines;
        text
    }

    pub fn take_freed(&mut self, replica: usize) -> usize {
        self.replicas[replica].take_freed()
    }

    fn is_new(&mut self, replica: usize, digest: u64) -> bool {
        if self.newer.len() == REMEMBERED {
            self.older = std::mem::take(&mut self.newer);
        }
        let line = self
            .newer
            .entry(digest)
            .or_insert_with(|| self.older.remove(&digest).unwrap_or_default());
        line.printed[replica] += 1;
        let is_new = line.printed[replica] > line.shown;
        line.shown += u64::from(is_new);
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_lines_appear_once_and_a_backtrace_hides_none() {
        let mut echo = Echo::new(3);
        assert_eq!(echo.push(0, b"a\nfault\na\n"), b"a\nfault\na\n");
        assert_eq!(echo.push(1, b"a\na\na\nd"), b"a\n");
        assert_eq!(echo.push(1, b""), b"d");
        echo.restart();
        assert_eq!(echo.push(1, b"a\nb\n"), b"b\n");
    }
}
