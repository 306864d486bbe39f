//! Finds calls that would bypass replication, because the MPI library at run time has them and the
//! interposer's build did not know them. Open MPI 4 and 5, for example, share a soname.

use std::ffi::{CStr, CString};
use std::mem::MaybeUninit;

use libc::{PT_DYNAMIC, RTLD_DEFAULT, dl_phdr_info};

use crate::c::*;
use crate::calls::is_local;
use crate::entry::refuse;

/// Tags of the dynamic section, from the System V ABI.
const DT_NULL: usize = 0;
const DT_STRTAB: usize = 5;
const DT_STRSZ: usize = 10;

/// An MPI function that is named in the dynamic string table of a loaded object.
struct Reference {
    /// With the prefix `MPI_` or `MPIX_`.
    function: String,
    /// Any address within the object.
    object_address: In,
}

/// Stops the job if a loaded object refers to an MPI function that is neither interposed nor local.
pub unsafe fn reject_unknown_calls() {
    let mut references = Vec::<Reference>::new();
    libc::dl_iterate_phdr(Some(collect_references), (&raw mut references).cast());
    if let Some(Reference { function, .. }) =
        references.iter().find(|reference| bypasses_interposer(reference))
    {
        refuse(&format!(
            "the program or one of its libraries refers to {function}, which is newer than the MPI \
             header that the interposer was built with, and would run without replication\n\
             help: build the interposer again, with MPICC set to the mpicc of this MPI"
        ));
    }
}

unsafe fn bypasses_interposer(reference: &Reference) -> bool {
    // A function without a profiling name is the program's own, whatever its prefix.
    let profiling_name = CString::new(format!("P{}", reference.function)).expect("no NUL");
    let definition = libc::dlsym(RTLD_DEFAULT, profiling_name.as_ptr());
    let harmless_objects = [reject_unknown_calls as In, reference.object_address];
    get_object_base(definition).is_some_and(|base| {
        harmless_objects.into_iter().all(|address| get_object_base(address) != Some(base))
    })
}

/// Returns the load address of the object that contains `address`.
unsafe fn get_object_base(address: In) -> Option<Out> {
    let mut info = MaybeUninit::uninit();
    (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init().dli_fbase)
}

unsafe extern "C" fn collect_references(object: *mut dl_phdr_info, _: usize, list: Out) -> Int {
    let strings = get_dynamic_strings(&*object).unwrap_or_default();
    let functions = strings.split_inclusive(|&byte| byte == 0).filter_map(parse_nonlocal_function);
    (*list.cast::<Vec<Reference>>()).extend(functions.map(|function| Reference {
        function: function.into(),
        object_address: strings.as_ptr().cast(),
    }));
    0
}

/// Returns the name without its profiling prefix, if `symbol` is that of a nonlocal MPI function in C.
fn parse_nonlocal_function(symbol: &[u8]) -> Option<&str> {
    let symbol =
        Some(symbol.strip_prefix(b"P").unwrap_or(symbol)).filter(|s| s.starts_with(b"MPI"));
    let function = CStr::from_bytes_with_nul(symbol?).ok()?.to_str().ok()?;
    let call = function.strip_prefix("MPI_").or(function.strip_prefix("MPIX_"))?;
    (call.contains(char::is_lowercase) && !is_local(call)).then_some(function)
}

/// Returns the string table that holds the names of all symbols which `object` imports or exports.
unsafe fn get_dynamic_strings(object: &dl_phdr_info) -> Option<&[u8]> {
    let base = object.dlpi_addr as usize;
    let segments = array(object.dlpi_phdr, object.dlpi_phnum.into());
    let dynamic = segments.iter().find(|segment| segment.p_type == PT_DYNAMIC)?;
    let first_entry = base.wrapping_add(dynamic.p_vaddr as usize) as *const [usize; 2];
    let get_value = |expected_tag| {
        let entries = (0..).map(|index| *first_entry.add(index));
        let mut entries = entries.take_while(|&[tag, _]| tag != DT_NULL);
        entries.find_map(|[tag, value]| (tag == expected_tag).then_some(value))
    };
    // The loader relocates this entry in place, unless the section is read-only, as in the vDSO.
    let address = get_value(DT_STRTAB)?;
    let address = if address < base { base.wrapping_add(address) } else { address };
    Some(array(address as *const u8, get_value(DT_STRSZ)?))
}
