//! The problem around a fuzzed data file.

use ndarray::ArrayD;

use crate::check_problem;

/// What a file is read as.
#[derive(Clone, Copy, Debug)]
enum Role {
    /// The initial values of a field.
    Field,
    /// The points of a receiver.
    Points,
    /// The series of a source with two points, over three steps.
    Series,
}

/// A file and the way to read it, which the first five bytes of an input choose.
#[derive(Debug)]
pub struct Reading<'a> {
    /// The rest of the input.
    pub contents: &'a [u8],
    is_single: bool,
    role: Role,
    shape: Vec<usize>,
}

impl<'a> Reading<'a> {
    /// For each file, an input in each role on a grid of 2 × 3.
    pub fn seeds(
        files: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> impl Iterator<Item = Vec<u8>> {
        files
            .into_iter()
            .flat_map(|file| [0, 1, 2].map(|role| [&[role, 0, 2, 3, 0], file.as_ref()].concat()))
    }

    /// `None` if the input is too short to choose.
    pub fn new(input: &'a [u8]) -> Option<Self> {
        let (&[role, precision, ref lengths @ ..], contents) = input.split_first_chunk::<5>()?;
        let role = [Role::Field, Role::Points, Role::Series][usize::from(role % 3)];
        let shape =
            lengths.iter().map(|length| usize::from(length % 8)).filter(|&length| length > 0);
        Some(Self { contents, is_single: precision % 2 == 1, role, shape: shape.collect() })
    }

    /// Checks the problem that reads the file under `name`, with more `keys` beside that. Returns
    /// the values if they are a field's.
    pub fn check(&self, name: &str, keys: &str) -> Option<ArrayD<f64>> {
        let Self { shape, .. } = self;
        let (file, ones, zeros) =
            (format!("{{ file = '{name}'{keys} }}"), vec![1; shape.len()], vec![0; shape.len()]);
        let reader = match self.role {
            Role::Field => format!("initial = {file}"),
            Role::Points => format!("[[receiver]]\nname = 'trace'\nfield = 'u'\nat = {file}"),
            Role::Series => {
                format!("[[source]]\nfield = 'u'\nat = [{zeros:?}, {zeros:?}]\nseries = {file}")
            }
        };
        let precision = if self.is_single { "f32" } else { "f64" };
        // A periodic halo makes a rank's part one of several boxes.
        let text = format!(
            "shape = {shape:?}\nsteps = 3\nprecision = '{precision}'\nboundary = 'periodic'\n\
             [[field]]\nname = 'u'\nupdate = 'u{ones:?}'\n{reader}"
        );
        let values = check_problem(&text, &[(name, self.contents)])?;
        matches!(self.role, Role::Field)
            .then(|| ArrayD::from_shape_vec(&shape[..], values).unwrap())
    }

    /// What a `value` of the file becomes in the problem's precision.
    pub fn rounded(&self, value: f64) -> f64 {
        if self.is_single { (value as f32).into() } else { value }
    }
}
