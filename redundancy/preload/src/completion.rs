//! The wait and test families. Where the answer depends on timing, it is the leader's.

use redundancy::raw::Node;

use crate::c::*;
use crate::entry::{Misuse, Outcome};
use crate::job::Job;
use crate::requests::{Activity, Receipt};

/// Which of the active requests a call completes.
#[derive(Clone, Copy, PartialEq)]
enum Quota {
    Any,
    Some,
    All,
}

impl Job {
    /// The places of the requests to complete, or none if no request is active.
    unsafe fn choose(
        &mut self,
        requests: &[Request],
        quota: Quota,
        waits: bool,
    ) -> Option<Vec<usize>> {
        requests.iter().for_each(|&request| self.require_known_request(request));
        let activities = requests.iter().map(|&request| self.requests.activity(request));
        let active: Vec<(usize, &Activity)> =
            activities.enumerate().filter_map(|(place, one)| Some((place, one?))).collect();
        if active.len() <= usize::from(waits) {
            return active.first().map(|&(place, _)| vec![place]);
        }
        let is_met = |node: &Node| match quota {
            Quota::All => active.iter().all(|(_, activity)| activity.is_ready(node)),
            _ => active.iter().any(|(_, activity)| activity.is_ready(node)),
        };
        Some(self.node.decide("a wait or a test", |node| {
            if waits {
                node.wait_until(is_met);
            } else if !node.test(is_met) {
                return Vec::new();
            }
            let ready = active.iter().filter(|(_, one)| quota == Quota::All || one.is_ready(node));
            let most = if quota == Quota::Any { 1 } else { usize::MAX };
            ready.map(|&(place, _)| place).take(most).collect()
        }))
    }

    /// Completes the requests at `places`, with a status for each in turn.
    unsafe fn complete_each(
        &mut self,
        requests: &mut [Request],
        places: &[usize],
        statuses: *mut Status,
    ) -> Outcome {
        let complete = |&place: &usize| self.complete(&mut requests[place]);
        let receipts: Vec<_> = places.iter().map(complete).collect();
        if statuses != ffi::RSMPI_STATUSES_IGNORE {
            for (status, receipt) in array_mut(statuses, places.len()).iter_mut().zip(&receipts) {
                status.MPI_ERROR = receipt.write(status).err().map_or(0, |class| class.0 as Int);
            }
        }
        let are_fine = receipts.iter().all(|receipt| receipt.outcome.is_ok());
        are_fine.then_some(()).ok_or(Misuse(ffi::MPI_ERR_IN_STATUS))
    }

    /// Returns whether one was completed, or none is active.
    unsafe fn complete_any(
        &mut self,
        requests: &mut [Request],
        waits: bool,
        index: *mut Int,
        status: *mut Status,
    ) -> (bool, Outcome) {
        *index = ffi::RSMPI_UNDEFINED;
        let receipt = match self.choose(requests, Quota::Any, waits).as_deref() {
            None => Receipt::empty(),
            Some([]) => return (false, Ok(())),
            Some(&[place, ..]) => {
                *index = place as Int;
                self.complete(&mut requests[place])
            }
        };
        (true, receipt.write(status))
    }

    unsafe fn complete_some(
        &mut self,
        requests: &mut [Request],
        waits: bool,
        (count, indices): (*mut Int, *mut Int),
        statuses: *mut Status,
    ) -> Outcome {
        let chosen = self.choose(requests, Quota::Some, waits);
        *count = chosen.as_ref().map_or(ffi::RSMPI_UNDEFINED, |places| places.len() as Int);
        let places = chosen.unwrap_or_default();
        for (index, &place) in array_mut(indices, places.len()).iter_mut().zip(&places) {
            *index = place as Int;
        }
        self.complete_each(requests, &places, statuses)
    }

    unsafe fn complete_all(&mut self, requests: &mut [Request], statuses: *mut Status) -> Outcome {
        self.complete_each(requests, &Vec::from_iter(0..requests.len()), statuses)
    }

    unsafe fn are_all_ready(&mut self, requests: &[Request]) -> bool {
        self.choose(requests, Quota::All, false).is_none_or(|places| !places.is_empty())
    }
}

unsafe fn list<'a>(requests: *mut Request, count: Int) -> &'a mut [Request] {
    array_mut(requests, count.max(0) as usize)
}

interpose!(
    fn MPI_Wait(job: &mut Job, request: *mut Request, status: *mut Status) {
        job.complete(&mut *request).write(status)?;
    }

    fn MPI_Waitall(job: &mut Job, count: Int, requests: *mut Request, statuses: *mut Status) {
        job.complete_all(list(requests, count), statuses)?;
    }

    fn MPI_Waitany(
        job: &mut Job,
        count: Int,
        requests: *mut Request,
        index: *mut Int,
        status: *mut Status,
    ) {
        job.complete_any(list(requests, count), true, index, status).1?;
    }

    fn MPI_Waitsome(
        job: &mut Job,
        count: Int,
        requests: *mut Request,
        done: *mut Int,
        indices: *mut Int,
        statuses: *mut Status,
    ) {
        job.complete_some(list(requests, count), true, (done, indices), statuses)?;
    }

    fn MPI_Test(job: &mut Job, request: *mut Request, flag: *mut Int, status: *mut Status) {
        let (is_done, outcome) = job.complete_any(list(request, 1), false, &mut 0, status);
        *flag = is_done.into();
        outcome?;
    }

    fn MPI_Testall(
        job: &mut Job,
        count: Int,
        requests: *mut Request,
        flag: *mut Int,
        statuses: *mut Status,
    ) {
        *flag = job.are_all_ready(list(requests, count)).into();
        if *flag != 0 {
            job.complete_all(list(requests, count), statuses)?;
        }
    }

    fn MPI_Testany(
        job: &mut Job,
        count: Int,
        requests: *mut Request,
        index: *mut Int,
        flag: *mut Int,
        status: *mut Status,
    ) {
        let (is_done, outcome) = job.complete_any(list(requests, count), false, index, status);
        *flag = is_done.into();
        outcome?;
    }

    fn MPI_Testsome(
        job: &mut Job,
        count: Int,
        requests: *mut Request,
        done: *mut Int,
        indices: *mut Int,
        statuses: *mut Status,
    ) {
        job.complete_some(list(requests, count), false, (done, indices), statuses)?;
    }

    fn MPI_Request_get_status(
        job: &mut Job,
        request: Request,
        flag: *mut Int,
        status: *mut Status,
    ) {
        *flag = job.are_all_ready(&[request]).into();
        let mut receipt = Receipt::empty();
        if let Ok(entry) = job.requests.entry(request)
            && let Some(activity) = entry.activity.take_if(|_| *flag != 0)
        {
            receipt = activity.complete(&mut job.node);
            entry.activity = Some(Activity::Done(receipt));
        }
        receipt.write(status)?;
    }
);
