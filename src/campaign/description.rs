//! The parts of a description that several kinds of campaign share: text for the user, and the
//! identity that records store.

use fpdetect::Plan;
use inject::{Description, Identity};
use lulesh::{Guard, Sedov};
use ndarray::ArrayViewD;
use stencils::{Real, Shape};
use twox_hash::XxHash3_64;

use crate::identity::{encode_shape, join_with_commas};

/// Describes `steps` steps on a grid of `shape`, under the guard of `plan` or under none.
///
/// `states` holds the initial arrays, then the final arrays of the clean run.
pub(super) fn describe_stencil_run<'a, T: Real>(
    shape: Shape,
    steps: u64,
    plan: Option<&Plan<T>>,
    states: impl IntoIterator<Item = ArrayViewD<'a, T>>,
) -> Description {
    let state_digest = format!("{:016x}", hash_arrays(states));
    let identity = Identity::default()
        .with("shape", encode_shape(shape))
        .with("precision", format_args!("f{}", 8 * size_of::<T>()))
        .with("steps", steps)
        .with("state_digest", &state_digest)
        .with("guard", if plan.is_some() { "data" } else { "off" });
    let guard = plan.map_or("off".into(), |plan| plan.guarantee().to_string());
    let mut settings = vec![("digest".into(), state_digest), ("guard".into(), guard)];
    settings.extend(plan.map(|plan| ("probes".into(), format_probes(plan))));
    Description {
        settings: settings.into_iter().collect(),
        identity: identity
            .with_optional("probes", plan.map(encode_probes))
            .with_optional("lookahead", plan.map(Plan::lookahead))
            .with_optional("window", plan.map(Plan::window)),
        guaranteed_size: plan.map(|plan| plan.guarantee().relative_size()),
        ..Description::default()
    }
}

fn format_probes<T: Real>(plan: &Plan<T>) -> String {
    let lattices = plan.lattices().into_iter().map(|lattice| {
        format!("{} {:?} apart", if lattice.points { "points" } else { "sums" }, lattice.spacing)
    });
    let lattices = Vec::from_iter(lattices).join(" and ");
    format!("{lattices}, {} steps ahead, in windows of {}", plan.lookahead(), plan.window())
}

fn encode_probes<T: Real>(plan: &Plan<T>) -> String {
    let lattices = plan.lattices().into_iter().map(|lattice| {
        let kind = if lattice.points { "points" } else { "sums" };
        format!("{kind}:{}", join_with_commas(lattice.spacing))
    });
    Vec::from_iter(lattices).join(";")
}

/// Returns the identity of a LULESH run, without the kind of campaign.
pub(super) fn encode_lulesh_run(sedov: &Sedov, guard: Guard) -> Identity {
    let Sedov { size, max_cycles, regions, balance, cost } = sedov;
    Identity::default()
        .with("size", size)
        .with("max_cycles", max_cycles)
        .with("regions", regions)
        .with("balance", balance)
        .with("cost", cost)
        .with("guard", guard.get_name())
}

/// Chains XXH3-64 over `arrays` in row-major order: each hash seeds the next.
pub(super) fn hash_arrays<'a, T: Real>(arrays: impl IntoIterator<Item = ArrayViewD<'a, T>>) -> u64 {
    arrays.into_iter().fold(0, |seed, array| {
        let array = array.as_standard_layout();
        let values = array.as_slice().expect("a standard layout");
        XxHash3_64::oneshot_with_seed(seed, bytemuck::cast_slice(values))
    })
}
