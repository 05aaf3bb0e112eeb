//! Makes a task yield when a deadline is already due at its first poll.
//!
//! Otherwise a loop that has fallen behind would never return to its executor: no other task would
//! run, and no block around it could expire. No executor tells us when a task has yielded, so the
//! decision rests on a count of such polls, kept for the whole timer.

use core::task::Waker;

/// One poll in this many is ready at once. Without that, a `select` loop that makes a new sleep in
/// each round would never see it end while another branch is always ready.
const READY_EVERY: u32 = 16;

/// A waker with no data belongs either to `now_or_never`, which wants an answer, or to a minimal
/// `block_on`, which needs a yield now and then. So it yields only at the end of a cycle this long.
const CYCLE_WITHOUT_DATA: u32 = 128;

/// How many polls in a row yield there. One would not do for a `select` of several due sleeps, which
/// yields only if they all do.
const YIELDS_IN_A_ROW: u32 = 4;

/// Whether the `count`th deadline to be due at its first poll should make its task yield.
pub(crate) fn is_needed(count: u32, waker: &Waker) -> bool {
    if waker.data().is_null() {
        count % CYCLE_WITHOUT_DATA >= CYCLE_WITHOUT_DATA - YIELDS_IN_A_ROW
    } else {
        count % READY_EVERY != 0
    }
}
