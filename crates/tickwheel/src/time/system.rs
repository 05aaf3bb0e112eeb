//! Reading the system's monotonic clock.

use super::instant::{Instant, STD_HAS_CLOCK};

/// Whether [`now`] can be called.
pub(crate) const HAS_CLOCK: bool = STD_HAS_CLOCK || cfg!(feature = "web");

/// The conversion also works below the anchor, so time passes if a simulator restarts the clock there.
#[cfg(not(any(
    tickwheel_loom,
    all(feature = "web", target_family = "wasm", target_os = "unknown")
)))]
#[inline]
pub(crate) fn now() -> Instant {
    if !HAS_CLOCK {
        panic!(
            "tickwheel has no clock on this target. In a browser or node, enable its feature `web`. \
             On another host, pass a `Clock` of your own to `tickwheel::driver::local`, \
             or `tickwheel::driver::install` the timer of a `Driver` that has one"
        );
    }
    std::time::Instant::now().into()
}

#[cfg(all(feature = "web", target_family = "wasm", target_os = "unknown"))]
#[inline]
pub(crate) fn now() -> Instant {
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
    let nanos = millis as u64 * 1_000_000 + (millis.fract() * 1e6) as u64;
    Instant::from_nanos(Instant::ANCHOR.as_nanos() + nanos)
}

#[cfg(tickwheel_loom)]
pub(crate) fn now() -> Instant {
    Instant::from_nanos(crate::sync::advance_model_clock(0))
}
