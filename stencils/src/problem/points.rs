//! Reads the `at` of a source or receiver: a list of points, a line of them, or a file.

use super::data_file::DataFile;
use super::error::Mistake;
use super::fields::Setting;
use super::table::{Table, Value, expected, items};
use crate::expression::{Purpose, Refusal};
use crate::{Point, Shape};

/// In all sources and receivers together, since a few words can ask for a line of any length.
const MAX_POINTS: usize = 1 << 22;

/// At least one point. `owner` is what errors call the source or receiver, and `total`
/// counts the points of all.
pub(super) fn read(
    at: &Value<'_>,
    owner: &str,
    setting: &Setting<'_>,
    total: &mut usize,
) -> Result<Vec<Point>, Mistake> {
    let lengths = setting.shape.to_vec();
    let is_list = items(at).iter().any(|item| item.get_ref().is_array());
    let places = match at.get_ref().as_table() {
        Some(entries) if entries.contains_key("file") => {
            from_file(&setting.parse_data_file(entries, at.span())?, owner, setting)?
        }
        Some(entries) => {
            line(&Table::new(entries, at.span(), &["from", "to", "count", "file"])?, setting)?
        }
        None if is_list || lengths.len() == 1 => {
            items(at).iter().map(|item| coordinates(item, setting)).collect::<Result<_, _>>()?
        }
        None => vec![coordinates(at, setting)?],
    };
    if places.is_empty() {
        return Err(expected(at, &format!("a point for {owner}"), "[[40.5, 11]]").into());
    }
    *total += places.len();
    if *total > MAX_POINTS {
        let message =
            format!("with {owner} there are {total} points, and the limit is {MAX_POINTS}");
        return Err(Refusal::new(&at.span(), message, "use fewer sources and receivers").into());
    }
    let point = |(index, place): (usize, &Vec<f64>)| {
        Point::new(place, &lengths).map_err(|error| {
            let span = items(at).get(index).filter(|_| is_list).unwrap_or(at).span();
            let remedy = "give each coordinate in cells, from 0 to its axis's length less 1";
            Refusal::new(&span, format!("point {} of {owner}: {error}", index + 1), remedy).into()
        })
    };
    places.iter().enumerate().map(point).collect()
}

fn coordinates(value: &Value<'_>, setting: &Setting<'_>) -> Result<Vec<f64>, Refusal> {
    let (given, axes) = (items(value).len(), setting.shape.axes());
    if given != axes {
        let message = format!("wrong number of coordinates: {given} instead of {axes}");
        return Err(Refusal::new(&value.span(), message, "give one for each axis"));
    }
    items(value).iter().map(|item| number(item, setting)).collect()
}

fn number(value: &Value<'_>, setting: &Setting<'_>) -> Result<f64, Refusal> {
    Ok(setting.parse(value, &[], Purpose::Constant)?.value(0))
}

/// Evenly spaced points, both ends included.
fn line(table: &Table<'_>, setting: &Setting<'_>) -> Result<Vec<Vec<f64>>, Refusal> {
    let from = coordinates(table.require("from", "from = [0, 2]")?, setting)?;
    let to = coordinates(table.require("to", "to = [\"ni - 1\", 2]")?, setting)?;
    let written = table.require("count", "count = 100")?;
    let count = number(written, setting)?;
    if count.fract() != 0.0 || !(1.0..=MAX_POINTS as f64).contains(&count) {
        return Err(expected(written, &format!("a whole number from 1 to {MAX_POINTS}"), "100"));
    }
    let gaps = (count - 1.0).max(1.0);
    let place = |index: usize| {
        // The last is `to` itself, which rounding could otherwise push out of the grid.
        let along = |(a, &b): (&f64, &f64)| match index as f64 {
            index if index == gaps => b,
            index => a + (b - a) * index / gaps,
        };
        from.iter().zip(&to).map(along).collect()
    };
    Ok((0..count as usize).map(place).collect())
}

fn from_file(
    file: &DataFile,
    owner: &str,
    setting: &Setting<'_>,
) -> Result<Vec<Vec<f64>>, Mistake> {
    let axes = setting.shape.axes();
    let (values, layout) = file.measure(axes, setting.source)?;
    layout.map_or(Ok(()), |layout| layout.check_points(axes))?;
    let shape = Shape::new(&[values / axes, axes]);
    let Some(shape) = shape.filter(|_| values % axes == 0 && values / axes <= MAX_POINTS) else {
        let fault =
            format!("does not hold 1 to {MAX_POINTS} rows of {axes} coordinates for {owner}");
        return Err(file
            .refuse(&fault, "give one row for each point, and one column for each axis")
            .into());
    };
    Ok(file.read::<f64>(shape, setting.source)?.chunks(axes).map(Vec::from).collect())
}
