use core::time::Duration;

use embedded_hal_async::delay::DelayNs;

use crate::{Alarm, Timer};

/// Pass `&TIMER` to a driver that wants a delay. Each delay is one [`Timer::sleep`].
impl<A: Alarm, const N: usize> DelayNs for &'static Timer<A, N> {
    async fn delay_ns(&mut self, ns: u32) {
        self.sleep(split::<1_000_000_000>(ns)).await;
    }

    async fn delay_us(&mut self, us: u32) {
        self.sleep(split::<1_000_000>(us)).await;
    }

    async fn delay_ms(&mut self, ms: u32) {
        self.sleep(split::<1_000>(ms)).await;
    }
}

/// Converts without dividing. `Duration::from_millis` and the like would link in a division routine
/// on chips that have no such instruction.
fn split<const PER_SECOND: u32>(units: u32) -> Duration {
    let reciprocal = const { (1 << 32) / PER_SECOND as u64 };
    // This estimate is at most one too low.
    let mut seconds = ((u64::from(units) * reciprocal) >> 32) as u32;
    let mut rest = units - seconds * PER_SECOND;
    if rest >= PER_SECOND {
        seconds += 1;
        rest -= PER_SECOND;
    }
    let nanos = rest * const { 1_000_000_000 / PER_SECOND };
    // The `min` changes nothing, but shows the compiler that `new` need not divide either.
    Duration::new(seconds.into(), nanos.min(999_999_999))
}
