//! Blocks: futures under a deadline, the handles on them, and what steps outside them.
//!
//! A [`Block`] is the state machine in a future. For each poll of its body it is on its thread's
//! [`stack`]. Once anything else must reach it, its deadline moves to a [`BlockState`] on the heap.

// Each module imports only from those before it: a test checks that there is no cycle.
mod bounds;
mod window;

mod holds;
mod overdue_watch;
mod past_looks;

mod budget_tree;

mod state;

mod closing;

mod observers;
mod suspension;

mod frame;

pub(crate) mod stack;

pub(crate) mod outer_wait;

pub(crate) mod hold_set;

pub(crate) mod expiry;
pub(crate) mod grace;

mod shared_poll;

mod machine;

pub(crate) use budget_tree::{BudgetNode, BudgetWait};
pub(crate) use machine::Block;
pub(crate) use state::{AT_ONCE, BlockState, Kind};
pub(crate) use window::Window;
