use crate::time::{Instant, system};

/// Where a [`Driver`](crate::driver::Driver) gets the time.
///
/// It is read from any thread, and must not panic. It may stand still or jump. If it steps back,
/// its timer stays at or above the time of the driver's last turn until the clock catches up.
pub trait Clock: Send + Sync + 'static {
    /// The time now.
    fn now(&self) -> Instant;

    /// Whether it is in virtual time at present, which moves only when a test or a simulator says so.
    ///
    /// Deadlines on such a clock are exact. Return false if it follows real time: a block then
    /// [waits for its executor](crate::Timeout) to look at the I/O that came before its deadline.
    fn is_virtual(&self) -> bool {
        true
    }
}

/// The monotonic clock behind [`std::time::Instant`].
///
/// On `wasm32-unknown-unknown` it is `performance.now()` with the feature `web`. Without that there
/// is none, and reading it panics.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    #[inline]
    fn now(&self) -> Instant {
        system::now()
    }

    fn is_virtual(&self) -> bool {
        false
    }
}

#[cfg(tickwheel_loom)]
impl SystemClock {
    /// Moves the clock that a model has in place of the system's.
    pub fn advance_to(when: Instant) {
        crate::sync::advance_model_clock(when.as_nanos());
    }
}
