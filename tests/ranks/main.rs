//! Stencil runs over ranks and replicas, with a thread for each process.

mod faults;
mod problems;
mod results;
mod trial;
