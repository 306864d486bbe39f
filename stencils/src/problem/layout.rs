//! Checks that the lines of a text file are the rows of a series or of a list of points.
//!
//! The shape of such a table is inferred from its value count, so a count that fits proves nothing.

use super::ProblemError;

/// How the values of a text file are arranged in lines.
pub(super) struct TextLayout {
    pub row_count: usize,
    /// The number of values in the first row.
    pub column_count: usize,
    /// An error that points at the first row, and whose message is yet to be set.
    pub first_row: ProblemError,
    /// The error for the first row with another number of values.
    pub uneven_row: Option<ProblemError>,
    /// The error for rows such as `1,5`, if they could all be single values with a decimal comma.
    pub ambiguous_comma: Option<ProblemError>,
}

impl TextLayout {
    /// Requires one row for each point. With one axis, the points may also share a single line.
    pub fn check_points(self, axis_count: usize) -> Result<(), ProblemError> {
        if axis_count == 1 && self.row_count == 1 {
            return Ok(());
        }
        self.require_columns(axis_count, "a list of points", "one column for each axis")
    }

    /// Requires one row for each step, of a series that is read as `column_count` columns for a
    /// source of `point_count` points.
    ///
    /// A single column may also be wrapped over lines, as Fortran writes it, unless the lines look
    /// like (time, value) pairs or like a table with a column or a row for each point.
    pub fn check_series(self, column_count: usize, point_count: usize) -> Result<(), ProblemError> {
        if let Some(error) = self.ambiguous_comma {
            return Err(error);
        }
        let is_table = self.uneven_row.is_none()
            && self.row_count > 1
            && ([2, point_count].contains(&self.column_count) || self.row_count == point_count);
        if column_count == 1 && !is_table {
            return Ok(());
        }
        self.require_columns(column_count, "this series", "one row for each step")
    }

    fn require_columns(
        self,
        expected: usize,
        subject: &str,
        help: &str,
    ) -> Result<(), ProblemError> {
        let Self { row_count, column_count, first_row, uneven_row, .. } = self;
        if let Some(error) = uneven_row {
            return Err(error);
        }
        if column_count == expected {
            return Ok(());
        }
        Err(first_row.with_message(
            format!(
                "the file has {row_count} rows of {column_count}, but {subject} needs rows of \
                 {expected}"
            ),
            format!("give {help}, or add order = \"C\" beside `file` if line breaks mean nothing"),
        ))
    }
}
