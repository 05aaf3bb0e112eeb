//! A runtime's cooperative budget, which makes ready operations return `Pending` once it is spent.

use super::append_only::AppendOnly;

static CHECKS: AppendOnly<fn() -> bool> = AppendOnly::new();

/// Adds a way to ask whether the calling task has any of its runtime's cooperative budget left.
///
/// A block or wrapper that is polled with none doesn't expire in that poll, since what it waits for
/// may well be ready. `has_budget` is called on any thread, and must return true
/// outside its runtime. Each call adds one, so an adapter guards it with a [`Once`](std::sync::Once).
pub fn install_coop_budget(has_budget: fn() -> bool) {
    CHECKS.push(has_budget);
}

/// True unless an adapter says otherwise.
#[inline]
pub(crate) fn has_coop_budget() -> bool {
    CHECKS.iter().all(|has_budget| has_budget())
}

/// Whether there is an adapter to ask.
pub(crate) fn is_coop_budget_known() -> bool {
    CHECKS.iter().next().is_some()
}
