//! A runtime's cooperative budget, which makes ready operations return `Pending` once it is spent.

use std::task::Waker;

use super::append_only::AppendOnly;

static CHECKS: AppendOnly<fn() -> bool> = AppendOnly::new();

/// A greedy sibling, or a nested `block_on`, may leave no coop budget in any poll.
const MOST_YIELDS: u8 = 128;

/// Adds a way to ask whether the calling task has any of its runtime's cooperative budget left.
///
/// A block or wrapper that is polled with none doesn't expire in that poll, since what it waits for
/// may well be ready. `has_budget` is called on any thread, and must return true
/// outside its runtime. Each call adds one, so an adapter guards it with a [`Once`](std::sync::Once).
pub fn install_coop_budget(has_budget: fn() -> bool) {
    CHECKS.push(has_budget);
}

#[inline]
pub(crate) fn has_coop_budget() -> bool {
    CHECKS.iter().all(|has_budget| has_budget())
}

/// The polls in a row in which an expiry was put off for lack of coop budget.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CoopYields(u8);

impl CoopYields {
    pub const NONE: CoopYields = CoopYields(0);

    /// Whether to put off an expiry, given the budget as it was before the body or operation was
    /// polled. If so, the task has been woken.
    pub fn should_yield(&mut self, had_budget: bool, waker: &Waker) -> bool {
        if had_budget || self.0 == MOST_YIELDS {
            return false;
        }
        self.0 += 1;
        waker.wake_by_ref();
        true
    }
}
