//! `stencilguard plan --certify`.

use crate::failure::Failure;

/// Refuses, before any work is done, what could not be certified.
pub fn check(is_guarded: bool) -> Result<(), Failure> {
    match (cfg!(feature = "exact"), is_guarded) {
        (true, true) => Ok(()),
        (true, false) => Err(Failure::bad_input(
            "--guard off leaves nothing to certify\nhelp: drop it, or --certify",
        )),
        (false, _) => Err(Failure::bad_input(
            "--certify needs multiple precision, which this build lacks\n\
             help: install m4 and a C compiler, then `cargo build --release --features exact`",
        )),
    }
}

#[cfg(feature = "exact")]
pub fn certify<T: stencils::Real>(
    plan: &fpdetect::Plan<T>,
    summary: &mut crate::summary::Summary,
) -> Result<(), Failure> {
    let certificate = plan.certify()?;
    let json = serde_json::json!({
        "holds": certificate.holds(),
        "tables": certificate.tables,
        "allowance_used": certificate.allowance_used,
        "looseness_bits": certificate.looseness_bits,
        "summed_bits": certificate.summed_bits,
        "failures": certificate.failures,
    });
    summary.set("certificate", json);
    if !certificate.holds() {
        return Err(Failure::other(format!("the plan is not certified: {certificate}")));
    }
    summary.line("certified", certificate);
    Ok(())
}
