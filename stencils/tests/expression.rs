//! From the text of an update to its taps.

use stencils::{Boundaries, Grid, Input, Shape, Stencil, Tap};

fn taps(text: &str) -> Vec<Tap> {
    Stencil::parse(text).unwrap().taps().cloned().collect()
}

fn roundings(text: &str) -> u32 {
    Stencil::parse(text).unwrap().fields[0].roundings
}

fn data_names(stencil: &Stencil) -> Vec<&str> {
    stencil.data.iter().map(|array| array.name.as_str()).collect()
}

/// The text above the carets of an error.
fn marked(error: &str) -> String {
    let lines: Vec<_> = error.lines().collect();
    lines[1]
        .chars()
        .zip(lines[2].chars())
        .filter(|&(_, mark)| mark == '^')
        .map(|(c, _)| c)
        .collect()
}

#[test]
fn operators_bind_as_in_mathematics() {
    let cases = [
        ("-2^2", -4.0),
        ("2^3^2", 512.0),
        ("2^-1", 0.5),
        ("2**3", 8.0),
        ("8/4/2", 1.0),
        ("1 - 2 - 3", -4.0),
        ("1.5D+01", 15.0),
        ("1d-3", 0.001),
        ("−.5", -0.5),
        ("max(1, 3, 2) - min(4, 5)", -1.0),
        ("4^0.5", 2.0),
    ];
    for (text, value) in cases {
        assert_eq!(taps(&format!("({text}) * u"))[0].weight, value, "{text}");
    }
}

#[test]
fn like_reads_merge_and_keep_their_magnitudes() {
    let taps = taps("u + 0.25*(u[1,0] + u[-1,0] + u[0,-1] + u[0,1] - 4*u)");
    let offsets: Vec<_> = taps.iter().map(|tap| tap.offset).collect();
    assert_eq!(offsets, [[-1, 0, 0], [0, 0, -1], [0, 0, 0], [0, 0, 1], [1, 0, 0]]);
    assert_eq!((taps[2].weight, taps[2].magnitude), (0.0, 2.0));
}

#[test]
fn rounding_counts_are_tight() {
    assert_eq!(roundings("0.25*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1])"), 3);
    assert_eq!(roundings("u + 0.2*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)"), 7);
    let heat = "u + 0.1*(u[-1,0,0] + u[1,0,0] + u[0,-1,0] + u[0,1,0] + u[0,0,-1] + u[0,0,1] - 6*u)";
    assert_eq!(roundings(heat), 11);
}

#[test]
fn folding_exact_products_counts_the_multiplication_it_makes() {
    assert_eq!(roundings("u + 2^-30*u"), 2);
}

#[test]
fn exponential_that_underflows_hides_no_roundings() {
    assert_eq!(roundings("0.1*u + exp(-1.1e20)*u"), roundings("0.1*u + exp(-1000.1)*u"));
}

#[test]
fn dividing_by_a_sum_scales_the_magnitude_by_its_condition_number() {
    let tap = &taps("u / (1 - 0.75)")[0];
    assert_eq!(tap.weight, 4.0);
    assert!((28.0..28.001).contains(&tap.magnitude), "{tap:?}");
}

#[test]
fn cell_factors_stay_whole_and_shed_their_constants() {
    let text = "2*p - prev.p + dt^2*c^2*(p[-1] + p[1]) - 2*p*(c ^ 2)*dt^2";
    let wave = Stencil::parse_field("p", text, &[("dt", 0.5)]).unwrap();
    assert_eq!(data_names(&wave), ["c^2"]);
    let [plain, scaled] = &wave.fields[0].terms[..] else { panic!("{wave:?}") };
    assert_eq!((plain.coefficient, scaled.coefficient), (None, Some(0)));
    assert_eq!(scaled.taps.iter().map(|tap| tap.weight).collect::<Vec<_>>(), [0.25, -0.5, 0.25]);
    assert_eq!(wave.state_names(), ["p", "prev.p"]);
}

#[test]
fn sources_are_taps_at_offset_zero() {
    let stencil = Stencil::parse("u + 3 + 2*f + f*g + f[1,0] + g/f + (1 - g)*sin(n)").unwrap();
    let mut names = data_names(&stencil);
    names.sort_unstable();
    assert_eq!(names, ["(1 - g)", "f", "f*g", "f[1,0]", "g/f"]);
    assert!(stencil.taps().all(|tap| tap.offset == [0; 3]));
    assert_eq!(stencil.taps().last().map(|tap| (tap.input, tap.weight)), Some((Input::One, 3.0)));
    assert_eq!(stencil.fields[0].reach, [[0, 1], [0, 0], [0, 0]]);
    assert_eq!(stencil.series[0].evaluate(2), 2.0_f64.sin());
}

#[test]
fn a_list_of_taps_is_the_stencil_of_its_expression() {
    let listed = Stencil::from_taps_and_sources(
        [([0, 1], 0.1), ([-1, 0], -1e-20), ([0, 1], 0.3)],
        &[("f", 2.0)],
    );
    let parsed = Stencil::parse("0.1*u[0,1] - 1e-20*u[-1,0] + 0.3*u[0,1] + 2*f");
    assert_eq!(listed.unwrap().fields, parsed.unwrap().fields);
    assert!(Stencil::from_taps([([0], f64::NAN)]).is_err());
}

#[test]
fn refusals_point_at_the_term() {
    let cases = [
        ("u + 2*u*u[1]", "nonlinear", "2*u*u[1]"),
        ("1 + sin(u)", "replicas", "sin(u)"),
        ("u + 1/u", "nonlinear", "1/u"),
        ("f + n*u", "varies in time", "n*u"),
        ("u + sin(f*n)", "does not separate", "sin(f*n)"),
        ("u + next.u[-1]", "in-place", "next.u[-1]"),
        ("u[1] + u[1,0]", "number of offsets", "u[1,0]"),
        ("u + prev.f", "time level", "prev.f"),
        ("u[17]", "limit of 16", "17"),
        ("u[i-1]", "u[-1,0]", "i"),
        ("u + sqr(2)", "`sqrt`", "sqr"),
        ("u + log(0)", "not finite", "log(0)"),
        ("u / (0.3 - 0.1*3)", "by any amount", "u / (0.3 - 0.1*3)"),
        ("2 u", "operator", "u"),
    ];
    for (text, reason, term) in cases {
        let error = Stencil::parse(text).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
        assert_eq!(marked(&error), term, "{error}");
    }
}

#[test]
fn a_flat_sum_of_thousands_of_terms_works() {
    assert_eq!(taps(&vec!["u[1]"; 20_000].join(" + "))[0].weight, 20_000.0);
}

#[test]
fn deep_or_exploding_expressions_are_refused() {
    for opening in ["(", "-", "2^", "sin("] {
        let error = Stencil::parse(&opening.repeat(50_000)).unwrap_err().to_string();
        assert!(error.contains("nested"), "{error}");
    }
    let sums: Vec<_> = (0..40).map(|x| format!("(f{x} + n)")).collect();
    assert!(Stencil::parse(&sums.join("*")).unwrap_err().to_string().contains("4096"));
}

/// `count` words with `separator` between them.
fn list(count: usize, separator: &str, word: impl Fn(usize) -> String) -> String {
    (0..count).map(word).collect::<Vec<_>>().join(separator)
}

/// Multiplied out, it has 2048 terms, each with another array and another series.
fn wide_product() -> String {
    list(11, "*", |x| format!("(f{x} + sin({x}*n))"))
}

#[test]
fn wide_product_is_not_multiplied_out_again_and_again() {
    let wide = wide_product();
    assert_eq!(taps(&wide).len(), 2048);
    for text in [wide.clone() + &"*1".repeat(100_000), list(1000, "+", |_| wide.clone())] {
        assert!(Stencil::parse(&text).unwrap_err().to_string().contains("1048576 symbols"));
    }
}

#[test]
fn long_factor_is_not_copied_into_thousands_of_arrays() {
    for long in [list(100_000, "+", |_| "g".into()), "g".repeat(200_000)] {
        assert_eq!(taps(&format!("sin({long}) * (u[-1] + u[1])")).len(), 2);
        let error = Stencil::parse(&format!("sin({long}) * {}", wide_product())).unwrap_err();
        assert!(error.to_string().contains("1048576 symbols"), "{error}");
    }
}

#[test]
fn long_coefficient_serves_thousands_of_taps() {
    let reads = list(33 * 33 * 3, "+", |x| {
        format!("u[{},{},{}]", x / 1089, (x / 33 % 33) as isize - 16, (x % 33) as isize - 16)
    });
    let text = format!("sin({}) * ({reads})", list(100_000, "+", |_| "g".into()));
    assert_eq!(taps(&text).len(), 3267);
}

#[test]
fn equal_factors_are_one_array_among_thousands() {
    let text = list(24_000, "+", |x| format!("(f+{})", x % 4000)) + "+u";
    assert_eq!(Stencil::parse(&text).unwrap().data.len(), 4000);
    let zeros = Stencil::parse_field("u", "(f + z)*u + (f + 0)*u[1]", &[("z", -0.0)]).unwrap();
    assert_eq!(zeros.data.len(), 1);
}

#[test]
fn formula_reads_tens_of_thousands_of_arrays() {
    let stencil = Stencil::parse(&list(35_000, "+", |x| format!("f{x}"))).unwrap();
    let (formula, shape) =
        (stencil.data[0].formula.as_ref().unwrap(), Shape::new(&[9, 1]).unwrap());
    let ones = Grid::from_fn(shape, |_| 1.0);
    let sums = formula.evaluate(shape, &vec![ones.view(); 35_000], Boundaries::default());
    assert_eq!(*sums, [35_000.0; 9]);
}

#[test]
fn constants_may_be_many_but_fields_may_not() {
    let names: Vec<_> = (0..200_000).map(|x| format!("c{x}")).collect();
    let constants: Vec<_> = names.iter().map(|name| (&**name, 1.0)).collect();
    let text = list(30_000, "+", |_| "c199999".into());
    assert!(Stencil::parse_field("u", &text, &constants).is_ok());
    let updates: Vec<_> = names.iter().map(|name| (&**name, "1")).collect();
    assert!(Stencil::parse_fields(&updates[..64], &[]).is_ok());
    assert!(Stencil::parse_fields(&updates, &[]).unwrap_err().to_string().contains("64 fields"));
}

#[test]
fn error_about_a_huge_word_is_short() {
    let error = Stencil::parse(&format!("{}(u)", "f".repeat(200_000))).unwrap_err().to_string();
    assert!(error.starts_with("unknown function `fff") && error.len() < 2000, "{error}");
}
