//! A timer on a [`ManualAlarm`], and shorthand for what tests do with it.

use std::future::pending;
use std::task::Poll;
use std::time::Duration;

use tickwheel_embedded::{Deadline, ManualAlarm, Timeout, Timer};

use crate::task::Task;

/// A timer whose tick is a millisecond.
#[derive(Clone)]
pub struct Board<const N: usize = 8> {
    pub timer: &'static Timer<ManualAlarm<1_000>, N>,
}

pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

pub fn board() -> Board {
    Board::new()
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn forever() -> impl Future<Output = ()> {
    pending()
}

impl<const N: usize> Board<N> {
    pub fn new() -> Self {
        let timer = leak(Timer::new(ManualAlarm::new()));
        Self { timer }
    }

    pub fn alarm(&self) -> &ManualAlarm<1_000> {
        self.timer.alarm()
    }

    pub fn go_to(&self, now: u64) {
        self.timer.advance_to(now);
    }

    #[track_caller]
    pub fn wait_for_interrupt(&self) {
        self.go_to(self.alarm().when().expect("no interrupt is coming"));
    }

    /// Runs a task to its end, and returns the tick of that too.
    #[track_caller]
    pub fn finish<F: Future>(&self, task: &mut Task<F>) -> (F::Output, u64) {
        loop {
            if let Poll::Ready(output) = task.run() {
                return (output, self.timer.now());
            }
            if !task.is_woken() {
                self.wait_for_interrupt();
            }
        }
    }

    #[track_caller]
    pub fn block_on<F: Future>(&self, future: F) -> (F::Output, u64) {
        (self.timer.block_on(future), self.timer.now())
    }

    /// A block around `body`, and its handle.
    pub fn watched<F: Future>(&self, when: u64, body: F) -> (Timeout<F>, Deadline) {
        let mut handle = None;
        let block = self.timer.scope_at(when, |deadline| {
            handle = Some(deadline);
            body
        });
        (block.unwrap(), handle.unwrap())
    }

    /// Takes exactly `ticks`, which a relative sleep doesn't.
    pub fn work(&self, ticks: u64) -> impl Future<Output = ()> + use<N> {
        self.timer.sleep_until(self.timer.now() + ticks)
    }
}
