use std::array::from_fn;

use rand::prelude::*;
use rand_chacha::ChaCha8Rng;
use stencils::{Boundary, Stencil};

use super::*;
use crate::diffusion::Diffusion;
use crate::layout::{Comb, Packing};
use crate::probes::Probes;
use crate::reading::{Survey, Weights};
use crate::{Arithmetic, Plan, Request};

/// Prepared probes on a random diffusion, each of whose flows is below `speed`.
fn random_probes(seed: u64, shapes: &[&[usize]], speed: f64) -> DiffusionProbes {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let lengths = *shapes.choose(rng).unwrap();
    let (mut update, radius) = (String::from("u"), if lengths.len() == 1 { 2 } else { 1 });
    let is_symmetric = rng.random_bool(0.5);
    for axis in 0..lengths.len() {
        let weight = speed * rng.random_range(0.1..1.0);
        for sign in [-1, 1] {
            let mut offset = vec![0; lengths.len()];
            offset[axis] = sign;
            if !is_symmetric {
                offset.fill_with(|| rng.random_range(-radius..=radius));
            }
            update += &format!(" + {weight}*(u{offset:?} - u)");
        }
    }
    update += ["", " + 0.25"].choose(rng).unwrap();
    let kinds = [Boundary::Zero, Boundary::Mirror, Boundary::Periodic, Boundary::Fixed];
    let walls: Vec<_> = lengths.iter().map(|_| *kinds.choose(rng).unwrap()).collect();
    let stencil = Stencil::parse(&update).unwrap().with_boundaries(&walls);
    let model = Diffusion::new(&stencil, Arithmetic::Engine, Precision::F64).unwrap();
    let (shape, steps) = (Shape::new(lengths).unwrap(), rng.random_range(8..=16));
    let sizes = shape.lengths().map(|n| *[n, n, n.div_ceil(2), n.div_ceil(3)].choose(rng).unwrap());
    let (pattern, factor) = match rng.random_bool(0.3) {
        true => (Pattern::Points(sizes), 1e12),
        false => (Pattern::Sums(sizes), 1.0),
    };
    let bounds = Bounds::new(&model, steps);
    let mut probes = Design::new(&model, &bounds, shape, pattern, factor).probes();
    Probes::<f64>::prepare(&mut probes, steps, &[], shape.lengths());
    probes
}

#[test]
fn tables_and_thresholds_enclose_the_exact_ones_within_two_bits() {
    let shapes: &[&[usize]] = &[&[1], &[2], &[150], &[2, 41], &[19, 23], &[5, 7, 9], &[1, 3, 30]];
    let certify = |seed| random_probes(seed, shapes, 1.0 / 6.0).certificate();
    let all = (0..200).map(certify).fold(Certificate::default(), Certificate::merged);
    println!("{all:?}");
    assert!(all.holds() && all.looseness_bits <= 2.0, "{all:?}");
    assert!(all.tables > 100 && all.allowance_used > 0.0, "{all:?}");
}

/// The weight that each probe gives each cell as a window opens: what it reads from a lone 1 there.
fn weights_as_read(probes: &DiffusionProbes, tables: Weights) -> Array3<Vec<f64>> {
    let (shape, mut opening) = (probes.shape, probes.weighing(tables, true));
    if probes.cuts.len() > 1 {
        let widths = probes.bounds.groups[probes.cuts.start].widths;
        opening.cuts = vec![widths; probes.layout.probe_count()];
    }
    let survey = Survey { weighings: vec![opening], ..Survey::of_seals(shape, 1) };
    Array3::from_shape_fn(shape.lengths(), |(z, y, x)| {
        let one = indicator(shape.lengths(), [z, y, x].map(|cell| cell..cell + 1));
        survey.read(&[one.view()]).totals[0].iter().map(|total| total.value()).collect()
    })
}

/// Holds every probe to the part of its threshold that pays for the table, and none of the rest.
fn assert_close_to_the_whole_grid(probes: &DiffusionProbes, seed: u64) {
    let (design, tables) = (probes.design(), &probes.tables[0]);
    let rounding = Up::gamma(tables.steps * probes.model.adjoint_depth(), Precision::F64);
    let bounds = Bounds { rounding: rounding * probes.bounds.growth, ..probes.bounds.clone() };
    let per_cell =
        Up::total(bounds.factors(probes.cuts.start, design.table_group, design.crowding));
    let read = weights_as_read(probes, Weights::Tables(tables.state.clone(), 1.0));
    for (probe, teeth) in probes.layout.probes().enumerate() {
        let own = probes.layout.cells(teeth);
        let allowed = per_cell.0 * own.iter().map(Range::len).product::<usize>() as f64;
        let exact = &probes.exact_tables(probes.shape, own, tables.steps)[0];
        let error: f64 =
            exact.iter().zip(&read).map(|(exact, read)| exact.distance(read[probe])).sum();
        assert!(error <= allowed, "seed {seed}, probe {probe}: {error:e} > {allowed:e}");
    }
}

#[test]
fn stretched_folded_and_cut_tables_match_the_adjoint_on_the_whole_grid() {
    let shapes: &[&[usize]] = &[&[200], &[97], &[31, 36], &[3, 70], &[29, 2, 27]];
    let check = |seed| {
        // So slow a diffusion has tables far narrower than its cone, and than these grids.
        let probes = random_probes(seed, shapes, 0.001);
        assert_close_to_the_whole_grid(&probes, seed);
        let has = |packing| {
            let has = |comb: &Comb| {
                comb.runs(&(0..comb.length))
                    .any(|(run, cells)| run.packing == packing && cells.len() > 1)
            };
            probes.layout.0.iter().any(has)
        };
        [has(Packing::Merged), has(Packing::Descending), probes.cuts.len() > 1]
    };
    let kinds: Vec<_> = (0..240).into_par_iter().map(check).collect();
    let counts: [_; 3] = from_fn(|kind| kinds.iter().filter(|has| has[kind]).count());
    println!("stretched, folded, cut: {counts:?}");
    assert!(counts.iter().all(|&count| count >= 3), "{counts:?}");
}

#[test]
fn damaged_table_fails_certification() {
    for damage in [1.0 + 1e-12, 1.0 - 1e-12, f64::NAN] {
        let mut probes = random_probes(0, &[&[150]], 0.1);
        assert!(probes.certificate().holds());
        let mut tables = probes.tables[0].state.to_vec();
        let mut weights = ndarray::Array1::from(tables[0].rows([0; 3], false).0.to_vec());
        let (middle, len) = (weights.len() / 2, weights.len());
        weights[middle] *= damage;
        tables[0] = Table::new(weights.into_shape_with_order((1, 1, len)).unwrap().view());
        probes.tables[0].state = tables.into();
        assert!(probes.certificate().to_string().starts_with("table 0 of the state"));
    }
}

#[test]
fn shrunken_bound_fails_certification() {
    let bounds: [fn(&mut DiffusionProbes) -> &mut Up; 5] = [
        |probes| &mut probes.bounds.rounding,
        |probes| &mut probes.bounds.growth,
        |probes| &mut probes.bounds.underflow,
        |probes| &mut probes.bounds.groups[0].strays,
        |probes| &mut probes.factors[probes.cuts.start][0],
    ];
    for (index, bound) in bounds.into_iter().enumerate() {
        let mut probes = random_probes(0, &[&[150]], 0.01);
        bound(&mut probes).0 *= 1.0 - 1e-9;
        assert!(!probes.certificate().holds(), "bound {index}");
    }
}

#[test]
fn plan_that_promises_a_bit_too_many_fails_certification() {
    let heat = Stencil::parse("u + 0.2*(u[-1] + u[1] - 2*u)").unwrap();
    let request = Request { lookahead: Some(16), ..Request::default() };
    let mut plan = Plan::<f64>::new(&heat, Shape::new(&[300]).unwrap(), &[], request).unwrap();
    assert!(plan.certify().unwrap().holds());
    plan.choice.bits += 1;
    assert!(!plan.certify().unwrap().holds());
}
