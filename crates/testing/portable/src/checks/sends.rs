use core::time::Duration;

use tickwheel_traits::{Elapsed, Sleep, Timer};

use super::{Checks, ms};
use crate::{Link, Sender};

const ROUND_TRIP: Duration = ms(5);

/// Loses some packets, and then acknowledges one.
struct LossyLink<T: Timer> {
    to_lose: u32,
    transmitted: u32,
    acknowledgement: T::Sleep,
}

impl<T: Timer> LossyLink<T> {
    fn new(timer: &T, to_lose: u32) -> Self {
        Self {
            to_lose,
            transmitted: 0,
            acknowledgement: timer.sleep(Duration::MAX),
        }
    }
}

impl<T: Timer> Link for LossyLink<T> {
    fn transmit(&mut self, packet: &[u8]) {
        assert_eq!(packet, b"ping");
        if self.transmitted == self.to_lose {
            self.acknowledgement.reschedule_in(ROUND_TRIP);
        }
        self.transmitted += 1;
    }

    async fn acknowledged(&mut self) {
        (&mut self.acknowledgement).await;
    }
}

impl<T: Timer> Checks<T> {
    pub async fn a_sender_backs_off_until_it_is_acknowledged(&self) {
        let mut sender = Sender::new(self.timer.clone(), ms(80));
        // The second packet shows that the waits start afresh.
        for (lost, waited) in [(2, 80 + 160), (1, 80)] {
            let (start, mut link) = (self.timer.now(), LossyLink::new(&self.timer, lost));
            let round_trip = sender.send(&mut link, b"ping", Duration::MAX).await;
            self.assert_about(round_trip.unwrap(), ROUND_TRIP);
            self.assert_took(start, waited + 5);
            assert_eq!(link.transmitted, lost + 1);
        }
    }

    pub async fn a_sender_gives_up_at_its_limit(&self) {
        let (start, mut link) = (self.timer.now(), LossyLink::new(&self.timer, u32::MAX));
        let mut sender = Sender::new(self.timer.clone(), ms(10));
        assert_eq!(sender.send(&mut link, b"ping", ms(50)).await, Err(Elapsed));
        self.assert_took(start, 50);
    }
}
