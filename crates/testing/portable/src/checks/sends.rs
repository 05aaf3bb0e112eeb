use core::future::pending;
use core::time::Duration;

use tickwheel_traits::{Elapsed, Sleep, Timer};

use super::{Checks, ms};
use crate::{Link, Sender, retry};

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

    pub async fn a_sender_does_not_transmit_at_its_limit(&self) {
        let mut link = LossyLink::new(&self.timer, u32::MAX);
        let mut sender = Sender::new(self.timer.clone(), ms(20));
        assert_eq!(sender.send(&mut link, b"ping", ms(20)).await, Err(Elapsed));
        assert_eq!(link.transmitted, 1);
    }

    pub async fn a_retry_starts_no_try_once_its_total_has_passed(&self) {
        for (each, most_tries) in [(30, 1), (20, 2), (10, 3)] {
            let (start, mut tries) = (self.timer.now(), 0);
            let unanswered = || {
                tries += 1;
                pending::<()>()
            };
            let outcome = retry(self.timer.clone(), ms(each), ms(30), unanswered).await;
            assert_eq!(outcome, Err(Elapsed));
            self.assert_took(start, 30);
            // A stall can only make the tries fewer.
            assert!((1..=most_tries).contains(&tries), "{tries} tries");
        }
    }

    pub async fn a_retry_ends_with_the_first_try_that_finishes(&self) {
        let (start, mut tries) = (self.timer.now(), 0);
        let third_is_answered = || {
            tries += 1;
            let is_answered = tries == 3;
            async move {
                if !is_answered {
                    pending::<()>().await;
                }
            }
        };
        let outcome = retry(self.timer.clone(), ms(10), Duration::MAX, third_is_answered).await;
        assert_eq!((outcome, tries), (Ok(()), 3));
        self.assert_took(start, 20);
    }
}
