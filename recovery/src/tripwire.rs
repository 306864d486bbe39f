//! What a report says about a tripwire that has lost sensitivity.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A tripwire that was widened because a replay reproduced a residual above it.
///
/// The guarantee is unaffected, but fewer faults below the guaranteed size are caught. A large factor
/// suggests that the loop differs slightly from its stencil.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WidenedTripwire {
    /// The field that it watches.
    pub field: String,
    /// The tripwire's present width divided by its initial width.
    pub factor: f64,
    /// The largest change of a probe that passed it in the last window, relative to the field's
    /// scale. A fault changes a summed probe by roughly its own size.
    pub sensitivity: f64,
}

impl WidenedTripwire {
    /// Returns the one of the two that lets larger changes pass.
    #[must_use]
    pub fn select_least_sensitive(self, other: Self) -> Self {
        if other.sensitivity > self.sensitivity { other } else { self }
    }
}

impl fmt::Display for WidenedTripwire {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { field, factor, sensitivity } = self;
        write!(
            f,
            "the tripwire on `{field}` has widened by a factor of {factor:.1e}, since replays \
             reproduced its residuals: changes below {sensitivity:.1e} × the field's scale now pass it"
        )
    }
}
