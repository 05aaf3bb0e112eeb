//! The blocks around the caller, taken together: as one deadline, or as one budget.

use std::sync::Arc;

use super::budget_tree::BudgetNode;
use super::current_timer;
use super::stack::{self, Frame, Loan, Role};
use crate::driver::Timer;
use crate::time::NEVER;

/// The earliest deadline of the blocks in sight, on the current timer's clock.
pub(crate) fn deadline() -> u64 {
    if stack::in_sight(|frames| frames.next().is_none()) {
        return NEVER;
    }
    let timer = current_timer::unless_installed();
    let deadline_of = |frame: &Frame| match (&frame.budget, frame.state.get(), frame.role) {
        (Some(node), ..) => node.deadline_on(timer.as_ref()),
        (_, Some(state), Role::Block) => state.deadline_on(timer.as_ref()),
        (_, None, Role::Block) => {
            Timer::translate(frame.start.when, frame.timer.as_ref(), timer.as_ref())
        }
        _ => NEVER,
    };
    stack::in_sight(|frames| frames.map(deadline_of).fold(NEVER, u64::min))
}

/// The node that stands for all the blocks in sight; `None` if there are none.
pub(crate) fn budget() -> Option<Arc<BudgetNode>> {
    // A block's node is made outside the stack, as that may arm a timer.
    let source_of = |frame: &Frame| match frame.role {
        Role::Block => Some(Err(frame.share().clone())),
        _ => frame.budget.clone().map(Ok),
    };
    // One block, the usual case, needs no list.
    let (innermost, outer) = stack::in_sight(|frames| {
        let mut sources = frames.filter_map(source_of);
        (sources.next(), sources.collect::<Vec<_>>())
    });
    let sources = outer.into_iter().rev().chain(innermost);
    let nodes = sources.map(|source| source.unwrap_or_else(|block| block.budget()));
    let join = |outer, inner| BudgetNode::under([Some(outer), inner], current_timer::get(), None);
    let node = nodes.reduce(|outer, inner| join(outer, Some(inner)))?;
    if Timer::clock_of(Some(&node.timer)) == current_timer::with(Timer::clock_of) {
        return Some(node);
    }
    Some(join(node, None))
}

/// Runs `f` with `budget` among the blocks in sight, and with `timer` current if there is one.
pub(crate) fn enter<R>(
    mut budget: Option<Arc<BudgetNode>>,
    mut timer: Option<Timer>,
    f: impl FnOnce() -> R,
) -> R {
    let (budget, timer) = (Some(&mut budget), Some(&mut timer));
    stack::within(
        Role::Context,
        None,
        Loan {
            budget,
            timer,
            ..Loan::default()
        },
        f,
    )
}

pub(super) fn is_any_due() -> bool {
    stack::in_sight(|frames| frames.filter_map(Frame::find_due).next().is_some())
}

/// Whether a `run` around the caller has a parent that is due. That may be on this same thread.
pub(super) fn is_any_budget_overdue() -> bool {
    let overdue: Vec<_> = stack::in_sight(|frames| {
        let budgets = frames.filter_map(|frame| frame.budget.as_ref());
        let running = budgets.filter(|node| node.end().is_none());
        running
            .filter(|node| node.overdue_error().is_some())
            .cloned()
            .collect()
    });
    overdue.iter().for_each(BudgetNode::watch_blocks);
    !overdue.is_empty()
}
