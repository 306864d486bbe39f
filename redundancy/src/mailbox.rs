//! Matching verified messages with receives, by MPI's rules and alike in all replicas.
//!
//! Only the leader matches a receive from any source. It tells the others the source that it took,
//! which makes theirs an ordinary receive. Until then, it holds back every message that it could take.

use std::collections::{BTreeMap, VecDeque};

use crate::Message;

/// Which messages a receive takes. `None` is a wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    /// The communicator.
    pub context: u32,
    /// The sender's rank in the world.
    pub source: Option<usize>,
    /// The program's tag.
    pub tag: Option<i32>,
}

impl Pattern {
    fn accepts(&self, message: &Message) -> bool {
        let envelope = message.envelope();
        self.source.is_none_or(|source| source == message.source)
            && self.context == envelope.context
            && self.tag.is_none_or(|tag| tag == envelope.tag)
    }
}

/// A posted receive. Replicas post in the same order, so it has the same number in each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub(crate) u64);

#[derive(Debug, Default)]
pub(crate) struct Mailbox {
    leads: bool,
    tickets: u64,
    /// Not matched yet, oldest first.
    posted: VecDeque<(Ticket, Pattern)>,
    matched: BTreeMap<Ticket, (Pattern, Message)>,
    unexpected: VecDeque<Message>,
    pub unexpected_bytes: usize,
    /// How many posted receives are from any source.
    wildcards: usize,
    /// The leader's sources for receives that this replica has yet to post.
    foretold: BTreeMap<Ticket, usize>,
    /// The sources that this replica has chosen, for the others to hear of.
    pub choices: Vec<(Ticket, usize)>,
    /// Source and stamp of the synchronous messages that have been matched, likewise.
    pub synchronized: Vec<(usize, u64)>,
}

impl Mailbox {
    pub fn post(&mut self, mut pattern: Pattern) -> Ticket {
        let ticket = Ticket(self.tickets);
        self.tickets += 1;
        pattern.source = pattern.source.or(self.foretold.remove(&ticket));
        self.wildcards += usize::from(pattern.source.is_none());
        self.posted.push_back((ticket, pattern));
        self.match_from(self.posted.len() - 1);
        ticket
    }

    pub fn arrive(&mut self, message: Message) {
        self.unexpected_bytes += message.packet().len();
        let taker = self.posted.iter().position(|(_, pattern)| pattern.accepts(&message));
        match taker {
            Some(index) if self.leads || self.wildcards == 0 => self.pair(index, message),
            _ => {
                self.unexpected.push_back(message);
                taker.inspect(|&index| self.match_from(index));
            }
        }
    }

    /// Takes the leader's word on the source of a receive.
    pub fn resolve(&mut self, ticket: Ticket, source: usize) {
        if let Ok(index) = self.posted.binary_search_by_key(&ticket, |posted| posted.0) {
            self.posted[index].1.source = Some(source);
            self.wildcards -= 1;
            self.match_from(index);
        } else if ticket.0 >= self.tickets {
            self.foretold.insert(ticket, source);
        }
    }

    /// From now on, chooses sources itself.
    pub fn lead(&mut self) {
        if !std::mem::replace(&mut self.leads, true) {
            self.match_from(0);
        }
    }

    pub fn awaits_choice(&self) -> bool {
        !self.leads && self.wildcards > 0
    }

    pub fn matched(&self, ticket: Ticket) -> Option<&Message> {
        self.matched.get(&ticket).map(|(_, message)| message)
    }

    pub fn take(&mut self, ticket: Ticket) -> Option<Message> {
        self.matched.remove(&ticket).map(|(_, message)| message)
    }

    /// The message that a receive with `pattern` would take now.
    pub fn peek(&self, pattern: &Pattern) -> Option<&Message> {
        self.find(pattern, self.posted.len()).map(|place| &self.unexpected[place])
    }

    /// Withdraws a receive. This replica may have matched it sooner than the leader did, so it and
    /// all later receives give their messages back, and are matched afresh.
    pub fn cancel(&mut self, ticket: Ticket) {
        for (ticket, (pattern, message)) in self.matched.split_off(&ticket) {
            self.posted.push_back((ticket, Pattern { source: Some(message.source), ..pattern }));
            let is_later =
                |other: &Message| other.source == message.source && other.stamp() > message.stamp();
            let place = self.unexpected.iter().position(is_later);
            self.unexpected_bytes += message.packet().len();
            self.unexpected.insert(place.unwrap_or(self.unexpected.len()), message);
        }
        self.posted.retain(|posted| posted.0 != ticket);
        self.posted.make_contiguous().sort_by_key(|posted| posted.0);
        self.wildcards = self.posted.iter().filter(|posted| posted.1.source.is_none()).count();
        self.match_from(0);
    }

    /// Matches what can be matched of the posted receives from `index` on.
    fn match_from(&mut self, mut index: usize) {
        while let Some((_, pattern)) = self.posted.get(index) {
            let may_match = self.leads || pattern.source.is_some();
            let place = may_match.then(|| self.find(pattern, index)).flatten();
            match place.and_then(|place| self.unexpected.remove(place)) {
                Some(message) => self.pair(index, message),
                None => index += 1,
            }
        }
    }

    /// The oldest message that fits `pattern`, unless one of the `earlier` receives could take it.
    fn find(&self, pattern: &Pattern, earlier: usize) -> Option<usize> {
        let place = self.unexpected.iter().position(|message| pattern.accepts(message))?;
        let mut rivals = self.posted.range(..earlier);
        rivals.all(|(_, rival)| !rival.accepts(&self.unexpected[place])).then_some(place)
    }

    fn pair(&mut self, index: usize, message: Message) {
        let (ticket, pattern) = self.posted.remove(index).expect("a posted receive");
        self.unexpected_bytes -= message.packet().len();
        if pattern.source.is_none() {
            self.wildcards -= 1;
            self.choices.push((ticket, message.source));
        }
        if message.envelope().synchronous == 1 {
            self.synchronized.push((message.source, message.stamp()));
        }
        self.matched.insert(ticket, (pattern, message));
    }
}
