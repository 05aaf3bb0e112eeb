//! The blocks around the caller, taken together: as one deadline, or as one budget.

use std::mem::swap;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::budget_tree::BudgetNode;
use super::current_timer;
use super::stack::{self, Frame, Role};
use crate::driver::gate::Gate;
use crate::driver::{Timer, has_no_data};
use crate::time::NEVER;

/// The earliest deadline of the blocks in sight, on the current timer's clock.
pub(crate) fn deadline() -> u64 {
    if stack::in_sight(|mut frames| frames.next().is_none()) {
        return NEVER;
    }
    let timer = current_timer::unless_installed();
    let timer = timer.as_ref();
    let deadline_of = |frame: &Frame| match (&frame.budget, frame.state.get()) {
        (Some(node), _) => node.deadline_on(timer),
        (_, Some(state)) if frame.role == Role::Block => state.deadline_on(timer),
        _ => Timer::translate(frame.start().when, frame.timer.as_ref(), timer),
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
    let timer = || current_timer::for_scope().0;
    let join = |outer, inner| BudgetNode::under([Some(outer), inner], timer(), None);
    let node = nodes.reduce(|outer, inner| join(outer, Some(inner)))?;
    let clock = Timer::clock_of(current_timer::unless_installed().as_ref());
    if Timer::clock_of(Some(&node.timer)) == clock {
        return Some(node);
    }
    Some(join(node, None))
}

/// Runs `f` with `budget` among the blocks in sight.
pub(crate) fn enter<R>(mut budget: Option<Arc<BudgetNode>>, f: impl FnOnce() -> R) -> R {
    stack::within(Role::Context, |it| swap(&mut it.budget, &mut budget), f)
}

impl Gate {
    /// The last step before a deadline is reported: a task that only reports deadlines must yield.
    pub(crate) fn poll_report(&mut self, timer: Option<&Timer>, waker: &Waker) -> Poll<()> {
        // `now_or_never` must be able to drain a queue, but a real executor must let its block expire.
        let is_any_due = || stack::in_sight(|mut it| it.any(|it| it.find_due().is_some()));
        self.forced_yield
            .poll(timer, waker, || !has_no_data(waker) || is_any_due())
    }
}

/// Whether a `run` around the caller has a parent that is due. That may be on this same thread.
pub(super) fn is_any_budget_overdue() -> bool {
    let overdue: Vec<_> = stack::in_sight(|frames| {
        let budgets = frames.filter_map(|frame| frame.budget.as_ref());
        let running = budgets.filter(|node| node.end().is_none());
        let overdue = running.filter(|node| node.overdue_error().is_some());
        overdue.cloned().collect()
    });
    overdue.iter().for_each(BudgetNode::watch_blocks);
    !overdue.is_empty()
}
