use crate::time::{Instant, system};

/// Where a [`Driver`](super::Driver) gets the time.
///
/// It is read from any thread, and must not panic. It may stand still or jump. If it steps back,
/// its timer stays at or above the time of the driver's last turn until the clock catches up.
pub trait Clock: Send + Sync + 'static {
    /// The time now.
    fn now(&self) -> Instant;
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
}

#[cfg(tickwheel_loom)]
impl SystemClock {
    /// Moves the clock that a model has in place of the system's.
    pub fn advance_to(when: Instant) {
        crate::sync::advance_model_clock(when.as_nanos());
    }
}
