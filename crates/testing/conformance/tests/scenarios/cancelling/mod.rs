//! Ending a block on purpose, and what its body and its children may still do then.

mod cancel;
mod revived;

use std::fmt::Debug;
use std::future::{Pending, pending};

use conformance::Run;
use tickwheel::{Elapsed, ElapsedKind};

pub(crate) fn forever() -> Pending<()> {
    pending()
}

/// Asserts that `outcome` is a cancellation, due and reported `ms` after the start.
#[track_caller]
pub(crate) fn assert_cancelled<T: Debug>(t: &Run, outcome: Result<T, Elapsed>, ms: u64) -> Elapsed {
    let elapsed = t.assert_expired(outcome, ms);
    assert_eq!(elapsed.kind(), ElapsedKind::Cancelled);
    elapsed
}

/// Asserts that a block whose deadline was at `due` was held until `ms`, and has now reported it.
#[track_caller]
pub(crate) fn assert_held<T: Debug>(t: &Run, outcome: Result<T, Elapsed>, due: u64, ms: u64) {
    assert_eq!(outcome.unwrap_err().when(), t.at(due));
    t.assert_now(ms);
}

/// Equality leaves out the place and the limit.
#[track_caller]
pub(crate) fn assert_same(seen: &Elapsed, expected: &Elapsed) {
    assert_eq!(format!("{seen:?}"), format!("{expected:?}"));
}
