//! Reads the `[[field]]` tables of a problem file.

use std::cell::RefCell;
use std::path::PathBuf;

use toml::de::DeTable;

use super::data_file::DataFile;
use super::source::Source;
use super::table::{Table, Value, expected, formula, items, keyword, name};
use super::terms::Terms;
use crate::expression::{
    Constants, Declared, Expr, Lowering, MAX_FIELDS, Purpose, Refusal, Scope, Span, check_name,
    parse,
};
use crate::{Boundaries, Boundary, Precision, Shape, Walls};

const KEYS: [&str; 5] = ["name", "initial", "previous", "update", "boundary"];
/// How many steps of each function of time are checked on loading, besides the last.
const CHECKED_STEPS: u64 = 10_000;

/// What the top level of the file says.
pub(super) struct Setting<'a> {
    pub source: &'a Source,
    pub shape: Shape,
    pub resized: bool,
    pub steps: u64,
    pub precision: Precision,
    pub boundaries: Boundaries,
    pub constants: Constants,
    /// The paths of the data files that have been named so far.
    pub data_paths: RefCell<Vec<PathBuf>>,
}

impl Setting<'_> {
    pub fn scope<'s>(&'s self, fields: &'s [Declared], purpose: Purpose) -> Scope<'s> {
        Scope { shape: Some(self.shape), constants: &self.constants, fields, terms: &[], purpose }
    }

    /// The expression that `value` holds.
    pub fn parse(
        &self,
        value: &Value<'_>,
        fields: &[Declared],
        purpose: Purpose,
    ) -> Result<Expr, Refusal> {
        let parsed = parse(&formula(value)?, self.scope(fields, purpose));
        Ok(parsed.map_err(|refusal| self.source.relocate(&value.span(), refusal))?.expr)
    }

    /// Parses `{ file = … }`, and records the file's path as an input of the problem.
    pub fn parse_data_file(&self, entries: &DeTable<'_>, span: Span) -> Result<DataFile, Refusal> {
        let file = DataFile::new(entries, span, &self.source.path)?;
        self.data_paths.borrow_mut().push(file.path.clone());
        Ok(file)
    }

    pub fn is_taken(&self, name: &str, fields: &[Declared]) -> bool {
        fields.iter().any(|field| field.name == name) || self.constants.contains_key(name)
    }

    /// The steps at which a function of time is checked on loading.
    pub fn checked_steps(&self) -> impl Iterator<Item = u64> + use<> {
        (0..self.steps.min(CHECKED_STEPS)).chain([self.steps - 1])
    }
}

/// A field of the file, updated or not.
#[derive(Clone, Debug)]
pub(super) struct FieldEntry {
    pub name: String,
    pub boundaries: Boundaries,
    pub initial: Start,
    pub previous: Option<Start>,
    /// Where the update stands, if there is one.
    pub update: Option<Span>,
}

/// Where the starting values of a field come from.
#[derive(Clone, Debug)]
pub(super) enum Start {
    Formula(Expr, Span),
    File(DataFile),
}

pub(super) fn read(
    list: &Value<'_>,
    terms: Option<&Value<'_>>,
    setting: &Setting<'_>,
) -> Result<(Vec<FieldEntry>, Vec<Declared>, Lowering), Refusal> {
    if let Some(extra) = items(list).get(MAX_FIELDS) {
        let message = format!("there are more than {MAX_FIELDS} fields");
        return Err(Refusal::new(&extra.span(), message, "fold coefficients into fewer fields"));
    }
    let tables = Table::list(list, "field", &KEYS)?;
    let declared = declare(&tables, setting)?;
    if declared.iter().all(|field| field.updated.is_none()) {
        return Err(Refusal::new(
            &list.span(),
            "no field has an `update`",
            "add one, such as update = \"0.5*u\"",
        ));
    }
    let terms = Terms::read(terms, setting, &declared)?;
    let mut reader =
        Reader { setting, declared, terms, lowering: Lowering::new(setting.precision) };
    let entries = tables.iter().enumerate().map(|(index, table)| reader.entry(index, table));
    Ok((entries.collect::<Result<_, _>>()?, reader.declared, reader.lowering))
}

/// One boundary for all axes, or one for each.
pub(super) fn boundaries(value: &Value<'_>, shape: Shape) -> Result<Boundaries, Refusal> {
    let mut per_axis = items(value).iter().map(walls).collect::<Result<Vec<_>, _>>()?;
    if !value.get_ref().is_array() {
        per_axis = per_axis.repeat(shape.axes());
    }
    if per_axis.len() != shape.axes() {
        let message =
            format!("wrong number of boundaries: {} instead of {}", per_axis.len(), shape.axes());
        return Err(Refusal::new(
            &value.span(),
            message,
            "give one for each axis, or one for all without brackets",
        ));
    }
    Ok(Shape::embed(&per_axis, Walls::default()))
}

/// One boundary for both sides of an axis, or one for each.
fn walls(value: &Value<'_>) -> Result<Walls, Refusal> {
    use Boundary::*;
    let choices = [
        ("zero", Zero),
        ("fixed", Fixed),
        ("mirror", Mirror),
        ("odd", Odd),
        ("periodic", Periodic),
    ];
    let boundary = |side| keyword(side, "boundary", &choices);
    match items(value) {
        [both] if !value.get_ref().is_array() => boundary(both).map(Walls::from),
        [low, high] => Walls::new(boundary(low)?, boundary(high)?).ok_or_else(|| {
            let remedy = "make both sides periodic, or neither";
            Refusal::new(&value.span(), "only one side of this axis is periodic", remedy)
        }),
        _ => Err(expected(value, "a boundary for each of two sides", "[\"odd\", \"zero\"]")),
    }
}

/// The names come first, because an update may read a field that stands later.
fn declare(tables: &[Table<'_>], setting: &Setting<'_>) -> Result<Vec<Declared>, Refusal> {
    let mut declared = Vec::<Declared>::new();
    for table in tables {
        let value = table.require("name", "name = \"u\"")?;
        let name = name(value)?;
        check_name(name, setting.is_taken(name, &declared), &value.span())?;
        let earlier = declared.iter().filter(|field| field.updated.is_some()).count();
        declared
            .push(Declared { name: name.into(), updated: table.get("update").map(|_| earlier) });
    }
    Ok(declared)
}

struct Reader<'a> {
    setting: &'a Setting<'a>,
    declared: Vec<Declared>,
    terms: Terms,
    lowering: Lowering,
}

impl Reader<'_> {
    fn entry(&mut self, index: usize, table: &Table<'_>) -> Result<FieldEntry, Refusal> {
        let Declared { name, updated } = self.declared[index].clone();
        let Setting { shape, boundaries: inherited, .. } = *self.setting;
        let boundaries =
            table.get("boundary").map_or(Ok(inherited), |value| boundaries(value, shape))?;
        let update = table.get("update");
        if let (Some(text), Some(place)) = (update, updated) {
            self.update(text, &name, place, boundaries)?;
        }
        let initial = match (table.get("initial"), update) {
            (None, Some(update)) => Start::Formula(Expr::zero(), update.span()),
            _ => self.start(table.require("initial", "initial = 0")?, index)?,
        };
        let previous = match table.get("previous") {
            Some(value) if update.is_none() => {
                let message = format!("`{name}` has no update, so it has no previous level");
                return Err(Refusal::new(
                    &value.span(),
                    message,
                    "remove `previous`, or add an `update`",
                ));
            }
            value => value.map(|value| self.start(value, index + 1)).transpose()?,
        };
        Ok(FieldEntry { name, boundaries, initial, previous, update: update.map(Value::span) })
    }

    fn update(
        &mut self,
        value: &Value<'_>,
        name: &str,
        place: usize,
        boundaries: Boundaries,
    ) -> Result<(), Refusal> {
        let text = formula(value)?;
        let Self { setting, declared, terms, lowering } = self;
        terms
            .parse(&text, setting.scope(declared, Purpose::Update(place)))
            .and_then(|update| {
                lowering.add(name, boundaries, &update, &(terms.text.clone() + &text))
            })
            .map_err(|refusal| terms.relocate(setting.source, &value.span(), refusal))?;
        lowering.check_series(setting.checked_steps(), &value.span())
    }

    /// Starting values that may read the first `known` fields.
    fn start(&self, value: &Value<'_>, known: usize) -> Result<Start, Refusal> {
        let Some(entries) = value.get_ref().as_table() else {
            let expr = self.setting.parse(value, &self.declared, Purpose::Start { known })?;
            return Ok(Start::Formula(expr, value.span()));
        };
        if self.setting.resized {
            let remedy = "drop --size, or give the field as an expression";
            return Err(Refusal::new(
                &value.span(),
                "--size cannot resize a field that comes from a file",
                remedy,
            ));
        }
        self.setting.parse_data_file(entries, value.span()).map(Start::File)
    }
}
