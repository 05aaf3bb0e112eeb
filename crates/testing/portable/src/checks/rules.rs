//! What the traits promise, beyond what the download and the sender rely on.

use core::future::{pending, poll_fn};
use core::mem::take;
use core::pin::{Pin, pin};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::task::Poll;
use core::time::Duration;

use tickwheel_traits::{Deadline, Elapsed, Sleep, Timer};

use super::{Checks, ms};

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl<T: Timer> Checks<T> {
    pub async fn a_limit_starts_at_the_call(&self) {
        let start = self.timer.now();
        let sleep = self.timer.sleep(ms(20));
        let timeout = self.timer.timeout(ms(20), pending::<()>());
        let scope = self.timer.scope(ms(20), |_| pending::<()>()).unwrap();
        self.timer.sleep(ms(20)).await;
        sleep.await;
        assert_eq!((timeout.await, scope.await), (Err(Elapsed), Err(Elapsed)));
        self.assert_took(start, 20);
    }

    pub async fn a_waiting_sleep_moves_both_ways(&self) {
        for first_limit in [Duration::MAX, ms(5)] {
            let (start, mut sleep) = (self.timer.now(), self.timer.sleep(first_limit));
            let mut first_poll = true;
            poll_fn(|cx| {
                let poll = Pin::new(&mut sleep).poll(cx);
                if !take(&mut first_poll) {
                    return poll;
                }
                sleep.reschedule_in(ms(20));
                // After a stall the first poll may have been ready, and then another is owed.
                if poll.is_ready() {
                    return Pin::new(&mut sleep).poll(cx);
                }
                poll
            })
            .await;
            self.assert_took(start, 20);
            sleep.await;
            self.assert_took(start, 20);
        }
    }

    pub async fn a_deadline_moves_earlier_from_never(&self) {
        let start = self.timer.now();
        let block = self.timer.scope(Duration::MAX, async |deadline| {
            self.timer.sleep(ms(10)).await;
            deadline.reschedule_in(ms(10));
            pending::<()>().await;
        });
        assert_eq!(block.unwrap().await, Err(Elapsed));
        self.assert_took(start, 20);
    }

    pub async fn a_ready_body_wins_and_a_pending_one_is_dropped(&self) {
        assert_eq!(self.timer.timeout(Duration::ZERO, async { 7 }).await, Ok(7));

        let dropped = AtomicBool::new(false);
        let mut block = pin!(self.timer.timeout(Duration::ZERO, async {
            let _guard = SetOnDrop(&dropped);
            pending::<()>().await;
        }));
        assert_eq!(block.as_mut().await, Err(Elapsed));
        assert!(dropped.load(Relaxed));
    }

    pub async fn a_sleep_until_a_time_ends_then(&self) {
        let start = self.timer.now();
        let mut endless = self.timer.sleep_until(Duration::MAX);
        self.timer.sleep_until(start + ms(10)).await;
        self.timer.sleep_until(start).await;
        self.assert_took(start, 10);
        let poll = poll_fn(|cx| Poll::Ready(Pin::new(&mut endless).poll(cx))).await;
        assert!(poll.is_pending());
    }

    pub async fn a_timeout_at_a_time_expires_then(&self) {
        let start = self.timer.now();
        for when in [start + ms(10), start] {
            let outcome = self.timer.timeout_at(when, pending::<()>()).await;
            assert_eq!(outcome, Err(Elapsed));
            self.assert_took(start, 10);
        }
        assert_eq!(self.timer.timeout_at(start, async { 7 }).await, Ok(7));
        let endless = self
            .timer
            .timeout_at(Duration::MAX, self.timer.sleep(ms(1)));
        assert_eq!(endless.await, Ok(()));
    }

    async fn sleeps_that_are_due(&self, count: u32) {
        for _ in 0..count {
            self.timer.sleep(Duration::ZERO).await;
        }
    }

    pub async fn sleeps_that_are_always_ready_yield_and_can_be_timed_out(&self) {
        let mut sleeps = pin!(self.sleeps_that_are_due(129));
        let poll = poll_fn(|cx| Poll::Ready(sleeps.as_mut().poll(cx))).await;
        assert!(poll.is_pending());
        sleeps.await;

        let endless = self.sleeps_that_are_due(u32::MAX);
        assert_eq!(self.timer.timeout(ms(0), endless).await, Err(Elapsed));
    }

    pub async fn a_handle_that_outlives_its_block_does_nothing(&self) {
        let block = self.timer.scope(Duration::MAX, async |deadline| deadline);
        let stale = block.unwrap().await.unwrap();
        let next = self.timer.scope(Duration::MAX, async |_| {
            stale.reschedule_in(Duration::ZERO);
            self.timer.sleep(ms(5)).await;
        });
        assert_eq!(next.unwrap().await, Ok(()));
    }
}
