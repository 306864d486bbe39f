//! Some ranks with a context of their own, and their collectives, on bytes.
//!
//! All go over verified messages, since MPI's own would hang on a dead process. A program's replicas
//! must send in one order, so a collective that does not block sends everything when it starts.

use std::sync::Arc;

use crate::mailbox::{Pattern, Ticket};
use crate::node::{Node, Sent};
use crate::packet::{Buffer, Envelope};

/// The world has contexts 0 and 1, and each rank by itself 2 and 3.
pub(crate) const FIRST_FREE_CONTEXT: u32 = 4;

/// Overwrites the right operand of a reduction with its combination with the left.
pub type Fold<'a> = &'a mut dyn FnMut(&[u8], &mut Buffer);

/// The ranks of a communicator.
#[derive(Clone, Debug)]
pub struct Group {
    /// That of the program's messages. Collectives use the next.
    context: u32,
    /// The rank in the world of each.
    members: Arc<[usize]>,
    /// The ranks, in the order of their ranks in the world.
    by_member: Arc<[usize]>,
    rank: usize,
}

/// A round of messages that has been started.
#[derive(Debug, Default)]
pub struct Exchange {
    sends: Vec<Sent>,
    /// `None` stands for this rank's own part.
    receives: Vec<Option<Ticket>>,
    own: Option<Buffer>,
}

impl Exchange {
    /// Whether [`finish`](Self::finish) would not wait.
    pub fn is_done(&self, node: &Node) -> bool {
        self.receives.iter().flatten().all(|&ticket| node.matched(ticket).is_some())
            && self.sends.iter().all(|&sent| node.is_sent(sent))
    }

    /// Waits, and gives `take` each part with its place among the sources.
    pub fn finish(mut self, node: &mut Node, mut take: impl FnMut(usize, Buffer)) {
        for (place, receive) in self.receives.into_iter().enumerate() {
            let part = receive.map(|ticket| node.take(ticket).into_buffer());
            take(place, part.or_else(|| self.own.take()).expect("a part for itself"));
        }
        self.sends.into_iter().for_each(|sent| node.wait_until(|node| node.is_sent(sent)));
    }

    /// The same, with the parts in a list.
    pub fn collect(self, node: &mut Node) -> Vec<Buffer> {
        let mut parts = Vec::with_capacity(self.receives.len());
        self.finish(node, |_, part| parts.push(part));
        parts
    }
}

impl Group {
    /// All ranks.
    pub fn world(node: &Node) -> Self {
        Self::new(node, 0, (0..node.layout().ranks()).collect())
    }

    /// This rank by itself.
    pub fn alone(node: &Node) -> Self {
        Self::new(node, 2, vec![node.rank()])
    }

    fn new(node: &Node, context: u32, members: Vec<usize>) -> Self {
        let mut by_member: Vec<_> = (0..members.len()).collect();
        by_member.sort_by_key(|&rank| members[rank]);
        let group = Self { context, members: members.into(), by_member: by_member.into(), rank: 0 };
        Self { rank: group.rank_of(node.rank()).expect("a member"), ..group }
    }

    /// This process's rank in it.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of its ranks.
    pub fn size(&self) -> usize {
        self.members.len()
    }

    /// The rank in the world of each of its ranks.
    pub fn members(&self) -> &[usize] {
        &self.members
    }

    /// The rank in it of a rank of the world.
    pub fn rank_of(&self, member: usize) -> Option<usize> {
        let place = self.by_member.binary_search_by_key(&member, |&rank| self.members[rank]);
        place.ok().map(|place| self.by_member[place])
    }

    /// Sends a message of the program.
    pub fn send(
        &self,
        node: &mut Node,
        to: usize,
        tag: i32,
        synchronous: bool,
        bytes: Buffer,
    ) -> Sent {
        let envelope = Envelope { context: self.context, tag, synchronous: synchronous.into() };
        node.send(self.members[to], envelope, bytes)
    }

    /// What a receive of the program takes.
    pub fn pattern(&self, source: Option<usize>, tag: Option<i32>) -> Pattern {
        Pattern { context: self.context, source: source.map(|rank| self.members[rank]), tag }
    }

    /// Starts a round in which this rank sends each part to its rank, and hears from `sources`.
    pub fn exchange(
        &self,
        node: &mut Node,
        parts: impl IntoIterator<Item = (usize, Buffer)>,
        sources: impl IntoIterator<Item = usize>,
    ) -> Exchange {
        let mut post = |from| (from != self.rank).then(|| self.post_part(node, from));
        let receives = sources.into_iter().map(&mut post).collect();
        let mut exchange = Exchange { receives, ..Exchange::default() };
        for (to, part) in parts {
            if to == self.rank {
                exchange.own = Some(part);
            } else {
                exchange.sends.push(self.send_part(node, to, part));
            }
        }
        exchange
    }

    /// Gives every rank the bytes of the `root`, which alone has any, down a binomial tree.
    pub fn broadcast(&self, node: &mut Node, root: usize, bytes: Option<Buffer>) -> Buffer {
        let size = self.size();
        let (place, rank_at) = ((self.rank + size - root) % size, |place| (place + root) % size);
        let span = if place == 0 { size.next_power_of_two() } else { 1 << place.trailing_zeros() };
        let bytes = match place {
            0 => bytes.expect("the root's bytes"),
            _ => self.receive_part(node, rank_at(place - span)),
        };
        let children = (0..span.ilog2()).rev().map(|level| place + (1 << level));
        let copies =
            children.filter(|&child| child < size).map(|child| (rank_at(child), bytes.clone()));
        self.exchange(node, copies, []).collect(node);
        bytes
    }

    /// Folds the bytes of all ranks for the `root`, in the order of [`Self::fold_all`].
    pub fn reduce(
        &self,
        node: &mut Node,
        root: usize,
        bytes: Buffer,
        fold: Fold,
    ) -> Option<Buffer> {
        let (mut sum, mut span) = (bytes, 1);
        while self.rank & span == 0 && span < self.size() {
            if self.rank + span < self.size() {
                let mut right = self.receive_part(node, self.rank + span);
                fold(&sum, &mut right);
                sum = right;
            }
            span *= 2;
        }
        let to = if self.rank == 0 { root } else { self.rank - span };
        self.exchange(node, [(to, sum)], (self.rank == root).then_some(0)).collect(node).pop()
    }

    /// The same for every rank.
    pub fn all_reduce(&self, node: &mut Node, bytes: Buffer, fold: Fold) -> Buffer {
        let sum = self.reduce(node, 0, bytes, fold);
        self.broadcast(node, 0, sum)
    }

    /// Folds the parts of all ranks in one place: neighbours, then neighbouring pairs, and so on.
    pub fn fold_all(mut parts: Vec<Buffer>, fold: Fold) -> Option<Buffer> {
        if parts.len() <= 1 {
            return parts.pop();
        }
        let right = parts.split_off(parts.len().next_power_of_two() / 2);
        let (left, mut right) = (Self::fold_all(parts, fold)?, Self::fold_all(right, fold)?);
        fold(&left, &mut right);
        Some(right)
    }

    /// The fold of the bytes of all lower ranks, if there are any.
    pub fn exclusive_scan(&self, node: &mut Node, bytes: Buffer, fold: Fold) -> Option<Buffer> {
        let (mut inclusive, mut exclusive, mut span) = (bytes, None::<Buffer>, 1);
        while span < self.size() {
            let onward =
                (self.rank + span < self.size()).then(|| (self.rank + span, inclusive.clone()));
            let exchange = self.exchange(node, onward, self.rank.checked_sub(span));
            if let Some(lower) = exchange.collect(node).pop() {
                fold(&lower, &mut inclusive);
                match &mut exclusive {
                    Some(exclusive) => fold(&lower, exclusive),
                    None => exclusive = Some(lower),
                }
            }
            span *= 2;
        }
        exclusive
    }

    /// The bytes of all ranks, one after the other.
    pub fn all_gather(&self, node: &mut Node, bytes: Buffer) -> Buffer {
        self.all_reduce(node, bytes, &mut |left, right| {
            let mut both = Buffer::new(left.len() + right.len());
            both[..left.len()].copy_from_slice(left);
            both[left.len()..].copy_from_slice(right);
            *right = both;
        })
    }

    /// Waits until all ranks have come here.
    pub fn barrier(&self, node: &mut Node) {
        self.all_gather(node, Buffer::new(0));
    }

    /// Makes a group of the ranks that have this one's `colour`, in the order of their `key`.
    pub fn split(&self, node: &mut Node, colour: Option<u64>, key: i64) -> Option<Self> {
        let wish =
            [colour.is_some().into(), colour.unwrap_or(0) as i64, key, node.free_context.into()];
        let wishes = self.all_gather(node, bytemuck::bytes_of(&wish).into());
        let wishes: &[[i64; 4]] = bytemuck::cast_slice(&wishes);
        let context = wishes.iter().map(|wish| wish[3] as u32).max().unwrap_or_default();
        node.free_context = context.wrapping_add(2);
        // After a mismatch, not even its own wish may have come back whole.
        let is_member = |&rank: &usize| rank == self.rank || wishes[rank][..2] == wish[..2];
        let mut ranks: Vec<_> = (0..self.size()).filter(is_member).collect();
        ranks.sort_by_key(|&rank| wishes[rank][2]);
        let members = ranks.into_iter().map(|rank| self.members[rank]).collect();
        colour.map(|_| Self::new(node, context, members))
    }

    /// The same context among only some `members` of the world, for them to make a group in.
    pub fn among(&self, node: &Node, members: Vec<usize>) -> Self {
        Self::new(node, self.context, members)
    }

    /// What most replicas of this rank hold in place of `bytes`: a message to itself.
    pub(crate) fn vote(&self, node: &mut Node, bytes: Buffer) -> crate::Message {
        let (ticket, sent) =
            (self.post_part(node, self.rank), self.send_part(node, self.rank, bytes));
        node.wait_until(|node| node.is_sent(sent));
        node.take(ticket)
    }

    pub(crate) fn is_collective(envelope: Envelope) -> bool {
        envelope.context % 2 == 1
    }

    fn send_part(&self, node: &mut Node, to: usize, part: Buffer) -> Sent {
        let envelope = Envelope { context: self.context + 1, ..Envelope::default() };
        node.send(self.members[to], envelope, part)
    }

    fn post_part(&self, node: &mut Node, from: usize) -> Ticket {
        node.post(Pattern { context: self.context + 1, ..self.pattern(Some(from), None) })
    }

    fn receive_part(&self, node: &mut Node, from: usize) -> Buffer {
        let ticket = self.post_part(node, from);
        node.take(ticket).into_buffer()
    }
}
