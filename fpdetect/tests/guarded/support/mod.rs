//! Random problems, loops that evaluate them in unusual ways, and runs with one fault.

pub mod loops;
pub mod problems;
pub mod trials;
