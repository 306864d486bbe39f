//! The engine's speed on the catalogue, unguarded and guarded, and the time to plan.

use criterion::{BatchSize, Criterion, Throughput};
use stencilguard::fpdetect::{Arithmetic, Plan, Request};
use stencilguard::recovery::Recovery;
use stencilguard::stencils::{Engine, Grid, Operator, Overrides, Problem};

const STEPS: u64 = 250;

fn catalogue(criterion: &mut Criterion) {
    for (name, size) in [
        ("heat-1d", 1 << 22),
        ("heat-2d", 512),
        ("heat-2d", 4096),
        ("heat-3d", 256),
        ("poisson-2d", 2048),
    ] {
        let problem =
            Problem::load(name, Overrides { size: Some(size), steps: Some(STEPS) }).unwrap();
        let (arrays, shape) = (problem.arrays::<f64>().unwrap(), problem.shape());
        let request =
            Request { steps: Some(STEPS), arithmetic: Arithmetic::Engine, ..Request::default() };
        let mut engine =
            Engine::new(Operator::new(problem.stencil(), shape), arrays.state, arrays.data.clone());
        let data: Vec<_> = arrays.data.iter().map(Grid::view).collect();
        let plan = || Plan::new(problem.stencil(), shape, &data, request.clone()).unwrap();

        let mut group = criterion.benchmark_group(format!("{name}/{size}"));
        group.sample_size(10).bench_function("plan", |bencher| bencher.iter(plan));
        group.throughput(Throughput::Elements(STEPS * shape.cells() as u64));
        group.bench_function("unguarded", |bencher| bencher.iter(|| engine.advance(0..STEPS)));
        group.bench_function("guarded", |bencher| {
            let run =
                |plan: Plan<f64>| plan.run(&mut engine, 0..STEPS, &Recovery::default()).unwrap();
            bencher.iter_batched(plan, run, BatchSize::PerIteration);
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    catalogue(&mut criterion);
    criterion.final_summary();
}
