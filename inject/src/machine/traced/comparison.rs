//! How far one output is from another.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexSet};

use super::launcher::Run;
use crate::Error;
use crate::machine::Program;

/// A decimal number, with Fortran's `D` as an exponent too.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eEdD][-+]?[0-9]+)?").expect("it is valid")
});

pub struct Comparison {
    ignored: RegexSet,
    repaired: Option<Regex>,
    detected: Option<Regex>,
    pub tolerance: f64,
    scale: f64,
}

/// Only text has lines and numbers.
pub fn is_text(output: &[u8]) -> bool {
    !output.contains(&0) && str::from_utf8(output).is_ok()
}

/// The start of a line, fit to be shown.
pub fn excerpt(line: &[u8]) -> String {
    let line = String::from_utf8_lossy(&line[..line.len().min(200)]);
    line.trim_end().replace(char::is_control, " ")
}

pub fn lines(output: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    output.split_inclusive(|&byte| byte == b'\n')
}

impl Comparison {
    pub fn new(program: &Program) -> Result<Self, Error> {
        for (option, value) in [("--tolerance", program.tolerance), ("--scale", program.scale)] {
            if !(0.0..f64::MAX).contains(&value) {
                return Err(Error::Refused(format!(
                    "{option} {value}: give a finite number from 0 up"
                )));
            }
        }
        let invalid = |cause| Error::Refused(format!("a pattern for lines is wrong: {cause}"));
        Ok(Self {
            ignored: RegexSet::new(
                program.ignore.iter().chain(&program.repaired).chain(&program.detected),
            )
            .map_err(invalid)?,
            repaired: program.repaired.as_deref().map(Regex::new).transpose().map_err(invalid)?,
            detected: program.detected.as_deref().map(Regex::new).transpose().map_err(invalid)?,
            tolerance: program.tolerance,
            scale: program.scale,
        })
    }

    /// The first line of `run` that reports a repair.
    pub fn find_repair(&self, run: &Run) -> Option<String> {
        find_line(self.repaired.as_ref()?, run)
    }

    /// The first line of `run` that reports a detection.
    pub fn find_detection(&self, run: &Run) -> Option<String> {
        find_line(self.detected.as_ref()?, run)
    }

    /// The lines that count.
    pub fn counted<'a>(&self, output: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        lines(output).filter(|line| !self.ignored.is_match(line.trim_ascii_end()))
    }

    /// The lines that count, side by side, until both outputs end.
    fn pairs<'a>(&self, clean: &'a [u8], other: &'a [u8]) -> impl Iterator<Item = [&'a [u8]; 2]> {
        let (mut clean, mut other) = (self.counted(clean), self.counted(other));
        std::iter::from_fn(move || match [clean.next(), other.next()] {
            [None, None] => None,
            pair => Some(pair.map(Option::unwrap_or_default)),
        })
    }

    /// The largest relative error of a number, or `f64::MAX` if more than numbers differs. It is 0
    /// only if all that counts is the same.
    pub fn error(&self, clean: &[u8], other: &[u8]) -> f64 {
        if clean == other {
            0.0
        } else if is_text(clean) {
            self.pairs(clean, other).map(|pair| self.line_error(pair)).fold(0.0, f64::max)
        } else {
            f64::MAX
        }
    }

    fn line_error(&self, [clean, other]: [&[u8]; 2]) -> f64 {
        if clean == other {
            return 0.0;
        }
        // A sign takes the place of a space in a column of numbers.
        let words = |line| {
            let mut words = NUMBER.replace_all(line, b"0").into_owned();
            words.retain(|byte| !byte.is_ascii_whitespace());
            words
        };
        if words(clean) != words(other) {
            return f64::MAX;
        }
        let errors = numbers(clean).zip(numbers(other)).filter(|(a, b)| a != b).map(|(a, b)| {
            // `min` also turns not a number into the largest error.
            ((a - b).abs() / a.abs().max(self.scale)).min(f64::MAX)
        });
        errors.fold(f64::MIN_POSITIVE, f64::max)
    }

    /// The lines that differ by more than the tolerance, each pair as `diff` would mark it.
    pub fn differences(&self, clean: &[u8], other: &[u8], most: usize) -> Vec<String> {
        if !is_text(clean) {
            let same = clean.iter().zip(other).take_while(|(a, b)| a == b).count();
            return vec![format!("from byte {same}")];
        }
        let pairs = self.pairs(clean, other).filter(|&pair| self.line_error(pair) > self.tolerance);
        let marked =
            |[a, b]: [&[u8]; 2]| [format!("< {}", excerpt(a)), format!("> {}", excerpt(b))];
        pairs.take(most).flat_map(marked).collect()
    }
}

/// The first line that matches `pattern`, on standard output or else on standard error.
fn find_line(pattern: &Regex, run: &Run) -> Option<String> {
    let mut all_lines = lines(&run.stdout).chain(lines(&run.stderr));
    all_lines.find(|line| pattern.is_match(line.trim_ascii_end())).map(excerpt)
}

fn numbers(line: &[u8]) -> impl Iterator<Item = f64> {
    NUMBER.find_iter(line).map(|found| {
        let text = String::from_utf8_lossy(found.as_bytes()).replace(['d', 'D'], "e");
        text.parse().expect("the pattern matches only numbers")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::Model;

    fn error(clean: &str, other: &str, change: impl Fn(&mut Program)) -> f64 {
        let mut program = Program::new(["unused"], Model::Float);
        change(&mut program);
        Comparison::new(&program).unwrap().error(clean.as_bytes(), other.as_bytes())
    }

    #[test]
    fn each_number_is_measured_against_itself_or_the_scale() {
        assert_eq!(error("n=1000 e=0.5D0\n", "n=1000 e=0.625D0\n", |_| ()), 0.25);
        assert_eq!(error("x  0.0\n", "x -1.0\n", |_| ()), f64::MAX);
        assert_eq!(error("x  0.0\n", "x -1.0\n", |program| program.scale = 8.0), 0.125);
    }

    #[test]
    fn anything_else_that_differs_is_the_largest_error() {
        for other in ["1.5 nan\n", "1.5 1e999\n", "1.5\n", "", "1.5 2\n3\n", "1.5 2 ok\n"] {
            assert_eq!(error("1.5 2\n", other, |_| ()), f64::MAX, "{other}");
        }
        assert_eq!(error("\0 1.0", "\0 1.1", |_| ()), f64::MAX);
    }

    #[test]
    fn equal_numbers_in_other_digits_are_not_the_same_output() {
        assert!(error("0.0\n", "-0.0\n", |_| ()) > 0.0);
    }

    #[test]
    fn ignored_lines_may_differ_come_and_go() {
        let ignore = |program: &mut Program| program.ignore = vec!["^took .* s$".into()];
        assert_eq!(error("took 1 s\n7\n", "7\ntook 2 s\ntook 3 s\n", ignore), 0.0);
    }
}
