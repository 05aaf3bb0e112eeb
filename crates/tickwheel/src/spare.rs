//! The timer of the block that this thread dropped last, kept for the next one that it makes.
//!
//! Handing it on saves two atomic changes of its reference count, a tenth of a timeout's cost.

use std::cell::Cell;

use crate::Timer;
use crate::sync::per_thread;

per_thread!(static SPARE: Cell<Option<Timer>> = Cell::new(None));

#[inline]
pub(crate) fn keep(timer: Timer) {
    if timer.0.is_worth_keeping() {
        let _ = SPARE.try_with(|spare| spare.replace(Some(timer)));
    }
}

/// It is on this thread's wheel. One that doesn't `fit` is dropped.
#[inline]
pub(crate) fn take(fits: impl FnOnce(&Timer) -> bool) -> Option<Timer> {
    SPARE.try_with(Cell::take).ok()?.filter(fits)
}
