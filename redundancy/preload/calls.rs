//! What becomes of each MPI call. One that is named in neither list stops the job.

/// The calls that the interposer makes over replicas, by kind.
pub const REPLICATED: [(&str, &str); 8] = [
    ("The job", "Init Init_thread Query_thread Finalize Finalized Abort Get_processor_name Wtime"),
    (
        "Point to point",
        "Send Bsend Rsend Ssend Isend Ibsend Irsend Issend Send_init Bsend_init Rsend_init \
         Ssend_init Recv Irecv Recv_init Sendrecv Sendrecv_replace Probe Iprobe Mprobe Improbe \
         Mrecv Imrecv",
    ),
    (
        "Requests",
        "Start Startall Wait Waitall Waitany Waitsome Test Testall Testany Testsome \
         Request_get_status Request_free Cancel",
    ),
    (
        "Collectives",
        "Barrier Bcast Gather Gatherv Scatter Scatterv Allgather Allgatherv Alltoall Alltoallv \
         Alltoallw Reduce Allreduce Reduce_scatter Reduce_scatter_block Scan Exscan",
    ),
    (
        "Non-blocking collectives",
        "Ibarrier Ibcast Igather Igatherv Iscatter Iscatterv Iallgather Iallgatherv Ialltoall \
         Ialltoallv Ialltoallw Ireduce Iallreduce Ireduce_scatter Ireduce_scatter_block Iscan Iexscan",
    ),
    (
        "Communicators",
        "Comm_rank Comm_size Comm_compare Comm_group Group_rank Comm_dup Comm_dup_with_info \
         Comm_split Comm_split_type Comm_create Comm_create_group Comm_free Comm_get_attr \
         Comm_set_attr Comm_delete_attr Attr_get Attr_put Attr_delete",
    ),
    (
        "Cartesian topologies",
        "Cart_create Cart_sub Cart_get Cartdim_get Cart_coords Cart_rank Cart_shift Topo_test",
    ),
    ("Datatypes and operations", "Type_free Op_free"),
];

/// The other calls that involve no other process, and go to the real MPI. `*` stands for any text.
pub const LOCAL: &str = "Type_* Group_* Info_* Op_* Errhandler_* Error_* Add_error_* Status_* \
    Keyval_* Aint_* Pack* Unpack* T_* *_c2f *_f2c *_toint *_fromint Remove_error_* Abi_get_* \
    *_keyval *_errhandler Comm_get_name \
    Comm_set_name Comm_get_info Comm_set_info Comm_get_parent Comm_test_inter Get_address Address \
    Get_count* Get_elements* Get_version Get_library_version Initialized Is_thread_main Alloc_mem \
    Free_mem Buffer_attach* Buffer_detach* Buffer_flush Dims_create Reduce_local* Test_cancelled \
    Pcontrol Wtick Query_*_support";

/// Whether a call, named without `MPI_` or `MPIX_`, is replicated.
pub fn is_replicated(call: &str) -> bool {
    REPLICATED.iter().flat_map(|(_, calls)| calls.split_whitespace()).any(|known| known == call)
}

/// Whether it goes to the real MPI.
pub fn is_local(call: &str) -> bool {
    let fits = |pattern: &str| match pattern.split_once('*') {
        Some((start, end)) => call.starts_with(start) && call.ends_with(end),
        None => call == pattern,
    };
    !is_replicated(call) && LOCAL.split_whitespace().any(fits)
}
