//! Instants, limits and errors. Every other layer stands on this one.

mod error;
mod instant;
mod into_deadline;
mod limit;
pub(crate) mod system;

pub(crate) use error::Origin;
pub use error::{Elapsed, ElapsedKind, RescheduleError};
pub use instant::Instant;
pub(crate) use instant::NEVER;
pub use into_deadline::IntoDeadline;
pub(crate) use into_deadline::ticks;
pub(crate) use limit::Limit;

/// In ticks.
pub(crate) const MILLISECOND: u64 = 1_000_000;
