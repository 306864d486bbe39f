//! Reproducible pseudo-random values for the guard's own test data.

/// A value in `[0, 1)` that depends only on the index of an `array` and on a `cell`.
pub(crate) fn generate_noise(array: usize, cell: [usize; 3]) -> f64 {
    // Fibonacci hashing, with a shift so that the high bits of one round feed the next.
    let mix = |hash: u64, index: usize| {
        let product = (hash ^ index as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        product ^ (product >> 32)
    };
    let hash = mix(mix(cell.into_iter().fold(mix(!0, array), mix), 0), 0);
    (hash >> 11) as f64 / (1_u64 << 53) as f64
}
