//! The functions of the real MPI, in a table. An interposer that called them by name would call itself.

use std::ffi::{CStr, c_char, c_int, c_void};

use mpi::ffi::{
    self, MPI_Comm, MPI_Datatype, MPI_Errhandler, MPI_Message, MPI_Request, MPI_Status,
};

macro_rules! table {
    ($($field:ident = $name:ident($($argument:ty),*);)*) => {
        /// The functions that the transport calls.
        #[derive(Clone, Copy, Debug)]
        pub struct Api {
            $(pub(super) $field: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl Api {
            /// Those that the program is linked with.
            pub(super) fn linked() -> Self {
                Self { $($field: ffi::$name,)* }
            }

            /// Those that `find` gives for their profiling names.
            ///
            /// # Safety
            /// It must give the functions of the MPI that this crate was built for.
            pub unsafe fn found_by(find: impl Fn(&CStr) -> *mut c_void) -> Self {
                Self { $($field: {
                    let name = concat!("P", stringify!($name), "\0").as_bytes();
                    let address = find(CStr::from_bytes_with_nul(name).expect("one NUL"));
                    // SAFETY: `linked` checks this signature against the header.
                    unsafe { std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($argument),*) -> c_int>(address) }
                },)* }
            }
        }
    };
}

table! {
    init_thread = MPI_Init_thread(*mut c_int, *mut *mut *mut c_char, c_int, *mut c_int);
    finalize = MPI_Finalize();
    abort = MPI_Abort(MPI_Comm, c_int);
    comm_dup = MPI_Comm_dup(MPI_Comm, *mut MPI_Comm);
    comm_rank = MPI_Comm_rank(MPI_Comm, *mut c_int);
    comm_size = MPI_Comm_size(MPI_Comm, *mut c_int);
    set_errhandler = MPI_Comm_set_errhandler(MPI_Comm, MPI_Errhandler);
    all_gather = MPI_Allgather(*const c_void, c_int, MPI_Datatype, *mut c_void, c_int, MPI_Datatype, MPI_Comm);
    start_barrier = MPI_Ibarrier(MPI_Comm, *mut MPI_Request);
    start_send = MPI_Isend(*const c_void, c_int, MPI_Datatype, c_int, c_int, MPI_Comm, *mut MPI_Request);
    start_synchronous_send = MPI_Issend(*const c_void, c_int, MPI_Datatype, c_int, c_int, MPI_Comm, *mut MPI_Request);
    probe = MPI_Improbe(c_int, c_int, MPI_Comm, *mut c_int, *mut MPI_Message, *mut MPI_Status);
    get_count = MPI_Get_count(*const MPI_Status, MPI_Datatype, *mut c_int);
    start_receive = MPI_Imrecv(*mut c_void, c_int, MPI_Datatype, *mut MPI_Message, *mut MPI_Request);
    test = MPI_Test(*mut MPI_Request, *mut c_int, *mut MPI_Status);
}
