//! Mock hardware: a counter, and an interrupt that comes only when the counter reaches its compare
//! register from below.

use std::future::pending;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Poll;
use std::time::Duration;

use tickwheel_embedded::{Alarm, Deadline, Timeout, Timer};

use crate::task::Task;

#[derive(Default)]
pub struct Hardware {
    pub now: u64,
    pub compare: Option<u64>,
    pub interrupt_pending: bool,
    pub interrupts: u32,
    /// The ticks that pass while the alarm is being set.
    pub set_takes: u64,
    /// How far ahead the compare register reaches, if that is limited.
    pub range: Option<u64>,
}

impl Hardware {
    pub fn count_to(&mut self, now: u64) {
        self.interrupt_pending |= self.compare.is_some_and(|at| self.now < at && at <= now);
        self.now = now;
    }
}

#[derive(Clone, Default)]
pub struct MockAlarm<const HZ: u64 = 1_000>(Arc<Mutex<Hardware>>);

impl<const HZ: u64> Alarm for MockAlarm<HZ> {
    const TICK_HZ: u64 = HZ;

    fn now(&self) -> u64 {
        self.0.lock().unwrap().now
    }

    fn set(&self, at: Option<u64>) {
        let mut hardware = self.0.lock().unwrap();
        hardware.compare = None;
        hardware.now += hardware.set_takes;
        let furthest = hardware.range.map_or(u64::MAX, |far| hardware.now + far);
        hardware.compare = at.map(|at| at.min(furthest));
    }
}

/// A timer whose tick is a millisecond.
#[derive(Clone)]
pub struct Board<const N: usize = 8> {
    pub timer: &'static Timer<MockAlarm, N>,
    alarm: MockAlarm,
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
        let alarm = MockAlarm::default();
        let timer = Box::leak(Box::new(Timer::new(alarm.clone())));
        Self { timer, alarm }
    }

    pub fn hardware(&self) -> MutexGuard<'_, Hardware> {
        self.alarm.0.lock().unwrap()
    }

    /// Moves the clock, and takes the interrupt if that raised it.
    pub fn go_to(&self, now: u64) {
        self.hardware().count_to(now);
        if std::mem::take(&mut self.hardware().interrupt_pending) {
            self.hardware().interrupts += 1;
            self.timer.on_alarm();
        }
    }

    #[track_caller]
    pub fn wait_for_interrupt(&self) {
        let (now, compare) = (self.timer.now(), self.hardware().compare);
        let at = compare.filter(|&at| at > now);
        self.go_to(at.expect("no interrupt is coming"));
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
        self.finish(&mut Task::new(future))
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
