//! The real machine's clocks.

use std::time::SystemTime;

use tickwheel::{Instant, Timer};

use crate::machine::Machine;

pub(crate) struct System {
    background: Timer,
    /// One moment on two clocks, so that the continuous clock starts level with the monotonic one.
    start: Instant,
    platform_start: Instant,
}

impl System {
    pub fn new() -> System {
        let background = Timer::background();
        System {
            platform_start: platform_clock(),
            start: background.now(),
            background,
        }
    }
}

impl Machine for System {
    fn monotonic(&self) -> &Timer {
        &self.background
    }

    fn continuous(&self) -> Instant {
        self.start + (platform_clock() - self.platform_start)
    }

    fn wall(&self) -> SystemTime {
        SystemTime::now()
    }
}

/// On these systems `std`'s clock stops during a suspend. The other is read through libc, where
/// libfaketime can intercept it.
#[cfg(any(target_os = "linux", target_os = "android", target_vendor = "apple"))]
fn platform_clock() -> Instant {
    #[cfg(not(target_vendor = "apple"))]
    use nix::libc::CLOCK_BOOTTIME as CLOCK;
    #[cfg(target_vendor = "apple")]
    use nix::libc::CLOCK_MONOTONIC_RAW as CLOCK;

    let reading = nix::time::ClockId::from_raw(CLOCK).now();
    Instant::from_nanos(0)
        + reading
            .expect("every version that Rust supports has this clock")
            .into()
}

/// On Windows `std`'s clock counts a suspend. Elsewhere that is up to the system.
#[cfg(not(any(target_os = "linux", target_os = "android", target_vendor = "apple")))]
fn platform_clock() -> Instant {
    use tickwheel::driver::{Clock, SystemClock};

    SystemClock.now()
}
