#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll};

use tickwheel::driver::{self, Alarm, Driver, SystemClock};
use tickwheel::{Instant, Timer};

/// async-io has one reactor for the whole process, so one driver serves every executor.
static DRIVER: LazyLock<Driver> = LazyLock::new(|| {
    Driver::with_alarm(SystemClock, ReactorAlarm(async_io::Timer::never())).keep_last_timeouts()
});

/// The timer that async-io's reactor drives. Calls are cheap, and share their wheels.
#[inline]
pub fn timer() -> Timer {
    DRIVER.timer()
}

/// Makes tickwheel's free functions use [`timer`], unless another adapter was installed first or
/// the caller is in a tokio runtime whose adapter is installed. Calling it again does nothing.
pub fn install() {
    driver::install(timer());
}

struct ReactorAlarm(async_io::Timer);

impl Alarm for ReactorAlarm {
    fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()> {
        // `set_at` would call on the reactor even if the time has already come.
        self.0 = async_io::Timer::at(when.into());
        Pin::new(&mut self.0).poll(cx).map(|_| ())
    }
}
