//! The program's buffers, packed without their gaps, so that replicas send the same bytes.

use std::cell::{Cell, RefCell};
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CStr;
use std::rc::Rc;

use redundancy::raw::{Buffer, LONGEST_MESSAGE};

use crate::c::*;
use crate::entry::{Misuse, Outcome};
use crate::errors::{capture_error, terminate};
use crate::job::Job;

/// The bytes of an x87 `long double` that hold its value, out of 16.
const X87_BYTES: usize = 10;

/// The datatypes and operations that have been used. The program may free one while a request needs it.
#[derive(Default)]
pub struct Kept {
    datatypes: BTreeMap<usize, Rc<Datatype>>,
    operations: BTreeMap<usize, Rc<Operation>>,
}

pub struct Datatype {
    pub handle: Type,
    size: usize,
    extent: isize,
    /// From the lowest byte of one element to past its highest.
    reach: std::ops::Range<isize>,
    /// Whether an array of it lies in memory as it does in a message.
    pub is_plain: bool,
    /// If it is made of `long double` with padding, the distance between them in a message.
    padded_stride: Option<usize>,
    /// Whether the real MPI has accepted it for communication.
    is_committed: Cell<bool>,
    /// The handles of the operations that the real MPI has accepted for it.
    valid_operations: RefCell<BTreeSet<usize>>,
    is_freed: Cell<bool>,
}

pub struct Operation {
    pub handle: Op,
    is_freed: Cell<bool>,
}

/// Some elements in the program's memory.
#[derive(Clone)]
pub struct Elements {
    pub address: Out,
    pub count: Int,
    pub datatype: Rc<Datatype>,
}

impl Datatype {
    unsafe fn inspect(handle: Type) -> Outcome<Self> {
        let (mut size, [mut lower, mut extent, mut first, mut span]) = (0, [0; 4]);
        capture_error(|| ffi::MPI_Type_size_x(handle, &mut size))?;
        require!(MPI_Type_get_extent_x(handle, &mut lower, &mut extent));
        require!(MPI_Type_get_true_extent_x(handle, &mut first, &mut span));
        let [extent, first, span] = [extent, first, span].map(|bytes| bytes as isize);
        let [mut integers, mut addresses, mut types, mut combiner, mut len] = [0; 5];
        // It fails for a derived type that was created with large counts.
        let envelope = capture_error(|| {
            ffi::MPI_Type_get_envelope(
                handle,
                &mut integers,
                &mut addresses,
                &mut types,
                &mut combiner,
            )
        });
        let is_named = envelope.is_ok() && combiner == stencilguard_combiner_named;
        let size = size as usize;
        let mut name = [0; ffi::MPI_MAX_OBJECT_NAME as usize];
        require!(MPI_Type_get_name(handle, name.as_mut_ptr(), &mut len));
        let is_x87 = CStr::from_ptr(name.as_ptr()).to_string_lossy().contains("LONG_DOUBLE");
        let stride = if size.is_multiple_of(16) { 16 } else { size };
        Ok(Self {
            handle,
            size,
            extent,
            reach: first..first + span,
            is_plain: is_named && size as isize == extent,
            padded_stride: (cfg!(target_arch = "x86_64") && is_named && is_x87).then_some(stride),
            is_committed: Cell::new(false),
            valid_operations: RefCell::default(),
            is_freed: Cell::new(false),
        })
    }

    /// Returns the real MPI's error if the datatype cannot be packed. It packs 0 elements to find out.
    unsafe fn check_committed(&self) -> Outcome {
        if !self.is_committed.get() {
            let (input, mut output) = (0_u8, 0_u8);
            let (input, output) = ((&raw const input).cast(), (&raw mut output).cast());
            let comm = ffi::RSMPI_COMM_SELF;
            capture_error(|| ffi::MPI_Pack(input, 0, self.handle, output, 1, &mut 0, comm))?;
            self.is_committed.set(true);
        }
        Ok(())
    }

    /// Returns the real MPI's error if `operation` is not defined for the datatype. It reduces 0
    /// elements to find out, which also works on the ranks that combine no operands.
    pub unsafe fn check_operation(&self, operation: Op) -> Outcome {
        if !self.valid_operations.borrow().contains(&(operation.0 as usize)) {
            let (input, mut output) = (0_u8, 0_u8);
            let (input, output) = ((&raw const input).cast(), (&raw mut output).cast());
            capture_error(|| ffi::MPI_Reduce_local(input, output, 0, self.handle, operation))?;
            self.valid_operations.borrow_mut().insert(operation.0 as usize);
        }
        Ok(())
    }
}

impl Drop for Datatype {
    fn drop(&mut self) {
        if self.is_freed.get() {
            // SAFETY: the program's own call, put off until now.
            unsafe { require!(MPI_Type_free(&mut self.handle)) };
        }
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        if self.is_freed.get() {
            // SAFETY: likewise.
            unsafe { require!(MPI_Op_free(&mut self.handle)) };
        }
    }
}

impl Job {
    pub unsafe fn elements(&mut self, address: In, count: Int, handle: Type) -> Outcome<Elements> {
        let handle = match (count, handle == ffi::RSMPI_DATATYPE_NULL) {
            (..0, _) => return Err(Misuse(ffi::MPI_ERR_COUNT)),
            (0, true) => ffi::RSMPI_UINT8_T,
            (_, true) => return Err(Misuse(ffi::MPI_ERR_TYPE)),
            (_, false) => handle,
        };
        let datatype = match self.kept.datatypes.entry(handle.0 as usize) {
            Entry::Occupied(entry) => entry.get().clone(),
            Entry::Vacant(entry) => entry.insert(Rc::new(Datatype::inspect(handle)?)).clone(),
        };
        if count > 0 {
            datatype.check_committed()?;
        }
        Ok(Elements { address: address.cast_mut(), count, datatype })
    }

    pub fn operation(&mut self, handle: Op) -> Rc<Operation> {
        let new = || Rc::new(Operation { handle, is_freed: Cell::new(false) });
        self.kept.operations.entry(handle.0 as usize).or_insert_with(new).clone()
    }
}

impl Elements {
    /// The bytes that they take up in a message.
    pub fn bytes(&self) -> usize {
        self.count as usize * self.datatype.size
    }

    /// `count` elements of the same kind, `offset` elements further on.
    pub fn part(&self, offset: isize, count: Int) -> Self {
        let address = self.address.wrapping_byte_offset(offset * self.datatype.extent);
        Self { address, count, ..self.clone() }
    }

    /// As many of the same kind, in `memory`.
    pub fn in_scratch(&self, memory: &mut Vec<u128>) -> Self {
        let Datatype { extent, reach, .. } = &*self.datatype;
        let last = (self.count as isize - 1).max(0) * extent;
        let (low, high) = ((reach.start + last.min(0)) & !15, reach.end + last.max(0));
        memory.resize(((high - low) as usize).div_ceil(size_of::<u128>()), 0);
        Self { address: memory.as_mut_ptr().wrapping_byte_offset(-low).cast(), ..self.clone() }
    }

    /// Makes a `call` with an address that is not null, since MPICH 4.0 packs nothing at `MPI_BOTTOM`.
    unsafe fn anchored(&self, call: impl FnOnce(Out, Int, Type)) {
        let Self { address, count, datatype } = self;
        if !address.is_null() {
            call(*address, *count, datatype.handle);
            return;
        }
        let mut shifted = ffi::RSMPI_DATATYPE_NULL;
        require!(MPI_Type_create_hindexed_block(1, *count, &-16, datatype.handle, &mut shifted));
        require!(MPI_Type_commit(&mut shifted));
        call(address.wrapping_byte_add(16), 1, shifted);
        require!(MPI_Type_free(&mut shifted));
    }

    pub unsafe fn pack(&self) -> Buffer {
        let Self { address, datatype, .. } = self;
        let mut packed = Buffer::new(self.bytes());
        if datatype.is_plain {
            packed.copy_from_slice(array(address.cast(), self.bytes()));
        } else if packed.len() > LONGEST_MESSAGE {
            terminate(&format!("a message of {} bytes is over the limit of 2 GiB", packed.len()));
        } else if !packed.is_empty() {
            let (len, into, comm) =
                (packed.len() as Int, packed.as_mut_ptr(), ffi::RSMPI_COMM_SELF);
            self.anchored(|from, count, kind| {
                require!(MPI_Pack(from, count, kind, into.cast(), len, &mut 0, comm));
            });
        }
        if let Some(stride) = datatype.padded_stride {
            packed.chunks_exact_mut(stride).for_each(|value| value[X87_BYTES..16].fill(0));
        }
        packed
    }

    /// Writes a message into the first of them. It may end within an element.
    pub unsafe fn unpack(&self, packed: &[u8]) -> Outcome {
        if packed.len() > self.bytes() {
            self.unpack(&packed[..self.bytes()])?;
            return Err(Misuse(ffi::MPI_ERR_TRUNCATE));
        }
        if self.datatype.is_plain || packed.is_empty() {
            array_mut(self.address.cast(), packed.len()).copy_from_slice(packed);
            return Ok(());
        }
        if packed.len() > LONGEST_MESSAGE {
            return Err(Misuse(ffi::MPI_ERR_COUNT));
        }
        let size = self.datatype.size;
        let (whole, rest) = packed.split_at(packed.len() / size * size);
        let (count, len, comm) =
            ((whole.len() / size) as Int, whole.len() as Int, ffi::RSMPI_COMM_SELF);
        if count > 0 {
            self.part(0, count).anchored(|into, count, kind| {
                require!(MPI_Unpack(whole.as_ptr().cast(), len, &mut 0, into, count, kind, comm));
            });
        }
        if rest.is_empty() {
            return Ok(());
        }
        let last = self.part(count as isize, 1);
        let mut completed = last.pack();
        completed[..rest.len()].copy_from_slice(rest);
        last.unpack(&completed)
    }
}

interpose!(
    /// The real call is postponed while a request uses the datatype.
    fn MPI_Type_free(job: &mut Job, handle: *mut Type) {
        let datatype = job.kept.datatypes.remove(&((*handle).0 as usize));
        if let Some(datatype) = datatype.filter(|datatype| Rc::strong_count(datatype) > 1) {
            datatype.is_freed.set(true);
            *handle = ffi::RSMPI_DATATYPE_NULL;
        } else {
            capture_error(|| real!(MPI_Type_free(handle)))?;
        }
    }

    /// The real call is postponed while a request uses the operation.
    fn MPI_Op_free(job: &mut Job, handle: *mut Op) {
        let operation = job.kept.operations.remove(&((*handle).0 as usize));
        if let Some(operation) = operation.filter(|operation| Rc::strong_count(operation) > 1) {
            operation.is_freed.set(true);
            *handle = stencilguard_op_null;
        } else {
            capture_error(|| real!(MPI_Op_free(handle)))?;
        }
    }
);
