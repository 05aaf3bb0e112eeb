use core::pin::pin;
use core::time::Duration;

use futures_util::future::{Either, select};
use tickwheel_traits::{Elapsed, Sleep, Timer};

/// A link that may lose packets.
pub trait Link {
    /// Sends a packet, or loses it.
    fn transmit(&mut self, packet: &[u8]);

    /// Waits until the peer acknowledges a packet. It may be cancelled and called again.
    fn acknowledged(&mut self) -> impl Future<Output = ()>;
}

/// Sends one packet at a time, again and again until it is acknowledged.
#[derive(Debug)]
pub struct Sender<T: Timer> {
    timer: T,
    first_wait: Duration,
    retransmission: T::Sleep,
}

impl<T: Timer> Sender<T> {
    /// It waits `first_wait` for an acknowledgement, and twice as long after each retransmission.
    pub fn new(timer: T, first_wait: Duration) -> Self {
        Self {
            retransmission: timer.sleep(Duration::MAX),
            timer,
            first_wait,
        }
    }

    /// Returns the time from the last transmission to the acknowledgement, or gives up at `limit`.
    pub async fn send(
        &mut self,
        link: &mut impl Link,
        packet: &[u8],
        limit: Duration,
    ) -> Result<Duration, Elapsed> {
        let end = self.timer.now().saturating_add(limit);
        let mut wait = self.first_wait;
        loop {
            let sent = self.timer.now();
            link.transmit(packet);
            self.retransmission.reschedule_in(wait);
            let acknowledged = pin!(link.acknowledged());
            let first = select(acknowledged, &mut self.retransmission);
            match self.timer.timeout_at(end, first).await? {
                Either::Left(_) => return Ok(self.timer.now() - sent),
                // A ready body wins, so the sleep can end here even though the limit has passed.
                Either::Right(_) if self.timer.now() >= end => return Err(Elapsed),
                Either::Right(_) => wait = wait.saturating_mul(2),
            }
        }
    }
}
