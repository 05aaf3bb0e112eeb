//! A wheel of wakers behind a lock, and how those that are due are woken.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;

use tickwheel_core::{Key, Wheel};

use super::stats::Tally;
use crate::sync::{AtomicU64, Mutex, Relaxed, per_thread};
use crate::time::NEVER;

/// The most entries that are touched in one hold of the lock.
const BATCH: usize = 64;

/// No waker is woken, cloned or dropped under this lock.
pub(super) struct WakerWheel(pub Mutex<Wheel<Waker>>);

/// An entry that is due. Its waker is still in the wheel, where it can be cancelled.
#[derive(Clone, Copy)]
pub(super) struct DueEntry {
    when: u64,
    key: Key,
}

impl WakerWheel {
    pub fn new() -> WakerWheel {
        WakerWheel(Mutex::new(Wheel::new()))
    }

    /// Wakes what is due by `now`: earliest first, and equal deadlines in the order they were armed.
    ///
    /// It keeps `next_wake` up to date. `found` is scratch space, and is left empty.
    pub fn fire(&self, now: u64, next_wake: &AtomicU64, tally: &Tally, found: &mut Vec<DueEntry>) {
        loop {
            let held_back = found.len();
            found.reserve(BATCH);
            if self.find_due(now, next_wake, found) {
                self.wake(now, tally, found);
                return found.clear();
            }
            // The wheel gives equal deadlines in no order, so the last ones found wait for the rest.
            let settled = (held_back.max(1)..found.len())
                .rfind(|&index| found[index - 1].when != found[index].when)
                .unwrap_or(0);
            self.wake(now, tally, &mut found[..settled]);
            found.drain(..settled);
        }
    }

    /// Adds a batch to `found`, and says whether that was all.
    fn find_due(&self, now: u64, next_wake: &AtomicU64, found: &mut Vec<DueEntry>) -> bool {
        let mut wheel = self.0.lock();
        let mut budget = BATCH;
        let mut when = found.last().map_or(0, |last| last.when);
        let is_complete = loop {
            // The wheel doesn't return deadlines. Stepping it from one wake to the next reveals them.
            when = when.max(wheel.next_wake().map_or(now, |next| next.min(now)));
            match wheel.disarm_expired_within(when, &mut budget) {
                Ok(Some(key)) => found.push(DueEntry { when, key }),
                Ok(None) if when < now => {}
                Ok(None) => break true,
                Err(_) => break false,
            }
        };
        next_wake.store(wheel.next_wake().unwrap_or(NEVER), Relaxed);
        is_complete
    }

    fn wake(&self, now: u64, tally: &Tally, found: &mut [DueEntry]) {
        let Some(&first) = found.first() else {
            return;
        };
        found.sort_unstable_by_key(|entry| (entry.when, entry.key.inserts_since(first.key)));
        let mut wakers = [const { None }; BATCH];
        for batch in found.chunks(BATCH) {
            let mut wheel = self.0.lock();
            for (waker, entry) in wakers.iter_mut().zip(batch) {
                *waker = wheel.remove(entry.key);
            }
            drop(wheel);
            let wakers = &mut wakers[..batch.len()];
            tally.note_wakes(wakers.iter().flatten().count(), now - first.when);
            wake_all(wakers.iter_mut().filter_map(Option::take));
        }
    }

    /// Empties the wheel, and wakes all that waited.
    pub fn evict(&self, next_wake: &AtomicU64) {
        let mut wheel = self.0.lock();
        let wakers = wheel.take_all();
        next_wake.store(NEVER, Relaxed);
        drop(wheel);
        wake_all(wakers);
    }
}

/// One waker's panic must not cost the others their wake-up. The panic hook has reported it.
pub(crate) fn wake_all(wakers: impl IntoIterator<Item = Waker>) {
    for waker in wakers {
        let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
    }
}

/// For a waker that arms itself again. An alarm that keeps failing wakes it at each try, from inside
/// that try, so the tries stop before the stack overflows.
pub(crate) fn unless_runaway(arm_again: impl FnOnce()) {
    const DEEPEST: u8 = 8;
    per_thread!(static DEPTH: Cell<u8> = Cell::new(0));

    let depth = DEPTH.with(|depth| depth.replace(depth.get() + 1));
    if depth < DEEPEST {
        let _ = catch_unwind(AssertUnwindSafe(arm_again));
    }
    DEPTH.with(|current| current.set(depth));
}
