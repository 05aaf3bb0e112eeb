//! Ending a block on purpose, and what its body and its children may still do then.

mod by_reference;
mod cancel;
mod clean_up;
mod ending;
mod hearing;
mod new_calls;
mod revived;
mod rollbacks;

use std::fmt::Debug;
use std::future::{Pending, pending};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use conformance::Run;
use tickwheel::{Elapsed, ElapsedKind, Ending, interruptible};

pub(crate) fn forever() -> Pending<()> {
    pending()
}

/// Waits in a call until a block around it is ending.
async fn hear() -> Ending {
    interruptible(forever()).await.unwrap_err()
}

/// The steps that were reached, in order.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<&'static str>>>);

impl Log {
    fn note(&self, step: &'static str) {
        self.0.lock().unwrap().push(step);
    }

    /// Works for `ms` from its first poll, and then notes `step`.
    async fn after(&self, t: &Run, ms: u64, step: &'static str) {
        t.work(ms).await;
        self.note(step);
    }

    fn steps(&self) -> Vec<&'static str> {
        self.0.lock().unwrap().clone()
    }
}

/// A query that hangs, and that takes `ms` to roll back once it has been interrupted.
async fn transaction(t: &Run, ms: u64, log: &Log) -> Result<(), Elapsed> {
    let Err(ending) = interruptible(forever()).await else {
        return Ok(());
    };
    let roll_back = log.after(t, ms, "rolled back");
    let elapsed = ending.clean_up(t.ms(2_000), roll_back).await;
    log.note("went on");
    Err(elapsed)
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

/// Asserts that a block whose deadline was at `due` has waited from `ms` for a poll that never came.
#[track_caller]
pub(crate) fn assert_gave_up<T: Debug>(t: &Run, outcome: Result<T, Elapsed>, due: u64, ms: u64) {
    // That wait isn't stretched with a scenario's own times.
    t.assert_has_come(t.at(ms) + Duration::from_millis(100));
    assert_held(t, outcome, due, if t.is_virtual() { ms + 100 } else { ms });
}

/// Equality leaves out the place and the limit.
#[track_caller]
pub(crate) fn assert_same(seen: &Elapsed, expected: &Elapsed) {
    assert_eq!(format!("{seen:?}"), format!("{expected:?}"));
}
