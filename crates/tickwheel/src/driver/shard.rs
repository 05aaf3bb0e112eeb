//! One of an engine's wheels. Threads arm on different ones, so that they seldom share a lock.

use std::ops::Deref;
use std::sync::Arc;
use std::task::Waker;

use tickwheel_core::{Key, Wheel};

use super::{Engine, wake_all};
use crate::sync::{Mutex, Relaxed, thread_number};
use crate::time::NEVER;

/// The most entries that a turn touches before it lets go of a wheel's lock.
const BATCH: usize = 64;

/// It is aligned so that two threads share no cache line, for a lock or for a reference count.
#[repr(align(128))]
pub(super) struct Shard {
    pub engine: Arc<Engine>,
    index: usize,
    /// No waker is woken, cloned or dropped under this lock.
    wheel: Mutex<Wheel<Waker>>,
}

/// An entry that a turn has found due. Its waker is still in the wheel, where it can be cancelled.
#[derive(Clone, Copy)]
pub(super) struct Found {
    when: u64,
    key: Key,
}

impl Found {
    /// Negative if it was inserted before `other`. A key's high half counts its wheel's inserts.
    fn inserts_since(&self, other: &Found) -> i32 {
        let count = |found: &Found| (found.key.to_bits() >> 32) as u32;
        count(self).wrapping_sub(count(other)) as i32
    }
}

impl Shard {
    pub fn new(engine: Arc<Engine>, index: usize) -> Shard {
        let wheel = Mutex::new(Wheel::new());
        Shard {
            engine,
            index,
            wheel,
        }
    }

    #[inline]
    fn index_for_this_thread(&self) -> usize {
        thread_number() & (self.engine.due.len() - 1)
    }

    #[inline]
    pub fn is_for_this_thread(&self) -> bool {
        self.index == self.index_for_this_thread()
    }

    /// The calling thread's shard, if that is another one and still exists.
    #[inline]
    pub fn other_for_this_thread(&self) -> Option<Arc<Shard>> {
        let index = self.index_for_this_thread();
        if index == self.index {
            return None;
        }
        self.engine.shard(index)
    }

    /// Changes the wheel under its lock. `change` returns the tick that it armed, or `NEVER`.
    ///
    /// If that tick is returned in turn it is the wheel's earliest, and the caller must
    /// [ask for a turn](Engine::request_turn).
    #[inline]
    pub fn arm(&self, change: impl FnOnce(&mut Wheel<Waker>) -> u64) -> Option<u64> {
        let mut wheel = self.wheel.lock();
        let armed = change(&mut wheel);
        let due = &self.engine.due[self.index];
        if armed >= NEVER || armed >= due.load(Relaxed) {
            return None;
        }
        due.store(armed, Relaxed);
        Some(armed)
    }

    /// Takes a waker out. `key` is called under the lock.
    #[inline]
    pub fn remove(&self, key: impl FnOnce() -> Option<Key>) -> Option<Waker> {
        let mut wheel = self.wheel.lock();
        let waker = wheel.remove(key()?);
        if self.engine.alarm.wants_disarming() {
            self.report_if_unarmed(wheel);
        }
        waker
    }

    #[cold]
    fn report_if_unarmed(&self, wheel: impl Deref<Target = Wheel<Waker>>) {
        if wheel.next_wake().is_none() {
            self.engine.due[self.index].store(NEVER, Relaxed);
            drop(wheel);
            self.engine.drop_plan_if_unarmed();
        }
    }

    pub fn len(&self) -> usize {
        self.wheel.lock().len()
    }

    /// Wakes what is due by `now`: earliest first, and equal deadlines in the order they were armed.
    /// Lateness is counted to `reading`. `found` is room to work in, and is left empty.
    pub fn fire(&self, now: u64, reading: u64, found: &mut Vec<Found>) {
        loop {
            let held_back = found.len();
            found.reserve(BATCH);
            let is_complete = self.find_due(now, found);
            // The wheel gives equal deadlines in no order, so the last ones found wait for the rest.
            let last_ties = (held_back.max(1)..found.len())
                .rfind(|&index| found[index - 1].when != found[index].when);
            let settled = match is_complete {
                true => found.len(),
                false => last_ties.unwrap_or(0),
            };
            self.wake(reading, &mut found[..settled]);
            found.drain(..settled);
            if is_complete {
                return;
            }
        }
    }

    /// Adds a batch to `found`, and says whether that was all.
    fn find_due(&self, now: u64, found: &mut Vec<Found>) -> bool {
        let mut wheel = self.wheel.lock();
        let mut budget = BATCH;
        let mut when = found.last().map_or(0, |last| last.when);
        let is_complete = loop {
            // Going from one wake to the next tells each entry's deadline.
            when = when.max(wheel.next_wake().map_or(now, |next| next.min(now)));
            match wheel.disarm_expired_within(when, &mut budget) {
                Ok(Some(key)) => found.push(Found { when, key }),
                Ok(None) if when < now => {}
                Ok(None) => break true,
                Err(_) => break false,
            }
        };
        let next = wheel.next_wake().unwrap_or(NEVER);
        self.engine.due[self.index].store(next, Relaxed);
        is_complete
    }

    fn wake(&self, reading: u64, found: &mut [Found]) {
        let Some(&first) = found.first() else {
            return;
        };
        found.sort_unstable_by_key(|entry| (entry.when, entry.inserts_since(&first)));
        let mut wakers = [const { None }; BATCH];
        for batch in found.chunks(BATCH) {
            let mut wheel = self.wheel.lock();
            for (waker, entry) in wakers.iter_mut().zip(batch) {
                *waker = wheel.remove(entry.key);
            }
            drop(wheel);
            let wakers = &mut wakers[..batch.len()];
            let count = wakers.iter().flatten().count();
            self.engine.tally.note_wakes(count, reading - first.when);
            wake_all(wakers.iter_mut().filter_map(Option::take));
        }
    }

    /// Empties the wheel, and wakes all that waited.
    pub fn evict(&self) {
        let mut wheel = self.wheel.lock();
        let wakers = wheel.take_all();
        self.engine.due[self.index].store(NEVER, Relaxed);
        drop(wheel);
        wake_all(wakers);
    }
}
