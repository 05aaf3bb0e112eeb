//! Blocks: futures under a deadline, the handles on them, and what steps outside them.

mod deadline;
mod give_way;
mod holds;
mod home;
mod shared;
mod shield;
mod state;
mod timeout;

pub use deadline::{Deadline, Suspension};
pub use give_way::{Checkpoint, checkpoint};
pub(crate) use home::Home;
pub(crate) use shared::{IdleLimits, Shared};
pub use shield::{Detach, Shield, detach, shield};
pub use timeout::{Timeout, TimeoutExt};
