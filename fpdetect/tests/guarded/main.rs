//! The guard as its users meet it. One binary holds all these tests, so that it is compiled once.

mod growth;
mod guarantee;
mod guard;
mod kernel_bugs;
mod parts;
mod plate;
mod point_probes;
mod rounding_bounds;
mod self_check;
mod support;
mod two_calls;
mod verdicts;
