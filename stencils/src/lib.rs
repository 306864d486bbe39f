//! What a stencil is, and how to step it fast.
//!
//! ```
//! use stencils::{Engine, Grid, Operator, Shape, Stencil};
//!
//! let shape = Shape::new(&[9]).expect("one axis");
//! let heat = Stencil::parse("u + 0.25*(u[-1] + u[1] - 2*u)")?;
//! let spike = Grid::from_fn(shape, |[_, _, cell]| f64::from(cell == 4));
//! let mut engine = Engine::new(Operator::new(&heat, shape), vec![spike], Vec::new());
//! engine.advance(0..2);
//! assert_eq!(engine.state()[0][2..7], [0.0625, 0.25, 0.375, 0.25, 0.0625]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # What is not guaranteed
//!
//! Nothing here checks a value, or whether a scheme is stable. The engine's results have the same bits
//! on every processor and number of threads, but not those of a loop that adds in another order.

mod boundary;
pub mod catalogue;
mod engine;
mod expression;
mod grid;
mod memory;
mod operator;
pub mod oracle;
pub mod output;
mod point;
mod problem;
mod real;
mod selection;
mod series;
mod shape;
mod stencil;
mod subdomain;
mod vectorize;

pub use boundary::{Boundaries, Boundary, Image, Walls};
pub use engine::{Engine, Patch, Sweeper, Tiling, Visitor};
pub use expression::{Accuracy, ExpressionError, Formula};
pub use grid::Grid;
pub use memory::{available_memory, get_available_memory_per_process};
pub use operator::Operator;
pub use point::{Point, PointError, Receiver};
pub use problem::{Arrays, Overrides, Problem, ProblemError};
pub use real::{Precision, Real};
pub use selection::Selection;
pub use series::{Series, SeriesTable};
pub use shape::{Cells, Offset, Shape};
pub use stencil::{Data, Emitter, Field, Input, Stencil, Tap, Term};
pub use subdomain::{Border, Parcel, Partition, Subdomain, TooThin};
pub use vectorize::{Fused, USES_AVX512, prefetch};
