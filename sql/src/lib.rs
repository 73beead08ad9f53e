//! hakobu's Arrow kernels and their DataFusion functions. Nothing here does I/O.
//!
//! A step, a SQL function and a sink's conversion all call the same [`Kernel`].

mod annotations;
pub mod cast;
pub mod cpu;
pub mod distinct;
pub mod error;
pub mod functions;
pub mod json;
pub mod kernel;
pub mod names;
pub mod number;
pub mod text;
pub mod time;
pub mod types;

#[cfg(test)]
mod testing;

pub use error::{Error, ErrorKind, Result};
pub use kernel::{Checked, Fault, Kernel, Reason};
pub use types::Type;
