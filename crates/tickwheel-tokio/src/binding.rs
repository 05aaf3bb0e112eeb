//! One runtime's clock and timer, as a driver needs them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Once;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use tickwheel::Instant;
use tickwheel::driver::{self, Alarm, Clock, Driver, SystemClock};
use tokio::runtime::{Builder, Handle, RuntimeFlavor};

/// A driver on `runtime`, which is the current one; `None` if it has no time driver.
pub(crate) fn driver(runtime: &Handle) -> Option<Driver> {
    install_coop_budget();
    // A panic is tokio's only way of saying that time is off.
    let sleep = catch_unwind(|| Box::pin(tokio::time::sleep(Duration::ZERO))).ok()?;
    let can_pause = can_pause(runtime);
    let alarm = RuntimeAlarm { sleep, can_pause };
    Some(if can_pause {
        Driver::with_alarm(RuntimeClock::new(runtime.clone()), alarm)
    } else {
        Driver::with_alarm(SystemClock, alarm).keep_last_timeouts()
    })
}

pub(crate) fn install_coop_budget() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| driver::install_coop_budget(tokio::task::coop::has_budget_remaining));
}

/// If not, the runtime's clock is the system's, which is much cheaper to read directly.
pub(crate) fn can_pause(runtime: &Handle) -> bool {
    has_test_util() && runtime.runtime_flavor() != RuntimeFlavor::MultiThread
}

pub(crate) fn has_test_util() -> bool {
    /// Chosen only if tokio's `test-util` feature is off, and its own method with it.
    #[allow(dead_code)]
    trait WithoutTestUtil {
        fn start_paused(&mut self, _: bool) {}
    }
    impl WithoutTestUtil for Builder {}

    #[allow(
        clippy::size_of_ref,
        reason = "tokio's method returns a reference, and ours nothing"
    )]
    let size = size_of_val(&Builder::new_current_thread().start_paused(false));
    size > 0
}

struct RuntimeClock {
    runtime: Handle,
    /// In nanoseconds, for a thread that can't read the clock any more.
    last_reading: AtomicU64,
}

impl RuntimeClock {
    fn new(runtime: Handle) -> RuntimeClock {
        let last_reading = AtomicU64::new(0);
        RuntimeClock {
            runtime,
            last_reading,
        }
    }

    fn read_on_another_thread(&self) -> Option<Instant> {
        let clock = RuntimeClock::new(self.runtime.clone());
        let spawn = || std::thread::Builder::new().spawn(move || clock.now());
        // Before Rust 1.87, `spawn` too can panic here (rust-lang/rust#138696).
        catch_unwind(AssertUnwindSafe(spawn))
            .ok()?
            .ok()?
            .join()
            .ok()
    }
}

impl Clock for RuntimeClock {
    fn now(&self) -> Instant {
        let read = || Instant::from(tokio::time::Instant::now().into_std());
        let reading = match Handle::try_current() {
            Ok(current) if current.id() == self.runtime.id() => read(),
            // To enter the runtime would panic on a thread that is exiting.
            Err(error) if error.is_thread_local_destroyed() => {
                let last = || Instant::from_nanos(self.last_reading.load(Relaxed));
                self.read_on_another_thread().unwrap_or_else(last)
            }
            _ => {
                let _entered = self.runtime.enter();
                read()
            }
        };
        self.last_reading.store(reading.as_nanos(), Relaxed);
        reading
    }

    /// tokio doesn't say whether it is paused, so this sees whether it moves while `std`'s clock does.
    fn is_virtual(&self) -> bool {
        let (before, real_before) = (self.now(), std::time::Instant::now());
        // The bound is for a simulator that has stopped `std`'s clock too.
        let _ = (0..1_000).any(|_| std::time::Instant::now() > real_before);
        self.now() == before
    }
}

struct RuntimeAlarm {
    sleep: Pin<Box<tokio::time::Sleep>>,
    can_pause: bool,
}

impl Alarm for RuntimeAlarm {
    /// tokio's alternative timer fires every sleep as its runtime closes, and panics at a reset from
    /// then on. The driver is about to retire, which wakes all that waits, so this need not fire.
    fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let is_early = || std::time::Instant::now() < self.sleep.deadline().into_std();
        if !self.can_pause && self.sleep.is_elapsed() && is_early() {
            return Poll::Pending;
        }
        let set = || {
            let mut sleep = self.sleep.as_mut();
            sleep.as_mut().reset(std::time::Instant::from(when).into());
            // The coop budget is that of whichever task happens to be arming.
            pin!(tokio::task::unconstrained(sleep)).poll(cx)
        };
        // Another thread may begin to close the runtime at any moment.
        catch_unwind(AssertUnwindSafe(set)).unwrap_or(Poll::Pending)
    }
}
