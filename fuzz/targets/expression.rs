//! Expressions, as the updates of a user's own loop and in each place of a problem file.

#![no_main]

use fuzz::{accepted, check_problem, check_stencil};
use stencils::{Boundary, Grid, Shape, Stencil, catalogue};

libfuzzer_sys::fuzz_target!(init: seed(), |input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    check_update(&text);
    check_in_problems(&text);
});

/// Whatever stands between quotes in the catalogue, and each function of each kind of argument.
fn seed() {
    let quoted = catalogue::entries().flat_map(|entry| entry.text.split('"').skip(1).step_by(2));
    let calls = ["sin(", "tan(", "tanh(", "exp(", "log(", "sqrt(", "abs(", "floor(", "max(2, "];
    let each = |call| format!("{call}1.5D-1)**-3 * next.v[1,0] + {call}c[0,-1]) / {call}n + dt)");
    fuzz::seed("expression", quoted.map(String::from).chain(calls.map(each)));
}

fn parse(text: &str) -> Option<Stencil> {
    accepted(Stencil::parse_fields(&[("v", "u/c"), ("u", text)], &[("dt", 0.1), ("h", -0.0)]))
}

fn check_update(text: &str) {
    let Some(stencil) = parse(text) else { return };
    check_stencil(&stencil);
    if let Some(bracketed) = parse(&format!(" ({text})")) {
        assert_eq!(bracketed.fields, stencil.fields);
    }
    let shape = Shape::new(&[2, 1, 3][..stencil.axes.unwrap_or(1)]).unwrap();
    let input = Grid::from_fn(shape, |cell| cell.iter().sum::<usize>() as f64);
    for formula in stencil.data.iter().filter_map(|array| array.formula.as_ref()) {
        let inputs = vec![input.view(); formula.inputs().len()];
        formula.evaluate(shape, &inputs, [Boundary::Odd.into(); 3]);
    }
}

/// The length of the text picks the place, so that an input costs one problem.
fn check_in_problems(text: &str) {
    let places = [
        "update = 'u'\n[constants]\nh = TEXT",
        "update = 'u'\ninitial = TEXT",
        "update = TEXT",
        "update = 't - t[1,-1]'\n[terms]\nt = TEXT",
        "update = 'u'\n[[source]]\nfield = 'u'\nat = [1, 2.5]\nseries = TEXT",
        "update = 'u'\n[[source]]\nfield = 'u'\nat = [1, 2.5]\nseries = 1\nscale = TEXT",
    ];
    let place = places[text.len() % places.len()].replace("TEXT", &format!("'''{text}'''"));
    let problem = format!(
        "shape = [4, 9]\nsteps = 3\nboundary = ['periodic', ['mirror', 'odd']]\n\
         [[field]]\nname = 'c'\ninitial = '1 + i + 10*j'\n[[field]]\nname = 'u'\n{place}"
    );
    check_problem(&problem, &[]);
}
