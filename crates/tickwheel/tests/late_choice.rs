//! A timeout on the system clock chooses its timer only when its body waits, and must then find
//! `driver::local`'s. This is one test in a process of its own, as any other clock ends that delay.

use std::future::pending;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tickwheel::driver::{self, Alarm, Clock, Driver, Lookup, SystemClock};
use tickwheel::{Instant, Timer, timeout};

const HOUR: Duration = Duration::from_secs(3_600);

struct Silent;

impl Alarm for Silent {
    fn poll_until(&mut self, _: Instant, _: &mut Context<'_>) -> Poll<()> {
        Poll::Pending
    }
}

/// Like tokio's adapter, on a thread that is always in its runtime.
struct Adapter(Timer);

impl Lookup for Adapter {
    fn timer(&self) -> Option<Timer> {
        Some(self.0.clone())
    }

    fn is_on_system_clock(&self) -> bool {
        true
    }

    fn would_give(&self, _: &Timer) -> bool {
        true
    }
}

struct AtOrigin;

impl Clock for AtOrigin {
    fn now(&self) -> Instant {
        Instant::from_nanos(0)
    }
}

/// Calls `look` while a new timeout waits.
fn while_one_waits<R>(look: impl FnOnce() -> R) -> R {
    let mut block = pin!(timeout(HOUR, pending::<()>()));
    let cx = &mut Context::from_waker(Waker::noop());
    assert!(block.as_mut().poll(cx).is_pending());
    look()
}

#[test]
fn a_timeout_waits_on_the_local_timer_whatever_else_is_installed() {
    let adapter = Driver::with_alarm(SystemClock, Silent).keep_last_timeouts();
    driver::install_lookup(Adapter(adapter.timer()));
    let waiting = |timer: &Timer| while_one_waits(|| timer.stats().waiting);
    assert_eq!(waiting(&adapter.timer()), 1);

    // That timeout's registration is still kept, for the same waker and an earlier time.
    let (local, driver) = driver::local(SystemClock, |_| pending::<()>());
    assert_eq!(waiting(&local), 1);
    assert_eq!(adapter.timer().stats().waiting, 0);
    drop(driver);
    assert_eq!(waiting(&adapter.timer()), 1);

    let (local, _driver) = driver::local(AtOrigin, |_| pending::<()>());
    assert_eq!(waiting(&local), 1);
    let deadline = timeout(HOUR, pending::<()>()).deadline();
    assert_eq!(deadline.when(), Some(AtOrigin.now() + HOUR));
}
