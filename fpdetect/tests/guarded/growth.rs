//! Large and growing values: a run ends only on a real overflow or a numerical instability.

use std::path::Path;

use fpdetect::{Arithmetic, Error, Plan, Request};
use recovery::Recovery;
use stencils::{Engine, Grid, Operator, Overrides, Problem, Real};

use crate::support::trials::same_bits;

const WAVE: &str = "2*u - prev.u + 0.4*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)";
const HEAT: &str = "u + 0.2*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)";

fn format_field(name: &str, initial: &str, update: &str) -> String {
    format!("\n[[field]]\nname = '{name}'\ninitial = '{initial}'\nupdate = '{update}'")
}

/// Runs the problem file `text` under the default guard, and asserts that a run that completes has
/// no detection and the bits of an unguarded run.
fn run_guarded<T: Real>(text: &str) -> Result<(), Error> {
    let problem = Problem::from_toml(text, Path::new("test.toml"), Overrides::default()).unwrap();
    let [mut guarded, mut unguarded] = [(); 2].map(|()| {
        let arrays = problem.arrays::<T>().unwrap();
        Engine::new(Operator::new(problem.stencil(), problem.shape()), arrays.state, arrays.data)
    });
    let steps = problem.steps();
    let request =
        Request { steps: Some(steps), arithmetic: Arithmetic::Engine, ..Request::default() };
    let data: Vec<_> = unguarded.data.iter().map(Grid::view).collect();
    let plan = Plan::new(problem.stencil(), problem.shape(), &data, request)?;
    let report = plan.run(&mut guarded, 0..steps, &Recovery::default())?;
    unguarded.advance(0..steps);
    assert_eq!((report.steps, &report.detections[..]), (steps, &[][..]), "{text}");
    assert!(same_bits(guarded.state(), unguarded.state()), "{text}");
    Ok(())
}

#[test]
fn large_source_in_single_precision_runs() {
    for amplitude in ["1e30", "1e36"] {
        let field = format_field("u", "0", WAVE);
        let series =
            format!("{amplitude}*(1 - 2*(pi*0.02*(n - 100))^2)*exp(-(pi*0.02*(n - 100))^2)");
        let source = format!("\n[[source]]\nfield = 'u'\nat = [[20, 20]]\nseries = '{series}'");
        run_guarded::<f32>(&format!("shape = [48, 48]\nsteps = 600{field}{source}")).unwrap();
    }
}

#[test]
fn large_initial_values_in_single_precision_run() {
    for update in [HEAT, WAVE] {
        let field = format_field("u", "1e36*exp(-((i - 16)^2 + (j - 16)^2)/20)", update);
        run_guarded::<f32>(&format!("shape = [32, 32]\nsteps = 300{field}")).unwrap();
    }
}

#[test]
fn field_with_a_weak_direct_coupling_and_a_strong_indirect_one_runs() {
    let diffusion = "a + 0.2*(-a[-2] + 16*a[-1] - 30*a + 16*a[1] - a[2])/12";
    let fields = [
        format_field("a", "exp(-(i - ni/2)^2/30)", diffusion),
        format_field("b", "0", "0.5*b + a"),
        format_field("c", "0", "0.5*c + b + 1e-25*a + 0.1*(c[1] - c[-1])"),
    ];
    run_guarded::<f64>(&format!("shape = [200]\nsteps = 2000{}", fields.concat())).unwrap();
}

#[test]
fn physical_growth_runs() {
    // Linear Swift–Hohenberg, whose fastest mode grows by 1 + 0.05 × `rate` in each step.
    for (rate, steps) in [(0.2, 8000), (8.0, 500)] {
        let operator = "u + 2*(u[-1] + u[1] - 2*u) + (u[-2] - 4*u[-1] + 6*u - 4*u[1] + u[2])";
        let update = format!("u + 0.05*({rate}*u - ({operator}))");
        let field = format_field("u", "1e-25*sin(i*i)", &update);
        run_guarded::<f64>(&format!(
            "shape = [256]\nsteps = {steps}\nboundary = 'periodic'{field}"
        ))
        .unwrap();
    }
}

#[test]
fn overflow_is_reported_at_the_step_at_which_it_happens() {
    // A diffusion, and a scheme with a negative weight. 2¹²⁸ is the first power of 2 beyond f32.
    for update in ["2*u", "2*u + 0.001*(u[1] - u[-1])"] {
        let field = format_field("u", "1.5", update);
        let text = format!("shape = [64]\nsteps = 400\nboundary = 'periodic'{field}");
        let message = run_guarded::<f32>(&text).unwrap_err().to_string();
        assert!(message.contains("`u` overflows f32 in step 128, from 2.6e38"), "{message}");
    }
}

#[test]
fn values_beyond_the_range_of_the_sums_are_reported_with_the_limit() {
    let field = format_field("u", "1e300", HEAT);
    let error = run_guarded::<f64>(&format!("shape = [8, 8]\nsteps = 9{field}")).unwrap_err();
    let message = error.to_string();
    assert!(message.contains("1.0e300 at step 0, above the limit of 9.7e288"), "{message}");
}

#[test]
fn slightly_too_long_time_step_is_unstable() {
    for update in [WAVE.replace("0.4", "0.505"), HEAT.replace("0.2", "0.27")] {
        let field = format_field("u", "sin(i*j)", &update);
        let outcome = run_guarded::<f64>(&format!("shape = [48, 48]\nsteps = 1000{field}"));
        assert!(matches!(outcome, Err(Error::Unstable { .. })), "{update}: {outcome:?}");
    }
}
