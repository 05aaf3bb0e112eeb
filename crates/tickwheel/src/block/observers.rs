//! A block as others see it: the budgets that were taken from it, and a holder whose limit it is.

use std::sync::Arc;

use super::budget_tree::{BudgetNode, Source};
use super::holds::{InnerBlock, Moment};
use super::overdue_watch::Occasion;
use super::state::{BlockState, Kind};
use crate::driver::{self, Timer};
use crate::time::{Elapsed, Instant, NEVER, ticks};

impl BlockState {
    /// The node of its budgets; `None` if it adds nothing to one.
    pub fn budget(self: &Arc<Self>) -> Option<Arc<BudgetNode>> {
        if let Kind::Call(_) | Kind::Entered(_) = self.kind {
            return self.parent_budget().cloned();
        }
        if let Some(node) = &self.locked.lock().budget {
            return Some(node.clone());
        }
        let timer = self
            .chosen_timer()
            .map_or_else(driver::choose_late, Timer::local);
        let new = match &self.kind {
            Kind::Child(wait) => BudgetNode::under([wait.node().cloned(), None], timer),
            _ => BudgetNode::of_block(self.clone(), timer),
        };
        let mut locked = self.locked.lock();
        if let Some(error) = locked.budget_end.clone() {
            drop(locked);
            new.announce(&error);
            return Some(new);
        }
        let node = locked.budget.get_or_insert_with(|| new.clone()).clone();
        drop(locked);
        node.watch(Occasion::Change);
        Some(node)
    }
}

impl Source for BlockState {
    fn deadline_on(&self, timer: Option<&Timer>) -> u64 {
        match (&self.kind, self.parent_budget()) {
            (Kind::Call(_), _) => NEVER,
            (_, Some(node)) => node.deadline_on(timer),
            (_, None) => Timer::translate(ticks(self.when()), Some(self.timer()), timer),
        }
    }

    fn end_after(&self, now: u64) -> u64 {
        let (timer, mut end) = (self.timer(), self.next_due().when);
        if let Some(window) = self.window().filter(|window| window.is_touched()) {
            end = end.min(window.limit().end(|| Instant::from_nanos(now + 1)));
        }
        if self.how_ended().is_some() {
            return NEVER;
        } else if end > now {
            return end;
        }
        let held_until = self
            .locked
            .lock()
            .budgets_held_until(Moment { timer, tick: now });
        held_until.unwrap_or(end)
    }

    fn overdue_error(&self) -> Option<Elapsed> {
        let due = self.due_by_clock();
        // If it isn't due, that may be because it has stopped just now.
        if due.is_none() && self.how_ended().is_none() {
            return None;
        }
        let (now, mut locked) = (self.now(), self.locked.lock());
        if let Some(error) = &locked.budget_end {
            return Some(error.clone());
        }
        let due = due.filter(|_| locked.budgets_held_until(now).is_none())?;
        Some(self.error(due, &locked))
    }

    fn forget_node_if_due(&self, node: &BudgetNode) -> bool {
        let (now, mut locked) = (self.now().tick, self.locked.lock());
        // This is read under the lock, so that a budget taken after a move is never given `node`.
        let is_due = self.next_due().when <= now;
        let forgotten = locked
            .budget
            .take_if(|it| is_due && std::ptr::eq(&**it, node));
        locked.has_orphaned_children |= forgotten.is_some();
        drop(locked);
        drop(forgotten);
        is_due
    }
}

impl InnerBlock for BlockState {
    fn has_ended(&self) -> bool {
        self.grace
            .get()
            .map_or(self, Arc::as_ref)
            .how_ended()
            .is_some()
    }

    fn needs_poll_by(&self, now: Moment<'_>) -> u64 {
        let state = self.grace.get().map_or(self, Arc::as_ref);
        // During a second look it is armed for later than its deadline.
        let armed_at = Instant::finite(state.registration.armed_at()).map_or(0, Instant::as_nanos);
        let when = state.next_due().when.max(armed_at);
        let when = Timer::translate(when, Some(state.timer()), Some(now.timer));
        if when > now.tick {
            return when;
        }
        state.locked.lock().held_until(now).unwrap_or(when)
    }
}
