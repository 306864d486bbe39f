//! A replay that looks at every step, to tell growth from a fault that comes back each time.
//!
//! The bound on rounding needs the largest value within a window, and only a diffusion promises
//! that it is at the start. So when a suspect window repeats its bits, this measures it.

use std::ops::Range;

use recovery::{Detection, Evidence};
use stencils::Real;

use crate::binades::Peaks;
use crate::bound::{get_max_value, overflow_limit};
use crate::gains::{Gains, Size};
use crate::protect::Advance;
use crate::{Error, Plan};

/// Takes `stepper` through `steps` from a state with these `peaks`. Returns the largest magnitude
/// that each array reached, or a value that one step cannot have made.
///
/// # Errors
/// [`Error::Unstable`] if a step overflows whose inputs were large enough for that.
pub(crate) fn track<T: Real>(
    plan: &Plan<T>,
    stepper: &mut impl Advance<T>,
    steps: Range<u64>,
    peaks: &[Peaks],
) -> Result<Result<Vec<f64>, Detection>, Error> {
    let gains = Gains::new(&plan.stencil, plan.shape, &stepper.data(), plan.request.arithmetic);
    let survey = plan.survey(Vec::new());
    let names = plan.stencil.state_names();
    let mut largest: Vec<_> = peaks.iter().map(Peaks::largest).collect();
    let mut sizes: Vec<_> = largest.iter().copied().map(Size::exact).collect();
    for step in steps.clone() {
        let limits = gains.propagate(&sizes, |field| gains.source_total(field, step));
        let may_overflow = limits.iter().any(|size| size.peak.0 >= overflow_limit(T::PRECISION));
        let reading = survey.take(|readers| stepper.advance(step..step + 1, readers))?;
        for (array, (peaks, limit)) in reading.peaks.iter().zip(limits).enumerate() {
            let (peak, limit) = (peaks.largest(), limit.peak.0);
            if may_overflow && !(..=get_max_value(T::PRECISION)).contains(&peak) {
                let peaks = [sizes[array].peak.0, peak];
                return Err(Error::from_overflow(&names[array], T::PRECISION, step + 1, peaks));
            }
            if peak > limit || peak.is_nan() {
                survey.take(|readers| stepper.advance(step + 1..steps.end, readers))?;
                let region = plan.shape.project(&peaks.loudest_block());
                return Ok(Err(Detection::new(
                    Evidence::Magnitude,
                    steps,
                    &names[array],
                    region,
                    peak,
                    limit,
                )));
            }
            (largest[array], sizes[array]) = (peak.max(largest[array]), Size::exact(peak));
        }
    }
    Ok(Ok(largest))
}
