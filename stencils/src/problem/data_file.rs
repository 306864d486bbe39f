//! A file that holds the values of a field, a list of points or a series.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytes;
use toml::de::DeTable;

use super::layout::TextLayout;
use super::source::Source;
use super::table::{Table, expected, keyword};
use super::{ProblemError, npy, text};
use crate::expression::{Refusal, Span};
use crate::{Grid, Real, Selection, Shape};

/// The order in which a file lists the cells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Order {
    RowMajor,
    ColumnMajor,
}

impl Order {
    /// The place in a grid of the file's `index`-th value.
    pub fn place(self, index: usize, shape: Shape) -> usize {
        let [planes, rows, columns] = shape.lengths();
        match self {
            Self::RowMajor => index,
            Self::ColumnMajor => {
                (index % planes * rows + index / planes % rows) * columns + index / planes / rows
            }
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct DataFile {
    pub path: PathBuf,
    order: Option<Order>,
    /// Where the problem file names it.
    span: Span,
}

impl DataFile {
    /// Reads `{ file = …, order = … }` from the problem file at `origin`.
    pub fn new(entries: &DeTable<'_>, span: Span, origin: &Path) -> Result<Self, Refusal> {
        let table = Table::new(entries, span, &["file", "order"])?;
        let value = table.require("file", "file = \"u0.npy\"")?;
        let name = value
            .get_ref()
            .as_str()
            .ok_or_else(|| expected(value, "a path in quotes", "\"u0.npy\""))?;
        let orders = [("C", Order::RowMajor), ("F", Order::ColumnMajor)];
        let order = table.get("order").map(|order| keyword(order, "order", &orders)).transpose()?;
        let file =
            Self { path: origin.parent().unwrap_or(origin).join(name), order, span: value.span() };
        if !file.path.is_file() {
            return Err(file.refuse(
                "is missing, or not a file",
                "paths count from the problem file's folder",
            ));
        }
        if ["npz", "xlsx", "xls", "ods", "mat", "h5", "nc", "gz"]
            .iter()
            .any(|kind| file.has_extension(kind))
        {
            return Err(file.refuse(
                "is in a format that cannot be read",
                "save the array as .npy or as text",
            ));
        }
        if file.has_extension("npy") && order.is_some() {
            return Err(
                file.refuse("states its own order", "remove `order`, which is for text files")
            );
        }
        Ok(file)
    }

    pub fn read<T: Real>(&self, shape: Shape, source: &Source) -> Result<Grid<T>, ProblemError> {
        self.read_cells(&Selection::all(shape), source)
    }

    /// Goes through the whole file, and keeps only the `cells`.
    pub fn read_cells<T: Real>(
        &self,
        cells: &Selection,
        source: &Source,
    ) -> Result<Grid<T>, ProblemError> {
        let refuse = |fault: &str, remedy: &str| source.error(self.refuse(fault, remedy));
        let file = self.open(source)?;
        if self.has_extension("npy") {
            npy::read(file, cells).map_err(|(fault, remedy)| refuse(&fault, remedy))
        } else {
            text::read(BufReader::new(DecodeReaderBytes::new(file)), &self.path, cells, self.order)
        }
    }

    /// The number of values in a table that should have `columns`, and its layout if it is a text
    /// file whose line breaks are significant.
    pub fn measure(
        &self,
        columns: usize,
        source: &Source,
    ) -> Result<(usize, Option<TextLayout>), ProblemError> {
        let file = self.open(source)?;
        if self.has_extension("npy") {
            let count = npy::count(file);
            return Ok((
                count.map_err(|(fault, remedy)| source.error(self.refuse(&fault, remedy)))?,
                None,
            ));
        }
        let file = BufReader::new(DecodeReaderBytes::new(file));
        let (count, layout) = text::measure(file, &self.path, columns, self.order)?;
        Ok((count, layout.filter(|_| self.order.is_none())))
    }

    fn open(&self, source: &Source) -> Result<File, ProblemError> {
        File::open(&self.path).map_err(|error| {
            source.error(self.refuse(&format!("cannot be read: {error}"), "check its permissions"))
        })
    }

    fn has_extension(&self, wanted: &str) -> bool {
        self.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
    }

    pub fn refuse(&self, fault: &str, remedy: &str) -> Refusal {
        Refusal::new(&self.span, format!("{} {fault}", self.path.display()), remedy)
    }
}
