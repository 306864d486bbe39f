//! How a process finds out which job it is in.

use crate::transport::Alone;
use crate::{Error, Node, Settings};

/// The variables in which Open MPI, MPICH's Hydra and Slurm's `srun` give a process its rank and the
/// number of processes. PMIx gives only the first.
const LAUNCHERS: [[&str; 2]; 4] = [
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE"],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
    ["PMIX_RANK", "PMIX_RANK"],
];

/// Marks a program that replicates itself, so that the launcher does not interpose it.
#[cfg(all(feature = "mpi", target_os = "linux"))]
#[allow(unsafe_code)] // A section of plain bytes, with a name that nothing else uses.
#[unsafe(link_section = ".stencilguard.replicas")]
static MARK: u8 = 1;

/// This process's number, and how many there are if the launcher says.
fn launched() -> Option<(usize, Option<usize>)> {
    let number = |name| std::env::var(name).ok()?.parse::<usize>().ok();
    LAUNCHERS
        .iter()
        .find_map(|&[rank, size]| Some((number(rank)?, (rank != size).then_some(number(size)?))))
}

/// Whether this is process 0 of a job, or runs alone. It is the one to print what all would.
pub fn is_first_process() -> bool {
    launched().is_none_or(|(process, _)| process == 0)
}

/// Whether no launcher has started other processes beside this one.
pub fn is_alone() -> bool {
    launched().is_none_or(|(_, processes)| processes == Some(1))
}

pub(crate) fn join() -> Result<Node, Error> {
    let is_supervised = std::env::var_os(crate::supervision::SOCKET).is_some();
    match launched() {
        Some((_, processes)) if processes != Some(1) || is_supervised => join_over_mpi(processes),
        _ => {
            let (settings, layout) = Settings::from_env(1)?;
            Ok(Node::new(Box::new(Alone::default()), layout, 0, settings))
        }
    }
}

#[cfg(feature = "mpi")]
fn join_over_mpi(_: Option<usize>) -> Result<Node, Error> {
    #[cfg(target_os = "linux")]
    std::hint::black_box(&MARK);
    if std::env::var("LD_PRELOAD").is_ok_and(|libraries| libraries.contains("libstencilguard_")) {
        return Err(Error::Refused(
            "this program replicates itself, and a script has hidden that from the launcher\n\
             help: name the program itself after `stencilguard mpirun … --`"
                .into(),
        ));
    }
    crate::transport::mpi::initialize()
}

#[cfg(not(feature = "mpi"))]
fn join_over_mpi(processes: Option<usize>) -> Result<Node, Error> {
    let processes = processes.map_or("several".into(), |count| count.to_string());
    Err(Error::Refused(format!(
        "this program was started as one of {processes} processes, but was built without MPI\n\
         help: install MPI and libclang, and build with `--features mpi`"
    )))
}

/// Refuses an MPI that does not see the processes that the launcher has started.
#[cfg(feature = "mpi")]
pub(crate) fn require_launched(process: usize, processes: usize) -> Result<(), Error> {
    let differs = |(told, count): (usize, Option<usize>)| {
        processes == 1 && (told != process || count.is_some_and(|count| count > 1))
    };
    if launched().is_some_and(differs) {
        return Err(Error::Refused(
            "this program was built for another MPI than its launcher's, so each process is alone\n\
             help: start it with the mpirun of the MPI that it was built with"
                .into(),
        ));
    }
    Ok(())
}
