//! The registration of the last timeout or sleep that this thread dropped before its deadline. It is
//! *kept*: left in its wheel, for the next one to take over.
//!
//! A task that puts a limit on each message ends one and starts the next in the same poll. The next has
//! the same waker and a later deadline, so to take over is only a move to a later time, which touches no
//! wheel. With another waker, the entry is replaced in one hold of the wheel's lock instead of two.
//!
//! It is as safe as any later move. A turn may fire the registration while it lies here, but then
//! [`Registration::awaits_turn`] is false; or just after that check, but then it wakes the new owner.

use std::cell::Cell;
use std::task::Waker;

use super::engine::Engine;
use super::install::is_installed;
use super::registration::Registration;
use super::timer::Timer;
use crate::sync::{Relaxed, per_thread};
use crate::time::NEVER;

struct Kept {
    /// `None` if nothing is kept.
    timer: Cell<Option<Timer>>,
    registration: Registration,
}

per_thread!(static KEPT: Kept = Kept {
    timer: Cell::new(None),
    registration: Registration::new(),
});

impl Kept {
    /// It loops, as dropping a waker may end another timeout, which is then kept here.
    #[inline(never)]
    fn clear(&self) {
        while let Some(timer) = self.timer.take() {
            self.registration.cancel(&timer);
        }
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.clear();
    }
}

/// Ends a wait: the registration is kept along with its timer, or else cancelled.
#[inline(never)]
pub(crate) fn keep_or_cancel(timer: &mut Option<Timer>, registration: &Registration) {
    let is_worth_keeping = |timer: &Timer| {
        let (engine, armed_at) = (timer.engine(), registration.armed_at());
        let keeps = engine.keeps_last_timeouts.load(Relaxed);
        keeps && armed_at < NEVER && engine.will_wake_at(armed_at)
    };
    if timer.as_ref().is_some_and(is_worth_keeping) {
        let _ = KEPT.try_with(|kept| {
            if kept.registration.armed_at() != 0 {
                kept.clear();
            }
            kept.registration.take_over(registration);
            kept.timer.set(timer.take());
        });
    }
    if let Some(timer) = timer {
        registration.cancel(timer);
    }
}

/// For a first wait, whose `registration` is empty. A `timer` of `None` stands for the installed one.
///
/// If the kept entry is on that driver, it moves into `registration`, and its timer into `timer`. The
/// result is true if it will wake `waker` by the tick `when`. Otherwise the caller must arm or cancel.
#[inline(never)]
pub(crate) fn take_over(
    timer: &mut Option<Timer>,
    registration: &Registration,
    when: u64,
    waker: &Waker,
) -> bool {
    let take = |kept: &Kept| {
        let timer = kept.timer.take()?;
        // The entry is taken before `is_installed` runs a lookup, which might use a timeout itself.
        registration.take_over(&kept.registration);
        Some(timer)
    };
    let Ok(Some(kept)) = KEPT.try_with(take) else {
        return false;
    };
    let is_wanted = match timer {
        Some(timer) => timer.shares_driver_with(&kept),
        None => is_installed(&kept),
    };
    let is_armed = registration.armed_at() <= when && registration.awaits_turn(&kept, waker);
    if !(is_wanted && is_armed) {
        reuse_or_cancel(timer, registration, kept, is_wanted);
        return false;
    }
    *timer = Some(kept);
    true
}

#[inline(never)]
fn reuse_or_cancel(
    timer: &mut Option<Timer>,
    registration: &Registration,
    kept: Timer,
    is_wanted: bool,
) {
    // A task that moved here may have brought it along, and two threads shouldn't share a shard.
    if is_wanted && kept.shard().is_for_this_thread() {
        registration.forget_waker();
        *timer = Some(kept);
    } else {
        registration.cancel(&kept);
    }
}

/// Cancels what this thread keeps on `engine`.
pub(super) fn forget(engine: &Engine) {
    let _ = KEPT.try_with(|kept| match kept.timer.take() {
        Some(timer) if std::ptr::eq(timer.engine(), engine) => kept.registration.cancel(&timer),
        other => kept.timer.set(other),
    });
}
