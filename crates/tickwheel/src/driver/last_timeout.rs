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

use super::engine::Engine;
use super::install::is_installed;
use super::registration::Registration;
use super::stats::Stats;
use super::timer::Timer;
use crate::sync::{Relaxed, per_thread};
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
    /// It loops, as dropping a waker may end another timeout, which is then kept here.
    #[cold]
    fn clear(&self) {
        while let Some(timer) = self.timer.take() {
            cancel(&self.registration, &timer);
        }
    }

    /// Moves the kept entry into `registration` if its timer, waker and time all suit. Otherwise it cancels
    /// the entry, and `Err(Some(timer))` offers its timer for reuse.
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

/// The waker is another task's, so a panic in its destructor must not reach the caller.
#[inline(never)]
fn cancel(kept: &Registration, timer: &Timer) {
    let _ = catch_unwind(AssertUnwindSafe(|| kept.cancel(timer)));
}

/// Ends a timeout's wait: the registration is kept along with its timer, or else cancelled.
#[inline(never)]
pub(crate) fn keep_or_cancel(timer: &mut Option<Timer>, registration: &Registration) {
    let is_worth_keeping = |timer: &Timer| {
        let (engine, armed_at) = (timer.engine(), registration.armed_at());
        let keeps = engine.keeps_last_timeouts.load(Relaxed);
        keeps && armed_at < NEVER && engine.will_wake_at(armed_at)
    };
    if timer.as_ref().is_some_and(is_worth_keeping) {
        let _ = LAST.try_with(|last| {
            if last.registration.armed_at() != 0 {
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

/// For the first wait of a timeout that has no timer yet. `Ok` is the installed timer, on which
/// `registration` is now armed. An error may have that timer too, to save looking it up.
#[inline]
pub(crate) fn take_over_on_installed(
    registration: &Registration,
    when: u64,
    waker: &Waker,
) -> Result<Timer, Option<Timer>> {
    let hand_over = |last: &LastTimeout| last.hand_over(registration, when, waker, is_installed);
    LAST.try_with(hand_over).unwrap_or(Err(None))
}

/// The same for a timeout that has a timer, which may be swapped for another of the same driver.
/// Returns whether `registration` is now armed.
#[inline(never)]
pub(crate) fn take_over_on(
    timer: &mut Timer,
    registration: &Registration,
    when: u64,
    waker: &Waker,
) -> bool {
    if !timer.engine().keeps_last_timeouts.load(Relaxed) {
        return false;
    }
    let is_wanted = |kept: &Timer| kept.shares_driver_with(timer);
    let hand_over = |last: &LastTimeout| last.hand_over(registration, when, waker, is_wanted);
    let Ok(Ok(kept)) = LAST.try_with(hand_over) else {
        return false;
    };
    *timer = kept;
    true
}

/// Cancels what this thread keeps on `engine`.
pub(super) fn forget(engine: &Engine) {
    let _ = LAST.try_with(|last| match last.timer.take() {
        Some(timer) if std::ptr::eq(timer.engine(), engine) => cancel(&last.registration, &timer),
        other => last.timer.set(other),
    });
}

impl Timer {
    /// How many futures wait on this timer, how many it has woken, and how late. It takes each of
    /// the timer's locks in turn, so call it for a report and not for each request.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let clock = tickwheel::ManualClock::new();
    /// clock.block_on(clock.timer().sleep(Duration::from_secs(1)));
    /// let stats = clock.timer().stats();
    /// assert_eq!((stats.waiting, stats.fired, stats.worst_lateness), (0, 1, Duration::ZERO));
    /// ```
    pub fn stats(&self) -> Stats {
        forget(self.engine());
        self.engine().stats()
    }
}
