//! Lists every call of this MPI that is neither replicated nor local, so that none slips past.

mod calls;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{env, fs};

/// The nonlocal calls that MPI 4.0 to 5.0 and Open MPI 5's fault tolerance have added to MPI 3.1. The
/// library at run time may have them although the header does not.
const NEWER_CALLS: &str = "MPI_Allgather_init MPI_Allgatherv_init MPI_Allreduce_init \
    MPI_Alltoall_init MPI_Alltoallv_init MPI_Alltoallw_init MPI_Barrier_init MPI_Bcast_init \
    MPI_Exscan_init MPI_Gather_init MPI_Gatherv_init MPI_Reduce_init MPI_Reduce_scatter_init \
    MPI_Reduce_scatter_block_init MPI_Scan_init MPI_Scatter_init MPI_Scatterv_init \
    MPI_Neighbor_allgather_init MPI_Neighbor_allgatherv_init MPI_Neighbor_alltoall_init \
    MPI_Neighbor_alltoallv_init MPI_Neighbor_alltoallw_init MPI_Isendrecv MPI_Isendrecv_replace \
    MPI_Psend_init MPI_Precv_init MPI_Pready MPI_Pready_list MPI_Pready_range MPI_Parrived \
    MPI_Comm_create_from_group MPI_Comm_idup_with_info MPI_Intercomm_create_from_groups \
    MPI_Session_init MPI_Session_finalize MPI_Session_get_info MPI_Session_set_info \
    MPI_Session_get_nth_pset MPI_Session_get_num_psets MPI_Session_get_pset_info \
    MPI_Session_attach_buffer MPI_Session_detach_buffer MPI_Session_flush_buffer \
    MPI_Session_iflush_buffer MPI_Comm_attach_buffer MPI_Comm_detach_buffer MPI_Comm_flush_buffer \
    MPI_Comm_iflush_buffer MPI_Buffer_iflush MPI_Request_get_status_all MPI_Request_get_status_any \
    MPI_Request_get_status_some MPI_Get_hw_resource_info MPIX_Comm_ack_failed MPIX_Comm_agree \
    MPIX_Comm_failure_ack MPIX_Comm_failure_get_acked MPIX_Comm_get_failed MPIX_Comm_iagree \
    MPIX_Comm_is_revoked MPIX_Comm_revoke MPIX_Comm_shrink";

fn main() {
    println!("cargo::rerun-if-env-changed=MPICC");
    println!("cargo::rerun-if-changed=src/header.c");
    let mut build = cc::Build::new();
    build.compiler(env::var("MPICC").unwrap_or("mpicc".into())).file("src/header.c");
    build.compile("header");

    let header = String::from_utf8(build.expand()).expect("a header in UTF-8");
    let words = header.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    let declared = words.filter_map(|word| word.strip_prefix('P'));
    let functions: BTreeSet<_> = declared.chain(NEWER_CALLS.split_whitespace()).collect();
    let is_refused = |function: &&str| {
        let call = function.strip_prefix("MPI_").or(function.strip_prefix("MPIX_"));
        call.is_some_and(|call| !calls::is_replicated(call) && !calls::is_local(call))
    };
    let mut refused: Vec<_> = functions.into_iter().filter(is_refused).collect();
    // These bindings of Open MPI take the lengths of their arrays from the real communicator.
    if header.contains("ompi_communicator_t") {
        refused.extend([
            "mpi_alltoallw_",
            "mpi_ialltoallw_",
            "pmpi_alltoallw_",
            "pmpi_ialltoallw_",
        ]);
        refused.extend(["ompi_alltoallw_f", "ompi_ialltoallw_f"]);
    }
    let path = PathBuf::from(env::var_os("OUT_DIR").expect("a build script")).join("refused.rs");
    fs::write(path, format!("refuse!({});", refused.join(" "))).expect("a writable folder");
}
