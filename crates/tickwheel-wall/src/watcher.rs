//! Waiting for a clock that may jump ahead, on a timer that doesn't.
//!
//! Nothing portable reports a resume or a step. So while a deadline is armed, the driver is woken at
//! least once a second, and reads its clock again.

use std::pin::Pin;
use std::task::{Context, Poll};

use tickwheel::driver::{Alarm, Clock, Driver};
use tickwheel::{Instant, Sleep, Timer};

const NANOS_BETWEEN_CHECKS: u64 = 1_000_000_000;

/// A clock that may jump ahead.
pub(crate) trait WatchedClock: Clock + Clone {
    /// Is called before each wait, and so at least once a second while a deadline is armed.
    fn check(&self) {}
}

/// A driver on `clock` that does its waiting on `monotonic`.
pub(crate) fn driver(clock: impl WatchedClock, monotonic: Timer) -> Driver {
    let watcher = Watcher {
        clock: clock.clone(),
        monotonic,
        sleep: None,
    };
    Driver::with_alarm(clock, watcher)
}

struct Watcher<C> {
    clock: C,
    monotonic: Timer,
    sleep: Option<Sleep>,
}

impl<C: WatchedClock> Alarm for Watcher<C> {
    fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            self.clock.check();
            let left = when - self.clock.now();
            if left.is_zero() {
                self.sleep = None;
                return Poll::Ready(());
            }
            let now = self.monotonic.now();
            let sleep = self.monotonic.sleep_until(next_check(now).min(now + left));
            if Pin::new(self.sleep.insert(sleep)).poll(cx).is_pending() {
                return Poll::Pending;
            }
        }
    }

    fn disarm(&mut self) -> bool {
        self.sleep = None;
        true
    }
}

/// Checks fall on whole seconds, so that one wake of the thread serves both of this crate's drivers.
fn next_check(now: Instant) -> Instant {
    let checks_so_far = now.as_nanos() / NANOS_BETWEEN_CHECKS;
    Instant::from_nanos(NANOS_BETWEEN_CHECKS.saturating_mul(checks_so_far + 1))
}
