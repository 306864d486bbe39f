//! Stencils for a user who keeps their own loop and arrays.

use std::collections::HashSet;

use super::{
    Declared, ExpressionError, Formula, Lowering, MAX_FIELDS, Purpose, Refusal, Scope, check_name,
    parse,
};
use crate::{Boundaries, Precision, Stencil};

impl Stencil {
    /// The stencil that updates the field `u` to the value of `text`, with zero boundaries.
    ///
    /// Any other name is an array that the user supplies. [`Self::data`] lists those, or the
    /// functions of them that the update needs. The offsets tell the number of axes.
    ///
    /// ```
    /// let jacobi = stencils::Stencil::parse("(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] + f) / 4")?;
    /// assert_eq!((jacobi.axes, jacobi.data[0].name.as_str()), (Some(2), "f"));
    /// # Ok::<(), stencils::ExpressionError>(())
    /// ```
    pub fn parse(text: &str) -> Result<Self, ExpressionError> {
        Self::parse_field("u", text, &[])
    }

    /// As [`Self::parse`], for the field `name` and with named constants.
    pub fn parse_field(
        name: &str,
        text: &str,
        constants: &[(&str, f64)],
    ) -> Result<Self, ExpressionError> {
        Self::parse_fields(&[(name, text)], constants)
    }

    /// As [`Self::parse_field`], for coupled fields: their names and updates, in order.
    ///
    /// ```
    /// let updates = [("v", "v + r*(p[1] - p)"), ("p", "p + r*(next.v - next.v[-1])")];
    /// let sound = stencils::Stencil::parse_fields(&updates, &[("r", 0.5)])?;
    /// assert_eq!(sound.state_names(), ["v", "p"]);
    /// # Ok::<(), stencils::ExpressionError>(())
    /// ```
    pub fn parse_fields(
        updates: &[(&str, &str)],
        constants: &[(&str, f64)],
    ) -> Result<Self, ExpressionError> {
        check_names(updates, constants)?;
        let constants = constants.iter().map(|&(name, x)| (name.to_string(), x)).collect();
        let declare = |(place, &(name, _)): (usize, &(&str, &str))| Declared {
            name: name.into(),
            updated: Some(place),
        };
        let fields: Vec<_> = updates.iter().enumerate().map(declare).collect();
        let mut lowering = Lowering::new(Precision::F64);
        for (place, &(name, text)) in updates.iter().enumerate() {
            let purpose = Purpose::Update(place);
            let scope =
                Scope { shape: None, constants: &constants, fields: &fields, terms: &[], purpose };
            parse(text, scope)
                .and_then(|update| lowering.add(name, Boundaries::default(), &update, text))
                .map_err(|refusal| ExpressionError::new(text, refusal))?;
        }
        let (mut stencil, recipes) = lowering.finish();
        for (array, recipe) in stencil.data.iter_mut().zip(recipes) {
            array.formula = recipe.plain_array().is_none().then_some(Formula::new(recipe));
        }
        Ok(stencil)
    }

    /// The stencil that updates the field `u` to a weighted sum of its values at offsets.
    ///
    /// ```
    /// let heat = stencils::Stencil::from_taps([([-1], 0.25), ([0], 0.5), ([1], 0.25)])?;
    /// assert_eq!(heat.taps().count(), 3);
    /// # Ok::<(), stencils::ExpressionError>(())
    /// ```
    pub fn from_taps<const N: usize>(
        taps: impl IntoIterator<Item = ([isize; N], f64)>,
    ) -> Result<Self, ExpressionError> {
        Self::from_taps_and_sources(taps, &[])
    }

    /// As [`Self::from_taps`], plus `weight * NAME` for each source, an array of [`Self::data`].
    pub fn from_taps_and_sources<const N: usize>(
        taps: impl IntoIterator<Item = ([isize; N], f64)>,
        sources: &[(&str, f64)],
    ) -> Result<Self, ExpressionError> {
        for &(name, _) in sources {
            check_new_name(name, name == "u")?;
        }
        let reads = taps.into_iter().map(|(offset, weight)| (format!("u{offset:?}"), weight));
        let sources = sources.iter().map(|&(name, weight)| (name.to_string(), weight));
        // A float prints with enough digits to be read back exactly.
        let products = reads.chain(sources).map(|(read, weight)| {
            check_finite(&read, weight).map(|()| format!("{weight:?}*{read}"))
        });
        Self::parse(&products.collect::<Result<Vec<_>, _>>()?.join(" + "))
    }
}

fn check_names(updates: &[(&str, &str)], constants: &[(&str, f64)]) -> Result<(), ExpressionError> {
    if updates.is_empty() {
        let refusal = Refusal::new(&(0..0), "there is no field", "give a name and an update");
        return Err(ExpressionError::new("", refusal));
    }
    if let Some(&(name, _)) = updates.get(MAX_FIELDS) {
        let message = format!("there are more than {MAX_FIELDS} fields");
        let refusal = Refusal::new(&(0..name.len()), message, "guard some of them separately");
        return Err(ExpressionError::new(name, refusal));
    }
    let mut names = HashSet::new();
    for name in updates.iter().map(|field| field.0).chain(constants.iter().map(|c| c.0)) {
        check_new_name(name, !names.insert(name))?;
    }
    constants.iter().try_for_each(|&(name, value)| check_finite(name, value))
}

fn check_new_name(name: &str, taken: bool) -> Result<(), ExpressionError> {
    check_name(name, taken, &(0..name.len())).map_err(|refusal| ExpressionError::new(name, refusal))
}

fn check_finite(name: &str, value: f64) -> Result<(), ExpressionError> {
    if value.is_finite() {
        return Ok(());
    }
    let message = format!("the number given for `{name}` is {value}");
    Err(ExpressionError::new(name, Refusal::new(&(0..name.len()), message, "give a finite number")))
}
