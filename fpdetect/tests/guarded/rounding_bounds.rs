//! Correct loops whose rounding is not relative to the terms of the multiplied-out update.

use std::f64::consts::PI;
use std::ops::Range;

use fpdetect::{Builder, Guard, State, check_kernel};
use ndarray::Array1;
use stencils::{Point, Real, Stencil};

const HEAT: &str = "u + 0.2*(u[-1] + u[1] - 2*u)";

/// `u[-1] + u[1] - 2*u`, with zero boundaries.
fn compute_laplacian<T: Real>(u: &Array1<T>) -> Array1<T> {
    let read = |index: usize| u.get(index).copied().unwrap_or(T::zero());
    Array1::from_shape_fn(u.len(), |i| read(i.wrapping_sub(1)) + read(i + 1) - (u[i] + u[i]))
}

/// One step of [`HEAT`] plus `source(cell)`.
fn step_heat<T: Real>(u: &mut Array1<T>, source: impl Fn(usize) -> T) {
    let laplacian = compute_laplacian(u);
    (0..u.len()).for_each(|i| u[i] = u[i] + T::nearest(0.2) * laplacian[i] + source(i));
}

#[track_caller]
fn assert_passes<T: Real, S: State<T>>(
    builder: Builder<'_, T>,
    mut state: S,
    steps: Range<u64>,
    mut step: impl FnMut(&mut S, u64),
) {
    let mut guard = builder.lookahead(50).build().unwrap();
    let advance = |state: &mut S, steps: Range<u64>| steps.for_each(|n| step(state, n));
    let report =
        guard.run_with(&mut state, steps, advance, |_, _| std::ops::ControlFlow::Continue(()));
    assert_eq!(report.unwrap_or_else(|error| panic!("{error}")).detections, []);
}

#[test]
fn function_of_time_may_round_its_argument_differently() {
    const DT: f64 = 1e-3;
    const W: f64 = 2.0 * PI * 50.0;
    type Source = fn(f64) -> f64;
    let sources: [(&str, Source); 7] = [
        ("sin(w*dt*n)", |t| (W * t).sin()),
        ("cos(w*dt*n)^2", |t| (W * t).cos().powi(2)),
        ("tan(w*dt*n + 0.1)", |t| (W * t + 0.1).tan()),
        ("exp(-(w*dt*n - 314170)^2/100)", |t| (-(W * t - 314170.0).powi(2) / 100.0).exp()),
        ("tanh(w*dt*n - 314170)", |t| (W * t - 314170.0).tanh()),
        ("sqrt(abs(w*dt*n - w*1000))", |t| (W * t - W * 1000.0).abs().sqrt()),
        ("(w*dt*n/pi - floor(w*dt*n/pi))", |t| (W / PI * t).fract()),
    ];
    for (text, source) in sources {
        println!("{text}");
        let stencil =
            Stencil::parse_field("u", &format!("{HEAT} + {text}"), &[("w", W), ("dt", DT)]);
        let builder = Guard::builder(&stencil.unwrap(), 64);
        assert_passes(builder, Array1::zeros(64), 1_000_000..1_000_200, |u, n| {
            step_heat(u, |_| source(n as f64 * DT));
        });
    }
}

#[test]
fn fault_is_repaired_under_a_source_with_a_large_argument() {
    let constants = [("w", 100.0 * PI), ("dt", 1e-3)];
    let stencil = Stencil::parse_field("u", &format!("{HEAT} + sin(w*dt*n)"), &constants).unwrap();
    let mut guard = Guard::builder(&stencil, 64).lookahead(50).build().unwrap();
    let mut fault = Some(1e-4);
    let report = guard.run(&mut Array1::zeros(64), 20_000, |u, steps| {
        for n in steps {
            step_heat(u, |_| (100.0 * PI * (n as f64 * 1e-3)).sin());
            u[30] += fault.take_if(|_| n == 19_925).unwrap_or(0.0);
        }
    });
    let report = report.unwrap();
    assert!(report.rollbacks == 1 && report.replays < 10, "{report:?}");
}

#[test]
fn function_of_the_cell_may_be_evaluated_in_single_precision() {
    let wave = |i: usize| (123.4 * i as f32 + 0.3).sin();
    let source = Stencil::parse(&format!("{HEAT} + sin(123.4*x + 0.3)")).unwrap();
    let x = Array1::from_shape_fn(500, |i| i as f32);
    let builder = Guard::builder(&source, 500).data("x", x.view());
    assert_passes(builder, Array1::zeros(500), 0..100, |u, _| step_heat(u, wave));

    let initial = [("u", x.mapv(|x| 100.0 * x.cos())), ("x", x.clone())];
    check_kernel(&source, &initial, 1, |[(_, u), _], _| step_heat(u, wave)).unwrap();
}

#[test]
fn coefficient_may_cancel_in_single_precision() {
    let stencil = Stencil::parse("u + (0.3*k - 3000)*(u[-1] + u[1] - 2*u)").unwrap();
    let k = Array1::from_shape_fn(100, |i| 10_000.1 + 0.013 * i as f32);
    let coefficient = 0.3 * &k - 3000.0;
    let builder = Guard::builder(&stencil, 100).data("k", k.view());
    assert_passes(builder, k.mapv(|k| (900.0 * k).sin()), 0..100, |u, _| {
        *u += &(&coefficient * compute_laplacian(u));
    });
}

#[test]
fn replaced_source_gets_the_bound_of_its_own_values() {
    let stencil = Stencil::parse(&format!("{HEAT} + sin(0.7*phase)")).unwrap();
    let [small, large] =
        [0.01, 1234.567].map(|step| Array1::from_shape_fn(64, |i| step * i as f32));
    let mut guard =
        Guard::builder(&stencil, 64).data("phase", small.view()).lookahead(2).build().unwrap();
    for phase in [&small, &large] {
        guard.set_source("phase", phase.view()).unwrap();
        let report = guard.run(&mut Array1::zeros(64), 20, |u, steps| {
            steps.for_each(|_| step_heat(u, |i| (0.7 * phase[i]).sin()));
        });
        assert_eq!(report.unwrap().detections, []);
    }
}

#[test]
fn decaying_diffusion_in_si_units_may_underflow_as_written() {
    let (d, dt, dx) = (1e-4_f32, 2e-11_f32, 1e-7_f32);
    let constants = [("D", 1e-4), ("dt", 2e-11), ("dx", 1e-7)];
    let update = "u + D*dt*(u[-1] + u[1] - 2*u)/dx^2";
    let initial = Array1::from_shape_fn(16, |i| 1e-20 * (PI as f32 * (i + 1) as f32 / 17.0).sin());
    let step = |u: &mut Array1<f32>, _| *u += &(d * dt * compute_laplacian(u) / (dx * dx));

    let stencil = Stencil::parse_field("u", update, &constants).unwrap();
    assert_passes(Guard::builder(&stencil, 16), initial.clone(), 0..6000, step);

    // `Ddt` and `dx` are arrays, and the coefficient that they form is of ordinary size.
    let stencil = Stencil::parse("u + Ddt*(u[-1] + u[1] - 2*u)/dx^2").unwrap();
    let [products, spacings] = [d * dt, dx].map(|value| Array1::from_elem(16, value));
    let builder = Guard::builder(&stencil, 16).data("Ddt", products).data("dx", spacings);
    assert_passes(builder, initial, 0..6000, step);
}

#[test]
fn pulse_from_rest_in_si_units_may_underflow_as_written() {
    let constants = [("dx", 1e-8), ("dt", 3e-17), ("mu", 1.2566e-6), ("eps", 8.854e-12)];
    let [dx, dt, mu, eps] = constants.map(|(_, value)| value as f32);
    let updates = [("h", "h + dt*(e[1] - e)/dx/mu"), ("e", "e + dt*(next.h - next.h[-1])/dx/eps")];
    let pulse = |n: u64| (-((n as f64 - 240.0) / 30.0).powi(2)).exp();
    let stencil = Stencil::parse_fields(&updates, &constants).unwrap();
    let stencil = stencil.with_point_source("e", &Point::new(&[100.0], &[300]).unwrap(), pulse);
    let state = ["h", "e"].map(|name| (name, Array1::<f32>::zeros(300)));
    assert_passes(Guard::builder(&stencil.unwrap(), 300), state, 0..400, |[(_, h), (_, e)], n| {
        (0..300).for_each(|i| h[i] += dt * (e.get(i + 1).unwrap_or(&0.0) - e[i]) / dx / mu);
        let below = |i: usize| if i > 0 { h[i - 1] } else { 0.0 };
        (0..300).for_each(|i| e[i] += dt * (h[i] - below(i)) / dx / eps);
        e[100] += pulse(n) as f32;
    });
}

#[test]
fn source_in_si_units_may_underflow_as_written() {
    let constants = [("dt", 3e-17), ("eps", 8.854e-12), ("dx", 1e-8)];
    let [dt, eps, dx] = constants.map(|(_, value)| value as f32);
    let stencil = Stencil::parse_field("u", &format!("{HEAT} + dt*q/eps/dx"), &constants).unwrap();
    let q = Array1::from_shape_fn(64, |i| 1e-27 * (1.0 + i as f32));
    let builder = Guard::builder(&stencil, 64).data("q", q.view());
    assert_passes(builder, Array1::zeros(64), 0..100, |u, _| {
        step_heat(u, |i| dt * q[i] / eps / dx)
    });
}
