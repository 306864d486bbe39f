//! A count among trials, and what it says of the probability behind it.

use std::fmt;

use statrs::distribution::{Binomial, Discrete};

/// So many of so many trials. It prints as `12.3% (11.1–13.5%)`, with its [interval](Self::interval).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Share {
    /// The trials that count.
    pub count: u64,
    /// All trials.
    pub total: u64,
}

impl Share {
    /// The share of the `items` that count.
    pub fn of<T>(items: impl IntoIterator<Item = T>, counts: impl Fn(&T) -> bool) -> Self {
        items.into_iter().fold(Self::default(), |Self { count, total }, item| Self {
            count: count + u64::from(counts(&item)),
            total: total + 1,
        })
    }

    /// From 0 to 1, or not a number if there are no trials.
    pub fn value(self) -> f64 {
        self.count as f64 / self.total as f64
    }

    /// The exact two-sided 95% interval of Clopper and Pearson.
    pub fn interval(self) -> [f64; 2] {
        [
            lower_limit(self.count, self.total),
            1.0 - lower_limit(self.total - self.count, self.total),
        ]
    }
}

/// The probability at which `count` or more of `total` come up 2.5% of the time.
///
/// By bisection, since the inverse beta function of `statrs` never returns for some large counts.
fn lower_limit(count: u64, total: u64) -> f64 {
    if count == 0 {
        return 0.0;
    }
    let (mut low, mut high) = (0.0_f64, count as f64 / total as f64);
    for _ in 0..50 {
        let middle = low.midpoint(high);
        if at_least(count, total, middle) < 0.025 { low = middle } else { high = middle }
    }
    low
}

/// The upper tail of a binomial whose mean is below `count`, so that its terms only fall.
fn at_least(count: u64, total: u64, chance: f64) -> f64 {
    let binomial = Binomial::new(chance, total).expect("a probability");
    let terms = (count..=total).map(|count| binomial.pmf(count));
    terms.take_while(|&term| term > 1e-14).sum()
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.total == 0 {
            return f.write_str("none");
        }
        // Enough digits that one trial shows.
        let digits = (self.total.ilog10() as usize).saturating_sub(1).max(1);
        let ([low, high], value) = (self.interval().map(|end| 100.0 * end), 100.0 * self.value());
        write!(f, "{value:.digits$}% ({low:.digits$}–{high:.digits$}%)")
    }
}
