//! Streams a text file of numbers into a grid, and refuses what it could misread.

use std::borrow::Cow;
use std::io::{BufRead, Read};
use std::path::Path;

use super::ProblemError;
use super::data_file::Order;
use super::filler::Filler;
use super::layout::TextLayout;
use super::numbers::{
    Comma, is_ambiguous_pair, looks_like_data, may_group_thousands, repeated, words,
};
use crate::expression::{Refusal, Span};
use crate::{Grid, Real, Selection, Shape};

/// Programs wrap long rows at a few values per line. Wider lines are taken for a table.
const WIDEST_WRAP: usize = 10;
/// A line is held whole, and a file that is not text may have no end of line at all.
const MAX_LINE_BYTES: usize = 1 << 30;

pub(super) fn read<T: Real>(
    file: impl BufRead,
    path: &Path,
    cells: &Selection,
    order: Option<Order>,
) -> Result<Grid<T>, ProblemError> {
    let filler = Filler::new(cells, order.unwrap_or(Order::RowMajor));
    let mut reader = Reader::new(cells.whole(), order, Some(filler));
    let lines = reader.scan(file, path)?;
    reader.finish(Line { path, number: lines.max(1), text: "" })
}

/// The number of values in a table that should have `columns`, and its layout unless it is empty.
pub(super) fn measure(
    file: impl BufRead,
    path: &Path,
    columns: usize,
    order: Option<Order>,
) -> Result<(usize, Option<TextLayout>), ProblemError> {
    let endless = Shape::new(&[Shape::MAX_CELLS / columns, columns]).expect("a table");
    let mut reader = Reader::<f64>::new(endless, order, None);
    reader.scan(file, path)?;
    let Rows { count: row_count, first, uneven } = reader.rows;
    // An invalid first row would otherwise be dropped silently. A line of another length is a title.
    if let Some((word_count, error)) = reader.skipped
        && first.as_ref().is_none_or(|(column_count, _)| *column_count == word_count)
    {
        return Err(error);
    }
    let layout = first.map(|(column_count, first_row)| TextLayout {
        row_count,
        column_count,
        first_row,
        uneven_row: uneven.map(|(_, error)| error),
        ambiguous_comma: reader.ambiguous_comma,
    });
    Ok((reader.count, layout))
}

#[derive(Clone, Copy)]
struct Line<'a> {
    path: &'a Path,
    number: usize,
    text: &'a str,
}

impl Line<'_> {
    fn error(
        &self,
        span: &Span,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) -> ProblemError {
        ProblemError::at(self.path, self.number, self.text, Refusal::new(span, message, remedy))
    }

    /// The line up to its comment. A spreadsheet's `#N/A` is no comment, but a value that is missing.
    fn content(&self) -> &str {
        let text = self.text.trim_end_matches('\u{1a}');
        if ["%", "//"].iter().any(|mark| text.trim_start().starts_with(mark)) {
            return "";
        }
        let errors = ["#N/A", "#DIV/0", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"];
        let opens_comment = |&at: &usize| !errors.iter().any(|error| text[at..].starts_with(error));
        let end =
            ['#', '!'].into_iter().filter_map(|mark| text.find(mark)).min().filter(opens_comment);
        &text[..end.unwrap_or(text.len())]
    }
}

struct Reader<'a, T> {
    shape: Shape,
    /// `None` while the values are only counted.
    filler: Option<Filler<'a, T>>,
    order: Option<Order>,
    /// The values read so far.
    count: usize,
    comma: Option<Comma>,
    marks: Marks,
    rows: Rows,
    /// The last line that is mostly data and was taken for a title: its number of words, and why.
    skipped: Option<(usize, ProblemError)>,
    /// Set for as long as every row could be either one value with a decimal comma or two values.
    ambiguous_comma: Option<ProblemError>,
}

impl<'a, T: Real> Reader<'a, T> {
    fn new(shape: Shape, order: Option<Order>, filler: Option<Filler<'a, T>>) -> Self {
        let (marks, rows) = Default::default();
        Self {
            shape,
            filler,
            order,
            count: 0,
            comma: None,
            marks,
            rows,
            skipped: None,
            ambiguous_comma: None,
        }
    }

    /// Takes in every line, and returns their number.
    fn scan(&mut self, mut file: impl BufRead, path: &Path) -> Result<usize, ProblemError> {
        let (mut number, mut buffer) = (0, Vec::new());
        let unreadable = |error| {
            ProblemError::new(path.display(), format!("cannot be read: {error}"), "check the file")
        };
        loop {
            buffer.clear();
            let mut limited = (&mut file).take(MAX_LINE_BYTES as u64);
            if limited.read_until(b'\n', &mut buffer).map_err(unreadable)? == 0 {
                return Ok(number);
            }
            let bytes = buffer.strip_suffix(b"\n").unwrap_or(&buffer);
            if bytes.len() == MAX_LINE_BYTES {
                let place = format!("{}:{}", path.display(), number + 1);
                let remedy = "break the line, or save the array as .npy";
                return Err(ProblemError::new(place, "1 GiB goes by without a line feed", remedy));
            }
            // The strict check is several times faster than the lossy one.
            let text =
                str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from);
            for text in text.trim_end_matches('\r').split('\r') {
                number += 1;
                self.line(Line { path, number, text })?;
            }
        }
    }

    fn line(&mut self, line: Line<'_>) -> Result<(), ProblemError> {
        let content = line.content();
        let comma = self.comma.or_else(|| Comma::on(content, || self.rows_are_pairs()));
        if self.count == 0 && self.is_title(line, comma) {
            return Ok(());
        }
        let before = self.count;
        for span in words(content, comma) {
            self.word(line, &span)?;
        }
        if self.count > before {
            self.comma = comma;
            self.update_comma_ambiguity(line, before == 0);
            self.rows.add(self.count - before, line, self.shape);
        }
        Ok(())
    }

    fn update_comma_ambiguity(&mut self, line: Line<'_>, is_first_row: bool) {
        let is_ambiguous =
            || self.comma.is_some_and(|comma| is_ambiguous_pair(line.content(), comma));
        if is_first_row && is_ambiguous() {
            let row = line.content().trim();
            self.ambiguous_comma = Some(line.error(
                &(0..line.text.len()),
                format!("`{row}` may be one value with a decimal comma, or two values, and so may every row"),
                "for one value, use decimal points or end the first row with `;`; for two, put a \
                 space after the comma",
            ));
        } else if self.ambiguous_comma.is_some() && !is_ambiguous() {
            self.ambiguous_comma = None;
        }
    }

    fn rows_are_pairs(&self) -> bool {
        let lengths = self.shape.to_vec();
        let fastest =
            if self.order == Some(Order::ColumnMajor) { lengths.first() } else { lengths.last() };
        fastest == Some(&2)
    }

    /// Whether a line above the numbers is a title or a header.
    fn is_title(&mut self, line: Line<'_>, comma: Option<Comma>) -> bool {
        let is_number = |span: &Span| repeated(&line.text[span.clone()]).is_some();
        let Some(other) = words(line.content(), comma).find(|span| !is_number(span)) else {
            return false;
        };
        let is_data = |span: &Span| is_number(span) || looks_like_data(&line.text[span.clone()]);
        let balance: isize =
            words(line.content(), comma).map(|span| if is_data(&span) { 1 } else { -1 }).sum();
        if balance >= 0 {
            self.skipped = Some((words(line.content(), comma).count(), not_a_number(line, &other)));
        }
        true
    }

    fn word(&mut self, line: Line<'_>, span: &Span) -> Result<(), ProblemError> {
        let word = &line.text[span.clone()];
        let (repeats, value) = repeated(word).ok_or_else(|| not_a_number(line, span))?;
        let (value, shape) = (T::nearest(value), self.shape);
        if repeats > shape.cells() - self.count {
            let message =
                format!("the file has more than the {} values of a grid of {shape}", shape.cells());
            return Err(line.error(
                span,
                message,
                "remove any labels and grouping of thousands, or change `shape`",
            ));
        }
        let order = self.order.unwrap_or(Order::RowMajor);
        if !value.widen().is_finite() {
            let cell = shape.project(&shape.cell(order.place(self.count, shape)));
            let message =
                format!("`{word}`, the value of cell {cell:?}, is not finite in {}", T::PRECISION);
            return Err(line.error(
                span,
                message,
                "replace such values, or rescale those that overflow",
            ));
        }
        self.marks.add(line, span)?;
        self.count += repeats;
        if let Some(filler) = &mut self.filler {
            filler.fill_to(self.count, |_| value);
        }
        Ok(())
    }

    fn finish(self, end: Line<'_>) -> Result<Grid<T>, ProblemError> {
        let shape = self.shape;
        if self.count < shape.cells() {
            return Err(self.skipped.map(|(_, error)| error).unwrap_or_else(|| {
                let place = format!("{}:{}", end.path.display(), end.number);
                let message = format!(
                    "the file ends after {} values, but a grid of {shape} has {}",
                    self.count,
                    shape.cells()
                );
                ProblemError::new(
                    place,
                    message,
                    shortage_remedy(self.count, self.comma, &self.rows),
                )
            }));
        }
        // Where the grid has two columns, the value count has confirmed the separator.
        let ambiguous_comma = self.ambiguous_comma.filter(|_| self.comma == Some(Comma::Decimal));
        if let Some(doubt) = ambiguous_comma.or(self.marks.doubt) {
            return Err(doubt);
        }
        // A stated order says that the file is a plain sequence, whatever its lines look like.
        if self.order.is_none() {
            self.rows.check(shape)?;
        }
        Ok(self.filler.expect("a reader that keeps its values").grid)
    }
}

fn shortage_remedy(count: usize, comma: Option<Comma>, rows: &Rows) -> String {
    match (count, comma, &rows.uneven) {
        (0, ..) => {
            "give numbers only, without a column of labels; a binary array must be a .npy file"
                .into()
        }
        (_, _, Some((line, _))) => {
            format!("line {line} is not as long as the first row: look for an empty cell")
        }
        (_, Some(Comma::Decimal), _) => {
            "commas were read as decimal commas; if they separate values, put a space after each"
                .into()
        }
        _ => "supply the rest, or change `shape`".into(),
    }
}

fn not_a_number(line: Line<'_>, span: &Span) -> ProblemError {
    let word: String =
        line.text[span.clone()].chars().take(40).flat_map(char::escape_debug).collect();
    let remedy =
        "write plain numbers without labels, units or grouped thousands, and start remarks with #";
    line.error(span, format!("`{word}` is not a number"), remedy)
}

/// The decimal marks seen so far.
#[derive(Default)]
struct Marks {
    point: bool,
    comma: bool,
    /// Stands for as long as every comma could also group thousands.
    doubt: Option<ProblemError>,
}

impl Marks {
    fn add(&mut self, line: Line<'_>, span: &Span) -> Result<(), ProblemError> {
        const REMEDY: &str = "save the file with decimal points, and without grouping thousands";
        let word = &line.text[span.clone()];
        self.point = self.point || word.contains('.');
        if word.bytes().any(|byte| byte == b',') {
            // Semicolons between cells are the sign of a locale with decimal commas.
            if !may_group_thousands(word) || (!self.comma && line.text.contains(';')) {
                self.doubt = None;
            } else if !self.comma {
                let message = format!("the comma in `{word}` may mark decimals or thousands");
                self.doubt = Some(line.error(span, message, REMEDY));
            }
            self.comma = true;
        }
        if self.point && self.comma {
            return Err(line.error(
                span,
                "the file has both points and commas inside numbers",
                REMEDY,
            ));
        }
        Ok(())
    }
}

/// The lines that hold values.
#[derive(Default)]
struct Rows {
    count: usize,
    /// The first one's number of values, and the error in case that does not suit the grid.
    first: Option<(usize, ProblemError)>,
    /// The first line of another width, and the error in case the lines are the grid's rows.
    uneven: Option<(usize, ProblemError)>,
}

impl Rows {
    fn add(&mut self, width: usize, line: Line<'_>, shape: Shape) {
        let whole = 0..line.text.len();
        self.count += 1;
        match self.first {
            None => {
                let message = format!(
                    "the lines have {width} values each, which does not suit a grid of {shape}"
                );
                let remedy = "if the table is transposed, add order = \"F\" beside `file`; \
                    if it lists the cells row by row, add order = \"C\"; or change `shape`";
                self.first = Some((width, line.error(&whole, message, remedy)));
            }
            Some((first, _)) if first != width && self.uneven.is_none() => {
                let message = format!("this line has {width} values, and the first has {first}");
                let remedy = "make the rows equal, or add order = \"C\" beside `file` if line breaks mean nothing";
                self.uneven = Some((line.number, line.error(&whole, message, remedy)));
            }
            Some(_) => {}
        }
    }

    /// Refuses a table that has the grid's number of values, but not its rows.
    fn check(self, shape: Shape) -> Result<(), ProblemError> {
        let Some((width, unsuited)) = self.first else { return Ok(()) };
        let [planes, rows, columns] = shape.lengths();
        if let Some((_, uneven)) = self.uneven {
            return if self.count == planes * rows { Err(uneven) } else { Ok(()) };
        }
        let whole_rows = [1, columns, rows * columns, shape.cells()].contains(&width);
        let transposed = [planes, planes * rows].contains(&width);
        let wrapped = width < columns && width <= WIDEST_WRAP && !transposed;
        if whole_rows || wrapped { Ok(()) } else { Err(unsuited) }
    }
}
