//! How a block's state ends, and how its budgets learn of that.
//!
//! Its end is first *fixed*: moves fail from then on, its error is decided, and its budgets end. It is
//! *closed* when its body goes. Usually both happen at once. If an `interruptible` waits in the block,
//! it cleans up in between, and the block is *ending* for that time.

use std::ops::Deref;
use std::sync::Arc;

use super::budget_tree::{BudgetNode, End};
use super::state::{AT_ONCE, BlockState, Cause, Due, EXPIRED, FINISHED, Kind, Locked, how_ended};
use super::window::Window;
use crate::driver::gate::Proof;
use crate::driver::{self, Timer, wake_all};
use crate::sync::{AcqRel, Acquire, Relaxed};
use crate::time::{Elapsed, ElapsedKind, Limit};

impl BlockState {
    /// Makes the block due at the tick `at`, whatever happens to its deadline.
    pub fn cancel(self: &Arc<Self>, at: u64, error: Elapsed) {
        let now = self.now();
        let mut locked = self.locked.lock();
        if self.how_ended().is_some() {
            // The block may have only just ended, and not yet told its budgets.
            return announce_end(locked);
        }
        self.cancelled_at.fetch_min(at, Relaxed);
        // An error that the budgets have been given stands, even against an earlier clock reading.
        let is_final = locked.end.is_some();
        let earlier = locked.cancellation.take();
        let earlier = earlier.filter(|it| is_final || it.when() <= error.when());
        locked.cancellation = Some(earlier.unwrap_or_else(|| error.into()));
        // This is decided under the lock, so that the block and its budgets get the same error.
        if at == AT_ONCE && !is_final && locked.budgets_held_until(now).is_none() {
            locked.end = locked.cancellation.as_deref().cloned().map(End::from);
        }
        announce_end(locked);
        self.moved(true);
    }

    /// Fixes the block's end, and wakes the calls that wait in it. False if `due` has been moved.
    pub(super) fn fix_end(&self, due: Due) -> bool {
        let mut locked = self.locked.lock();
        if self.how_ended().is_some() {
            return true;
        } else if !self.confirm(due) {
            return false;
        }
        match due.cause {
            Cause::Deadline => {
                self.last.store(due.when, Relaxed);
                if !self.swap_if(due.when, EXPIRED) {
                    return false;
                }
            }
            Cause::Window => self.stop(EXPIRED),
            _ => self.stop(FINISHED),
        }
        let mut end = End::from(self.error_for(due, &locked));
        // With no body, nothing has checked for a reply that came in time, so each child must.
        let is_unproven = matches!(self.kind, Kind::Bodiless) && due.proof == Proof::LookAtIo;
        if is_unproven && self.timer().engine().is_on_system_clock() {
            end.unproven = Some(due.when);
        }
        let error = locked.end.get_or_insert(end).error.clone();
        let calls = locked.guests.as_mut().map(|guests| guests.begin_ending());
        announce_end(locked);
        wake_all(calls.into_iter().flatten());
        // A budget's end is traced by the block that caused it.
        if matches!(due.cause, Cause::Deadline | Cause::Window) {
            error.trace(|| self.timer().now());
        }
        true
    }

    /// Makes all further moves fail with `mark`, unless they fail already.
    pub(super) fn stop(&self, mark: u64) {
        let _ = self.when.fetch_update(AcqRel, Acquire, |when| {
            let is_running = how_ended(when).is_none();
            is_running.then(|| self.last.store(when, Relaxed))?;
            Some(mark)
        });
    }

    /// Ends the block, as completed unless its end has been fixed, and lets go of every waker.
    #[inline(never)]
    pub(super) fn close(self: &Arc<Self>) {
        self.stop(FINISHED);
        self.is_closed.store(true, Relaxed);
        let mut locked = self.locked.lock();
        let (has_budget, _own_wait) = (locked.budget.is_some(), locked.stand_aside.take());
        // Without a handle or a budget nothing can ask for the error, which would cost a clock read.
        if locked.end.is_none() && Arc::strong_count(self) + usize::from(has_budget) > 1 {
            let origin = self.start.origin.with_limit(Limit::NONE);
            let now = self.timer().now().as_nanos();
            locked.end = Some(Elapsed::new(now, ElapsedKind::Cancelled, origin).into());
        }
        announce_end(locked);
        // The node refers to this block, so it can't be kept.
        let _node = has_budget.then(|| self.locked.lock().budget.take());
        self.disarm();
        if self.has_waiters.load(Relaxed) {
            self.wake_all_waiting();
        }
    }

    pub(super) fn disarm(&self) {
        if let Some(timer) = self.chosen_timer() {
            self.registration.cancel(timer);
        }
    }

    /// For a state that is made for a handle on a block that has completed, or has had this `expiry`.
    pub(super) fn close_late(self: &Arc<Self>, expiry: Option<Elapsed>) {
        self.stop(if expiry.is_some() { EXPIRED } else { FINISHED });
        self.locked.lock().end = expiry.map(End::from);
        // `close` keeps an error only if it sees a second reference.
        self.clone().close();
    }

    /// The block's error, once its end is fixed.
    pub(super) fn error(&self) -> Option<Elapsed> {
        Some(self.locked.lock().end.as_ref()?.error.clone())
    }

    pub(super) fn error_for(&self, due: Due, locked: &Locked) -> Elapsed {
        let window = self.window().map(Window::limit);
        let of_parent = self.parent.as_ref().and_then(|node| node.end());
        let (kind, limit) = match (due.cause, &locked.cancellation, of_parent) {
            (Cause::Budget, _, Some(end)) => return end.error.clone(),
            (Cause::Cancellation, Some(error), _) => return Elapsed::clone(error),
            (Cause::Window, ..) => (ElapsedKind::Idle, window),
            _ => (
                window.map_or(ElapsedKind::Deadline, |_| ElapsedKind::Total),
                (due.when == self.start.when).then_some(self.start.origin.limit),
            ),
        };
        let origin = self.start.origin.with_limit(limit.unwrap_or(Limit::NONE));
        Elapsed::new(due.when, kind, origin)
    }

    /// The node of the block's budgets.
    pub fn budget(self: &Arc<Self>) -> Arc<BudgetNode> {
        if let Some(node) = self.locked.lock().node() {
            return node;
        }
        let timer = self.chosen_timer().map(Timer::local);
        let timer = timer.unwrap_or_else(driver::choose_late);
        // A `run` has no deadline of its own to add.
        let block = (!self.is_run()).then(|| self.clone());
        let new = BudgetNode::under([self.parent.clone(), None], timer, block);
        let mut locked = self.locked.lock();
        if let Some(end) = locked.end.clone() {
            drop(locked);
            new.announce(&end);
            return new;
        } else if let Some(node) = locked.node() {
            return node;
        }
        match self.kind {
            Kind::Bodiless => locked.weak_budget = Arc::downgrade(&new),
            _ => locked.budget = Some(new.clone()),
        }
        drop(locked);
        new.watch_after_change();
        new
    }
}

impl Locked {
    fn node(&self) -> Option<Arc<BudgetNode>> {
        self.budget.clone().or_else(|| self.weak_budget.upgrade())
    }
}

/// Releases the lock, and ends the block's budgets if their error has been decided.
fn announce_end(locked: impl Deref<Target = Locked>) {
    let end = locked.end.clone();
    let node = end.as_ref().and_then(|_| locked.node());
    drop(locked);
    if let Some((node, end)) = node.zip(end) {
        node.announce(&end);
    }
}
