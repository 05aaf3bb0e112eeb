//! How long a block that is due may put off its expiry, and that of its children.

/// The shortest second look, in milliseconds. It lets an idle executor park and look at its I/O.
pub(super) const SHORTEST_LOOK: u8 = 1;

/// The longest second look, in milliseconds. It is also how long we wait for a turn, or for a poll of
/// an enclosing block, before concluding that none is coming.
pub(super) const LONGEST_LOOK: u8 = 50;

/// The yields that stand in for a check of the coop budget, when there is no adapter to ask. One is
/// not enough, as `FuturesUnordered` answers a yield by polling again with the same budget.
pub(super) const BLIND_YIELDS: u8 = 4;

/// The most yields for any one purpose. A greedy sibling or a nested `block_on` can defeat them all.
pub(super) const MOST_YIELDS: u8 = 128;

/// How many nanoseconds a block, or the limit of a shield, may be due before its children conclude
/// that nothing polls it.
pub(super) const MOST_OVERDUE: u64 = 100_000_000;

pub(super) const NANOS_PER_MILLI: u64 = 1_000_000;
