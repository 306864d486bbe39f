//! Problem files: a stencil with its grid, its number of steps and its starting values.

mod arrays;
mod data_file;
mod error;
mod fields;
mod filler;
mod layout;
mod npy;
mod numbers;
mod points;
mod read;
mod source;
mod survey;
mod table;
mod terms;
mod text;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytes;

pub use arrays::Arrays;
pub use error::ProblemError;

use crate::expression::{Expr, Span};
use crate::{Precision, Receiver, Shape, Stencil, catalogue};
use error::Mistake;
use fields::FieldEntry;
use source::Source;

const MAX_BYTES: u64 = 1 << 20;

/// Settings that take the place of those in a problem file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overrides {
    /// The length of every axis. It is refused where fields come from files.
    pub size: Option<usize>,
    /// The number of steps.
    pub steps: Option<u64>,
}

/// A checked problem file. It holds no field: [`Self::arrays`] makes them.
#[derive(Clone, Debug)]
pub struct Problem {
    name: String,
    source: Source,
    shape: Shape,
    shape_span: Span,
    size: Option<usize>,
    steps: u64,
    precision: Precision,
    stencil: Stencil,
    /// Every field, updated or not, in the order of the file.
    fields: Vec<FieldEntry>,
    /// What each array of the stencil's data holds.
    recipes: Vec<Expr>,
    receivers: Vec<Receiver>,
    input_paths: Vec<PathBuf>,
}

impl Problem {
    /// Loads the problem of that name from the [`catalogue`], or else the file at that path.
    pub fn load(name_or_path: &str, overrides: Overrides) -> Result<Self, ProblemError> {
        if let Some(entry) = catalogue::find(name_or_path) {
            return Self::from_toml(entry.text, Path::new(entry.name), overrides);
        }
        let mut bytes = Vec::new();
        let read = |file| DecodeReaderBytes::new(file).take(MAX_BYTES + 1).read_to_end(&mut bytes);
        if let Err(error) = File::open(name_or_path).and_then(read) {
            let names: Vec<_> = catalogue::entries().map(|entry| entry.name).collect();
            let remedy =
                format!("give a TOML file, or a name from the catalogue: {}", names.join(", "));
            return Err(ProblemError::new(
                name_or_path,
                format!("cannot read the problem: {error}"),
                remedy,
            ));
        }
        let path = Path::new(name_or_path);
        let mut problem = Self::from_toml(&String::from_utf8_lossy(&bytes), path, overrides)?;
        problem.input_paths.push(path.into());
        Ok(problem)
    }

    /// Reads the text of a problem file. Data files are found relative to its path, `origin`.
    pub fn from_toml(
        text: &str,
        origin: &Path,
        overrides: Overrides,
    ) -> Result<Self, ProblemError> {
        if text.len() as u64 > MAX_BYTES {
            let remedy = "keep data in files of their own: initial = { file = \"u0.npy\" }";
            return Err(ProblemError::new(
                origin.display(),
                "a problem file may be at most 1 MiB",
                remedy,
            ));
        }
        let source = Source::new(text, origin);
        read::problem(&source, overrides).map_err(|mistake| match mistake {
            Mistake::InProblem(refusal) => source.error(refusal),
            Mistake::Placed(error) => error,
        })
    }

    /// The name in the catalogue, or that of the file without its extension.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The paths of the problem's data files, and of the problem file if it was loaded from one.
    pub fn input_paths(&self) -> &[PathBuf] {
        &self.input_paths
    }

    /// The shape of every field.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The number of steps to take.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The type to step in.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// What is recorded after each step.
    pub fn receivers(&self) -> &[Receiver] {
        &self.receivers
    }

    /// The updates, with the point sources and their scales.
    pub fn stencil(&self) -> &Stencil {
        &self.stencil
    }
}
