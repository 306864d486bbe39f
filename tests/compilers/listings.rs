//! Assembly listings, in which each barrier is a comment that names its registers.

use std::collections::BTreeSet;

use crate::folder::{AARCH64, Folder};
use crate::generator;

/// The instructions and barriers of the functions named `kernel…`.
fn kernels(listing: &str) -> Vec<&str> {
    let functions =
        listing.split("\nkernel").skip(1).flat_map(|rest| rest.split(".Lfunc_end").next());
    let is_code = |line: &&str| line.contains("failamp ") || !line.starts_with(['#', '/']);
    functions.flat_map(str::lines).map(str::trim).filter(is_code).collect()
}

/// The general registers in an instruction's address, on x86-64.
fn address_registers(line: &str) -> Vec<&str> {
    let code = line.split('#').next().unwrap();
    let Some((_, address)) = code.split_once('(').filter(|_| !code.starts_with("lea")) else {
        return Vec::new();
    };
    let is_general = |word: &&str| word.starts_with("%r") && !["%rsp", "%rip"].contains(word);
    address.split(')').next().unwrap().split(',').filter(is_general).collect()
}

/// Whether what is in a register at the first of `lines` reaches the next barrier, itself or as a copy.
fn reaches_barrier(register: &str, lines: &[&str]) -> bool {
    let mut holders = vec![register];
    for line in lines.iter().take_while(|line| !line.starts_with('j')) {
        let code = line.split(" #").next().unwrap();
        match code.split([' ', '\t', ',']).filter(|word| !word.is_empty()).collect::<Vec<_>>()[..] {
            ["#", "failamp", ref named @ ..] => return named.iter().any(|x| holders.contains(x)),
            ["movq", from, to] if holders.contains(&from) => holders.push(to),
            [.., to] => holders.retain(|holder| *holder != to),
            [] => {}
        }
    }
    false
}

/// Asserts that each address register in the kernels of `listing` goes on to a barrier.
#[track_caller]
pub fn assert_registers_reach_barriers(listing: &str, seed: u64) {
    let lines = kernels(listing);
    let mut checked_count = 0;
    for (index, line) in lines.iter().enumerate() {
        for register in address_registers(line) {
            assert!(reaches_barrier(register, &lines[index..]), "seed {seed}: {line}");
            checked_count += 1;
        }
    }
    assert!(checked_count > 200, "seed {seed}: only {checked_count} address registers");
}

/// A campaign samples the accesses. This looks at all of them, in code that is short of registers.
/// In programs 10 and 67 a register is spilled between an access and its barriers.
#[test]
fn every_address_register_goes_on_to_a_barrier() {
    let folder = Folder::new();
    let seeds = std::env::var("SEEDS").map_or(4, |seeds| seeds.parse().unwrap());
    for seed in BTreeSet::from_iter((0..seeds).chain([10, 67])) {
        folder.write("random.c", &generator::program(seed));
        let flags = ["-O1", "-O2", "-O3"][seed as usize % 3];
        let listing = folder.run(&format!("stencilguard cc {flags} -S random.c -o -"));
        assert_registers_reach_barriers(&listing, seed);
    }
}

#[test]
fn on_aarch64_loads_advance_their_streams_and_a_fault_names_its_function() {
    let folder = Folder::new();
    let listing = folder.run(&format!("stencilguard cc {AARCH64} -O1 -S kernels.c -o -"));
    let is_post_indexed = |line: &&str| line.starts_with("ldr") && line.ends_with("], #8");
    let load = kernels(&listing).into_iter().find(is_post_indexed).expect("a post-indexed load");
    let base = load.split(['[', ']']).nth(1).unwrap();

    folder
        .write("struck.s", &listing.replacen(load, &format!("sub {base}, {base}, #8\n{load}"), 1));
    let outcome = folder
        .attempt(&format!("stencilguard cc {AARCH64} -static struck.s; qemu-aarch64 ./a.out 20 1"));
    let message = "stencilguard: an address fault was detected in kernel_plain\n";
    assert_eq!((outcome.code, &*outcome.stderr, &*outcome.stdout), (Some(3), message, ""));
}
