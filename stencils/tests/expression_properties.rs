//! Claims about every expression, tried on random ones.

use std::path::Path;

use proptest::prelude::*;
use stencils::{Input, Overrides, Problem, Stencil};

/// The values of `u[-1]`, `u` and `u[1]`, and of the array `c`.
const U: [f32; 3] = [0.731_234_5, -1.912_345_6, 1.234_567_9];
const C: f32 = 1.376_543_2;

/// A text with its value, evaluated as written in both precisions.
#[derive(Clone, Debug)]
struct Written {
    text: String,
    single: f32,
    double: f64,
}

impl Written {
    fn leaf(text: String, value: f64) -> Self {
        Self { text, single: value as f32, double: value }
    }

    fn join(self, operator: char, other: Self) -> Self {
        let (single, double) = match operator {
            '+' => (self.single + other.single, self.double + other.double),
            '-' => (self.single - other.single, self.double - other.double),
            '*' => (self.single * other.single, self.double * other.double),
            _ => (self.single / other.single, self.double / other.double),
        };
        Self { text: format!("({} {operator} {})", self.text, other.text), single, double }
    }
}

fn joined(
    left: BoxedStrategy<Written>,
    operators: &'static [char],
    right: BoxedStrategy<Written>,
) -> impl Strategy<Value = Written> {
    (left, prop::sample::select(operators), right).prop_map(|(a, operator, b)| a.join(operator, b))
}

fn constant() -> BoxedStrategy<Written> {
    let number = prop_oneof![0.01..4.0, (1..9).prop_map(f64::from)];
    let leaf = number.prop_map(|x| Written::leaf(format!("{x:?}"), x));
    let tree = leaf.prop_recursive(2, 4, 2, |inner| {
        let sine = inner.clone().prop_map(|x| Written {
            text: format!("sin({})", x.text),
            single: x.single.sin(),
            double: x.double.sin(),
        });
        prop_oneof![4 => joined(inner.clone(), &['+', '-', '*', '/'], inner), 1 => sine]
    });
    tree.boxed()
}

fn update() -> impl Strategy<Value = Written> {
    let read =
        (0..3_usize).prop_map(|at| Written::leaf(format!("u[{}]", at as isize - 1), U[at].into()));
    read.prop_recursive(4, 16, 2, |inner| {
        let array = Just(Written::leaf("c".into(), C.into())).boxed();
        prop_oneof![
            3 => joined(inner.clone(), &['+', '-'], inner.clone()),
            3 => joined(inner.clone(), &['+', '*', '/'], constant()),
            1 => joined(inner, &['+', '*', '/'], array),
        ]
    })
}

/// Σ weight·value and Σ magnitude·|value|.
fn lowered(stencil: &Stencil) -> (f64, f64) {
    let array = |index: usize| {
        let name = &stencil.data[index].name;
        let power = name.matches('c').count() as i32 - 2 * name.matches('/').count() as i32;
        f64::from(C).powi(power)
    };
    let (mut sum, mut magnitude) = (0.0, 0.0);
    for term in &stencil.fields[0].terms {
        for tap in &term.taps {
            let read = match tap.input {
                Input::Data(index) => array(index),
                Input::One => 1.0,
                _ => U[(tap.offset[2] + 1) as usize].into(),
            };
            let value = read * term.coefficient.map_or(1.0, array);
            sum += tap.weight * value;
            magnitude += tap.magnitude * value.abs();
        }
    }
    (sum, magnitude)
}

fn soup() -> impl Strategy<Value = String> {
    let pieces = [
        "u", "f", "n", "i", "prev.", "next.", "u[1]", "f[-1]", "[", "]", "(", ")", ",", "+", "-",
        "*", "/", "^", "0", "2", "1e308", "1e", ".", "sin(", "min(", "floor(", " ", "\\n", "\\\n",
        "−", "é", "\\u00e9",
    ];
    prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..10)
        .prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn lowered_stencil_agrees_with_direct_evaluation_within_the_bound(written in update()) {
        let stencil = Stencil::parse(&written.text);
        prop_assume!(stencil.is_ok());
        let stencil = stencil.unwrap();
        let (sum, magnitude) = lowered(&stencil);
        let gamma = |u: f64| {
            let ku = f64::from(stencil.fields[0].roundings) * u;
            ku / (1.0 - ku)
        };
        // `sum` is itself one evaluation in f64, and so has its own error.
        let (single, double) = (gamma(2.0_f64.powi(-24)), gamma(2.0_f64.powi(-53)));
        prop_assert!((f64::from(written.single) - sum).abs() <= (single + double) * magnitude);
        prop_assert!((written.double - sum).abs() <= 2.0 * double * magnitude);
    }

    #[test]
    fn any_text_gives_a_finite_stencil_or_an_error_with_a_caret(text in prop_oneof![4 => soup(), 1 => any::<String>()]) {
        match Stencil::parse(&text) {
            Ok(stencil) => prop_assert!(stencil.taps().all(|tap| tap.weight.abs() <= tap.magnitude && tap.magnitude.is_finite())),
            Err(error) => prop_assert!(error.to_string().contains("^\nhelp: ")),
        }
        let file = format!("shape = [3]\nsteps = 2\n[[field]]\nname = 'f'\ninitial = 1\n[[field]]\nname = 'u'\nupdate = \"\"\"{text}\"\"\"");
        let problem = Problem::from_toml(&file, Path::new("p.toml"), Overrides::default());
        if let Err(error) = problem.and_then(|problem| problem.arrays::<f32>()) {
            prop_assert!(error.to_string().starts_with("p.toml:"));
        }
    }
}
