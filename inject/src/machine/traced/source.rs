//! The function and line behind an instruction, and whether the user asked for them.

use std::collections::HashMap;
use std::path::Path;

use regex::RegexSet;

use super::binary::Function;
use crate::Error;
use crate::machine::Program;

/// A function that is running, inlined or not.
#[derive(Clone)]
pub struct Frame {
    pub function: String,
    /// The file and the line.
    pub line: Option<(String, u32)>,
}

impl Frame {
    /// Intrinsics, operators and iterators are inlined everywhere, and tell a reader nothing.
    fn is_users(&self) -> bool {
        let foreign = ["/rustc/", "/rustlib/", "/usr/include/", "/usr/lib/", "/registry/src/"];
        self.line.as_ref().is_some_and(|(file, _)| !foreign.iter().any(|part| file.contains(part)))
    }
}

pub struct Source<'a> {
    debug: addr2line::Loader,
    program: &'a Program,
    patterns: RegexSet,
    /// Every name that was met, and whether a pattern matches it.
    names: HashMap<String, bool>,
    /// Whether each of the program's `sources` was met.
    sources_met: Vec<bool>,
}

impl<'a> Source<'a> {
    pub fn open(path: &Path, program: &'a Program) -> Result<Self, Error> {
        let debug = addr2line::Loader::new(path).map_err(|cause| {
            Error::Refused(format!("the debug information of {}: {cause}", path.display()))
        })?;
        let patterns = symbols::compile_patterns(&program.functions)
            .map_err(|cause| Error::Refused(format!("--function: {cause}")))?;
        let sources_met = vec![false; program.sources.len()];
        Ok(Self { debug, program, patterns, names: HashMap::new(), sources_met })
    }

    /// The frames at `address`, the innermost first.
    fn frames(&self, address: u64) -> Vec<Frame> {
        let Ok(mut found) = self.debug.find_frames(address) else { return Vec::new() };
        std::iter::from_fn(|| found.next().ok()?)
            .map(|frame| Frame {
                function: (frame.function.and_then(|name| Some(name.demangle().ok()?.into())))
                    .unwrap_or_default(),
                line: frame.location.and_then(|at| Some((at.file?.into(), at.line?))),
            })
            .collect()
    }

    /// The innermost frame that is the user's own code.
    pub fn frame(&self, function: &Function, address: u64) -> Frame {
        let mut frames = self.frames(address);
        let outermost = frames.pop().and_then(|frame| frame.line);
        // The symbol has the full name, where debug information may have only its last part.
        let outermost = Frame { function: function.names[0].clone(), line: outermost };
        frames.into_iter().find(Frame::is_users).unwrap_or(outermost)
    }

    /// Those of `addresses`, all in `function`, that the user asked for.
    pub fn select(&mut self, function: &Function, mut addresses: Vec<u64>) -> Vec<u64> {
        let Program { functions, sources, .. } = self.program;
        let named = self.any_named(function.names.iter()) || functions.is_empty();
        if functions.is_empty() && sources.is_empty() {
            return addresses;
        }
        addresses.retain(|&address| {
            let frames = self.frames(address);
            let inlined = self.any_named(frames.iter().map(|frame| &frame.function));
            let mut in_source = sources.is_empty();
            for (file, _) in frames.iter().flat_map(|frame| &frame.line) {
                for (source, met) in sources.iter().zip(&mut self.sources_met) {
                    if file.contains(source) {
                        (in_source, *met) = (true, true);
                    }
                }
            }
            (named || inlined) && in_source
        });
        addresses
    }

    /// Notes all of `names`, for [`Self::refuse_unknown`].
    fn any_named<'n>(&mut self, names: impl Iterator<Item = &'n String>) -> bool {
        let mut any = false;
        for name in names {
            any |= self.names.get(name).copied().unwrap_or_else(|| {
                *self.names.entry(name.clone()).or_insert(self.patterns.is_match(name))
            });
        }
        any
    }

    /// After all functions have been through [`Self::select`]: refuses what matched nothing.
    pub fn refuse_unknown(&self) -> Result<(), Error> {
        let model = self.program.model.name();
        let matched = self.names.iter().filter(|(_, named)| **named);
        let known: Vec<_> = matched.flat_map(|(name, _)| self.patterns.matches(name)).collect();
        if let Some(unknown) = (0..self.patterns.len()).find(|index| !known.contains(index)) {
            let name = &self.program.functions[unknown];
            return Err(Error::Refused(format!(
                "no function is named `{name}`; an inlined one is found only with debug information \
                 (-g), and if the `{model}` model can strike it; one in a shared library needs \
                 --library. The nearest names are:\n  {}",
                self.nearest(name).join("\n  ")
            )));
        }
        match self.sources_met.iter().position(|met| !met) {
            None => Ok(()),
            Some(unknown) => Err(Error::Refused(format!(
                "no instruction that the `{model}` model can strike comes from a file with `{}` in \
                 its path; --source needs debug information (-g)",
                self.program.sources[unknown]
            ))),
        }
    }

    fn nearest(&self, wanted: &str) -> Vec<&str> {
        let wanted = wanted.to_lowercase();
        let likeness = |name: &str| {
            let words = name.split(|c: char| !c.is_alphanumeric() && c != '_').chain([name]);
            let best = words.map(|word| strsim::jaro_winkler(word, &wanted)).fold(0.0, f64::max);
            best + f64::from(name.contains(&wanted))
        };
        let mut names: Vec<_> =
            self.names.keys().map(|name| (likeness(&name.to_lowercase()), name.as_str())).collect();
        names.sort_by(|a, b| b.0.total_cmp(&a.0).then((a.1.len(), a.1).cmp(&(b.1.len(), b.1))));
        names.into_iter().take(5).map(|(_, name)| name).collect()
    }
}
