//! Reading the system's monotonic clock.

use std::sync::LazyLock;
use std::time::Instant as StdInstant;

use super::{Instant, NEVER};

/// False on `wasm32-unknown-unknown`, where `std` knows nothing of the host.
const STD_HAS_CLOCK: bool = !cfg!(all(target_family = "wasm", target_os = "unknown"));

/// Whether [`now`] can be called.
pub(crate) const HAS_CLOCK: bool = STD_HAS_CLOCK || cfg!(feature = "web");

/// The `std` instant that is [`Instant::ANCHOR`].
pub(super) static STD_ANCHOR: LazyLock<StdInstant> = LazyLock::new(|| match STD_HAS_CLOCK {
    true => StdInstant::now(),
    false => panic!("this target has no `std::time::Instant`: keep the `tickwheel::Instant`"),
});

#[cfg(not(tickwheel_loom))]
#[inline]
pub(crate) fn now() -> Instant {
    Instant::from_nanos(Instant::ANCHOR.as_nanos() + nanos_since_anchor())
}

#[cfg(not(any(
    tickwheel_loom,
    all(feature = "web", target_family = "wasm", target_os = "unknown")
)))]
#[inline]
fn nanos_since_anchor() -> u64 {
    if !HAS_CLOCK {
        panic!(
            "tickwheel has no clock on this target. In a browser or node, enable its feature `web`. \
             On another host, pass a `Clock` of your own to `tickwheel::driver::local`, \
             or `tickwheel::driver::install` the timer of a `Driver` that has one"
        );
    }
    super::uptime::nanos()
}

#[cfg(all(feature = "web", target_family = "wasm", target_os = "unknown"))]
#[inline]
fn nanos_since_anchor() -> u64 {
    use wasm_bindgen::prelude::wasm_bindgen;

    #[wasm_bindgen]
    extern "C" {
        type Performance;

        #[wasm_bindgen(thread_local_v2, js_name = performance)]
        static PERFORMANCE: Performance;

        #[wasm_bindgen(method, js_name = now)]
        fn millis(this: &Performance) -> f64;
    }

    // The whole milliseconds are kept apart, as an `f64` holds only 104 days of nanoseconds.
    let millis = PERFORMANCE.with(Performance::millis);
    millis as u64 * 1_000_000 + (millis.fract() * 1e6) as u64
}

#[cfg(tickwheel_loom)]
pub(crate) fn now() -> Instant {
    Instant::from_nanos(crate::sync::advance_model_clock(0))
}

/// Whether the tick `when` has come. For one that is far off, this is cheaper than [`now`].
#[inline(always)]
pub(crate) fn has_come(when: u64) -> bool {
    #[cfg(all(target_os = "linux", not(tickwheel_loom)))]
    if coarse::is_far_off(when) {
        return false;
    }
    when < NEVER && when <= now().as_nanos()
}

/// The kernel's note of the time at its last tick, which takes a fifth as long to read as the clock.
#[cfg(all(target_os = "linux", not(tickwheel_loom)))]
mod coarse {
    use std::sync::LazyLock;

    use rustix::time::{ClockId, clock_gettime};

    /// Ten of the kernel's ticks at its slowest rate, in nanoseconds.
    const MARGIN: u64 = 100_000_000;

    /// From the kernel's origin to ours. Ours is read second, so a delay only widens the margin.
    static OFFSET: LazyLock<u64> = LazyLock::new(|| {
        let kernel = read(ClockId::Monotonic);
        super::now().as_nanos().wrapping_sub(kernel)
    });

    #[inline]
    fn read(clock: ClockId) -> u64 {
        let time = clock_gettime(clock);
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    }

    #[inline]
    pub fn is_far_off(when: u64) -> bool {
        read(ClockId::MonotonicCoarse).wrapping_add(*OFFSET) + MARGIN < when
    }
}
