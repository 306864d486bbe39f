//! Questions about values, and small edits. The safety argument is in the parent.

use llvm_sys::LLVMTypeKind::*;
use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::target::{
    LLVMABIAlignmentOfType, LLVMABISizeOfType, LLVMGetModuleDataLayout, LLVMOffsetOfElement,
};
use llvm_sys::{LLVMAttributeFunctionIndex as WHOLE, LLVMLinkage, LLVMTailCallKind, LLVMTypeKind};

use super::builder::create_assembly;
use super::{Block, Builder, Function, Module, Opcode, attribute_kind, text};

// LLVM's versions differ in their opcodes and type kinds, and a Rust enum must not hold an unknown one.
unsafe extern "C" {
    fn LLVMGetInstructionOpcode(instruction: LLVMValueRef) -> u32;
    fn LLVMGetConstOpcode(constant: LLVMValueRef) -> u32;
    fn LLVMGetTypeKind(ty: LLVMTypeRef) -> u32;
}

/// The opcodes that the pass distinguishes.
#[rustfmt::skip]
const OPCODES: [Opcode; 25] = {
    use Opcode::*;
    [
        LLVMRet, LLVMResume, LLVMCall, LLVMInvoke, LLVMCallBr, LLVMLandingPad, LLVMPHI,
        LLVMLoad, LLVMStore, LLVMFence, LLVMAtomicRMW, LLVMAtomicCmpXchg, LLVMVAArg, LLVMGetElementPtr,
        LLVMAdd, LLVMSub, LLVMMul, LLVMShl, LLVMOr, LLVMZExt, LLVMSExt, LLVMTrunc, LLVMBitCast,
        LLVMExtractValue, LLVMInsertValue,
    ]
};

fn has_kind(ty: LLVMTypeRef, kind: LLVMTypeKind) -> bool {
    unsafe { LLVMGetTypeKind(ty) == kind as u32 }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Value(pub(super) LLVMValueRef);

/// What `getelementptr` adds to its first operand: bytes, and indices with their strides in bytes.
pub type Offsets = (i64, Vec<(Value, i64)>);

pub struct ByValueArgument {
    pub index: usize,
    pub byte_count: i64,
    pub alignment: u32,
}

impl Value {
    fn is(self, test: unsafe extern "C" fn(LLVMValueRef) -> LLVMValueRef) -> bool {
        unsafe { !test(self.0).is_null() }
    }

    pub(super) fn ty(self) -> LLVMTypeRef {
        unsafe { LLVMTypeOf(self.0) }
    }

    pub(super) fn context(self) -> LLVMContextRef {
        unsafe { LLVMGetTypeContext(self.ty()) }
    }

    pub fn has_type_of(self, other: Value) -> bool {
        self.ty() == other.ty()
    }

    pub fn name(self) -> String {
        text(|length| unsafe { LLVMGetValueName2(self.0, length) })
    }

    /// The opcode of an instruction or a constant expression, if it is one of [`OPCODES`].
    pub fn opcode(self) -> Option<Opcode> {
        let code = if self.is(LLVMIsAInstruction) {
            unsafe { LLVMGetInstructionOpcode(self.0) }
        } else {
            self.is(LLVMIsAConstantExpr).then(|| unsafe { LLVMGetConstOpcode(self.0) })?
        };
        OPCODES.into_iter().find(|&opcode| opcode as u32 == code)
    }

    pub fn operands(self) -> Vec<Value> {
        let count = if self.is(LLVMIsAUser) { unsafe { LLVMGetNumOperands(self.0) } } else { 0 };
        (0..count as u32).map(|index| Value(unsafe { LLVMGetOperand(self.0, index) })).collect()
    }

    /// The block of an instruction.
    pub fn block(self) -> Option<Block> {
        self.is(LLVMIsAInstruction).then(|| Block(unsafe { LLVMGetInstructionParent(self.0) }))
    }

    /// What a phi takes from a block.
    pub fn incoming(self, from: Block) -> Option<Value> {
        let count = if self.is(LLVMIsAPHINode) { unsafe { LLVMCountIncoming(self.0) } } else { 0 };
        let index = (0..count).find(|&at| unsafe { LLVMGetIncomingBlock(self.0, at) } == from.0)?;
        Some(Value(unsafe { LLVMGetIncomingValue(self.0, index) }))
    }

    /// The width of a scalar integer.
    pub fn bits(self) -> Option<u32> {
        let ty = self.ty();
        has_kind(ty, LLVMIntegerTypeKind).then(|| unsafe { LLVMGetIntTypeWidth(ty) })
    }

    /// The length of a vector, unless it is scalable.
    pub fn lanes(self) -> Option<u32> {
        let ty = self.ty();
        has_kind(ty, LLVMVectorTypeKind).then(|| unsafe { LLVMGetVectorSize(ty) })
    }

    /// Of a pointer, or of a vector of them.
    pub fn address_space(self) -> Option<u32> {
        let ty = self.ty();
        let is_vector =
            has_kind(ty, LLVMVectorTypeKind) || has_kind(ty, LLVMScalableVectorTypeKind);
        let scalar = if is_vector { unsafe { LLVMGetElementType(ty) } } else { ty };
        has_kind(scalar, LLVMPointerTypeKind).then(|| unsafe { LLVMGetPointerAddressSpace(scalar) })
    }

    /// A constant integer, with its sign extended.
    pub fn constant(self) -> Option<i64> {
        (self.is(LLVMIsAConstantInt) && self.bits()? <= 64)
            .then(|| unsafe { LLVMConstIntGetSExtValue(self.0) })
    }

    /// Whether an instruction has the flag that makes it plain signed arithmetic: `nsw`, or
    /// `disjoint` on `or`, or `nneg` on `zext`.
    pub fn is_exact(self) -> bool {
        use Opcode::*;
        self.is(LLVMIsAInstruction)
            && match self.opcode() {
                Some(LLVMAdd | LLVMSub | LLVMMul | LLVMShl) => unsafe { LLVMGetNSW(self.0) != 0 },
                Some(LLVMOr) => unsafe { LLVMGetIsDisjoint(self.0) != 0 },
                Some(LLVMZExt) => unsafe { LLVMGetNNeg(self.0) != 0 },
                _ => false,
            }
    }

    /// Of a scalar `getelementptr` over types of a fixed size.
    pub fn offsets(self, module: Module) -> Option<Offsets> {
        (self.opcode()? == Opcode::LLVMGetElementPtr).then_some(())?;
        let (mut bytes, mut indices) = (0i64, Vec::new());
        unsafe {
            let layout = LLVMGetModuleDataLayout(module.0);
            let mut ty = LLVMGetGEPSourceElementType(self.0);
            for (depth, index) in self.operands().into_iter().skip(1).enumerate() {
                index.bits().filter(|&bits| bits <= 64)?;
                if depth > 0 && has_kind(ty, LLVMStructTypeKind) {
                    let field = index.constant()? as u32;
                    bytes = bytes.wrapping_add(LLVMOffsetOfElement(layout, ty, field) as i64);
                    ty = LLVMStructGetTypeAtIndex(ty, field);
                } else {
                    ty = if depth > 0 { LLVMGetElementType(ty) } else { ty };
                    has_fixed_size(ty).then_some(())?;
                    indices.push((index, LLVMABISizeOfType(layout, ty) as i64));
                }
            }
        }
        Some((bytes, indices))
    }

    /// Whether this is a slot of the frame, or a global variable that the linker places.
    pub fn has_fixed_place(self) -> bool {
        unsafe {
            if self.is(LLVMIsAAllocaInst) {
                let block = LLVMGetInstructionParent(self.0);
                return LLVMGetPreviousBasicBlock(block).is_null()
                    && self.operands()[0].constant().is_some();
            }
            use LLVMLinkage::*;
            self.is_by_value_parameter()
                || self.is(LLVMIsAGlobalVariable)
                    && LLVMIsThreadLocal(self.0) == 0
                    && matches!(LLVMGetLinkage(self.0), LLVMInternalLinkage | LLVMPrivateLinkage)
        }
    }

    fn is_call(self) -> bool {
        self.is(LLVMIsACallInst) || self.is(LLVMIsAInvokeInst) || self.is(LLVMIsACallBrInst)
    }

    /// What a call calls, if that is known.
    pub fn callee(self) -> Option<Function> {
        let callee = self.is_call().then(|| Value(unsafe { LLVMGetCalledValue(self.0) }))?;
        callee.is(LLVMIsAFunction).then_some(Function(callee.0))
    }

    pub fn is_assembly(self) -> bool {
        self.is_call() && Value(unsafe { LLVMGetCalledValue(self.0) }).is(LLVMIsAInlineAsm)
    }

    /// The text of the inline assembly that a call runs.
    pub fn get_assembly_text(self) -> Option<String> {
        let get_text = |length: &mut _| unsafe {
            LLVMGetInlineAsmAsmString(LLVMGetCalledValue(self.0), length)
        };
        self.is_assembly().then(|| text(get_text))
    }

    /// Makes a call of inline assembly run `text`, with `constraints` on the same operands.
    pub fn replace_assembly(self, text: &str, constraints: &str) {
        assert!(self.is_assembly());
        let assembly =
            create_assembly(unsafe { LLVMGetCalledFunctionType(self.0) }, text, constraints);
        self.set_operand(self.operands().len() - 1, Value(assembly));
    }

    /// Whether a call, or the function that it calls, has an attribute.
    pub fn promises(self, attribute: &str) -> bool {
        let kind = attribute_kind(attribute);
        self.is_call() && unsafe { !LLVMGetCallSiteEnumAttribute(self.0, WHOLE, kind).is_null() }
            || self.callee().is_some_and(|callee| callee.has(attribute))
    }

    pub fn must_be_tail_call(self) -> bool {
        self.is(LLVMIsACallInst)
            && unsafe { LLVMGetTailCallKind(self.0) } == LLVMTailCallKind::LLVMTailCallKindMustTail
    }

    /// Whether a call has the marker `tail` or `musttail`.
    pub fn is_marked_tail_call(self) -> bool {
        self.is(LLVMIsACallInst) && unsafe { LLVMIsTailCall(self.0) != 0 }
    }

    /// The `byval` arguments of a call, whose memory the back end copies to the stack.
    pub fn get_by_value_arguments(self, module: Module) -> Vec<ByValueArgument> {
        let count = if self.is_call() { unsafe { LLVMGetNumArgOperands(self.0) } } else { 0 };
        let find_argument = |index: u32| unsafe {
            let get_attribute = |name| {
                let attribute =
                    LLVMGetCallSiteEnumAttribute(self.0, index + 1, attribute_kind(name));
                (!attribute.is_null()).then_some(attribute)
            };
            let ty = LLVMGetTypeAttributeValue(get_attribute("byval")?);
            let layout = LLVMGetModuleDataLayout(module.0);
            let alignment =
                get_attribute("align").map_or(1, |align| LLVMGetEnumAttributeValue(align) as u32);
            Some(ByValueArgument {
                index: index as usize,
                byte_count: LLVMABISizeOfType(layout, ty) as i64,
                alignment: alignment.max(LLVMABIAlignmentOfType(layout, ty)),
            })
        };
        (0..count).filter_map(find_argument).collect()
    }

    /// Whether this is a `byval` parameter, which points into the caller's frame.
    fn is_by_value_parameter(self) -> bool {
        self.is(LLVMIsAArgument)
            && unsafe {
                let function = LLVMGetParamParent(self.0);
                let index = (0..LLVMCountParams(function))
                    .find(|&index| LLVMGetParam(function, index) == self.0);
                let index = index.expect("a parameter of its function");
                !LLVMGetEnumAttributeAtIndex(function, index + 1, attribute_kind("byval")).is_null()
            }
    }

    /// The instruction that follows this one in its block.
    pub fn get_next(self) -> Option<Value> {
        assert!(self.is(LLVMIsAInstruction));
        let next = unsafe { LLVMGetNextInstruction(self.0) };
        (!next.is_null()).then_some(Value(next))
    }

    /// Whether an access is neither volatile nor atomic.
    fn is_plain(self) -> bool {
        unsafe { LLVMGetVolatile(self.0) == 0 && LLVMIsAtomic(self.0) == 0 }
    }

    pub fn is_plain_load(self) -> bool {
        self.is(LLVMIsALoadInst) && self.is_plain()
    }

    pub fn is_plain_store(self) -> bool {
        self.is(LLVMIsAStoreInst) && self.is_plain()
    }

    /// Whether an instruction neither writes, nor orders accesses, nor ends its block.
    pub fn lets_loads_pass(self) -> bool {
        use Opcode::*;
        match self.opcode() {
            Some(LLVMLoad) => self.is_plain_load(),
            Some(LLVMCall) => self.promises("speculatable"),
            Some(LLVMStore | LLVMFence | LLVMAtomicRMW | LLVMAtomicCmpXchg | LLVMVAArg) => false,
            _ => !self.is(LLVMIsATerminatorInst),
        }
    }

    pub fn move_before(self, other: Value) {
        assert!(self.block().is_some() && self.block() == other.block());
        let builder = Builder::before(other);
        unsafe {
            // Without a location of its own, the builder keeps the instruction's.
            LLVMSetCurrentDebugLocation2(builder.raw, std::ptr::null_mut());
            LLVMInstructionRemoveFromParent(self.0);
            LLVMInsertIntoBuilder(builder.raw, self.0);
        }
    }

    pub fn set_operand(self, index: usize, value: Value) {
        assert!(self.operands()[index].ty() == value.ty());
        unsafe { LLVMSetOperand(self.0, index as u32, value.0) }
    }

    pub fn remove_metadata(self, kind: &str) {
        assert!(self.is(LLVMIsAInstruction));
        unsafe {
            let kind =
                LLVMGetMDKindIDInContext(self.context(), kind.as_ptr().cast(), kind.len() as _);
            LLVMSetMetadata(self.0, kind, std::ptr::null_mut());
        }
    }

    /// Deletes an instruction, whose users get `replacement`.
    pub fn erase(self, replacement: Option<Value>) {
        assert!(self.is(LLVMIsAInstruction));
        unsafe {
            if let Some(replacement) = replacement {
                LLVMReplaceAllUsesWith(self.0, replacement.0);
            }
            assert!(LLVMGetFirstUse(self.0).is_null());
            LLVMInstructionEraseFromParent(self.0);
        }
    }
}

fn has_fixed_size(ty: LLVMTypeRef) -> bool {
    if has_kind(ty, LLVMArrayTypeKind) {
        return has_fixed_size(unsafe { LLVMGetElementType(ty) });
    }
    !has_kind(ty, LLVMScalableVectorTypeKind) && !has_kind(ty, LLVMTargetExtTypeKind)
}
