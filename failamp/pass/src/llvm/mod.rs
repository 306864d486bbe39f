//! The few parts of LLVM that the pass uses, and all of its `unsafe`.
//!
//! A handle is a pointer into the module of one call of [`failamp_run`] or
//! [`failamp_compile_bitcode`], on one thread, and none outlives that call. Every block here rests on
//! that, and on the kind of value that the method's name or its first line establishes. Only
//! [`Value::erase`] and the methods that run passes free anything, and their callers keep no handle
//! to what they free.
//!
//! The pass runs in LLVM 22 and in rustc's newer LLVM, so it uses only the C API that both have.

#![allow(unsafe_code)]

mod backend;
mod builder;
mod module;
mod value;

use std::ffi::{CStr, c_char, c_void};

use llvm_sys::prelude::LLVMModuleRef;

pub use backend::Backend;
pub use builder::Builder;
pub use llvm_sys::LLVMOpcode as Opcode;
pub use module::{Block, Function, Module};
pub use value::Value;

use crate::Stage;

/// `llvm::PassPluginLibraryInfo`.
#[repr(C)]
struct PluginInfo {
    api_version: u32,
    name: *const c_char,
    version: *const c_char,
    register: unsafe extern "C" fn(*mut c_void),
    before_code_generation: *const c_void,
}

unsafe extern "C" {
    fn failamp_register(builder: *mut c_void);
}

#[unsafe(no_mangle)]
extern "C" fn llvmGetPassPluginInfo() -> PluginInfo {
    PluginInfo {
        api_version: 2,
        name: c"failamp".as_ptr(),
        version: concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast(),
        register: failamp_register,
        before_code_generation: std::ptr::null(),
    }
}

#[unsafe(no_mangle)]
extern "C" fn failamp_run(module: LLVMModuleRef, stage: Stage, optimised: bool) {
    let module = Module(module);
    if let Err(message) = crate::run(module, stage, optimised) {
        module.fail(&format!("stencilguard: {message}"));
    }
}

/// Compiles the [`Request`](crate::bitcode::Request) in `request`, which is JSON. Returns whether it
/// succeeded, after printing any error.
///
/// # Safety
/// `request` is a C string, and a `libLLVM` is loaded with its symbols global.
#[unsafe(no_mangle)]
unsafe extern "C" fn failamp_compile_bitcode(request: *const c_char) -> bool {
    // SAFETY: the caller passes a C string.
    let request = serde_json::from_slice(unsafe { CStr::from_ptr(request) }.to_bytes());
    let request = request.map_err(|cause| format!("the plugin is of another version: {cause}"));
    let result = request.and_then(|request| crate::bitcode::compile(&request));
    result.inspect_err(|message| eprintln!("stencilguard: {message}")).is_ok()
}

/// Copies the text that `get` returns, with its length through the argument.
fn text(get: impl FnOnce(&mut usize) -> *const c_char) -> String {
    let mut length = 0;
    let start = get(&mut length);
    if length == 0 {
        return String::new();
    }
    // SAFETY: LLVM returned this many bytes, which live as long as their owner in the module.
    String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(start.cast(), length) }).into()
}

/// Walks one of LLVM's linked lists.
fn list<T>(first: *mut T, next: unsafe extern "C" fn(*mut T) -> *mut T) -> Vec<*mut T> {
    let present = |item: *mut T| (!item.is_null()).then_some(item);
    // SAFETY: each item is a member of the list that `next` walks.
    std::iter::successors(present(first), |&item| present(unsafe { next(item) })).collect()
}

fn attribute_kind(name: &str) -> u32 {
    // SAFETY: reads the bytes of `name`.
    unsafe { llvm_sys::core::LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()) }
}
