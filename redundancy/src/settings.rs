//! How a job is replicated, and how its processes learn that.

use std::str::FromStr;
use std::time::Duration;

use crate::supervision::{ALL_TO_ALL, DEADLINE, FLIPS, LOG, ONLY, REPLICAS};
use crate::{Error, Layout};

/// The choices that all processes of a job share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// Whether every replica sends whole messages to every replica, in place of a copy and a digest.
    pub all_to_all: bool,
    /// How long a replica may hold up others without answering.
    pub deadline: Duration,
    /// The bytes in a sender's logs at which it waits for receivers.
    pub log_bytes: usize,
    /// Faults to inject.
    pub flips: Vec<Flip>,
}

impl Default for Settings {
    fn default() -> Self {
        let deadline = Duration::from_secs(60);
        Self { all_to_all: false, deadline, log_bytes: 256 << 20, flips: Vec::new() }
    }
}

impl Settings {
    /// The settings in the [launcher's variables](crate::supervision), and the layout that they give
    /// to `processes`.
    ///
    /// # Errors
    /// If a variable is malformed, or the processes do not fit the replicas.
    pub(crate) fn from_env(processes: usize) -> Result<(Self, Layout), Error> {
        let only: Option<String> = variable(ONLY)?;
        let layout = Layout::filling(processes, variable(REPLICAS)?.unwrap_or(1), only.as_deref())?;
        let all_to_all = variable::<u8>(ALL_TO_ALL)?.is_some_and(|wish| wish > 0);
        let mut settings = Self { all_to_all, ..Self::default() };
        if let Some(seconds) = variable::<f64>(DEADLINE)? {
            if !(0.1..=1e7).contains(&seconds) {
                let problem = format!("a deadline of {seconds} s is not from 0.1 s to 1e7 s");
                return Err(Error::Refused(problem));
            }
            settings.deadline = Duration::from_secs_f64(seconds);
        }
        if let Some(mebibytes) = variable::<u32>(LOG)? {
            settings.log_bytes = (mebibytes as usize) << 20;
        }
        for flip in variable::<String>(FLIPS)?.iter().flat_map(|flips| flips.split(';')) {
            settings.flips.push(flip.parse::<Flip>()?.within(&layout)?);
        }
        Ok((settings, layout))
    }
}

fn variable<V: FromStr>(name: &str) -> Result<Option<V>, Error> {
    let Some(text) = std::env::var(name).ok().filter(|text| !text.trim().is_empty()) else {
        return Ok(None);
    };
    let malformed = |_| Error::Refused(format!("{name} is `{text}`, which is not a valid number"));
    text.trim().parse().map(Some).map_err(malformed)
}

/// A bit to flip in a message, before the protocol sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flip {
    /// The sender.
    pub rank: usize,
    /// Which of its replicas.
    pub replica: usize,
    /// How many messages that hold bytes it sends before this one.
    pub message: u64,
    /// Which bit, modulo the message's length.
    pub bit: u64,
}

impl Flip {
    /// The same flip, if its process is in `layout`.
    ///
    /// # Errors
    /// If it is not.
    pub fn within(self, layout: &Layout) -> Result<Self, Error> {
        let Self { rank, replica, .. } = self;
        let exists = rank < layout.ranks() && replica < layout.replicas(rank);
        let absent = || Error::Refused(format!("there is no replica {replica} of rank {rank}"));
        exists.then_some(self).ok_or_else(absent)
    }
}

/// As in `rank=1,replica=0,message=20,bit=5`. What is left out is 0.
impl FromStr for Flip {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let set = |mut flip: Self, pair: &str| {
            let (key, value) = pair.split_once('=')?;
            match key.trim() {
                "rank" => flip.rank = value.trim().parse().ok()?,
                "replica" => flip.replica = value.trim().parse().ok()?,
                "message" => flip.message = value.trim().parse().ok()?,
                "bit" => flip.bit = value.trim().parse().ok()?,
                _ => return None,
            }
            Some(flip)
        };
        text.split(',').try_fold(Self::default(), set).ok_or_else(|| {
            Error::Refused(format!("`{text}` is not like `rank=1,replica=0,message=20,bit=5`"))
        })
    }
}
