//! The registration of the last timeout that ended in time on this thread, left in its wheel.
//!
//! A task that puts a timeout on each message ends one and starts the next in the same poll. If the
//! next takes this registration over, that is a move to a later time, and touches no wheel.
//!
//! It is as safe as any later move. A turn may fire the registration while it lies here, but then
//! [`Registration::covers`] is false; or just after that check, but then it wakes the new owner.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;

use super::{Engine, Registration, Timer};
use crate::sync::per_thread;
use crate::time::NEVER;

struct LastTimeout {
    /// `None` if nothing is kept.
    timer: Cell<Option<Timer>>,
    registration: Registration,
}

per_thread!(static LAST: LastTimeout = LastTimeout {
    timer: Cell::new(None),
    registration: Registration::new(),
});

impl LastTimeout {
    #[inline]
    fn clear(&self) {
        if let Some(timer) = self.timer.take() {
            self.cancel(&timer);
        }
    }

    /// The waker is another task's, so a panic in its destructor is no business of the caller's.
    #[inline(never)]
    fn cancel(&self, timer: &Timer) {
        let _ = catch_unwind(AssertUnwindSafe(|| self.registration.cancel(timer)));
    }
}

impl Drop for LastTimeout {
    fn drop(&mut self) {
        self.clear();
    }
}

/// Ends a wait: the registration is kept along with its timer, or else cancelled.
#[inline]
pub(crate) fn keep_or_cancel(timer: &mut Option<Timer>, registration: &Registration) {
    let (Some(engine), armed_at) = (timer.as_ref().map(Timer::engine), registration.armed_at())
    else {
        return;
    };
    if engine.keeps_last_timeouts() && armed_at < NEVER && engine.still_holds(armed_at) {
        let _ = LAST.try_with(|last| {
            // Dropping a waker may end other timeouts, which are then kept in their turn.
            while let Some(older) = last.timer.take() {
                last.cancel(&older);
            }
            last.registration.take_over(registration);
            last.timer.set(timer.take());
        });
    }
    if let Some(timer) = timer {
        registration.cancel(timer);
    }
}

/// Moves what is kept into `registration`, which is unused, if it wakes `waker` by `when` and
/// `is_wanted` accepts its timer. Otherwise what is kept is cancelled.
///
/// Returns the timer that `registration` is to be used with, if the kept one will do.
#[inline]
pub(crate) fn take(
    registration: &Registration,
    when: u64,
    waker: &Waker,
    is_wanted: impl FnOnce(&Timer) -> bool,
) -> Option<Timer> {
    let take = |last: &LastTimeout| {
        let timer = last.timer.take()?;
        if last.registration.covers(&timer, when, waker) {
            registration.take_over(&last.registration);
        } else {
            last.cancel(&timer);
            // A task that moved here brought it along, and two threads shouldn't share a shard.
            if !timer.shard().is_for_this_thread() {
                return None;
            }
        }
        Some(timer)
    };
    let timer = LAST.try_with(take).ok()??;
    if is_wanted(&timer) {
        return Some(timer);
    }
    registration.cancel(&timer);
    None
}

/// Cancels what this thread keeps on `engine`.
pub(super) fn forget(engine: &Engine) {
    let _ = LAST.try_with(|last| match last.timer.take() {
        Some(timer) if std::ptr::eq(timer.engine(), engine) => last.cancel(&timer),
        other => last.timer.set(other),
    });
}
