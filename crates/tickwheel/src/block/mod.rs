//! Blocks: futures under a deadline, and all that can put off or hear of their end.
//!
//! A [`Block`] is the part of such a future that isn't its body. While the body is polled, the block is on
//! its thread's [`stack`], where the code inside finds it. Once anything else must reach the block, such
//! as a handle or a shield, its deadline moves to a [`BlockState`] on the heap.
//!
//! Start with [`poll`], which has the path to a block's end from top to bottom.

mod bodiless;
mod budget_tree;
mod call;
mod closing;
pub(crate) mod current_timer;
pub(crate) mod enclosing;
mod guest;
mod guest_list;
mod machine;
mod overdue_watch;
mod poll;
pub(crate) mod stack;
mod stand_aside;
mod state;
mod suspension;
mod window;

pub(crate) use budget_tree::{BudgetNode, BudgetWait};
pub(crate) use call::Call;
pub(crate) use guest::Seats;
pub(crate) use machine::Block;
pub(crate) use stand_aside::StandAside;
pub(crate) use state::{AT_ONCE, BlockState, Kind};
pub(crate) use window::Window;

/// How long something that has been woken may go without a poll, before we conclude that none is coming.
const PATIENCE: u64 = 100 * crate::time::MILLISECOND;
