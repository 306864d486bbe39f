//! Makes instructions. The safety argument is in the parent.

use std::ffi::{CString, c_char};
use std::ops::Range;

use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::{LLVMAttributeFunctionIndex as WHOLE, LLVMInlineAsmDialect};

use super::{Function, Opcode, Value, attribute_kind};

const UNNAMED: *const c_char = c"".as_ptr();

/// A place in a block. Its arithmetic is on words of 64 bits, and wraps.
pub struct Builder {
    pub(super) raw: LLVMBuilderRef,
    context: LLVMContextRef,
}

impl Builder {
    /// What is made here gets the instruction's source line.
    pub fn before(instruction: Value) -> Self {
        assert!(instruction.block().is_some());
        let context = instruction.context();
        let raw = unsafe { LLVMCreateBuilderInContext(context) };
        unsafe { LLVMPositionBuilderBefore(raw, instruction.0) };
        Self { raw, context }
    }

    pub fn after(instruction: Value) -> Self {
        assert!(instruction.block().is_some_and(|block| block.terminator() != instruction));
        Self::before(Value(unsafe { LLVMGetNextInstruction(instruction.0) }))
    }

    fn word_type(&self) -> LLVMTypeRef {
        unsafe { LLVMInt64TypeInContext(self.context) }
    }

    pub fn word(&self, number: i64) -> Value {
        Value(unsafe { LLVMConstInt(self.word_type(), number as u64, 0) })
    }

    /// The address in a pointer, or an integer with its sign extended.
    pub fn to_word(&self, value: Value) -> Value {
        let cast = if value.bits().is_some() { LLVMBuildSExt } else { LLVMBuildPtrToInt };
        Value(unsafe { cast(self.raw, value.0, self.word_type(), UNNAMED) })
    }

    pub fn to_pointer(&self, word: Value) -> Value {
        let pointer = unsafe { LLVMPointerTypeInContext(self.context, 0) };
        Value(unsafe { LLVMBuildIntToPtr(self.raw, word.0, pointer, UNNAMED) })
    }

    pub fn add(&self, left: Value, right: Value) -> Value {
        Value(unsafe { LLVMBuildAdd(self.raw, left.0, right.0, UNNAMED) })
    }

    pub fn subtract(&self, left: Value, right: Value) -> Value {
        Value(unsafe { LLVMBuildSub(self.raw, left.0, right.0, UNNAMED) })
    }

    pub fn multiply(&self, left: Value, right: Value) -> Value {
        Value(unsafe { LLVMBuildMul(self.raw, left.0, right.0, UNNAMED) })
    }

    pub fn select(&self, condition: Value, yes: Value, no: Value) -> Value {
        Value(unsafe { LLVMBuildSelect(self.raw, condition.0, yes.0, no.0, UNNAMED) })
    }

    /// Room in the frame for a value of the same type.
    pub fn slot_for(&self, like: Value) -> Value {
        Value(unsafe { LLVMBuildAlloca(self.raw, like.ty(), UNNAMED) })
    }

    /// Room in the frame for `byte_count` bytes.
    pub fn allocate_bytes(&self, byte_count: i64, alignment: u32) -> Value {
        unsafe {
            let ty = LLVMArrayType2(LLVMInt8TypeInContext(self.context), byte_count as u64);
            let slot = LLVMBuildAlloca(self.raw, ty, UNNAMED);
            LLVMSetAlignment(slot, alignment);
            Value(slot)
        }
    }

    /// Copies the bytes at `offsets` from `source` to `destination`, and assumes no alignment.
    pub fn copy_bytes(&self, destination: Value, source: Value, offsets: Range<i64>) {
        unsafe {
            let [destination, source] = [destination, source].map(|pointer| {
                let byte = LLVMInt8TypeInContext(self.context);
                LLVMBuildGEP2(
                    self.raw,
                    byte,
                    pointer.0,
                    &mut self.word(offsets.start).0,
                    1,
                    UNNAMED,
                )
            });
            LLVMBuildMemCpy(
                self.raw,
                destination,
                1,
                source,
                1,
                self.word(offsets.end - offsets.start).0,
            );
        }
    }

    /// Loads a value of the same type as `like`, and assumes no alignment.
    pub fn load(&self, like: Value, pointer: Value) -> Value {
        let load = unsafe { LLVMBuildLoad2(self.raw, like.ty(), pointer.0, UNNAMED) };
        unsafe { LLVMSetAlignment(load, 1) };
        Value(load)
    }

    /// Assumes no alignment.
    pub fn store(&self, value: Value, pointer: Value) {
        unsafe { LLVMSetAlignment(LLVMBuildStore(self.raw, value.0, pointer.0), 1) }
    }

    /// One lane of a vector. A scalar stands for all its lanes. Vectors of addresses and indices are
    /// computed again for that lane, which shows what the lanes have in common.
    pub fn lane(&self, vector: Value, lane: u32) -> Value {
        let of_operands = || vector.operands().into_iter().map(|part| self.lane(part, lane).0);
        Value(unsafe {
            match vector.opcode() {
                _ if vector.lanes().is_none() => vector.0,
                Some(Opcode::LLVMGetElementPtr) => {
                    let (ty, mut parts) =
                        (LLVMGetGEPSourceElementType(vector.0), of_operands().collect::<Vec<_>>());
                    let (base, count) = (parts.remove(0), parts.len() as u32);
                    LLVMBuildGEP2(self.raw, ty, base, parts.as_mut_ptr(), count, UNNAMED)
                }
                Some(cast @ (Opcode::LLVMSExt | Opcode::LLVMZExt)) => {
                    let narrow = self.lane(vector.operands()[0], lane).0;
                    LLVMBuildCast(self.raw, cast, narrow, LLVMGetElementType(vector.ty()), UNNAMED)
                }
                _ => LLVMBuildExtractElement(self.raw, vector.0, self.word(lane.into()).0, UNNAMED),
            }
        })
    }

    pub fn with_lane(&self, vector: Value, lane: u32, value: Value) -> Value {
        let lane = self.word(lane.into());
        Value(unsafe { LLVMBuildInsertElement(self.raw, vector.0, value.0, lane.0, UNNAMED) })
    }

    /// A constant C string.
    pub fn string(&self, text: &str) -> Value {
        let text = CString::new(text.replace('\0', "")).expect("no NUL is left");
        Value(unsafe { LLVMBuildGlobalString(self.raw, text.as_ptr(), c"failamp.name".as_ptr()) })
    }

    pub fn call(&self, callee: Function, arguments: &mut [Value]) {
        let (start, count) = (arguments.as_mut_ptr().cast(), arguments.len() as u32);
        unsafe {
            LLVMBuildCall2(
                self.raw,
                LLVMGlobalGetValueType(callee.0),
                callee.0,
                start,
                count,
                UNNAMED,
            )
        };
    }

    /// Empty assembly that takes words and returns each in the same register. The compiler must assume
    /// that it changes them and any memory, so it keeps its place among the accesses.
    pub fn barrier(&self, words: &mut [Value]) {
        let count = words.len() as u32;
        let each = |make: fn(u32) -> String| (0..count).map(make).collect::<String>();
        // The comment lets a listing show that an access and its barrier have the same registers.
        let text = format!("/* failamp{} */", each(|number| format!(" ${number}")));
        let constraints =
            each(|_| "=r,".into()) + &each(|number| format!("{number},")) + "~{memory}";
        let mut types = vec![self.word_type(); words.len()];
        unsafe {
            let result = match count {
                1 => self.word_type(),
                _ => LLVMStructTypeInContext(self.context, types.as_mut_ptr(), count, 0),
            };
            let ty = LLVMFunctionType(result, types.as_mut_ptr(), count, 0);
            let assembly = create_assembly(ty, &text, &constraints);
            let call =
                LLVMBuildCall2(self.raw, ty, assembly, words.as_mut_ptr().cast(), count, UNNAMED);
            let nounwind = LLVMCreateEnumAttribute(self.context, attribute_kind("nounwind"), 0);
            LLVMAddCallSiteAttribute(call, WHOLE, nounwind);
            for (number, word) in (0..).zip(words) {
                word.0 = if count == 1 {
                    call
                } else {
                    LLVMBuildExtractValue(self.raw, call, number, UNNAMED)
                };
            }
        }
    }
}

/// Inline assembly of the function type `ty`, which has side effects and does not throw.
pub(super) fn create_assembly(ty: LLVMTypeRef, text: &str, constraints: &str) -> LLVMValueRef {
    let (has_effects, aligns_stack, throws) = (1, 0, 0);
    unsafe {
        LLVMGetInlineAsm(
            ty,
            text.as_ptr().cast(),
            text.len(),
            constraints.as_ptr().cast(),
            constraints.len(),
            has_effects,
            aligns_stack,
            LLVMInlineAsmDialect::LLVMInlineAsmDialectATT,
            throws,
        )
    }
}

impl Drop for Builder {
    fn drop(&mut self) {
        unsafe { LLVMDisposeBuilder(self.raw) }
    }
}
