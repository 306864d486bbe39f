//! Every call of each MPI is replicated, local or refused, as the manual says.

#[path = "../../redundancy/preload/calls.rs"]
mod lists;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use self::lists::{REPLICATED, is_local, is_replicated};
use crate::job::{Mpi, succeeds};

/// The C functions of MPI that a shared library defines.
fn functions(library: &Path) -> BTreeSet<String> {
    let symbols = succeeds(Command::new("nm").args(["-D", "--defined-only"]).arg(library));
    let names: BTreeSet<_> =
        symbols.lines().filter_map(|line| line.split(' ').next_back()).collect();
    let is_call = |name: &&&str| name.starts_with("MPI") && names.contains(&*format!("P{name}"));
    let is_c = |name: &&&str| name.contains(char::is_lowercase);
    names.iter().filter(is_call).filter(is_c).map(|name| name.to_string()).collect()
}

/// Those of the real library, and those of the interposer.
fn real_and_interposed(mpi: Mpi) -> [BTreeSet<String>; 2] {
    let interposer = mpi.binary().with_file_name(format!("libstencilguard_{}.so", mpi.name()));
    let needed = succeeds(Command::new("ldd").arg(&interposer));
    let real = needed.split_whitespace().find(|word| word.contains("/libmpi")).unwrap();
    [functions(real.as_ref()), functions(&interposer)]
}

fn short(function: &str) -> &str {
    function.split_once('_').unwrap().1
}

#[test]
fn no_call_that_communicates_slips_past() {
    for mpi in Mpi::each() {
        let [real, interposed] = real_and_interposed(mpi);
        assert!(real.len() > 400, "{mpi:?}: {real:?}");
        let slipping: Vec<_> =
            real.difference(&interposed).filter(|name| !is_local(short(name))).collect();
        assert!(slipping.is_empty(), "{mpi:?}: {slipping:?}");
    }
}

/// `WRITE_DOCS=1` writes the page.
#[test]
fn table_of_calls_is_current() {
    let [real, _] = real_and_interposed(Mpi::Open);
    let calls: BTreeSet<_> = real.iter().map(|function| short(function)).collect();
    let row = |kind: &str, calls: Vec<&str>| format!("| {kind} | `{}` |\n", calls.join("`, `"));
    let mut page = "# MPI calls\n\nWhat the [interposer](interposer.md) does with each call of Open MPI 4.1, without its prefix. \
        Those that later\nversions add are refused unless they are local, and so are the forms for large counts.\n\
        This page is written by `tests/mpi/calls.rs`.\n\n| Replicated | Calls |\n|---|---|\n".to_owned();
    for (kind, calls) in REPLICATED {
        page += &row(kind, calls.split_whitespace().collect());
    }
    let (local, refused) =
        calls.into_iter().filter(|call| !is_replicated(call)).partition(|call| is_local(call));
    page += "\n| Not replicated | Calls |\n|---|---|\n";
    page += &(row("Local, so passed on", local) + &row("Refused", refused));

    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/mpi-calls.md");
    if std::env::var_os("WRITE_DOCS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    assert_eq!(std::fs::read_to_string(path).unwrap(), page);
}
