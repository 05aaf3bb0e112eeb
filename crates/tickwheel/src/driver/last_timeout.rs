//! The registration of the last timeout that ended in time on this thread, left in its wheel.
//!
//! A task that puts a timeout on each message ends one and starts the next in the same poll. If the
//! next takes this registration over, that is a move to a later time, and touches no wheel.
//!
//! It is as safe as any later move. A turn may fire the registration while it lies here, but then
//! [`Registration::awaits_turn`] is false; or just after that check, but then it wakes the new owner.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;

use super::install::{choose_late, is_installed};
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
    /// Dropping a waker may end other timeouts, which are then kept in their turn.
    #[inline(never)]
    fn clear(&self) {
        while let Some(timer) = self.timer.take() {
            cancel(&self.registration, &timer);
        }
    }

    /// Moves what is kept into `registration` if that will wake `waker` by `when`, and `is_wanted`
    /// accepts its timer. Otherwise it is cancelled, and its timer is the error if that will do.
    #[inline]
    fn hand_over(
        &self,
        registration: &Registration,
        when: u64,
        waker: &Waker,
        is_wanted: impl FnOnce(&Timer) -> bool,
    ) -> Result<Timer, Option<Timer>> {
        let timer = self.timer.take().ok_or(None)?;
        // It leaves first, as `is_wanted` may run a hook of the user's, and that a timeout.
        registration.take_over(&self.registration);
        let is_wanted = is_wanted(&timer);
        let is_early_enough = registration.armed_at() <= when;
        if is_wanted && is_early_enough && registration.awaits_turn(&timer, waker) {
            return Ok(timer);
        }
        cancel(registration, &timer);
        // A task that moved here may have brought it along, and two threads shouldn't share a shard.
        Err(Some(timer).filter(|timer| is_wanted && timer.shard().is_for_this_thread()))
    }
}

impl Drop for LastTimeout {
    fn drop(&mut self) {
        self.clear();
    }
}

/// The waker is another task's, so a panic in its destructor is no business of the caller's.
#[inline(never)]
fn cancel(kept: &Registration, timer: &Timer) {
    let _ = catch_unwind(AssertUnwindSafe(|| kept.cancel(timer)));
}

/// Ends a timeout's wait: the registration is kept along with its timer, or else cancelled.
#[inline]
pub(crate) fn keep_or_cancel(timer: &mut Option<Timer>, registration: &Registration) {
    let is_worth_keeping = |timer: &Timer| {
        let (engine, armed_at) = (timer.engine(), registration.armed_at());
        engine.keeps_last_timeouts() && armed_at < NEVER && engine.will_wake_at(armed_at)
    };
    if timer.as_ref().is_some_and(is_worth_keeping) {
        let _ = LAST.try_with(|last| {
            if let Some(older) = last.timer.take() {
                cancel(&last.registration, &older);
                last.clear();
            }
            last.registration.take_over(registration);
            last.timer.set(timer.take());
        });
    }
    if let Some(timer) = timer {
        registration.cancel(timer);
    }
}

/// A timeout's first wait, which returns the installed timer that it is armed on.
#[inline]
pub(crate) fn wait_on_installed(registration: &Registration, when: u64, waker: &Waker) -> Timer {
    let hand_over = |last: &LastTimeout| last.hand_over(registration, when, waker, is_installed);
    LAST.try_with(hand_over)
        .unwrap_or(Err(None))
        .unwrap_or_else(|unarmed| {
            let timer = unarmed.unwrap_or_else(choose_late);
            registration.arm(&timer, || when, waker.clone());
            timer
        })
}

/// A wait of a timeout that has a timer, which may be swapped for another of the same driver.
#[inline(never)]
pub(crate) fn wait(timer: &mut Timer, registration: &Registration, when: u64, waker: &Waker) {
    if registration.armed_at() == 0 && timer.engine().keeps_last_timeouts() {
        let is_wanted = |kept: &Timer| kept.shares_driver_with(timer);
        if let Ok(Ok(kept)) =
            LAST.try_with(|last| last.hand_over(registration, when, waker, is_wanted))
        {
            *timer = kept;
        }
    }
    registration.wait(timer, || when, waker);
}

/// Cancels what this thread keeps on `engine`.
pub(super) fn forget(engine: &Engine) {
    let _ = LAST.try_with(|last| match last.timer.take() {
        Some(timer) if std::ptr::eq(timer.engine(), engine) => cancel(&last.registration, &timer),
        other => last.timer.set(other),
    });
}
