//! Makes a task yield when a deadline is already due at its first poll.
//!
//! Otherwise a loop that has fallen behind would never return to its executor: no other task would
//! run, and no block around it could expire.
//!
//! Not every such poll may yield. A `select` loop that makes a new sleep in each round would never
//! see it end while another branch is always ready. No executor tells us when a task has yielded, so
//! some polls are simply let through. They are picked pseudo-randomly: a fixed pattern, such as
//! every sixteenth, would always miss the same sleep in a loop that polls two in each round.

use core::task::Waker;

/// How many polls in a row yield, for a waker with no data. One would not do for a `select` of
/// several due sleeps, which yields only if they all do.
const GROUP: u32 = 4;

/// The counts for a whole timer. Both wrap.
pub(crate) struct ForcedYields {
    /// How many deadlines were already due at their first poll.
    polls: u32,
    /// How many of those made their task yield.
    pub count: u32,
}

impl ForcedYields {
    pub const fn new() -> Self {
        Self { polls: 0, count: 0 }
    }

    /// Counts a deadline that is due at its first poll, and says whether its task should yield.
    pub fn is_needed(&mut self, waker: &Waker) -> bool {
        self.polls = self.polls.wrapping_add(1);
        let must_yield = if waker.data().is_null() {
            // This is either `now_or_never`, which wants an answer, or a minimal `block_on`, which
            // needs a yield now and then. Of each sixteen groups of polls one yields, so at most 120
            // polls in a row are ready.
            let group = self.polls / GROUP;
            15 - group % 16 == below_sixteen(group / 16)
        } else {
            below_sixteen(self.polls) != 0
        };
        self.count = self.count.wrapping_add(must_yield.into());
        must_yield
    }
}

/// A number from 0 to 15 that looks random, even for seeds that are evenly spaced.
fn below_sixteen(seed: u32) -> u32 {
    const MULTIPLIER: u32 = 0x9e37_79b9; // 2^32 divided by the golden ratio
    let mixed = seed.wrapping_mul(MULTIPLIER);
    (mixed ^ (mixed >> 15)).wrapping_mul(MULTIPLIER) >> 28
}
