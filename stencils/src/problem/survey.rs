//! Reads the `[[source]]` and `[[receiver]]` tables of a problem file.

use std::collections::HashSet;

use super::data_file::DataFile;
use super::error::Mistake;
use super::fields::Setting;
use super::table::{Table, Value, name};
use super::{Problem, points};
use crate::expression::{
    Declared, Expr, Node, Purpose, Refusal, check_name, is_finite_in, suggestion,
};
use crate::{Emitter, Precision, Receiver, Series, Shape};

/// Adds the sources to the stencil of `problem`, and the receivers to its list.
pub(super) fn read(
    top: &Table<'_>,
    setting: &Setting<'_>,
    declared: &[Declared],
    problem: &mut Problem,
) -> Result<(), Mistake> {
    let names = declared.iter().map(|field| field.name.clone()).collect();
    let mut survey = Survey { setting, declared, problem, names, points: 0 };
    if let Some(list) = top.get("source") {
        survey.add_sources(&Table::list(list, "source", &["field", "at", "series", "scale"])?)?;
    }
    if let Some(list) = top.get("receiver") {
        let tables = Table::list(list, "receiver", &["name", "field", "at"])?;
        tables.iter().try_for_each(|table| survey.add_receiver(table))?;
    }
    Ok(())
}

struct Survey<'a> {
    setting: &'a Setting<'a>,
    declared: &'a [Declared],
    problem: &'a mut Problem,
    /// Those of the fields, and of the receivers so far.
    names: HashSet<String>,
    /// The number of points so far.
    points: usize,
}

impl Survey<'_> {
    fn add_sources(&mut self, tables: &[Table<'_>]) -> Result<(), Mistake> {
        let sources = (1..).zip(tables).map(|(number, table)| self.source(number, table));
        let mut sources = sources.collect::<Result<Vec<_>, _>>()?;
        let Setting { precision, shape, .. } = *self.setting;
        match precision {
            Precision::F32 => self.problem.apply_scales::<f32>(&mut sources)?,
            Precision::F64 => self.problem.apply_scales::<f64>(&mut sources)?,
        }
        for (table, (_, emitters)) in tables.iter().zip(sources) {
            if let Some(wild) = emitters.iter().find(|e| !is_finite_in(precision, e.weight)) {
                let cell = shape.project(&wild.cell);
                let message = format!("the scale is not finite in {precision} at cell {cell:?}");
                let span = table.get("scale").map(Value::span).unwrap_or_default();
                return Err(Refusal::new(&span, message, "look for a division by zero").into());
            }
            let field = self.field(table)?;
            self.problem.stencil.fields[field].emitters.extend(emitters);
        }
        Ok(())
    }

    /// The scale of a source, and its emitters without it. Its series go into the stencil.
    fn source(
        &mut self,
        number: usize,
        table: &Table<'_>,
    ) -> Result<(Expr, Vec<Emitter>), Mistake> {
        let field = &self.problem.stencil.fields[self.field(table)?].name;
        let owner = format!("source {number} of `{field}`");
        let at = table.require("at", "at = [[40.5, 11]]")?;
        let points = points::read(at, &owner, self.setting, &mut self.points)?;
        let series = table.require("series", "series = \"sin(0.1*n)\"")?;
        let series = self.series(series, points.len(), &owner)?;
        let first = self.problem.stencil.series.len();
        let columns = (first..first + series.len()).cycle();
        let emitters =
            points.iter().zip(columns).flat_map(|(point, column)| point.emitters(column));
        self.problem.stencil.series.extend(series);
        Ok((self.scale(table.get("scale"))?, emitters.collect()))
    }

    /// One series for all points, or one for each.
    fn series(
        &self,
        value: &Value<'_>,
        points: usize,
        owner: &str,
    ) -> Result<Vec<Series>, Mistake> {
        let precision = self.setting.precision;
        let series = match value.get_ref().as_table() {
            Some(entries) => {
                self.columns(&self.setting.parse_data_file(entries, value.span())?, points, owner)?
            }
            None => {
                let expr = self.setting.parse(value, &[], Purpose::Series)?;
                vec![Series::from_formula(expr)]
            }
        };
        let is_wild =
            |&step: &u64| series.iter().any(|one| !is_finite_in(precision, one.evaluate(step)));
        let wild = match value.get_ref().is_table() {
            true => (0..self.setting.steps).find(is_wild),
            false => self.setting.checked_steps().find(is_wild),
        };
        if let Some(step) = wild {
            let message =
                format!("the series of {owner} is not finite in {precision} at n = {step}");
            let remedy = "n counts from 0; look for a division by zero or an overflow";
            return Err(Refusal::new(&value.span(), message, remedy).into());
        }
        Ok(series)
    }

    fn columns(&self, file: &DataFile, points: usize, owner: &str) -> Result<Vec<Series>, Mistake> {
        let (steps, source) = (self.setting.steps as usize, self.setting.source);
        let (values, layout) = file.measure(points, source)?;
        let shapes = [Shape::new(&[steps]), Shape::new(&[steps, points])];
        let Some(shape) = shapes.into_iter().flatten().find(|shape| shape.cells() == values) else {
            // With one row for each step, the cause is a missing or an extra cell.
            if let Some(error) = layout
                .filter(|layout| layout.row_count == steps)
                .and_then(|layout| layout.uneven_row)
            {
                return Err(error.into());
            }
            let fault =
                format!("has {values} values, but the series of {owner} needs {steps} rows");
            let remedy =
                format!("give a row for each step, of 1 value or of one per point ({points})");
            return Err(file.refuse(&fault, &remedy).into());
        };
        layout.map_or(Ok(()), |layout| layout.check_series(values / steps, points))?;
        self.problem.check_fits((2 * values * size_of::<f64>()) as u64)?;
        Ok(Series::from_columns(&file.read::<f64>(shape, source)?, values / steps))
    }

    fn scale(&self, value: Option<&Value<'_>>) -> Result<Expr, Refusal> {
        let Some(value) = value else { return Ok(Expr::new(Node::Number(1.0), 0..0)) };
        let scale =
            self.setting.parse(value, self.declared, Purpose::Start { known: usize::MAX })?;
        match self.problem.stencil.fields.iter().find(|field| scale.reads(&field.name)) {
            None => Ok(scale),
            Some(field) => Err(Refusal::new(
                &value.span(),
                format!("a scale cannot read `{}`, which is updated", field.name),
                "use constants, indices and fields that have no update",
            )),
        }
    }

    fn add_receiver(&mut self, table: &Table<'_>) -> Result<(), Mistake> {
        let written = table.require("name", "name = \"trace\"")?;
        let name = name(written)?;
        check_name(name, !self.names.insert(name.into()), &written.span())?;
        let (field, at) = (self.field(table)?, table.require("at", "at = [[40.5, 11]]")?);
        let points =
            points::read(at, &format!("receiver `{name}`"), self.setting, &mut self.points)?;
        self.problem.receivers.push(Receiver { name: name.into(), field, points });
        Ok(())
    }

    /// The place among the updated fields of the one that `table` names.
    fn field(&self, table: &Table<'_>) -> Result<usize, Refusal> {
        let written = table.require("field", "field = \"u\"")?;
        let name = name(written)?;
        let known: Vec<_> = self.problem.stencil.fields.iter().map(|field| &*field.name).collect();
        known.iter().position(|&field| field == name).ok_or_else(|| {
            let message = format!("`{name}` is not an updated field");
            Refusal::new(&written.span(), message, suggestion(name, &known))
        })
    }
}
