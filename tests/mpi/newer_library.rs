//! The interposer on an MPI library that is newer than its header. `newer_library.c` adds to the
//! installed MPIs what Open MPI 5 has: calls unknown to the header, and a thread that writes files.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::tempdir;

use crate::job::{Mpi, fails, succeeds};

/// Builds a program that refers to the MPI function `call`, and returns the command of its job.
fn create_job(mpi: Mpi, call: &str, directory: &Path) -> Command {
    let library = mpi.compile("newer_library.c", &["-shared", "-fPIC"], directory);
    let program = mpi.compile("newer_call.c", &[&format!("-DCALL={call}")], directory);
    let mut job = mpi.mpirun("-n 2");
    job.arg(program).env("LD_PRELOAD", library).current_dir(directory);
    job
}

#[test]
fn files_of_the_mpi_runtimes_threads_are_not_shadowed() {
    for mpi in Mpi::each() {
        let directory = tempdir().unwrap();
        let mut job = create_job(mpi, "MPI_Comm_iflush_buffer", directory.path());
        succeeds(job.env("RUNTIME_FILE", "runtime"));
        let process_ids = fs::read_to_string(directory.path().join("runtime")).unwrap();
        assert_eq!(process_ids.lines().count(), 4);
    }
}

fn assert_rejected(call: &str, expected: &str) {
    for mpi in Mpi::each() {
        let directory = tempdir().unwrap();
        let message = fails(create_job(mpi, call, directory.path()).arg("call"), 2);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn call_of_a_later_standard_is_rejected_by_name() {
    assert_rejected("MPI_Comm_iflush_buffer", "MPI_Comm_iflush_buffer cannot be replicated");
}

#[test]
fn reference_to_an_unknown_call_is_rejected_by_name() {
    assert_rejected("MPI_Ifuture", "refers to MPI_Ifuture");
}

#[test]
fn wait_for_an_unknown_request_is_rejected() {
    assert_rejected("MPI_Type_ifuture", "no replicated call has created");
}

/// As in a Fortran program, only another library depends on the MPI library, and has its search path.
#[test]
fn program_keeps_its_own_mpi_library_when_another_has_the_same_soname() {
    let directory = tempdir().unwrap();
    let program = Mpi::Open.compile("library_path.c", &[], directory.path());
    let installed_library = succeeds(Mpi::Open.launcher(1).arg(program));
    let own_library = directory.path().join("libmpi.so.40");
    fs::copy(installed_library, &own_library).unwrap();

    let search_path = format!("-Wl,-rpath,{}", directory.path().display());
    let options = ["-shared", "-fPIC", &search_path];
    let main_library = Mpi::Open.compile("library_path.c", &options, directory.path());
    let program = directory.path().join("indirect");
    succeeds(Command::new("cc").arg(main_library).arg("-o").arg(&program));
    let mut job = Mpi::Open.mpirun("-n 1");
    assert_eq!(Path::new(&succeeds(job.arg(program).current_dir(&directory))), own_library);
}
