//! The clock and the alarm of a timer that has outlived its driver.

use std::task::{Context, Poll};

use super::alarm::Alarm;
use super::background;
use super::clock::Clock;
use super::registration::Registration;
use super::timer::Timer;
use crate::time::{Instant, system, ticks};

/// Time as it goes on from a clock's last reading, at the speed of a fallback timer.
#[derive(Clone)]
pub(super) struct RetiredClock {
    /// `None` is the background timer, which shouldn't be made before it is needed.
    fallback: Option<Timer>,
    last_reading: Instant,
    /// What the fallback read at that moment.
    fallback_reading: Instant,
}

impl RetiredClock {
    /// The system clock has no `last_reading`: it just goes on.
    pub fn new(last_reading: Option<Instant>, fallback: Option<Timer>) -> RetiredClock {
        let fallback_reading = read(fallback.as_ref());
        RetiredClock {
            fallback,
            last_reading: last_reading.unwrap_or(fallback_reading),
            fallback_reading,
        }
    }
}

impl Clock for RetiredClock {
    fn now(&self) -> Instant {
        read(self.fallback.as_ref()).rebase(self.fallback_reading, self.last_reading)
    }

    fn is_virtual(&self) -> bool {
        let fallback = self.fallback.as_ref();
        fallback.map_or(!system::HAS_CLOCK, Timer::is_virtual)
    }
}

/// The time on `fallback`. With neither that nor a system clock, time stands still.
fn read(fallback: Option<&Timer>) -> Instant {
    if fallback.is_none() && !system::HAS_CLOCK {
        return Instant::ANCHOR;
    }
    Timer::now_on(fallback)
}

/// An alarm that is one deadline on the fallback timer.
pub(super) struct FallbackAlarm {
    clock: RetiredClock,
    registration: Registration,
}

impl FallbackAlarm {
    pub fn new(clock: RetiredClock) -> FallbackAlarm {
        let registration = Registration::new();
        FallbackAlarm {
            clock,
            registration,
        }
    }
}

impl Alarm for FallbackAlarm {
    fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let clock = &mut self.clock;
        let when = ticks(when.rebase(clock.last_reading, clock.fallback_reading));
        let background = || background::timer().local();
        let timer = clock.fallback.get_or_insert_with(background);
        if timer.engine().has_come(when) {
            self.registration.cancel(timer);
            return Poll::Ready(());
        }
        self.registration.wait(timer, || when, cx.waker());
        Poll::Pending
    }
}

impl Drop for FallbackAlarm {
    fn drop(&mut self) {
        if let Some(timer) = &self.clock.fallback {
            self.registration.cancel(timer);
        }
    }
}
