//! Problem files that are built in, to run by name or to start one's own from.

macro_rules! files {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../catalogue/", $name, ".toml")))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "heat-1d",
    "heat-2d",
    "heat-3d",
    "poisson-2d",
    "convection-2d",
    "wave-2d",
    "acoustic-3d",
    "fdtd-2d",
    "shot-2d"
];

/// A built-in problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The name to load it by.
    pub name: &'static str,
    /// One line on what it is: the comment that opens the file.
    pub description: &'static str,
    /// The problem file.
    pub text: &'static str,
}

/// Every built-in problem.
pub fn entries() -> impl Iterator<Item = Entry> {
    FILES.iter().map(|&(name, text)| {
        let description = text.lines().next().unwrap_or_default().trim_start_matches("# ");
        Entry { name, description, text }
    })
}

/// The built-in problem of that name, in any letter case.
pub fn find(name: &str) -> Option<Entry> {
    entries().find(|entry| entry.name.eq_ignore_ascii_case(name))
}
