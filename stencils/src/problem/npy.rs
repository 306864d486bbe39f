//! Streams a `.npy` file into a grid.

use std::cmp::Ordering;
use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Seek};

use half::f16;
use ndarray_npy::npy::header::{Header, ParseHeaderError, ReadHeaderError};

use super::arrays::first_non_finite;
use super::data_file::Order;
use super::filler::Filler;
use crate::{Grid, Real, Selection, Shape};

/// The values that are read at a time.
const BATCH: usize = 8192;
const MAX_HEADER_BYTES: usize = 1 << 16;
const SAVE_AGAIN: &str = "write it again with numpy.save";
const SAVE_REALS: &str = "save real numbers of at most 64 bits, as with astype(float)";

/// What is wrong with the file, as the rest of a sentence about it, and the remedy.
type Fault = (String, &'static str);

pub(super) fn read<T: Real>(mut file: File, cells: &Selection) -> Result<Grid<T>, Fault> {
    let (header, shape) = (header(&mut file)?, cells.whole());
    check_shape(&header.shape, shape)?;
    let descriptor = &header.type_descriptor;
    let dtype = descriptor.as_string().and_then(|text| Dtype::parse(text));
    let dtype = dtype.ok_or_else(|| (format!("has the dtype {descriptor}"), SAVE_REALS))?;
    check_length(&mut file, shape.cells(), dtype.bytes)?;
    let order = if header.layout.is_fortran() { Order::ColumnMajor } else { Order::RowMajor };

    let mut filler = Filler::new(cells, order);
    let mut buffer = vec![0; BATCH * dtype.bytes];
    for first in (0..shape.cells()).step_by(BATCH) {
        let end = shape.cells().min(first + BATCH);
        let batch = &mut buffer[..(end - first) * dtype.bytes];
        file.read_exact(batch).map_err(unreadable)?;
        let bytes = |index: usize| &batch[(index - first) * dtype.bytes..][..dtype.bytes];
        filler.fill_to(end, |index| T::nearest(dtype.decode(bytes(index))));
    }
    let grid = filler.grid;
    match first_non_finite(&grid, cells, cells) {
        Some(fault) => Err((fault, "replace such values, or rescale those that overflow")),
        None => Ok(grid),
    }
}

/// How many values the file says that it holds.
pub(super) fn count(mut file: File) -> Result<usize, Fault> {
    Ok(header(&mut file)?.shape.into_iter().fold(1, usize::saturating_mul))
}

/// Looks at the header before the parser does, which would allocate the 4 GiB that one can claim,
/// and whose time doubles with each nested bracket.
fn header(file: &mut File) -> Result<Header, Fault> {
    let mut start = Vec::new();
    file.take(12).read_to_end(&mut start).map_err(unreadable)?;
    let (preamble, length) = match *start.strip_prefix(b"\x93NUMPY").unwrap_or_default() {
        [1, _, low, high, ..] => (10, u16::from_le_bytes([low, high]).into()),
        [_, _, a, b, c, d] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        _ => (12, 0),
    };
    if length > MAX_HEADER_BYTES {
        return Err(unreadable("its header claims to be over 64 KiB"));
    }
    let rest = (preamble + length).saturating_sub(start.len());
    file.take(rest as u64).read_to_end(&mut start).map_err(unreadable)?;
    // An array of plain numbers needs one pair for the dictionary, and one for the shape.
    if start.iter().skip(preamble).filter(|byte| b"{[(".contains(byte)).count() > 2 {
        return Err(("has a dtype with fields or units, or a damaged header".into(), SAVE_REALS));
    }
    Header::from_reader(&mut &start[..]).map_err(|error| match error {
        ReadHeaderError::Io(_) => unreadable("it ends within its header"),
        ReadHeaderError::Parse(ParseHeaderError::DictParse(_)) => {
            unreadable("its header is damaged")
        }
        ReadHeaderError::Parse(cause) => unreadable(cause),
    })
}

/// Refuses a file whose rest is not so many `values` of so many `bytes`, before any is stored.
fn check_length(file: &mut File, values: usize, bytes: usize) -> Result<(), Fault> {
    let end = file.stream_position().map_err(unreadable)? + (values * bytes) as u64;
    match file.metadata().map_err(unreadable)?.len().cmp(&end) {
        Ordering::Less => {
            Err((format!("is cut short: it ends before its {values} values"), SAVE_AGAIN))
        }
        Ordering::Equal => Ok(()),
        Ordering::Greater => Err((format!("goes on after its {values} values"), SAVE_AGAIN)),
    }
}

/// Axes of length 1 do not change which cell is which, so they may differ.
fn check_shape(found: &[usize], shape: Shape) -> Result<(), Fault> {
    let wanted = shape.to_vec();
    let long = |lengths: &[usize]| {
        lengths.iter().copied().filter(|&length| length != 1).collect::<Vec<_>>()
    };
    if long(found) == long(&wanted) {
        return Ok(());
    }
    let remedy = match found.iter().rev().eq(&wanted) {
        true => "save the transpose, or reverse `shape`",
        false => "reshape the array, or change `shape`",
    };
    Err((format!("has the shape {found:?}, but the problem has {wanted:?}"), remedy))
}

fn unreadable(cause: impl Display) -> Fault {
    (format!("is not a readable .npy file: {cause}"), SAVE_AGAIN)
}

struct Dtype {
    bytes: usize,
    big_endian: bool,
    from_bits: fn(u64) -> f64,
}

impl Dtype {
    fn parse(descriptor: &str) -> Option<Self> {
        let kind = descriptor.trim_start_matches(['<', '>', '|', '=']);
        let from_bits: fn(u64) -> f64 = match kind {
            "b1" => |bits| f64::from(bits != 0),
            "u1" | "u2" | "u4" | "u8" => |bits| bits as f64,
            "i1" => |bits| (bits as i8).into(),
            "i2" => |bits| (bits as i16).into(),
            "i4" => |bits| (bits as i32).into(),
            "i8" => |bits| bits as i64 as f64,
            "f2" => |bits| f16::from_bits(bits as u16).into(),
            "f4" => |bits| f32::from_bits(bits as u32).into(),
            "f8" => f64::from_bits,
            _ => return None,
        };
        Some(Self {
            bytes: kind[1..].parse().ok()?,
            big_endian: descriptor.starts_with('>'),
            from_bits,
        })
    }

    fn decode(&self, bytes: &[u8]) -> f64 {
        let append = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        let bits = if self.big_endian {
            bytes.iter().fold(0, append)
        } else {
            bytes.iter().rfold(0, append)
        };
        (self.from_bits)(bits)
    }
}
