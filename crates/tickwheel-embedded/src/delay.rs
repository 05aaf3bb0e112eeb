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

/// `Duration::from_millis` and its kin would link in a 64-bit division.
fn split<const PER_SECOND: u32>(units: u32) -> Duration {
    let nanos = units % PER_SECOND * (1_000_000_000 / PER_SECOND);
    Duration::new((units / PER_SECOND).into(), nanos)
}
