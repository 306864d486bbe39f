//! Attributes, which are kept on a communicator's proxy. Their callbacks run as the program's code.

use crate::c::*;
use crate::entry::with_job;

fn proxy(comm: Comm) -> Comm {
    with_job(|job| job.proxy(comm)).unwrap_or(comm)
}

/// The predefined ones are on the real world alone, as is what Open MPI's Fortran has put there.
unsafe fn get(comm: Comm, key: Int, value: Out, is_found: *mut Int) -> Int {
    let code = real!(MPI_Comm_get_attr(proxy(comm), key, value, is_found));
    if code != 0 || *is_found != 0 {
        return code;
    }
    let holder = if key == ffi::MPI_TAG_UB as Int { ffi::RSMPI_COMM_WORLD } else { comm };
    real!(MPI_Comm_get_attr(holder, key, value, is_found))
}

unsafe fn set(comm: Comm, key: Int, value: Out) -> Int {
    real!(MPI_Comm_set_attr(proxy(comm), key, value))
}

unsafe fn delete(comm: Comm, key: Int) -> Int {
    real!(MPI_Comm_delete_attr(proxy(comm), key))
}

export!(
    fn MPI_Comm_get_attr(comm: Comm, key: Int, value: Out, is_found: *mut Int) -> Int {
        get(comm, key, value, is_found)
    }

    fn MPI_Attr_get(comm: Comm, key: Int, value: Out, is_found: *mut Int) -> Int {
        get(comm, key, value, is_found)
    }

    fn MPI_Comm_set_attr(comm: Comm, key: Int, value: Out) -> Int {
        set(comm, key, value)
    }

    fn MPI_Attr_put(comm: Comm, key: Int, value: Out) -> Int {
        set(comm, key, value)
    }

    fn MPI_Comm_delete_attr(comm: Comm, key: Int) -> Int {
        delete(comm, key)
    }

    fn MPI_Attr_delete(comm: Comm, key: Int) -> Int {
        delete(comm, key)
    }
);
