//! The collectives that move data. Each is written once, for its blocking and its immediate form.
//!
//! Most are one round, in which every part goes straight to its rank. Those that block may use a tree.

use redundancy::raw::{Buffer, Exchange, Group, Node};

use crate::c::*;
use crate::datatype::Elements;
use crate::entry::{Misuse, Outcome};
use crate::job::Job;
use crate::reductions::Reduction;

/// A collective that has been started.
#[derive(Default)]
pub struct Collective {
    pub exchange: Exchange,
    /// Where each part goes, or their reduction.
    pub targets: Vec<Elements>,
    pub reduction: Option<Reduction>,
}

impl Collective {
    pub fn is_ready(&self, node: &Node) -> bool {
        self.exchange.is_done(node)
    }

    pub unsafe fn finish(self, node: &mut Node) -> Outcome {
        let Self { exchange, targets, reduction } = self;
        if let Some(mut reduction) = reduction {
            let sum = Group::fold_all(exchange.collect(node), &mut |left, right| {
                reduction.fold(left, right)
            });
            return sum.zip(targets.first()).map_or(Ok(()), |(sum, target)| target.unpack(&sum));
        }
        let mut outcome = Ok(());
        exchange.finish(node, |place, part| {
            outcome = outcome.and(targets.get(place).map_or(Ok(()), |target| target.unpack(&part)));
        });
        outcome
    }
}

/// A call of a collective, on its way to being started.
pub struct Call<'a> {
    pub job: &'a mut Job,
    pub group: Group,
    pub blocks: bool,
}

/// How the parts of all ranks lie in one buffer.
#[derive(Clone, Copy)]
pub enum Parts {
    /// One after the other, each of this count.
    Equal(Int, Type),
    /// By counts, and displacements in elements.
    Varying(Ints, Ints, Type),
    /// By counts, displacements in bytes, and datatypes.
    Mixed(Ints, Ints, *const Type),
}

pub unsafe fn is_in_place(buffer: In) -> bool {
    buffer == stencilguard_in_place
}

impl Call<'_> {
    pub fn root(&self, root: Int) -> Outcome<usize> {
        let root = usize::try_from(root).ok().filter(|&root| root < self.group.size());
        root.ok_or(Misuse(ffi::MPI_ERR_ROOT))
    }

    /// All ranks, starting from the next, so that they do not all turn to the same one first.
    pub fn everyone(&self) -> impl Iterator<Item = usize> + use<> {
        let (rank, size) = (self.group.rank(), self.group.size());
        (1..=size).map(move |step| (rank + step) % size)
    }

    pub fn exchange(
        &mut self,
        parts: impl IntoIterator<Item = (usize, Buffer)>,
        sources: impl IntoIterator<Item = usize>,
        targets: Vec<Elements>,
    ) -> Collective {
        let exchange = self.group.exchange(&mut self.job.node, parts, sources);
        Collective { exchange, targets, reduction: None }
    }

    unsafe fn parts(&mut self, buffer: In, parts: Parts) -> Outcome<Vec<Elements>> {
        let part = |rank: usize| {
            let (buffer, count, kind, offset) = match parts {
                Parts::Equal(count, kind) => (buffer, count, kind, rank as isize * count as isize),
                Parts::Varying(counts, at, kind) => {
                    (buffer, *counts.add(rank), kind, *at.add(rank) as isize)
                }
                Parts::Mixed(counts, at, kinds) => {
                    let start = buffer.wrapping_byte_offset(*at.add(rank) as isize);
                    (start, *counts.add(rank), *kinds.add(rank), 0)
                }
            };
            Ok(self.job.elements(buffer, count, kind)?.part(offset, count))
        };
        (0..self.group.size()).map(part).collect()
    }

    /// This rank's part: in a buffer of its own, or in place among `all`.
    unsafe fn own(
        &mut self,
        (buffer, count, kind): (In, Int, Type),
        all: &[Elements],
    ) -> Outcome<Elements> {
        if !is_in_place(buffer) {
            return self.job.elements(buffer, count, kind);
        }
        all.get(self.group.rank()).cloned().ok_or(Misuse(ffi::MPI_ERR_BUFFER))
    }

    unsafe fn barrier(&mut self) -> Outcome<Collective> {
        if self.blocks {
            self.group.barrier(&mut self.job.node);
            return Ok(Collective::default());
        }
        Ok(self.exchange(
            self.everyone().map(|to| (to, Buffer::new(0))),
            self.everyone(),
            Vec::new(),
        ))
    }

    unsafe fn broadcast(
        &mut self,
        (buffer, count, kind): (Out, Int, Type),
        root: Int,
    ) -> Outcome<Collective> {
        let (root, elements) = (self.root(root)?, self.job.elements(buffer, count, kind)?);
        let is_root = self.group.rank() == root;
        if self.blocks {
            let bytes =
                self.group.broadcast(&mut self.job.node, root, is_root.then(|| elements.pack()));
            return if is_root { Ok(()) } else { elements.unpack(&bytes) }
                .map(|()| Collective::default());
        }
        let others = self.everyone().filter(|&to| is_root && to != root);
        let source = (!is_root).then_some(root);
        Ok(self.exchange(others.map(|to| (to, elements.pack())), source, vec![elements.clone()]))
    }

    unsafe fn gather(
        &mut self,
        from: (In, Int, Type),
        into: Out,
        parts: Parts,
        root: Int,
    ) -> Outcome<Collective> {
        let root = self.root(root)?;
        let targets = if self.group.rank() == root { self.parts(into, parts)? } else { Vec::new() };
        let own = self.own(from, &targets)?.pack();
        Ok(self.exchange([(root, own)], 0..targets.len(), targets))
    }

    unsafe fn scatter(
        &mut self,
        from: In,
        parts: Parts,
        into: (In, Int, Type),
        root: Int,
    ) -> Outcome<Collective> {
        let root = self.root(root)?;
        let parts = if self.group.rank() == root { self.parts(from, parts)? } else { Vec::new() };
        let target = (!is_in_place(into.0)).then(|| self.own(into, &[])).transpose()?;
        let packed = parts.iter().map(|part| part.pack()).enumerate();
        Ok(self.exchange(packed, [root], Vec::from_iter(target)))
    }

    unsafe fn all_gather(
        &mut self,
        from: (In, Int, Type),
        into: Out,
        parts: Parts,
    ) -> Outcome<Collective> {
        const SHORT: usize = 1 << 16;
        let targets = self.parts(into, parts)?;
        let own = self.own(from, &targets)?.pack();
        if !self.blocks || targets.iter().map(Elements::bytes).sum::<usize>() > SHORT {
            return Ok(self.exchange(
                self.everyone().map(|to| (to, own.clone())),
                0..targets.len(),
                targets,
            ));
        }
        let all = self.group.all_gather(&mut self.job.node, own);
        let mut rest = &all[..];
        for target in targets {
            target
                .unpack(rest.split_off(..target.bytes()).ok_or(Misuse(ffi::MPI_ERR_TRUNCATE))?)?;
        }
        rest.is_empty().then(Collective::default).ok_or(Misuse(ffi::MPI_ERR_TRUNCATE))
    }

    /// Every part is packed before any is unpacked, so they may be in place.
    unsafe fn all_to_all(
        &mut self,
        from: In,
        sent: Parts,
        into: Out,
        received: Parts,
    ) -> Outcome<Collective> {
        let targets = self.parts(into, received)?;
        let mut parts = if is_in_place(from) { targets.clone() } else { self.parts(from, sent)? };
        // Its own part is a large share among few ranks, and needs no buffer in between.
        let (rank, own) = (self.group.rank(), &mut parts[self.group.rank()]);
        if own.datatype.is_plain {
            if !is_in_place(from) {
                targets[rank].unpack(array(own.address.cast(), own.bytes()))?;
            }
            own.count = 0;
        }
        Ok(self.exchange(
            self.everyone().map(|to| (to, parts[to].pack())),
            0..targets.len(),
            targets,
        ))
    }
}

/// Exports both forms of each collective. Its last arguments, the communicator and request, are implied.
macro_rules! collectives {
    ($($blocking:ident $immediate:ident($($argument:ident: $type:ty),*) => $method:ident $arguments:tt;)*) => {
        interpose!($(
            fn $blocking(job: &mut Job, $($argument: $type,)* comm: Comm) {
                let group = job.communicator(comm)?.group.clone();
                Call { job, group, blocks: true }.$method $arguments?.finish(&mut job.node)?;
            }

            fn $immediate(job: &mut Job, $($argument: $type,)* comm: Comm, request: *mut Request) {
                let group = job.communicator(comm)?.group.clone();
                let started = Call { job, group, blocks: false }.$method $arguments?;
                *request = job.requests.add(Some($crate::requests::Activity::Collective(started)), None);
            }
        )*);
    };
}
pub(crate) use collectives;

use Parts::{Equal, Mixed, Varying};

collectives! {
    MPI_Barrier MPI_Ibarrier() => barrier();
    MPI_Bcast MPI_Ibcast(buffer: Out, count: Int, kind: Type, root: Int)
        => broadcast((buffer, count, kind), root);
    MPI_Gather MPI_Igather(from: In, n: Int, a: Type, into: Out, m: Int, b: Type, root: Int)
        => gather((from, n, a), into, Equal(m, b), root);
    MPI_Gatherv MPI_Igatherv(from: In, n: Int, a: Type, into: Out, m: Ints, at: Ints, b: Type, root: Int)
        => gather((from, n, a), into, Varying(m, at, b), root);
    MPI_Scatter MPI_Iscatter(from: In, n: Int, a: Type, into: Out, m: Int, b: Type, root: Int)
        => scatter(from, Equal(n, a), (into, m, b), root);
    MPI_Scatterv MPI_Iscatterv(from: In, n: Ints, at: Ints, a: Type, into: Out, m: Int, b: Type, root: Int)
        => scatter(from, Varying(n, at, a), (into, m, b), root);
    MPI_Allgather MPI_Iallgather(from: In, n: Int, a: Type, into: Out, m: Int, b: Type)
        => all_gather((from, n, a), into, Equal(m, b));
    MPI_Allgatherv MPI_Iallgatherv(from: In, n: Int, a: Type, into: Out, m: Ints, at: Ints, b: Type)
        => all_gather((from, n, a), into, Varying(m, at, b));
    MPI_Alltoall MPI_Ialltoall(from: In, n: Int, a: Type, into: Out, m: Int, b: Type)
        => all_to_all(from, Equal(n, a), into, Equal(m, b));
    MPI_Alltoallv MPI_Ialltoallv(from: In, n: Ints, at: Ints, a: Type, into: Out, m: Ints, to: Ints, b: Type)
        => all_to_all(from, Varying(n, at, a), into, Varying(m, to, b));
    MPI_Alltoallw MPI_Ialltoallw(from: In, n: Ints, at: Ints, a: *const Type, into: Out, m: Ints, to: Ints, b: *const Type)
        => all_to_all(from, Mixed(n, at, a), into, Mixed(m, to, b));
}
