//! Blocks: futures under a deadline, the handles on them, and what steps outside them.
//!
//! A [`Block`] is the state machine in a future. For each poll of its body it is on its thread's
//! [`stack`]. Once anything else must reach it, its deadline moves to a [`BlockState`] on the heap.

mod budget;
mod deadline;
mod ended;
mod ending;
mod give_way;
mod machine;
mod pace;
mod respite;
mod shield;
mod shields;
pub(crate) mod stack;
mod state;
mod window;

pub use budget::{Budget, budget};
pub use deadline::{Deadline, Suspension};
pub(crate) use ended::BudgetWait;
pub use ended::Ended;
pub use give_way::{Checkpoint, checkpoint};
pub(crate) use machine::Block;
pub(crate) use pace::{Backlog, Pace};
pub use shield::{Detach, Shield, detach, shield};
pub use stack::current_deadline;
pub(crate) use state::{BlockState, Kind};
pub(crate) use window::Window;
