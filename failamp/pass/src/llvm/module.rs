//! Modules, functions and blocks. The safety argument is in the parent.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char};
use std::ptr::null_mut;

use llvm_sys::analysis::{LLVMVerifierFailureAction::LLVMPrintMessageAction, LLVMVerifyFunction};
use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::target_machine::{LLVMDisposeTargetMachine, LLVMTargetMachineRef};
use llvm_sys::transforms::pass_builder::*;
use llvm_sys::{LLVMAttributeFunctionIndex as WHOLE, LLVMLinkage, ir_reader, linker, target};

use super::backend::create_target_machine;
use super::{Opcode, Value, attribute_kind, list, text};

unsafe extern "C" {
    fn failamp_fail(module: LLVMModuleRef, message: *const c_char);
}

#[derive(Clone, Copy)]
pub struct Module(pub(super) LLVMModuleRef);

impl Module {
    pub fn source(self) -> String {
        text(|length| unsafe { LLVMGetSourceFileName(self.0, length) })
    }

    pub fn set_source(self, path: &str) {
        unsafe { LLVMSetSourceFileName(self.0, path.as_ptr().cast(), path.len()) }
    }

    pub fn triple(self) -> String {
        unsafe { CStr::from_ptr(LLVMGetTarget(self.0)) }.to_string_lossy().into()
    }

    pub fn pointer_bytes(self) -> u32 {
        unsafe { target::LLVMPointerSize(target::LLVMGetModuleDataLayout(self.0)) }
    }

    /// The functions whose code this module will hold.
    pub fn definitions(self) -> Vec<Function> {
        let is_defined = |&function: &LLVMValueRef| unsafe {
            LLVMIsDeclaration(function) == 0
                && LLVMGetLinkage(function) != LLVMLinkage::LLVMAvailableExternallyLinkage
        };
        let all = list(unsafe { LLVMGetFirstFunction(self.0) }, LLVMGetNextFunction);
        all.into_iter().filter(is_defined).map(Function).collect()
    }

    pub fn function(self, name: &CStr) -> Option<Function> {
        let function = unsafe { LLVMGetNamedFunction(self.0, name.as_ptr()) };
        (!function.is_null()).then_some(Function(function))
    }

    /// Replaces a global variable, if there is one of this name, by the null pointer.
    pub fn remove_global(self, name: &CStr) {
        unsafe {
            let global = LLVMGetNamedGlobal(self.0, name.as_ptr());
            if !global.is_null() {
                LLVMReplaceAllUsesWith(global, LLVMConstNull(LLVMTypeOf(global)));
                LLVMDeleteGlobal(global);
            }
        }
    }

    /// Adds the definitions of a piece of IR. Handles to declarations do not survive this.
    pub fn link(self, ir: &str) {
        unsafe {
            let (context, mut piece) = (LLVMGetModuleContext(self.0), null_mut());
            let buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(
                ir.as_ptr().cast(),
                ir.len(),
                c"".as_ptr(),
            );
            // The parser refuses a context that discards names, as clang's does.
            let discards = LLVMContextShouldDiscardValueNames(context);
            LLVMContextSetDiscardValueNames(context, 0);
            let failed =
                ir_reader::LLVMParseIRInContext2(context, buffer, &mut piece, &mut null_mut());
            LLVMContextSetDiscardValueNames(context, discards);
            LLVMDisposeMemoryBuffer(buffer);
            assert_eq!(failed, 0, "the plugin's own IR parses");
            LLVMSetTarget(piece, LLVMGetTarget(self.0));
            LLVMSetDataLayout(piece, LLVMGetDataLayoutStr(self.0));
            assert_eq!(linker::LLVMLinkModules2(self.0, piece), 0, "the plugin's own IR links");
        }
    }

    /// Runs a pipeline, written as for `opt`. Only handles to functions survive this.
    pub fn run_passes(self, pipeline: &CStr) {
        self.run_passes_for(null_mut(), pipeline);
    }

    /// As [`Self::run_passes`], with the costs and rules of `machine` unless that is null.
    pub(super) fn run_passes_for(self, machine: LLVMTargetMachineRef, pipeline: &CStr) {
        unsafe {
            let options = LLVMCreatePassBuilderOptions();
            LLVMPassBuilderOptionsSetSLPVectorization(options, 1);
            let error = LLVMRunPasses(self.0, pipeline.as_ptr(), machine, options);
            assert!(error.is_null(), "LLVM knows the passes {pipeline:?}");
            LLVMDisposePassBuilderOptions(options);
        }
    }

    /// Inlines the calls of `alwaysinline` functions, and keeps the callers' attributes, some of
    /// which the inliner would drop because the callee lacks them. Deletes such functions once unused.
    pub fn inline_marked_functions(self) -> Result<(), String> {
        let get_attributes = |function: Function| unsafe {
            let count = LLVMGetAttributeCountAtIndex(function.0, WHOLE);
            let mut attributes = vec![null_mut(); count as usize];
            LLVMGetAttributesAtIndex(function.0, WHOLE, attributes.as_mut_ptr());
            (function.0, attributes)
        };
        let saved: HashMap<_, _> = self.definitions().into_iter().map(get_attributes).collect();
        // Without a target, LLVM 23 inlines only between functions for exactly the same CPU.
        let machine = create_target_machine(self, "")?;
        self.run_passes_for(machine, c"always-inline");
        unsafe { LLVMDisposeTargetMachine(machine) };
        for function in self.definitions() {
            for &attribute in &saved[&function.0] {
                unsafe { LLVMAddAttributeAtIndex(function.0, WHOLE, attribute) }
            }
        }
        Ok(())
    }

    /// Makes the compilation fail.
    pub(super) fn fail(self, message: &str) {
        let message = CString::new(message.replace('\0', "")).expect("no NUL is left");
        unsafe { failamp_fail(self.0, message.as_ptr()) }
    }
}

#[derive(Clone, Copy)]
pub struct Function(pub(super) LLVMValueRef);

impl Function {
    pub fn value(self) -> Value {
        Value(self.0)
    }

    pub fn blocks(self) -> Vec<Block> {
        let first = unsafe { LLVMGetFirstBasicBlock(self.0) };
        list(first, LLVMGetNextBasicBlock).into_iter().map(Block).collect()
    }

    pub fn instructions(self) -> Vec<Value> {
        self.blocks().into_iter().flat_map(Block::instructions).collect()
    }

    pub fn has(self, attribute: &str) -> bool {
        unsafe { !LLVMGetEnumAttributeAtIndex(self.0, WHOLE, attribute_kind(attribute)).is_null() }
    }

    pub fn add(self, attribute: &str) {
        let context = self.value().context();
        unsafe {
            let attribute = LLVMCreateEnumAttribute(context, attribute_kind(attribute), 0);
            LLVMAddAttributeAtIndex(self.0, WHOLE, attribute);
        }
    }

    pub fn set(self, key: &str, value: &str) {
        let (context, lengths) = (self.value().context(), (key.len() as u32, value.len() as u32));
        let (key, value) = (key.as_ptr().cast(), value.as_ptr().cast());
        unsafe {
            let attribute = LLVMCreateStringAttribute(context, key, lengths.0, value, lengths.1);
            LLVMAddAttributeAtIndex(self.0, WHOLE, attribute);
        }
    }

    pub fn remove(self, attribute: &str) {
        unsafe { LLVMRemoveEnumAttributeAtIndex(self.0, WHOLE, attribute_kind(attribute)) }
    }

    pub fn make_internal(self) {
        unsafe { LLVMSetLinkage(self.0, LLVMLinkage::LLVMInternalLinkage) }
    }

    /// Prints what is wrong, if anything.
    pub fn is_valid(self) -> bool {
        unsafe { LLVMVerifyFunction(self.0, LLVMPrintMessageAction) == 0 }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Block(pub(super) LLVMBasicBlockRef);

impl Block {
    pub fn instructions(self) -> Vec<Value> {
        let first = unsafe { LLVMGetFirstInstruction(self.0) };
        list(first, LLVMGetNextInstruction).into_iter().map(Value).collect()
    }

    /// The first instruction before which others may stand.
    pub fn first_ordinary_instruction(self) -> Value {
        let leads =
            |each: &Value| matches!(each.opcode(), Some(Opcode::LLVMPHI | Opcode::LLVMLandingPad));
        self.instructions().into_iter().find(|each| !leads(each)).expect("a terminator")
    }

    pub fn terminator(self) -> Value {
        Value(unsafe { LLVMGetBasicBlockTerminator(self.0) })
    }

    pub fn successors(self) -> impl Iterator<Item = Block> {
        let terminator = self.terminator().0;
        let count = unsafe { LLVMGetNumSuccessors(terminator) };
        (0..count).map(move |index| Block(unsafe { LLVMGetSuccessor(terminator, index) }))
    }
}
