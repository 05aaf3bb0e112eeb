//! The live deadlines. Each slot holds a sleep or a block, and gets a new one when that ends.

use std::future::{Pending, pending};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use fastrand::Rng;
use futures::FutureExt;
use parking_lot::Mutex;
use tickwheel::{Deadline, Instant, Sleep, Timeout, Timer};

use crate::tally::{Tally, Witness, now};

/// A deadline this overdue is not moved or cancelled, which would hide that it was lost.
const HANDS_OFF: Duration = Duration::from_millis(20);

/// `future` is locked before `record`. A block is moved under `record` alone, so that the move
/// races with its expiry.
#[derive(Default)]
struct Slot {
    future: Mutex<Option<(Waiting, Arc<Witness>)>>,
    record: Mutex<Record>,
}

enum Waiting {
    Sleep(Sleep),
    Block(Timeout<Pending<()>>),
}

#[derive(Default)]
struct Record {
    /// The last deadline that was accepted.
    when: Option<Instant>,
    /// The same, or the time at which it was set if that is later.
    due: Option<Instant>,
    block: Option<(Deadline, Arc<Witness>)>,
}

impl Record {
    fn set(&mut self, when: Option<Instant>) {
        self.when = when;
        self.due = when.map(|when| when.max(now()));
    }

    fn is_overdue(&self) -> bool {
        self.due.is_some_and(|due| due + HANDS_OFF < now())
    }
}

pub struct Slots {
    slots: Box<[Slot]>,
    timer: Timer,
    longest_limit: Duration,
    grace: Duration,
    is_draining: AtomicBool,
    tally: Arc<Tally>,
}

impl Slots {
    pub fn new(
        count: usize,
        timer: Timer,
        longest_limit: Duration,
        grace: Duration,
        tally: Arc<Tally>,
    ) -> Slots {
        Slots {
            slots: (0..count).map(|_| Slot::default()).collect(),
            timer,
            longest_limit,
            grace,
            is_draining: AtomicBool::new(false),
            tally,
        }
    }

    /// Some are past, and many are near enough to race with the driver.
    fn random_deadline(&self, rng: &mut Rng) -> Instant {
        let limit = self.longest_limit.mul_f64(rng.f64());
        match rng.u8(..32) {
            0 => now() - limit,
            1..8 => now() + limit / (1 << rng.u8(..24)),
            _ => now() + limit,
        }
    }

    /// Cancels what the slot holds, and arms a new deadline.
    pub fn replace(&self, index: usize, rng: &mut Rng) {
        let slot = &self.slots[index];
        let mut future = slot.future.lock();
        if !slot.record.lock().is_overdue() {
            *future = Some(self.start(index, rng));
            drop(future);
            self.poll(index, rng);
        }
    }

    fn start(&self, index: usize, rng: &mut Rng) -> (Waiting, Arc<Witness>) {
        let when = self.random_deadline(rng);
        let witness = Witness::new(index, when, self.tally.clone());
        let mut record = self.slots[index].record.lock();
        record.set(Some(when));
        record.block = None;
        if rng.bool() {
            // Only a relative limit takes the path that skips a clock read. It ends after `when`.
            let sleep = self.timer.sleep(when - now());
            record.set(sleep.when());
            return (Waiting::Sleep(sleep), witness);
        }
        let block = self.timer.timeout_at(when, pending());
        record.block = Some((block.deadline(), witness.clone()));
        (Waiting::Block(block), witness)
    }

    /// Moves the slot's deadline earlier or later, or removes it, and doesn't poll.
    pub fn reschedule(&self, index: usize, rng: &mut Rng) {
        let slot = &self.slots[index];
        let when = (rng.u8(..64) > 0).then(|| self.random_deadline(rng));
        let mut record = slot.record.lock();
        if record.is_overdue() {
            return;
        }
        if let Some((deadline, witness)) = &record.block {
            witness.will_move_to(when);
            if deadline.reschedule(when).is_ok() {
                record.set(when);
            }
            return;
        }
        drop(record);
        if let Some((Waiting::Sleep(sleep), witness)) = &mut *slot.future.lock() {
            witness.will_move_to(when);
            sleep.reschedule(when);
            slot.record.lock().set(when);
        }
    }

    /// Polls the slot, and fills it again for as long as what it holds has expired.
    pub fn poll(&self, index: usize, rng: &mut Rng) {
        let slot = &self.slots[index];
        let mut future = slot.future.lock();
        while let Some((waiting, witness)) = &mut *future {
            let waker = Waker::from(witness.clone());
            let cx = &mut Context::from_waker(&waker);
            let poll = match waiting {
                Waiting::Sleep(sleep) => sleep.poll_unpin(cx).map(|()| sleep.when()),
                Waiting::Block(block) => block.poll_unpin(cx).map(|end| Some(end.err()?.when())),
            };
            let Poll::Ready(expired) = poll else {
                return witness.waited();
            };
            self.judge(expired, now(), std::mem::take(&mut *slot.record.lock()));
            *future = (!self.is_draining.load(SeqCst)).then(|| self.start(index, rng));
        }
    }

    fn judge(&self, expired: Option<Instant>, seen_at: Instant, record: Record) {
        // It is also early if it expired on a deadline that a successful move had replaced.
        let on_time = expired == record.when && expired.is_some_and(|when| when <= seen_at);
        let Some(due) = record.due.filter(|_| on_time) else {
            self.tally.early.fetch_add(1, SeqCst);
            return;
        };
        let lateness = seen_at - due;
        if lateness > self.grace {
            self.tally.lost.fetch_add(1, SeqCst);
        }
        *self.tally.lateness.lock() += lateness.as_micros() as u64;
    }

    /// Arms nothing more, waits for every deadline, and counts those that never came.
    pub fn drain(&self) {
        self.is_draining.store(true, SeqCst);
        for slot in &self.slots {
            // A poll that began before the draining may still be filling the slot.
            let due = || {
                slot.future
                    .lock()
                    .as_ref()
                    .and_then(|_| slot.record.lock().due)
            };
            while due().is_some_and(|due| now() <= due + self.grace) {
                std::thread::sleep(Duration::from_millis(10));
            }
            if due().is_some() {
                self.tally.lost.fetch_add(1, SeqCst);
            }
            *slot.future.lock() = None;
            *slot.record.lock() = Record::default();
        }
    }
}
