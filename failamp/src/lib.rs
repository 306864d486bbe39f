//! Addresses that are formed from one another, so that a passing fault lasts until a check finds it.
//!
//! ```
//! use failamp::{Addressing, Chain};
//! use ndarray::Array2;
//!
//! let (old, mut new) = (Array2::<f64>::ones((8, 18)), Array2::zeros((8, 18)));
//! Chain::checked(|chain| {
//!     let (old, mut new) = (chain.view(&old), chain.view_mut(&mut new));
//!     for cell in (1..7).flat_map(|row| [[row, 1], [row, 9]]) {
//!         let [north, south] = old.neighbourhood::<8, _>(cell, [[-1, 0], [1, 0]]);
//!         new.set_block::<8>(cell, std::array::from_fn(|x| north[x] + south[x]));
//!     }
//! })?;
//! assert_eq!(new[[3, 16]], 2.0);
//! # Ok::<(), failamp::AddressFault>(())
//! ```
//!
//! A kernel that is generic over [`Addressing`] runs on a [`Chain`], or [`Plain`] at no cost.
//!
//! # What is not guaranteed
//!
//! A chain finds a fault in the register through which one of its accesses goes. It does not find a
//! wrong index that is given to it, a fault within one load's own adder, a changed value, or any
//! access that is not made through it. A wrong store lands before it is found, perhaps outside its
//! array: after an [`AddressFault`], trust only memory that you can verify.

mod addressing;
mod chain;
mod cursor;
mod lockstep;
mod unroll;
mod view;

pub use addressing::{AddressFault, Addressing, Plain};
pub use chain::Chain;
pub use cursor::{Reader, Writer};
pub use lockstep::{Blocks, Lockstep};
pub use unroll::from_fn_unrolled;
pub use view::{View, ViewMut};
