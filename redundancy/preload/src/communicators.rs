//! Communicators and groups.
//!
//! The program holds a duplicate of the real `MPI_COMM_SELF`, which carries the name, attributes and
//! error handler, and converts to Fortran. Its groups are real groups of the first team, whose
//! processes are numbered as the ranks are.

use std::rc::Rc;

use redundancy::raw::Group;

use crate::c::ffi::{MPI_Group, MPI_Info};
use crate::c::*;
use crate::cartesian::Grid;
use crate::entry::{Misuse, Outcome, call, with_job};
use crate::errors::capture_error;
use crate::job::Job;

pub struct Communicator {
    pub group: Group,
    pub grid: Option<Grid>,
    proxy: Comm,
}

impl Communicator {
    /// `rank` as an index, if it is in here.
    pub fn check_rank(&self, rank: Int) -> Outcome<usize> {
        let index = usize::try_from(rank).ok().filter(|&rank| rank < self.group.size());
        index.ok_or(Misuse(ffi::MPI_ERR_RANK))
    }
}

impl Job {
    pub fn communicator(&mut self, handle: Comm) -> Outcome<Rc<Communicator>> {
        let known = self.communicators.get(&(handle.0 as usize));
        let communicator = known.ok_or(Misuse(ffi::MPI_ERR_COMM))?.clone();
        self.concerned = handle;
        Ok(communicator)
    }

    /// Has the error handler of `communicator` answer for this call, unless it has been freed.
    pub unsafe fn concern(&mut self, communicator: &Rc<Communicator>) {
        let holds = |handle: &Comm| {
            let known = self.communicators.get(&(handle.0 as usize));
            known.is_some_and(|known| Rc::ptr_eq(known, communicator))
        };
        let handles = [ffi::RSMPI_COMM_WORLD, ffi::RSMPI_COMM_SELF, communicator.proxy];
        self.concerned = handles.into_iter().find(holds).unwrap_or(self.concerned);
    }

    /// The real communicator that holds the attributes of `handle`.
    pub fn proxy(&self, handle: Comm) -> Comm {
        self.communicators.get(&(handle.0 as usize)).map_or(handle, |known| known.proxy)
    }

    /// A handle for `group`, or the null handle for none.
    pub unsafe fn register(
        &mut self,
        group: Option<Group>,
        grid: Option<Grid>,
        parent: Comm,
    ) -> Outcome<Comm> {
        let mut proxy = ffi::RSMPI_COMM_NULL;
        if let Some(group) = group {
            capture_error(|| real!(MPI_Comm_dup(ffi::RSMPI_COMM_SELF, &mut proxy)))?;
            self.adopt(Communicator { group, grid, proxy }, parent);
        }
        Ok(proxy)
    }

    unsafe fn adopt(&mut self, communicator: Communicator, parent: Comm) {
        let mut handler = ffi::RSMPI_ERRORS_RETURN;
        require!(MPI_Comm_get_errhandler(parent, &mut handler));
        require!(MPI_Comm_set_errhandler(communicator.proxy, handler));
        require!(MPI_Errhandler_free(&mut handler));
        self.communicators.insert(communicator.proxy.0 as usize, Rc::new(communicator));
    }

    unsafe fn split(&mut self, parent: Comm, colour: Option<u64>, key: i64) -> Outcome<Comm> {
        let group = self.communicator(parent)?.group.split(&mut self.node, colour, key);
        self.register(group, None, parent)
    }
}

/// Makes a `call` of the real MPI with the real group of all processes.
unsafe fn with_processes(call: impl FnOnce(MPI_Group) -> Int) -> Outcome {
    let mut all = ffi::RSMPI_GROUP_NULL;
    require!(MPI_Comm_group(ffi::RSMPI_COMM_WORLD, &mut all));
    let result = capture_error(|| call(all));
    require!(MPI_Group_free(&mut all));
    result
}

/// The rank in the world of each rank of `group`.
unsafe fn members(group: MPI_Group) -> Outcome<Vec<usize>> {
    let mut size = 0;
    capture_error(|| ffi::MPI_Group_size(group, &mut size))?;
    let ranks: Vec<Int> = (0..size).collect();
    let mut members = ranks.clone();
    if size > 0 {
        with_processes(|all| {
            ffi::MPI_Group_translate_ranks(group, size, ranks.as_ptr(), all, members.as_mut_ptr())
        })?;
    }
    Ok(members.into_iter().map(|member| member as usize).collect())
}

/// The program's callbacks copy the attributes, and may make calls of their own meanwhile.
unsafe fn duplicate(parent: Comm, new: *mut Comm) -> Int {
    let Some(original) = with_job(|job| job.proxy(parent)) else {
        return real!(MPI_Comm_dup(parent, new));
    };
    let code = real!(MPI_Comm_dup(original, new));
    let adopt = |job: &mut Job| {
        let old = job.communicator(parent)?;
        let group = old.group.split(&mut job.node, Some(0), 0).expect("a group for a colour");
        job.adopt(Communicator { group, grid: old.grid.clone(), proxy: *new }, parent);
        Ok(())
    };
    if code == 0 { call("MPI_Comm_dup", adopt).unwrap_or(code) } else { code }
}

export!(
    fn MPI_Comm_dup(comm: Comm, new: *mut Comm) -> Int {
        duplicate(comm, new)
    }

    fn MPI_Comm_dup_with_info(comm: Comm, _hints: MPI_Info, new: *mut Comm) -> Int {
        duplicate(comm, new)
    }

    fn MPI_Comm_free(comm: *mut Comm) -> Int {
        let (key, code) = ((*comm).0 as usize, real!(MPI_Comm_free(comm)));
        with_job(|job| code == 0 && job.communicators.remove(&key).is_some());
        code
    }
);

interpose!(
    fn MPI_Comm_rank(job: &mut Job, comm: Comm, rank: *mut Int) {
        *rank = job.communicator(comm)?.group.rank() as Int;
    }

    fn MPI_Comm_size(job: &mut Job, comm: Comm, size: *mut Int) {
        *size = job.communicator(comm)?.group.size() as Int;
    }

    fn MPI_Comm_compare(job: &mut Job, one: Comm, other: Comm, result: *mut Int) {
        let (one, other) = (job.communicator(one)?, job.communicator(other)?);
        let (a, b) = (&one.group, &other.group);
        *result = if Rc::ptr_eq(&one, &other) {
            ffi::RSMPI_IDENT
        } else if a.members() == b.members() {
            ffi::RSMPI_CONGRUENT
        } else if a.size() == b.size() && a.members().iter().all(|&m| b.rank_of(m).is_some()) {
            ffi::RSMPI_SIMILAR
        } else {
            ffi::RSMPI_UNEQUAL
        };
    }

    fn MPI_Comm_group(job: &mut Job, comm: Comm, group: *mut MPI_Group) {
        let ranks: Vec<_> =
            job.communicator(comm)?.group.members().iter().map(|&m| m as Int).collect();
        with_processes(|all| ffi::MPI_Group_incl(all, ranks.len() as Int, ranks.as_ptr(), group))?;
    }

    fn MPI_Group_rank(job: &mut Job, group: MPI_Group, rank: *mut Int) {
        let own = job.node.rank() as Int;
        with_processes(|all| ffi::MPI_Group_translate_ranks(all, 1, &own, group, rank))?;
    }

    fn MPI_Comm_split(job: &mut Job, comm: Comm, colour: Int, key: Int, new: *mut Comm) {
        *new = job.split(comm, colour.try_into().ok(), key.into())?;
    }

    /// Ranks share a host as their first replicas do.
    fn MPI_Comm_split_type(
        job: &mut Job,
        comm: Comm,
        kind: Int,
        key: Int,
        _hints: MPI_Info,
        new: *mut Comm,
    ) {
        let host = |rank| job.node.host(rank, 0);
        let first = (0..).find(|&rank| host(rank) == host(job.node.rank()));
        let colour = first.filter(|_| kind == ffi::RSMPI_COMM_TYPE_SHARED).map(|rank| rank as u64);
        *new = job.split(comm, colour, key.into())?;
    }

    fn MPI_Comm_create(job: &mut Job, comm: Comm, group: MPI_Group, new: *mut Comm) {
        job.communicator(comm)?;
        let members = members(group)?;
        let place = members.iter().position(|&member| member == job.node.rank());
        *new = job.split(comm, place.map(|_| members[0] as u64), place.unwrap_or(0) as i64)?;
    }

    fn MPI_Comm_create_group(
        job: &mut Job,
        comm: Comm,
        group: MPI_Group,
        _tag: Int,
        new: *mut Comm,
    ) {
        let (parent, members) = (job.communicator(comm)?, members(group)?);
        let among =
            members.contains(&job.node.rank()).then(|| parent.group.among(&job.node, members));
        let group = among.and_then(|among| among.split(&mut job.node, Some(0), 0));
        *new = job.register(group, None, comm)?;
    }
);
