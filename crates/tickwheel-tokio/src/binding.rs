//! One runtime's clock and timer, as a driver needs them.

use std::panic::catch_unwind;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use tickwheel::Instant;
use tickwheel::driver::{Alarm, Clock, Driver, SystemClock};
use tokio::runtime::{Builder, Handle, RuntimeFlavor};

/// A driver on `runtime`, which is the current one; `None` if it has no time driver.
pub(crate) fn driver(runtime: &Handle) -> Option<Driver> {
    // A panic is tokio's only way of saying that time is off.
    let sleep = catch_unwind(|| Box::pin(tokio::time::sleep(Duration::ZERO))).ok()?;
    Some(match can_pause(runtime) {
        true => Driver::with_alarm(RuntimeClock(runtime.clone()), RuntimeAlarm(sleep)),
        false => Driver::with_alarm(SystemClock, RuntimeAlarm(sleep)),
    })
}

/// If not, the runtime's clock is the system's, which is much cheaper to read directly.
fn can_pause(runtime: &Handle) -> bool {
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
    let has_test_util = size_of_val(&Builder::new_current_thread().start_paused(false)) > 0;
    has_test_util && runtime.runtime_flavor() != RuntimeFlavor::MultiThread
}

struct RuntimeClock(Handle);

impl Clock for RuntimeClock {
    fn now(&self) -> Instant {
        let read = || tokio::time::Instant::now().into_std().into();
        match Handle::try_current() {
            Ok(current) if current.id() == self.0.id() => read(),
            // Entering would panic on a thread that is exiting, so a fresh one does it.
            Err(error) if error.is_thread_local_destroyed() => {
                let clock = RuntimeClock(self.0.clone());
                let reader = std::thread::Builder::new().spawn(move || clock.now());
                let reading = reader.ok().and_then(|reader| reader.join().ok());
                // The timer raises a reading that is too low to the time of its last turn.
                reading.unwrap_or(Instant::from_nanos(0))
            }
            _ => {
                let _entered = self.0.enter();
                read()
            }
        }
    }
}

struct RuntimeAlarm(Pin<Box<tokio::time::Sleep>>);

impl Alarm for RuntimeAlarm {
    fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()> {
        self.0.as_mut().reset(std::time::Instant::from(when).into());
        // The coop budget is that of whichever task happens to be arming.
        pin!(tokio::task::unconstrained(self.0.as_mut())).poll(cx)
    }
}
