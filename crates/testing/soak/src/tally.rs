//! What went wrong, and the waker that watches for it.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::task::Wake;

use hdrhistogram::Histogram;
use parking_lot::Mutex;
use smol::channel::Sender;
use tickwheel::Instant;

/// The judge's clock, which doesn't go through the timer under test.
pub fn now() -> Instant {
    std::time::Instant::now().into()
}

pub struct Tally {
    pub early: AtomicU64,
    pub lost: AtomicU64,
    pub doubled: AtomicU64,
    /// In microseconds, for each deadline that expired.
    pub lateness: Mutex<Histogram<u64>>,
    /// The slots that are to be polled.
    pub woken: Sender<usize>,
}

impl Tally {
    pub fn new(woken: Sender<usize>) -> Tally {
        Tally {
            early: AtomicU64::new(0),
            lost: AtomicU64::new(0),
            doubled: AtomicU64::new(0),
            lateness: Mutex::new(Histogram::new(2).expect("two digits are within range")),
            woken,
        }
    }
}

/// The waker of one deadline, from when it is armed until it expires or is cancelled.
pub struct Witness {
    slot: usize,
    /// A later move may leave a wake at the old time, so only one before all of them is early.
    earliest_deadline: AtomicU64,
    /// Each poll that waits is owed one wake from a wheel at most.
    waits: AtomicU32,
    wakes: AtomicU32,
    tally: Arc<Tally>,
}

impl Witness {
    pub fn new(slot: usize, when: Instant, tally: Arc<Tally>) -> Arc<Witness> {
        Arc::new(Witness {
            slot,
            earliest_deadline: AtomicU64::new(when.as_nanos()),
            waits: AtomicU32::new(0),
            wakes: AtomicU32::new(0),
            tally,
        })
    }

    pub fn will_move_to(&self, when: Option<Instant>) {
        let nanos = when.map_or(u64::MAX, Instant::as_nanos);
        self.earliest_deadline.fetch_min(nanos, SeqCst);
    }

    pub fn waited(&self) {
        self.waits.fetch_add(1, SeqCst);
    }
}

impl Wake for Witness {
    fn wake(self: Arc<Self>) {
        self.wakes.fetch_add(1, SeqCst);
        self.wake_by_ref();
    }

    /// A wheel gives up its waker when it wakes it. This is a future that is due and yields, perhaps
    /// while it is still armed, so it isn't counted.
    fn wake_by_ref(self: &Arc<Self>) {
        if now().as_nanos() < self.earliest_deadline.load(SeqCst) {
            self.tally.early.fetch_add(1, SeqCst);
        }
        // The channel is closed only once the soak is over.
        let _ = self.tally.woken.try_send(self.slot);
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        if self.wakes.get_mut() > self.waits.get_mut() {
            self.tally.doubled.fetch_add(1, SeqCst);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_wake_for_one_wait_is_doubled() {
        for (wakes, doubled) in [(1, 0), (2, 1)] {
            let tally = Arc::new(Tally::new(smol::channel::unbounded().0));
            let witness = Witness::new(0, now(), tally.clone());
            witness.waited();
            (0..wakes).for_each(|_| witness.clone().wake());
            drop(witness);
            assert_eq!(tally.doubled.load(SeqCst), doubled);
        }
    }
}
