//! Reads, optimises and compiles bitcode outside a compiler. The safety argument is in the parent.

use std::ffi::{CStr, CString, c_char};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use llvm_sys::bit_reader::LLVMParseBitcodeInContext2;
use llvm_sys::core::*;
use llvm_sys::linker::LLVMLinkModules2;
use llvm_sys::prelude::*;
use llvm_sys::support::LLVMParseCommandLineOptions;
use llvm_sys::target::*;
use llvm_sys::target_machine::*;
use llvm_sys::{LLVMLinkage, LLVMVisibility};

use super::{Module, Value, list};

/// A module and the target machine that compiles it. Both live until the process ends.
pub struct Backend {
    pub module: Module,
    machine: LLVMTargetMachineRef,
}

impl Backend {
    /// Links the bitcode files at `paths` into one module, to be compiled for `cpu`.
    pub fn load(paths: &[PathBuf], cpu: &str) -> Result<Self, String> {
        initialize_llvm();
        let context = unsafe { LLVMContextCreate() };
        let (first, others) = paths.split_first().ok_or("the list of bitcode files is empty")?;
        let module = Module(read_bitcode(context, first)?);
        for path in others {
            if unsafe { LLVMLinkModules2(module.0, read_bitcode(context, path)?) } != 0 {
                return Err(format!("cannot link the bitcode of {}", path.display()));
            }
        }
        let machine = create_target_machine(module, cpu)?;
        // Comments mark the barriers and the reloads in a listing.
        unsafe { LLVMSetTargetMachineAsmVerbosity(machine, 1) };
        Ok(Self { module, machine })
    }

    /// Gives internal linkage to the functions and variables whose names satisfy `is_private`.
    pub fn internalize_symbols(&self, is_private: impl Fn(&str) -> bool) {
        unsafe {
            let functions = list(LLVMGetFirstFunction(self.module.0), LLVMGetNextFunction);
            let variables = list(LLVMGetFirstGlobal(self.module.0), LLVMGetNextGlobal);
            for global in functions.into_iter().chain(variables) {
                if LLVMIsDeclaration(global) == 0
                    && LLVMGetLinkage(global) == LLVMLinkage::LLVMExternalLinkage
                    && is_private(&Value(global).name())
                {
                    LLVMSetVisibility(global, LLVMVisibility::LLVMDefaultVisibility);
                    LLVMSetLinkage(global, LLVMLinkage::LLVMInternalLinkage);
                }
            }
        }
    }

    /// Runs LLVM's `-O3` pipeline. No handle to a part of the module survives this.
    pub fn optimize_module(&self) {
        self.module.run_passes_for(self.machine, c"globaldce,default<O3>");
    }

    /// The assembly listing of the code that [`Self::emit_object`] returns.
    pub fn emit_listing(&self) -> Result<String, String> {
        self.emit_file(LLVMCodeGenFileType::LLVMAssemblyFile).map(String::from_utf8_lossy_owned)
    }

    pub fn emit_object(&self) -> Result<Vec<u8>, String> {
        self.emit_file(LLVMCodeGenFileType::LLVMObjectFile)
    }

    /// Code generation changes its module, so each call compiles a copy, and gives the same code.
    fn emit_file(&self, kind: LLVMCodeGenFileType) -> Result<Vec<u8>, String> {
        let (mut message, mut buffer) = (null_mut(), null_mut());
        unsafe {
            let copy = LLVMCloneModule(self.module.0);
            let failed = LLVMTargetMachineEmitToMemoryBuffer(
                self.machine,
                copy,
                kind,
                &mut message,
                &mut buffer,
            );
            LLVMDisposeModule(copy);
            if failed != 0 {
                return Err(take_message(message));
            }
            let start = LLVMGetBufferStart(buffer).cast();
            let bytes = std::slice::from_raw_parts(start, LLVMGetBufferSize(buffer)).to_vec();
            LLVMDisposeMemoryBuffer(buffer);
            Ok(bytes)
        }
    }
}

pub(super) fn create_target_machine(
    module: Module,
    cpu: &str,
) -> Result<LLVMTargetMachineRef, String> {
    let cpu = CString::new(cpu).map_err(|cause| format!("the CPU name {cpu:?}: {cause}"))?;
    let (mut target, mut message) = (null_mut(), null_mut());
    unsafe {
        let triple = LLVMGetTarget(module.0);
        if LLVMGetTargetFromTriple(triple, &mut target, &mut message) != 0 {
            return Err(format!("{}; build for Linux on x86-64 or AArch64", take_message(message)));
        }
        Ok(LLVMCreateTargetMachine(
            target,
            triple,
            cpu.as_ptr(),
            c"".as_ptr(),
            LLVMCodeGenOptLevel::LLVMCodeGenLevelAggressive,
            LLVMRelocMode::LLVMRelocPIC,
            LLVMCodeModel::LLVMCodeModelDefault,
        ))
    }
}

fn initialize_llvm() {
    // `keep_accesses_with_barriers` in shim.cpp gives the reason for these options.
    let options =
        [c"stencilguard", c"-enable-misched=false", c"-disable-copyprop"].map(CStr::as_ptr);
    unsafe {
        LLVMParseCommandLineOptions(options.len() as i32, options.as_ptr(), null());
        LLVMInitializeX86TargetInfo();
        LLVMInitializeX86Target();
        LLVMInitializeX86TargetMC();
        LLVMInitializeX86AsmPrinter();
        LLVMInitializeX86AsmParser();
        LLVMInitializeAArch64TargetInfo();
        LLVMInitializeAArch64Target();
        LLVMInitializeAArch64TargetMC();
        LLVMInitializeAArch64AsmPrinter();
        LLVMInitializeAArch64AsmParser();
    }
}

fn read_bitcode(context: LLVMContextRef, path: &Path) -> Result<LLVMModuleRef, String> {
    let bytes = std::fs::read(path).map_err(|cause| format!("{}: {cause}", path.display()))?;
    let mut module = null_mut();
    // SAFETY: the buffer borrows `bytes`, and the parser has read all of it when it returns.
    let failed = unsafe {
        let buffer = LLVMCreateMemoryBufferWithMemoryRange(
            bytes.as_ptr().cast(),
            bytes.len(),
            c"".as_ptr(),
            0,
        );
        let failed = LLVMParseBitcodeInContext2(context, buffer, &mut module);
        LLVMDisposeMemoryBuffer(buffer);
        failed
    };
    (failed == 0).ok_or_else(|| format!("cannot read the bitcode of {}", path.display()))?;
    Ok(module)
}

/// Copies and frees an error message.
///
/// # Safety
/// `message` is a C string that LLVM allocated.
unsafe fn take_message(message: *mut c_char) -> String {
    unsafe {
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        LLVMDisposeMessage(message);
        text
    }
}
