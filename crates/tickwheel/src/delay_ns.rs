use std::time::Duration;

use embedded_hal_async::delay::DelayNs;

use crate::Timer;

/// Pass a `Timer` to a device driver that wants a delay. Each delay is one [`Timer::sleep`]. Needs
/// the feature `embedded-hal-async`.
impl DelayNs for Timer {
    async fn delay_ns(&mut self, ns: u32) {
        self.sleep(Duration::from_nanos(ns.into())).await;
    }

    async fn delay_us(&mut self, us: u32) {
        self.sleep(Duration::from_micros(us.into())).await;
    }

    async fn delay_ms(&mut self, ms: u32) {
        self.sleep(Duration::from_millis(ms.into())).await;
    }
}
