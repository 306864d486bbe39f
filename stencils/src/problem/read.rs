//! Reads the top level of a problem file.

use toml::de::DeTable;

use super::error::Mistake;
use super::fields::{self, Setting, boundaries};
use super::source::Source;
use super::table::{Table, Value, count, expected, formula, items, keyword};
use super::{Overrides, Problem, survey};
use crate::expression::{
    Constants, Purpose, Refusal, Scope, Span, check_name, is_finite_in, parse,
};
use crate::{Boundaries, Precision, Shape};

const KEYS: [&str; 9] = [
    "shape",
    "steps",
    "precision",
    "boundary",
    "constants",
    "terms",
    "field",
    "source",
    "receiver",
];
const MAX_STEPS: u64 = 1_000_000_000_000;
const MAX_CONSTANTS: usize = 1024;

pub(super) fn problem(source: &Source, overrides: Overrides) -> Result<Problem, Mistake> {
    let document = DeTable::parse(&source.text).map_err(|error| {
        let remedy =
            "write key = value, with words and expressions in straight quotes, and each key once";
        Refusal::new(
            &error.span().unwrap_or_default(),
            format!("not valid TOML: {}", error.message()),
            remedy,
        )
    })?;
    let top = Table::new(document.get_ref(), 0..0, &KEYS)?;

    let written_shape = top.require("shape", "shape = [512, 512]")?;
    let shape = shape(written_shape, overrides.size)?;
    let steps = steps(&top, overrides.steps)?;
    let precisions = [("f64", Precision::F64), ("f32", Precision::F32)];
    let precision = top
        .get("precision")
        .map_or(Ok(Precision::F64), |value| keyword(value, "precision", &precisions))?;
    let boundaries =
        top.get("boundary").map_or(Ok(Boundaries::default()), |value| boundaries(value, shape))?;
    let constants = top
        .get("constants")
        .map_or(Ok(Constants::new()), |table| constants(table, source, shape, precision))?;

    let setting = Setting {
        source,
        shape,
        resized: overrides.size.is_some(),
        steps,
        precision,
        boundaries,
        constants,
        data_paths: Default::default(),
    };
    let tables = top.require("field", "a [[field]] with a name, an initial and an update")?;
    let (fields, declared, lowering) = fields::read(tables, top.get("terms"), &setting)?;
    let (stencil, recipes) = lowering.finish();
    let mut problem = Problem {
        name: source.path.file_stem().unwrap_or_default().to_string_lossy().into(),
        source: source.clone(),
        shape,
        shape_span: written_shape.span(),
        size: overrides.size,
        steps,
        precision,
        stencil,
        fields,
        recipes,
        receivers: Vec::new(),
        input_paths: Vec::new(),
    };
    survey::read(&top, &setting, &declared, &mut problem)?;
    problem.input_paths = setting.data_paths.into_inner();
    Ok(problem)
}

fn shape(value: &Value<'_>, size: Option<usize>) -> Result<Shape, Refusal> {
    let most = Shape::MAX_CELLS;
    let lengths = items(value)
        .iter()
        .map(|length| count(length, most as u64).map(|n| size.unwrap_or(n as usize)));
    let lengths = lengths.collect::<Result<Vec<_>, _>>()?;
    if !(1..=3).contains(&lengths.len()) {
        return Err(expected(value, "a shape of 1 to 3 axes", "[512, 512]"));
    }
    Shape::new(&lengths).ok_or_else(|| {
        let subject = size.map_or("this shape".into(), |size| format!("--size {size}"));
        match size {
            Some(0) => Refusal::new(&value.span(), "--size 0 gives no cells", "give at least 1"),
            _ => Refusal::new(
                &value.span(),
                format!("{subject} gives more than {most} cells, which cannot fit in memory"),
                "use a smaller grid",
            ),
        }
    })
}

fn steps(top: &Table<'_>, given: Option<u64>) -> Result<u64, Refusal> {
    match given {
        None => count(top.require("steps", "steps = 1000")?, MAX_STEPS),
        Some(steps @ 1..=MAX_STEPS) => Ok(steps),
        Some(steps) => {
            let span = top.get("steps").map(Value::span).unwrap_or_default();
            Err(Refusal::new(
                &span,
                format!("--steps {steps} is out of range"),
                format!("give from 1 to {MAX_STEPS}"),
            ))
        }
    }
}

fn constants(
    table: &Value<'_>,
    source: &Source,
    shape: Shape,
    precision: Precision,
) -> Result<Constants, Refusal> {
    let entries = table.get_ref().as_table();
    let entries = entries
        .ok_or_else(|| expected(table, "a table", "[constants] above lines such as dt = 0.2"))?;
    let mut constants = Constants::new();
    for (key, value) in entries {
        let name = key.get_ref();
        check_name(name, false, &key.span())?;
        if constants.len() == MAX_CONSTANTS {
            let message = format!("there are more than {MAX_CONSTANTS} constants");
            return Err(Refusal::new(&key.span(), message, "write some of them as numbers"));
        }
        refuse_misplaced(name, value, &key.span())?;
        let scope = Scope {
            shape: Some(shape),
            constants: &constants,
            fields: &[],
            terms: &[],
            purpose: Purpose::Constant,
        };
        let parsed = parse(&formula(value)?, scope)
            .map_err(|refusal| source.relocate(&value.span(), refusal))?;
        let number = parsed.expr.value(0);
        if !is_finite_in(precision, number) {
            let message = format!("`{name}` is {number:e}, which is not finite in {precision}");
            return Err(Refusal::new(
                &value.span(),
                message,
                "look for a division by zero, or rescale the units",
            ));
        }
        constants.insert(name.to_string(), number);
    }
    Ok(constants)
}

/// TOML puts a key that follows `[constants]` into that table, which is easy to overlook.
fn refuse_misplaced(name: &str, value: &Value<'_>, span: &Span) -> Result<(), Refusal> {
    if matches!(name, "precision" | "boundary")
        && !value.get_ref().is_float()
        && !value.get_ref().is_integer()
    {
        let message = format!("`{name}` stands among the constants");
        return Err(Refusal::new(span, message, "move it above [constants]"));
    }
    Ok(())
}
