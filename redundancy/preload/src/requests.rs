//! Operations that have been started, under the handles that the program holds.
//!
//! A handle is a real persistent request that is never started, so that it converts to Fortran.

use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::rc::Rc;

use redundancy::raw::{Message, Node, Sent, Ticket};

use crate::c::*;
use crate::collectives::Collective;
use crate::communicators::Communicator;
use crate::datatype::Elements;
use crate::entry::{Misuse, Outcome};
use crate::errors::describe_error;
use crate::job::Job;
use crate::point_to_point::Plan;

/// What a status tells.
#[derive(Clone, Copy)]
pub struct Receipt {
    source: Int,
    tag: Int,
    bytes: usize,
    is_cancelled: bool,
    pub outcome: Outcome,
}

impl Receipt {
    pub fn empty() -> Self {
        // SAFETY: constants.
        let (source, tag) = unsafe { (ffi::RSMPI_ANY_SOURCE, ffi::RSMPI_ANY_TAG) };
        Self { source, tag, bytes: 0, is_cancelled: false, outcome: Ok(()) }
    }

    pub unsafe fn from_no_one() -> Self {
        Self { source: ffi::RSMPI_PROC_NULL, ..Self::empty() }
    }

    pub fn of(message: &Message, communicator: &Communicator) -> Self {
        let source = communicator.group.rank_of(message.source).expect("a member") as Int;
        Self { source, tag: message.envelope().tag, bytes: message.len(), ..Self::empty() }
    }

    /// Fills in `status`, unless the program ignores it, and returns how the operation ended.
    pub unsafe fn write(self, status: *mut Status) -> Outcome {
        if status != ffi::RSMPI_STATUS_IGNORE {
            ((*status).MPI_SOURCE, (*status).MPI_TAG) = (self.source, self.tag);
            require!(MPI_Status_set_elements_x(status, ffi::RSMPI_UINT8_T, self.bytes as _));
            require!(MPI_Status_set_cancelled(status, self.is_cancelled.into()));
        }
        self.outcome
    }
}

pub enum Activity {
    Sending(Sent),
    Receiving(Ticket, Elements, Rc<Communicator>),
    Collective(Collective),
    Done(Receipt),
}

impl Activity {
    /// Whether it would complete at once in this replica. The program must not learn that from it.
    pub fn is_ready(&self, node: &Node) -> bool {
        match self {
            Self::Sending(sent) => node.is_sent(*sent),
            Self::Receiving(ticket, ..) => node.matched(*ticket).is_some(),
            Self::Collective(collective) => collective.is_ready(node),
            Self::Done(_) => true,
        }
    }

    pub unsafe fn complete(self, node: &mut Node) -> Receipt {
        match self {
            Self::Sending(sent) => {
                node.wait_until(|node| node.is_sent(sent));
                Receipt::empty()
            }
            Self::Receiving(ticket, into, communicator) => {
                let message = node.take(ticket);
                Receipt { outcome: into.unpack(&message), ..Receipt::of(&message, &communicator) }
            }
            Self::Collective(collective) => {
                Receipt { outcome: collective.finish(node), ..Receipt::empty() }
            }
            Self::Done(receipt) => receipt,
        }
    }
}

pub struct Entry {
    handle: Request,
    /// None while a persistent request is inactive.
    pub activity: Option<Activity>,
    /// What a persistent request starts.
    plan: Option<Plan>,
}

#[derive(Default)]
pub struct Requests {
    entries: BTreeMap<usize, Entry>,
    spare_handles: Vec<Request>,
    /// Receives that the program has freed, and whose messages it still expects in its buffers.
    freed: Vec<Activity>,
    /// Those that a matching probe has taken, by the program's handles.
    pub probed: BTreeMap<usize, (Ticket, Rc<Communicator>)>,
}

impl Requests {
    pub unsafe fn add(&mut self, activity: Option<Activity>, plan: Option<Plan>) -> Request {
        let handle = self.spare_handles.pop().unwrap_or_else(|| {
            let (mut new, byte) = (ffi::RSMPI_REQUEST_NULL, ffi::RSMPI_UINT8_T);
            require!(MPI_Recv_init(null_mut(), 0, byte, 0, 0, ffi::RSMPI_COMM_SELF, &mut new));
            new
        });
        self.entries.insert(handle.0 as usize, Entry { handle, activity, plan });
        handle
    }

    /// None if the request is null or inactive.
    pub fn activity(&self, handle: Request) -> Option<&Activity> {
        self.entries.get(&(handle.0 as usize))?.activity.as_ref()
    }

    pub fn entry(&mut self, handle: Request) -> Outcome<&mut Entry> {
        self.entries.get_mut(&(handle.0 as usize)).ok_or(Misuse(ffi::MPI_ERR_REQUEST))
    }

    unsafe fn free(&mut self, handle: &mut Request) {
        let entry = self.entries.remove(&(handle.0 as usize));
        let activity = entry.and_then(|entry| entry.activity);
        self.freed.extend(activity.filter(|activity| matches!(activity, Activity::Receiving(..))));
        self.spare_handles.push(std::mem::replace(handle, ffi::RSMPI_REQUEST_NULL));
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        let held = self.entries.values().map(|entry| entry.handle);
        for mut handle in held.chain(self.spare_handles.iter().copied()) {
            // SAFETY: each was made here, and is inactive.
            unsafe { require!(MPI_Request_free(&mut handle)) };
        }
    }
}

impl Job {
    /// Stops the job unless `handle` is null or a request of the interposer. Any other is invalid, or
    /// comes from a call that has bypassed replication.
    pub unsafe fn require_known_request(&mut self, handle: Request) {
        if handle != ffi::RSMPI_REQUEST_NULL && self.requests.entry(handle).is_err() {
            let message = format!(
                "rank {} waits for or tests a request that no replicated call has created, or that \
                 has been freed",
                self.node.rank()
            );
            self.abort(2, &message);
        }
    }

    /// Waits for a request, and frees it unless it is persistent.
    pub unsafe fn complete(&mut self, handle: &mut Request) -> Receipt {
        self.require_known_request(*handle);
        let Ok(entry) = self.requests.entry(*handle) else { return Receipt::empty() };
        let activity = entry.activity.take();
        if entry.plan.is_none() {
            self.requests.free(handle);
        }
        let communicator = match &activity {
            Some(Activity::Receiving(.., communicator)) => Some(communicator.clone()),
            _ => None,
        };
        let receipt =
            activity.map_or(Receipt::empty(), |activity| activity.complete(&mut self.node));
        if let Some(communicator) = communicator.filter(|_| receipt.outcome.is_err()) {
            self.concern(&communicator);
        }
        receipt
    }

    pub unsafe fn deliver_freed_receives(&mut self) {
        while let Some(index) =
            self.requests.freed.iter().position(|receive| receive.is_ready(&self.node))
        {
            // No call can return this error, so the standard makes it fatal.
            if let Err(Misuse(code)) =
                self.requests.freed.remove(index).complete(&mut self.node).outcome
            {
                let (rank, text) = (self.node.rank(), describe_error(code as Int));
                self.abort(1, &format!("a receive after MPI_Request_free on rank {rank}: {text}"));
            }
        }
    }

    unsafe fn start_persistent(&mut self, handle: Request) -> Outcome {
        let entry = self.requests.entry(handle)?;
        let plan = entry.plan.as_ref().filter(|_| entry.activity.is_none());
        entry.activity = Some(plan.ok_or(Misuse(ffi::MPI_ERR_REQUEST))?.start(&mut self.node));
        Ok(())
    }
}

interpose!(
    fn MPI_Start(job: &mut Job, request: *mut Request) {
        job.start_persistent(*request)?;
    }

    fn MPI_Startall(job: &mut Job, count: Int, requests: *mut Request) {
        let requests = array(requests, count.max(0) as usize);
        requests.iter().try_for_each(|&request| job.start_persistent(request))?;
    }

    fn MPI_Request_free(job: &mut Job, request: *mut Request) {
        // The standard forbids it for a collective, whose result would never be delivered here.
        if let Some(Activity::Collective(_)) = job.requests.entry(*request)?.activity {
            return Err(Misuse(ffi::MPI_ERR_REQUEST));
        }
        job.requests.free(&mut *request);
    }

    /// A send is on its way from the start, and is never cancelled.
    fn MPI_Cancel(job: &mut Job, request: *mut Request) {
        let activity = &mut job.requests.entry(*request)?.activity;
        if matches!(activity, Some(Activity::Receiving(ticket, ..)) if job.node.cancel(*ticket)) {
            *activity = Some(Activity::Done(Receipt { is_cancelled: true, ..Receipt::empty() }));
        }
    }
);
