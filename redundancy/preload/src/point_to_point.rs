//! Sends, receives and probes.

use std::ptr::{null, null_mut};
use std::rc::Rc;

use redundancy::raw::{Node, Pattern};

use crate::c::ffi::MPI_Message;
use crate::c::*;
use crate::communicators::Communicator;
use crate::datatype::Elements;
use crate::entry::{Misuse, Outcome};
use crate::job::Job;
use crate::requests::{Activity, Receipt};

/// When a send is done. Every message is copied into the log, so a ready send is a standard one.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Standard,
    Buffered,
    Synchronous,
}

/// A send or a receive with checked arguments, which can be started any number of times.
pub enum Plan {
    Send {
        from: Elements,
        communicator: Rc<Communicator>,
        to: usize,
        tag: Int,
        mode: Mode,
    },
    Receive {
        into: Elements,
        communicator: Rc<Communicator>,
        pattern: Pattern,
    },
    /// With `MPI_PROC_NULL`.
    Nothing,
}

impl Plan {
    pub unsafe fn start(&self, node: &mut Node) -> Activity {
        match self {
            Self::Send { from, communicator, to, tag, mode } => {
                let is_synchronous = *mode == Mode::Synchronous;
                // A program need not wait for its sends, so this is where a full log slows it.
                node.wait_until(Node::has_room);
                let sent = communicator.group.send(node, *to, *tag, is_synchronous, from.pack());
                if *mode == Mode::Buffered {
                    Activity::Done(Receipt::empty())
                } else {
                    Activity::Sending(sent)
                }
            }
            Self::Receive { into, communicator, pattern } => {
                Activity::Receiving(node.post(*pattern), into.clone(), communicator.clone())
            }
            Self::Nothing => Activity::Done(Receipt::from_no_one()),
        }
    }
}

/// The rank, tag and communicator of a call.
type Address = (Int, Int, Comm);

fn check_tag(tag: Int) -> Outcome<Int> {
    if tag < 0 { Err(Misuse(ffi::MPI_ERR_TAG)) } else { Ok(tag) }
}

impl Job {
    unsafe fn plan_send(
        &mut self,
        data: (In, Int, Type),
        (to, tag, comm): Address,
        mode: Mode,
    ) -> Outcome<Plan> {
        let communicator = self.communicator(comm)?;
        if to == ffi::RSMPI_PROC_NULL {
            return Ok(Plan::Nothing);
        }
        let (to, tag) = (communicator.check_rank(to)?, check_tag(tag)?);
        Ok(Plan::Send { from: self.elements(data.0, data.1, data.2)?, communicator, to, tag, mode })
    }

    unsafe fn plan_receive(&mut self, data: (Out, Int, Type), from: Address) -> Outcome<Plan> {
        let Some((communicator, pattern)) = self.pattern(from)? else { return Ok(Plan::Nothing) };
        Ok(Plan::Receive { into: self.elements(data.0, data.1, data.2)?, communicator, pattern })
    }

    unsafe fn pattern(
        &mut self,
        (source, tag, comm): Address,
    ) -> Outcome<Option<(Rc<Communicator>, Pattern)>> {
        let communicator = self.communicator(comm)?;
        if source == ffi::RSMPI_PROC_NULL {
            return Ok(None);
        }
        let source = (source != ffi::RSMPI_ANY_SOURCE).then(|| communicator.check_rank(source));
        let tag = (tag != ffi::RSMPI_ANY_TAG).then(|| check_tag(tag));
        let pattern = communicator.group.pattern(source.transpose()?, tag.transpose()?);
        Ok(Some((communicator, pattern)))
    }

    unsafe fn perform(&mut self, plan: Plan) -> Receipt {
        plan.start(&mut self.node).complete(&mut self.node)
    }

    unsafe fn begin(&mut self, plan: Plan) -> Request {
        self.requests.add(Some(plan.start(&mut self.node)), None)
    }

    /// The send is packed before the receive is unpacked, so they may share a buffer.
    unsafe fn send_and_receive(&mut self, send: Plan, receive: Plan) -> Receipt {
        let sending = send.start(&mut self.node);
        let receipt = self.perform(receive);
        sending.complete(&mut self.node);
        receipt
    }

    /// Looks for a message, and returns whether there is one. With a `handle`, reserves it.
    unsafe fn probe(
        &mut self,
        from: Address,
        waits: bool,
        handle: Option<&mut MPI_Message>,
        status: *mut Status,
    ) -> Outcome<bool> {
        let Some((communicator, mut pattern)) = self.pattern(from)? else {
            handle.into_iter().for_each(|handle| *handle = ffi::RSMPI_MESSAGE_NO_PROC);
            return Receipt::from_no_one().write(status).map(|()| true);
        };
        if !waits || pattern.source.is_none() {
            let has_come = |node: &Node| node.peek(&pattern).is_some();
            let found = self.node.decide("a probe", |node| {
                if waits {
                    node.wait_until(has_come)
                } else {
                    _ = node.test(has_come)
                }
                Vec::from_iter(node.peek(&pattern).map(|message| message.source))
            });
            let Some(&source) = found.first() else { return Ok(false) };
            pattern.source = Some(source);
        }
        self.node.wait_until(|node| node.peek(&pattern).is_some());
        Receipt::of(self.node.peek(&pattern).expect("a message"), &communicator).write(status)?;
        if let Some(handle) = handle {
            *handle = new_message_handle();
            self.requests.probed.insert(handle.0 as usize, (self.node.post(pattern), communicator));
        }
        Ok(true)
    }

    unsafe fn receive_probed(
        &mut self,
        data: (Out, Int, Type),
        handle: &mut MPI_Message,
    ) -> Outcome<Activity> {
        let (into, byte) = (self.elements(data.0, data.1, data.2)?, ffi::RSMPI_UINT8_T);
        let probed = self.requests.probed.remove(&(handle.0 as usize));
        if probed.is_none() && *handle != ffi::RSMPI_MESSAGE_NO_PROC {
            return Err(Misuse(ffi::MPI_ERR_REQUEST));
        }
        require!(MPI_Mrecv(null_mut(), 0, byte, handle, ffi::RSMPI_STATUS_IGNORE));
        Ok(probed.map_or(Activity::Done(Receipt::from_no_one()), |(ticket, communicator)| {
            Activity::Receiving(ticket, into, communicator)
        }))
    }
}

/// That of an empty message which this process has sent itself. MPICH 4.0 cannot receive a probed
/// message on `MPI_COMM_SELF`, so it goes through the real world, which carries nothing else.
unsafe fn new_message_handle() -> MPI_Message {
    let (mut request, mut handle) = (ffi::RSMPI_REQUEST_NULL, ffi::RSMPI_MESSAGE_NULL);
    let (world, mut own) = (ffi::RSMPI_COMM_WORLD, 0);
    require!(MPI_Comm_rank(world, &mut own));
    require!(MPI_Isend(null(), 0, ffi::RSMPI_UINT8_T, own, 0, world, &mut request));
    require!(MPI_Request_free(&mut request));
    require!(MPI_Mprobe(own, 0, world, &mut handle, ffi::RSMPI_STATUS_IGNORE));
    handle
}

macro_rules! sends {
    ($($mode:ident: $blocking:ident $immediate:ident $persistent:ident;)*) => {interpose!($(
        fn $blocking(job: &mut Job, from: In, count: Int, kind: Type, to: Int, tag: Int, comm: Comm) {
            let plan = job.plan_send((from, count, kind), (to, tag, comm), Mode::$mode)?;
            job.perform(plan);
        }

        fn $immediate(job: &mut Job, from: In, count: Int, kind: Type, to: Int, tag: Int, comm: Comm, request: *mut Request) {
            let plan = job.plan_send((from, count, kind), (to, tag, comm), Mode::$mode)?;
            *request = job.begin(plan);
        }

        fn $persistent(job: &mut Job, from: In, count: Int, kind: Type, to: Int, tag: Int, comm: Comm, request: *mut Request) {
            let plan = job.plan_send((from, count, kind), (to, tag, comm), Mode::$mode)?;
            *request = job.requests.add(None, Some(plan));
        }
    )*);};
}

sends! {
    Standard: MPI_Send MPI_Isend MPI_Send_init;
    Standard: MPI_Rsend MPI_Irsend MPI_Rsend_init;
    Buffered: MPI_Bsend MPI_Ibsend MPI_Bsend_init;
    Synchronous: MPI_Ssend MPI_Issend MPI_Ssend_init;
}

interpose!(
    fn MPI_Recv(
        job: &mut Job,
        into: Out,
        count: Int,
        kind: Type,
        from: Int,
        tag: Int,
        comm: Comm,
        status: *mut Status,
    ) {
        let plan = job.plan_receive((into, count, kind), (from, tag, comm))?;
        job.perform(plan).write(status)?;
    }

    fn MPI_Irecv(
        job: &mut Job,
        into: Out,
        count: Int,
        kind: Type,
        from: Int,
        tag: Int,
        comm: Comm,
        request: *mut Request,
    ) {
        let plan = job.plan_receive((into, count, kind), (from, tag, comm))?;
        *request = job.begin(plan);
    }

    fn MPI_Recv_init(
        job: &mut Job,
        into: Out,
        count: Int,
        kind: Type,
        from: Int,
        tag: Int,
        comm: Comm,
        request: *mut Request,
    ) {
        let plan = job.plan_receive((into, count, kind), (from, tag, comm))?;
        *request = job.requests.add(None, Some(plan));
    }

    fn MPI_Sendrecv(
        job: &mut Job,
        from: In,
        count: Int,
        kind: Type,
        to: Int,
        tag: Int,
        into: Out,
        room: Int,
        into_kind: Type,
        source: Int,
        wanted_tag: Int,
        comm: Comm,
        status: *mut Status,
    ) {
        let send = job.plan_send((from, count, kind), (to, tag, comm), Mode::Standard)?;
        let receive = job.plan_receive((into, room, into_kind), (source, wanted_tag, comm))?;
        job.send_and_receive(send, receive).write(status)?;
    }

    fn MPI_Sendrecv_replace(
        job: &mut Job,
        both: Out,
        count: Int,
        kind: Type,
        to: Int,
        tag: Int,
        source: Int,
        wanted_tag: Int,
        comm: Comm,
        status: *mut Status,
    ) {
        let send = job.plan_send((both, count, kind), (to, tag, comm), Mode::Standard)?;
        let receive = job.plan_receive((both, count, kind), (source, wanted_tag, comm))?;
        job.send_and_receive(send, receive).write(status)?;
    }

    fn MPI_Probe(job: &mut Job, from: Int, tag: Int, comm: Comm, status: *mut Status) {
        job.probe((from, tag, comm), true, None, status)?;
    }

    fn MPI_Iprobe(
        job: &mut Job,
        from: Int,
        tag: Int,
        comm: Comm,
        flag: *mut Int,
        status: *mut Status,
    ) {
        *flag = job.probe((from, tag, comm), false, None, status)?.into();
    }

    fn MPI_Mprobe(
        job: &mut Job,
        from: Int,
        tag: Int,
        comm: Comm,
        message: *mut MPI_Message,
        status: *mut Status,
    ) {
        job.probe((from, tag, comm), true, message.as_mut(), status)?;
    }

    fn MPI_Improbe(
        job: &mut Job,
        from: Int,
        tag: Int,
        comm: Comm,
        flag: *mut Int,
        message: *mut MPI_Message,
        status: *mut Status,
    ) {
        *flag = job.probe((from, tag, comm), false, message.as_mut(), status)?.into();
    }

    fn MPI_Mrecv(
        job: &mut Job,
        into: Out,
        count: Int,
        kind: Type,
        message: *mut MPI_Message,
        status: *mut Status,
    ) {
        job.receive_probed((into, count, kind), &mut *message)?
            .complete(&mut job.node)
            .write(status)?;
    }

    fn MPI_Imrecv(
        job: &mut Job,
        into: Out,
        count: Int,
        kind: Type,
        message: *mut MPI_Message,
        request: *mut Request,
    ) {
        let receiving = job.receive_probed((into, count, kind), &mut *message)?;
        *request = job.requests.add(Some(receiving), None);
    }
);
