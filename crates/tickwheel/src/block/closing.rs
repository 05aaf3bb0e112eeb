//! How a block's state ends: it is cancelled or found due, it *stops* accepting moves, and it is *closed*,
//! which tells its budgets.

use std::ops::Deref;
use std::sync::Arc;

use super::state::{AT_ONCE, BlockState, Cause, Due, EXPIRED, FINISHED, Kind, Locked, how_ended};
use super::window::Window;
use crate::sync::{AcqRel, Acquire, Relaxed};
use crate::time::{Elapsed, ElapsedKind, Limit};

impl BlockState {
    /// Makes the block due at the tick `at`, whatever happens to its deadline.
    pub fn cancel(&self, at: u64, error: Elapsed) {
        let now = self.now();
        let mut locked = self.locked.lock();
        if self.how_ended().is_some() {
            // The block may have only just stopped, and not yet told its budgets.
            return BlockState::announce_end(locked);
        }
        self.cancelled_at.fetch_min(at, Relaxed);
        // An error that the budgets have been given stands, even against an earlier clock reading.
        let is_final = locked.budget_end.is_some();
        let earlier = locked.cancellation.take();
        let earlier = earlier.filter(|it| is_final || it.when() <= error.when());
        locked.cancellation = Some(earlier.unwrap_or_else(|| error.into()));
        // This is decided under the lock, so that the block and its budgets get the same error.
        if at == AT_ONCE && !is_final && locked.budgets_held_until(now).is_none() {
            locked.budget_end = locked.cancellation.as_deref().cloned();
        }
        BlockState::announce_end(locked);
        self.moved(true);
    }

    /// Releases the lock, and ends the block's budgets if their error has been decided.
    fn announce_end(locked: impl Deref<Target = Locked>) {
        let end = locked.budget.as_ref().zip(locked.budget_end.as_ref());
        let end = end.map(|(node, error)| (node.clone(), error.clone()));
        drop(locked);
        if let Some((node, error)) = end {
            node.announce(&error);
        }
    }

    /// Stops all further moves, unless what was due has been moved. [`Self::close`] must follow.
    pub(super) fn try_stop(
        &self,
        due: Due,
        has_grace: bool,
        locked: &mut Locked,
    ) -> Option<Elapsed> {
        if !self.confirm(due) {
            return None;
        }
        if due.cause == Cause::Deadline {
            self.last.store(due.when, Relaxed);
            // With a grace it isn't expired yet, as the body may still complete.
            let mark = if has_grace { FINISHED } else { EXPIRED };
            if !self.swap_if(due.when, mark) {
                return None;
            }
        } else {
            self.stop();
        }
        let error = self.error(due, locked);
        locked.budget_end.get_or_insert(error.clone());
        Some(error)
    }

    /// Stops all further moves, whatever the deadline.
    #[inline]
    pub(super) fn stop(&self) {
        if let Kind::Child(_) = self.kind {
            // It has no deadline, and no handle to race with.
            return self.when.store(FINISHED, Relaxed);
        }
        let _ = self.when.fetch_update(AcqRel, Acquire, |when| {
            let is_running = how_ended(when).is_none();
            is_running.then(|| self.last.store(when, Relaxed))?;
            Some(FINISHED)
        });
    }

    /// For a block that has stopped, once it is certain that its own deadline has ended it.
    pub(super) fn mark_expired(&self) {
        self.when.swap(EXPIRED, AcqRel);
    }

    /// Ends the budgets of a block that has stopped, and lets go of every waker.
    ///
    /// `error` is called only if a budget or a handle could ever ask for it.
    #[inline]
    pub(super) fn close(self: &Arc<Self>, error: impl FnOnce() -> Elapsed) {
        let has_handles = Arc::strong_count(self) > 1;
        let mut locked = self.locked.lock();
        let has_budget = locked.budget.is_some();
        if has_handles || has_budget {
            locked.budget_end.get_or_insert_with(error);
        }
        BlockState::announce_end(locked);
        if has_budget {
            // The node refers to this block, so it can't be kept.
            let node = self.locked.lock().budget.take();
            drop(node);
        }
        if let Kind::Child(wait) = &self.kind {
            wait.cancel();
        }
        self.registration.cancel(self.timer());
        self.moved(false);
    }

    pub(super) fn error(&self, due: Due, locked: &Locked) -> Elapsed {
        let window = self.window().map(Window::limit);
        let (kind, limit) = match (due.cause, &locked.cancellation) {
            (Cause::Budget, _) => {
                let elapsed = self.parent_budget().and_then(|node| node.elapsed());
                return elapsed
                    .expect("a child is due once its budget has ended")
                    .clone();
            }
            (Cause::Cancellation, Some(error)) => return Elapsed::clone(error),
            (Cause::Window, _) => (ElapsedKind::Idle, window),
            _ => (
                window.map_or(ElapsedKind::Deadline, |_| ElapsedKind::Total),
                (due.when == self.start.when).then_some(self.start.origin.limit),
            ),
        };
        let origin = self.start.origin.with_limit(limit.unwrap_or(Limit::NONE));
        Elapsed::new(due.when, kind, origin)
    }
}
