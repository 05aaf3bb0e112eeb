//! Putting a queue's values in exact order.
//!
//! A wheel gives equal deadlines, and those that were overdue when set, in no particular order. So the
//! earliest entries are disarmed in the wheel and listed in a heap, which sorts them by deadline and
//! then by when that was set. An entry that is then moved or removed leaves a stale rank in the heap,
//! which is skipped.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::iter;

use tickwheel_core::{Key, Wheel};

/// The heap may always keep room for this many ranks, so that a small queue stops allocating.
const SPARE_RANKS: usize = 4_096;

/// The heap may keep room for this many ranks for each value. A steady load needs up to six: one that
/// is current and two that are stale, in a vector that grows by doubling.
const RANKS_FOR_EACH: usize = 8;

pub(super) struct Entry<T> {
    pub when: u64,
    /// Counts the deadlines that the queue has been given.
    pub number: u64,
    pub value: T,
}

/// An entry's place in the order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub when: u64,
    pub number: u64,
    key_bits: u64,
}

impl Rank {
    fn of<T>(key: Key, wheel: &Wheel<Entry<T>>) -> Option<Rank> {
        wheel.get(key).map(|entry| Rank {
            when: entry.when,
            number: entry.number,
            key_bits: key.to_bits(),
        })
    }

    /// `None` if the entry has been moved, or has left.
    fn key<T>(&self, wheel: &Wheel<Entry<T>>) -> Option<Key> {
        let is_current = |key: &Key| wheel.get(*key).is_some_and(|it| it.number == self.number);
        Key::from_bits(self.key_bits).filter(is_current)
    }
}

/// The ranks of the earliest entries of one wheel, which every method is given.
#[derive(Default)]
pub(super) struct Front(BinaryHeap<Reverse<Rank>>);

impl Front {
    /// Brings the earliest entry of all to the top, unless its deadline is after the tick `limit`.
    pub fn first_by<T>(&mut self, wheel: &mut Wheel<Entry<T>>, limit: u64) -> Option<(Key, Rank)> {
        loop {
            let first = self.first(wheel).filter(|(_, rank)| rank.when <= limit);
            let limit = first.map_or(limit, |(_, rank)| rank.when);
            // The wheel may still hold an earlier or an equal deadline.
            let Some(next) = wheel.next_wake().filter(|&next| next <= limit) else {
                return first;
            };
            self.take_due(wheel, next);
        }
    }

    /// A tick no later than any deadline in the heap.
    pub fn next_wake(&self) -> Option<u64> {
        self.0.peek().map(|Reverse(rank)| rank.when)
    }

    /// Removes the rank that [`first_by`](Self::first_by) has just returned.
    pub fn pop(&mut self) {
        self.0.pop();
    }

    /// Gives memory back if the wheel has few entries left. Call it after each removal.
    #[inline]
    pub fn trim<T>(&mut self, wheel: &Wheel<Entry<T>>) {
        let capacity = self.0.capacity();
        if capacity > SPARE_RANKS && capacity / RANKS_FOR_EACH > wheel.len() {
            self.shrink(wheel);
        }
    }

    pub fn shrink_to_fit<T>(&mut self, wheel: &Wheel<Entry<T>>) {
        self.drop_stale(wheel);
        self.0.shrink_to_fit();
    }

    #[cold]
    fn shrink<T>(&mut self, wheel: &Wheel<Entry<T>>) {
        self.limit_stale(wheel);
        self.0.shrink_to(2 * wheel.len());
    }

    fn first<T>(&mut self, wheel: &Wheel<Entry<T>>) -> Option<(Key, Rank)> {
        loop {
            let Reverse(rank) = *self.0.peek()?;
            if let Some(key) = rank.key(wheel) {
                return Some((key, rank));
            }
            self.0.pop();
        }
    }

    /// Adds every entry that is due by the tick `now`.
    fn take_due<T>(&mut self, wheel: &mut Wheel<Entry<T>>, now: u64) {
        self.limit_stale(wheel);
        let mut unbounded = usize::MAX;
        // `extend` orders a large batch in linear time. To push one at a time would cost a climb to
        // the top of the heap for each, as the wheel tends to give the newest first.
        self.0.extend(iter::from_fn(|| {
            let key = wheel.disarm_expired_within(now, &mut unbounded).ok()??;
            Rank::of(key, wheel).map(Reverse)
        }));
    }

    fn limit_stale<T>(&mut self, wheel: &Wheel<Entry<T>>) {
        if self.0.len() > 2 * wheel.len() {
            self.drop_stale(wheel);
        }
    }

    fn drop_stale<T>(&mut self, wheel: &Wheel<Entry<T>>) {
        self.0.retain(|Reverse(rank)| rank.key(wheel).is_some());
    }
}
