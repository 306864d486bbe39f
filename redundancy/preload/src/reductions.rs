//! The collectives that combine data, in an order that depends only on the number of ranks.

use std::ops::Range;
use std::rc::Rc;

use redundancy::raw::Buffer;

use crate::c::*;
use crate::collectives::{Call, Collective, collectives, is_in_place};
use crate::datatype::{Elements, Operation};
use crate::entry::Outcome;
use crate::job::Job;

/// An operation on packed elements.
pub struct Reduction {
    /// Their count and datatype.
    shape: Elements,
    operation: Rc<Operation>,
    scratch: [Vec<u128>; 2],
}

impl Reduction {
    pub unsafe fn fold(&mut self, left: &[u8], right: &mut Buffer) {
        let Self { shape, operation, scratch } = self;
        let apply = |left: In, right: Out| {
            let (count, datatype) = (shape.count, shape.datatype.handle);
            require!(MPI_Reduce_local(left, right, count, datatype, operation.handle));
        };
        let are_whole = [left.len(), right.len()] == [shape.bytes(); 2];
        assert!(are_whole, "the ranks of a reduction gave different counts");
        if shape.datatype.is_plain {
            apply(left.as_ptr().cast(), right.as_mut_ptr().cast());
        } else {
            let [a, b] = scratch.each_mut().map(|memory| shape.in_scratch(memory));
            a.unpack(left).and(b.unpack(right)).expect("whole operands");
            apply(a.address, b.address);
            *right = b.pack();
        }
    }
}

/// The two buffers, count, datatype and operation of a call.
type Arguments = (In, Out, Int, Type, Op);

impl Call<'_> {
    /// What this rank contributes, where the result goes, and how it is made.
    unsafe fn operands(
        &mut self,
        (from, into, count, kind, op): Arguments,
    ) -> Outcome<(Elements, Elements, Reduction)> {
        let target = self.job.elements(into, count, kind)?;
        if kind != ffi::RSMPI_DATATYPE_NULL {
            target.datatype.check_operation(op)?;
        }
        let address = if is_in_place(from) { into } else { from.cast_mut() };
        let (shape, operation) = (target.clone(), self.job.operation(op));
        let reduction = Reduction { shape, operation, scratch: Default::default() };
        Ok((Elements { address, ..target.clone() }, target, reduction))
    }

    /// In one round: this rank's elements go to `receivers`, and it folds those of `sources`.
    unsafe fn reduce_at_once(
        &mut self,
        arguments: Arguments,
        receivers: Range<usize>,
        sources: Range<usize>,
    ) -> Outcome<Collective> {
        let (own, target, reduction) = self.operands(arguments)?;
        let started = self.exchange(receivers.map(|to| (to, own.pack())), sources, vec![target]);
        Ok(Collective { reduction: Some(reduction), ..started })
    }

    /// For one root, or for all ranks.
    unsafe fn reduce(&mut self, arguments: Arguments, root: Option<Int>) -> Outcome<Collective> {
        let (root, size) = (root.map(|root| self.root(root)).transpose()?, self.group.size());
        if !self.blocks {
            let receivers = root.map_or(0..size, |root| root..root + 1);
            let sources = if receivers.contains(&self.group.rank()) { 0..size } else { 0..0 };
            return self.reduce_at_once(arguments, receivers, sources);
        }
        let (own, target, mut reduction) = self.operands(arguments)?;
        let fold = &mut |left: &[u8], right: &mut Buffer| reduction.fold(left, right);
        let sum = match root {
            Some(root) => self.group.reduce(&mut self.job.node, root, own.pack(), fold),
            None => Some(self.group.all_reduce(&mut self.job.node, own.pack(), fold)),
        };
        sum.map_or(Ok(()), |sum| target.unpack(&sum)).map(|()| Collective::default())
    }

    unsafe fn scan(&mut self, arguments: Arguments, is_inclusive: bool) -> Outcome<Collective> {
        let (rank, own) = (self.group.rank(), usize::from(is_inclusive));
        if !self.blocks {
            return self.reduce_at_once(
                arguments,
                rank + 1 - own..self.group.size(),
                0..rank + own,
            );
        }
        let (own, target, mut reduction) = self.operands(arguments)?;
        let fold = &mut |left: &[u8], right: &mut Buffer| reduction.fold(left, right);
        let mut sum = self.group.exclusive_scan(&mut self.job.node, own.pack(), fold);
        if is_inclusive {
            let mut own = own.pack();
            sum.inspect(|lower| fold(lower, &mut own));
            sum = Some(own);
        }
        sum.map_or(Ok(()), |sum| target.unpack(&sum)).map(|()| Collective::default())
    }

    unsafe fn reduce_scatter(
        &mut self,
        (from, into, kind, op): (In, Out, Type, Op),
        count: impl Fn(usize) -> Int,
    ) -> Outcome<Collective> {
        let (own, target, reduction) =
            self.operands((from, into, count(self.group.rank()), kind, op))?;
        let (ranks, mut offset) = (0..self.group.size(), 0);
        let parts = ranks.clone().map(|to| {
            let part = own.part(offset, count(to));
            offset += part.count as isize;
            (to, part.pack())
        });
        Ok(Collective { reduction: Some(reduction), ..self.exchange(parts, ranks, vec![target]) })
    }
}

collectives! {
    MPI_Reduce MPI_Ireduce(from: In, into: Out, count: Int, kind: Type, op: Op, root: Int)
        => reduce((from, into, count, kind, op), Some(root));
    MPI_Allreduce MPI_Iallreduce(from: In, into: Out, count: Int, kind: Type, op: Op)
        => reduce((from, into, count, kind, op), None);
    MPI_Scan MPI_Iscan(from: In, into: Out, count: Int, kind: Type, op: Op)
        => scan((from, into, count, kind, op), true);
    MPI_Exscan MPI_Iexscan(from: In, into: Out, count: Int, kind: Type, op: Op)
        => scan((from, into, count, kind, op), false);
    MPI_Reduce_scatter MPI_Ireduce_scatter(from: In, into: Out, counts: Ints, kind: Type, op: Op)
        => reduce_scatter((from, into, kind, op), |rank| *counts.add(rank));
    MPI_Reduce_scatter_block MPI_Ireduce_scatter_block(from: In, into: Out, count: Int, kind: Type, op: Op)
        => reduce_scatter((from, into, kind, op), |_| count);
}
