//! Safe calls of the real MPI, on a communicator of our own. None waits, once the job has started.

use std::ffi::c_int;
use std::ptr::null_mut;

use mpi::ffi::{self, MPI_Comm, MPI_Request};

use super::Api;
use crate::Process;
use crate::packet::{Buffer, Packet};

/// The bytes of a host's name that are kept.
const NAME: usize = 64;

pub(super) struct Wire {
    api: Api,
    comm: MPI_Comm,
}

/// A request with the memory that MPI may touch until it completes. If it never does, that is leaked.
pub(super) struct Transfer {
    request: MPI_Request,
    packet: Option<Packet>,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Active,
    Done,
    Failed,
}

// SAFETY: handles belong to no thread, and MPI is initialised for calls from any one at a time.
unsafe impl Send for Wire {}
// SAFETY: likewise.
unsafe impl Send for Transfer {}

impl Transfer {
    fn new(packet: Option<Packet>, start: impl FnOnce(&mut MPI_Request) -> c_int) -> Self {
        // SAFETY: a constant.
        let mut request = unsafe { ffi::RSMPI_REQUEST_NULL };
        let state = if start(&mut request) == 0 { State::Active } else { State::Failed };
        Self { request, packet, state }
    }

    pub fn is_done(&self) -> bool {
        self.state == State::Done
    }

    pub fn has_failed(&self) -> bool {
        self.state == State::Failed
    }

    pub fn len(&self) -> usize {
        self.packet.as_ref().map_or(0, |packet| packet.packet().len())
    }

    /// The packet, if the transfer is done.
    pub fn into_packet(mut self) -> Option<Packet> {
        self.packet.take_if(|_| self.state == State::Done)
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        if !self.is_done() {
            std::mem::forget(self.packet.take());
        }
    }
}

/// Panics unless `code` is `MPI_SUCCESS`, for a `function` without which the transport cannot continue.
fn require_success(function: &str, code: c_int) {
    assert!(code == 0, "{function} failed with error code {code}");
}

/// `MPI_Improbe` has returned an error.
pub(super) struct ProbeError;

impl Wire {
    /// Initialises MPI, and tells whether it provides the thread `level`.
    pub fn open(api: Api, level: c_int) -> (Self, bool) {
        // SAFETY: MPI allows null arguments here, and aborts if it was initialised before. Every
        // other pointer is to a local of the right type.
        unsafe {
            let (mut provided, mut comm) = (0, ffi::RSMPI_COMM_NULL);
            require_success(
                "MPI_Init_thread",
                (api.init_thread)(null_mut(), null_mut(), level, &mut provided),
            );
            require_success("MPI_Comm_dup", (api.comm_dup)(ffi::RSMPI_COMM_WORLD, &mut comm));
            (Self { api, comm }, provided >= level)
        }
    }

    /// This process's number, and the host of each.
    pub fn meet(&self, host: &str) -> (Process, Vec<String>) {
        let (mut rank, mut size, mut own) = (0, 0, [0_u8; NAME]);
        own.iter_mut().zip(host.bytes()).for_each(|(place, byte)| *place = byte);
        // SAFETY: the pointers are to locals, and `all` has a name's room for each process.
        let all = unsafe {
            require_success("MPI_Comm_rank", (self.api.comm_rank)(self.comm, &mut rank));
            require_success("MPI_Comm_size", (self.api.comm_size)(self.comm, &mut size));
            let (mut all, byte) = (vec![[0_u8; NAME]; size as usize], ffi::RSMPI_UINT8_T);
            let (from, into, count) = (own.as_ptr().cast(), all.as_mut_ptr().cast(), NAME as c_int);
            require_success(
                "MPI_Allgather",
                (self.api.all_gather)(from, count, byte, into, count, byte, self.comm),
            );
            all
        };
        let name = |name: &[u8; NAME]| String::from_utf8_lossy(name).trim_end_matches('\0').into();
        (rank as Process, all.iter().map(name).collect())
    }

    /// From now on a failed transfer is no reason to abort: its peer may have died.
    pub fn tolerate_failures(&self) {
        // SAFETY: valid handles.
        unsafe {
            require_success(
                "MPI_Comm_set_errhandler",
                (self.api.set_errhandler)(self.comm, ffi::RSMPI_ERRORS_RETURN),
            )
        };
    }

    /// A `synchronous` send is done only once its receiver has taken it.
    pub fn send(&self, to: Process, packet: Packet, synchronous: bool) -> Transfer {
        let start = if synchronous { self.api.start_synchronous_send } else { self.api.start_send };
        let (bytes, count) = (packet.packet().as_ptr().cast(), packet.packet().len() as c_int);
        // SAFETY: the transfer keeps the bytes alive, and a shared packet is never written.
        Transfer::new(Some(packet), |request| unsafe {
            start(bytes, count, ffi::RSMPI_UINT8_T, to as c_int, 0, self.comm, request)
        })
    }

    /// Starts to receive a packet, if one has been announced.
    pub fn accept(&self) -> Result<Option<(Process, Transfer)>, ProbeError> {
        // SAFETY: a status is plain numbers. The buffer is as long as the message, and the transfer
        // keeps it alive and unread until it is done.
        unsafe {
            let (mut found, mut count, mut message) = (0, 0, ffi::RSMPI_MESSAGE_NULL);
            let (mut status, byte) = (std::mem::zeroed::<ffi::MPI_Status>(), ffi::RSMPI_UINT8_T);
            let code = (self.api.probe)(
                ffi::RSMPI_ANY_SOURCE,
                0,
                self.comm,
                &mut found,
                &mut message,
                &mut status,
            );
            if code != 0 {
                return Err(ProbeError);
            }
            if found == 0 {
                return Ok(None);
            }
            require_success("MPI_Get_count", (self.api.get_count)(&status, byte, &mut count));
            let mut buffer = Buffer::for_packet(count as usize);
            let bytes = buffer.packet_mut().as_mut_ptr().cast();
            let start = |request: &mut _| {
                (self.api.start_receive)(bytes, count, byte, &mut message, request)
            };
            Ok(Some((status.MPI_SOURCE as Process, Transfer::new(Some(buffer.into()), start))))
        }
    }

    pub fn start_barrier(&self) -> Transfer {
        // SAFETY: a valid handle, and no memory.
        Transfer::new(None, |request| unsafe { (self.api.start_barrier)(self.comm, request) })
    }

    /// Moves a transfer along, and returns whether it is done.
    pub fn test(&self, transfer: &mut Transfer) -> bool {
        if transfer.state == State::Active {
            let mut is_done = 0;
            // SAFETY: the request is active.
            let code = unsafe {
                (self.api.test)(&mut transfer.request, &mut is_done, ffi::RSMPI_STATUS_IGNORE)
            };
            transfer.state = match (code, is_done) {
                (0, 0) => State::Active,
                (0, _) => State::Done,
                _ => State::Failed,
            };
        }
        transfer.is_done()
    }

    pub fn finalize(&self) {
        // SAFETY: no arguments. MPI reports any later call as an error.
        unsafe { require_success("MPI_Finalize", (self.api.finalize)()) };
    }

    pub fn abort(&self, code: i32) -> ! {
        // SAFETY: a valid handle.
        unsafe { (self.api.abort)(ffi::RSMPI_COMM_WORLD, code) };
        // `MPI_Abort` returns only if it has failed.
        std::process::exit(code)
    }
}
