//! Steps a wave with iterators and indices, unwinds once, and prints a hash.

use std::hint::black_box;

#[inline(never)]
fn kernel(next: &mut [f64], now: &[f64], order: &[usize]) {
    for (next, near) in next[1..].iter_mut().zip(now.windows(3)) {
        *next = 1.5 * near[1] - *next + 0.25 * (near[0] + near[2]);
    }
    for (cell, &other) in order.iter().enumerate() {
        next[cell] += 0.125 * now[other];
    }
}

fn main() {
    let cells = black_box(700);
    let mut now: Vec<f64> = (0..cells).map(|cell| (cell * 7919 % 1009) as f64).collect();
    let order: Vec<usize> = (0..cells).map(|cell| cell * 11 % cells).collect();
    let mut before = now.clone();
    for _ in 0..6 {
        kernel(&mut before, &now, &order);
        std::mem::swap(&mut before, &mut now);
    }
    std::panic::set_hook(Box::new(|_| {}));
    let unwound = std::panic::catch_unwind(|| kernel(&mut [0.0; 4], &now, &order)).is_err();
    let hash = now.iter().fold(0u64, |hash, x| (hash ^ x.to_bits()).wrapping_mul(0x100000001b3));
    println!("{unwound} {hash:x}");
}
