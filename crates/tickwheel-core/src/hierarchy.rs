//! The wheel algorithm, over any [`Storage`].
//!
//! A deadline is read as digits. The wheel has a *level* for each digit, and each level has a
//! *bucket* of timers for each value of its digit. The *cursor* is the time that the wheel has
//! reached. A timer is *filed* at the level of the highest digit in which its deadline differs from
//! the cursor, in the bucket for that digit's value. Buckets are numbered level by level, so a lower
//! number always covers earlier times.
//!
//! The cursor moves only into the first occupied bucket, which is then *drained*: each of its timers
//! expires or is filed again. That second filing also completes a move to a later time, which until
//! then had only changed `Entry::when`.

use core::mem;
use core::num::NonZeroU32;

use crate::occupancy::Occupancy;
use crate::storage::{Entry, Storage, UNARMED};
use crate::{Expired, Key, OutOfBudget, StaleKey};

#[derive(Clone)]
pub(crate) struct Hierarchy<S> {
    pub storage: S,
    pub occupied: Occupancy,
    /// The time that the wheel has reached. A timer is before it only if it was overdue when set.
    pub cursor: u64,
    /// The latest time that the caller has given. It is never before the cursor.
    pub now: u64,
    /// The bucket that the cursor has entered, until it is empty. Nothing else may expire first.
    pub draining: Option<usize>,
    /// The stamp of the latest key. One count for the whole wheel, unlike one in each entry, survives
    /// when memory is given back, so a stale key stays stale.
    pub inserts: u32,
}

impl<S: Storage> Hierarchy<S> {
    const BUCKETS_IN_A_LEVEL: usize = 1 << S::DIGIT_BITS;

    pub const fn new(storage: S) -> Self {
        Self {
            storage,
            occupied: Occupancy::EMPTY,
            cursor: 0,
            now: 0,
            draining: None,
            inserts: 0,
        }
    }

    /// Inserts at `index`, which `store` must fill with the entry that it is given.
    #[inline]
    pub fn insert(
        &mut self,
        index: u32,
        at: Option<u64>,
        value: S::Value,
        store: impl FnOnce(&mut S, Entry<S::Value>),
    ) -> Key {
        let stamp = self.next_stamp();
        let place = at.map_or(UNARMED, |when| self.link(index, when));
        let entry = Entry {
            when: at.unwrap_or(u64::MAX),
            stamp,
            place,
            value,
        };
        store(&mut self.storage, entry);
        Key { index, stamp }
    }

    #[inline]
    pub fn next_stamp(&mut self) -> NonZeroU32 {
        let stamp = NonZeroU32::new(self.inserts.wrapping_add(1)).unwrap_or(NonZeroU32::MIN);
        self.inserts = stamp.get();
        stamp
    }

    #[inline]
    pub fn entry(&self, key: Key) -> Option<&Entry<S::Value>> {
        let entry = self.storage.get(key.index)?;
        (entry.stamp == key.stamp).then_some(entry)
    }

    #[inline]
    pub fn entry_mut(&mut self, key: Key) -> Option<&mut Entry<S::Value>> {
        let entry = self.storage.get_mut(key.index)?;
        (entry.stamp == key.stamp).then_some(entry)
    }

    #[inline]
    pub fn reschedule(&mut self, key: Key, at: Option<u64>) -> Result<(), StaleKey> {
        let entry = self.entry_mut(key).ok_or(StaleKey)?;
        let (place, old_when) = (entry.place, entry.when);
        match at {
            Some(when) if when >= old_when && place != UNARMED => entry.when = when,
            _ => self.refile(key.index, place, at),
        }
        Ok(())
    }

    #[inline(never)] // keeps a later move, which is the common one, small enough to inline
    fn refile(&mut self, index: u32, old_place: u32, at: Option<u64>) {
        let place = match at {
            Some(when) if old_place != UNARMED && self.storage.can_stay(old_place, when) => {
                old_place
            }
            _ => {
                self.unlink(old_place, index);
                at.map_or(UNARMED, |when| self.link(index, when))
            }
        };
        let entry = self.live(index);
        entry.place = place;
        entry.when = at.unwrap_or(u64::MAX);
    }

    #[inline]
    pub fn remove(&mut self, key: Key) -> Option<S::Value> {
        let (value, emptied) = self.storage.remove(key)?;
        if let Some(bucket) = emptied {
            self.vacate(bucket);
        }
        Some(value)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(Key, &mut S::Value) -> bool) {
        let mut from = 0;
        while let Some(index) = self.storage.next_index(from) {
            let entry = self.live(index);
            let key = entry.key(index);
            if !keep(key, &mut entry.value) {
                self.remove(key);
            }
            from = index + 1;
        }
    }

    /// Marks every bucket as empty, at time zero; the caller empties the storage. The count of
    /// inserts goes on, so that old keys stay stale.
    pub fn start_over(&mut self) {
        self.occupied = Occupancy::EMPTY;
        (self.cursor, self.now, self.draining) = (0, 0, None);
    }

    /// Relative to zero, each bucket covers ticks no later than it did. So its timers look as if
    /// they had been moved later, and are filed again when it is reached.
    pub fn rewind(&mut self) {
        // The cursor's own bucket also holds the overdue timers, whose deadlines may be as low as
        // zero. So it follows the cursor. The buckets before it are all empty.
        let at_cursor = self.cursor as usize % Self::BUCKETS_IN_A_LEVEL;
        if self.occupied.contains(at_cursor) {
            self.storage.move_bucket(at_cursor, 0);
            self.vacate(at_cursor);
            self.occupied.insert(0);
        }
        (self.cursor, self.now, self.draining) = (0, 0, None);
    }

    #[inline]
    pub fn next_wake(&self) -> Option<u64> {
        let first = self.floor(self.occupied.first()?);
        Some(self.draining.map_or(first, |b| first.min(self.floor(b))))
    }

    #[inline]
    pub fn pop_expired(
        &mut self,
        now: u64,
        may_touch: impl FnMut() -> bool,
    ) -> Result<Option<Expired<S::Value>>, OutOfBudget> {
        Ok(self.unlink_due(now, may_touch)?.map(|index| {
            let entry = self.storage.release(index);
            let (key, when, value) = (entry.key(index), entry.when, entry.value);
            Expired { key, when, value }
        }))
    }

    /// It leaves the cursor alone: timers set before the cursor would all share one bucket.
    pub fn pop_earliest(&mut self) -> Option<Expired<S::Value>> {
        // A half-drained bucket covers the same ticks as the levels below it.
        if let Some(bucket) = self.draining.filter(|&b| b >= Self::BUCKETS_IN_A_LEVEL) {
            self.refile_all(bucket);
        }
        loop {
            let bucket = self.occupied.first()?;
            let (key, when) = self.search_for_earliest(bucket)?;
            if when <= self.span(bucket).1 {
                let value = self.remove(key)?;
                return Some(Expired { key, when, value });
            }
            // Every timer here has been moved later, so another bucket may hold an earlier one.
            self.refile_all(bucket);
        }
    }

    /// The key and the deadline of a bucket's earliest timer.
    fn search_for_earliest(&self, bucket: usize) -> Option<(Key, u64)> {
        let floor = self.floor(bucket);
        let mut earliest = None;
        for (index, entry) in self.storage.entries_in(bucket) {
            if earliest.is_none_or(|(_, when)| entry.when < when) {
                earliest = Some((entry.key(index), entry.when));
                if entry.when == floor {
                    break;
                }
            }
        }
        earliest
    }

    /// Files each of a bucket's timers by its deadline. None may belong in that same bucket.
    fn refile_all(&mut self, bucket: usize) {
        loop {
            let (index, emptied) = self.storage.pop(bucket);
            let when = self.live(index).when;
            self.live(index).place = self.link(index, when);
            if emptied {
                return self.vacate(bucket);
            }
        }
    }

    #[inline]
    pub fn disarm_expired(
        &mut self,
        now: u64,
        may_touch: impl FnMut() -> bool,
    ) -> Result<Option<(Key, u64)>, OutOfBudget> {
        Ok(self.unlink_due(now, may_touch)?.map(|index| {
            let entry = self.live(index);
            entry.place = UNARMED;
            (entry.key(index), mem::replace(&mut entry.when, u64::MAX))
        }))
    }

    /// Takes the earliest due timer out of its bucket. The caller must free its entry, or mark it
    /// as unarmed. `may_touch` is asked before each timer that is moved or returned.
    #[inline]
    fn unlink_due(
        &mut self,
        now: u64,
        mut may_touch: impl FnMut() -> bool,
    ) -> Result<Option<u32>, OutOfBudget> {
        self.now = self.now.max(now);
        while let Some(bucket) = self.draining.or_else(|| self.enter_due_bucket()) {
            if !may_touch() {
                return Err(OutOfBudget);
            }
            let (index, emptied) = self.storage.pop(bucket);
            if emptied {
                self.vacate(bucket);
            }
            let when = self.live(index).when;
            if when <= self.cursor {
                return Ok(Some(index));
            }
            self.live(index).place = self.link(index, when);
            if !emptied {
                let (cursor, occupied) = (self.cursor, &mut self.occupied);
                self.storage.refile_some(bucket, |when| {
                    (when > cursor && may_touch()).then(|| Self::occupy(occupied, cursor, when))
                });
            }
        }
        Ok(None)
    }

    /// Moves the cursor as far as it may go, and returns the bucket that it entered, if any.
    #[inline]
    fn enter_due_bucket(&mut self) -> Option<usize> {
        let Some(bucket) = self.occupied.first() else {
            self.cursor = self.now;
            return None;
        };
        let floor = self.floor(bucket);
        if floor <= self.now {
            // Going straight to the earliest deadline skips the levels in between.
            self.cursor = self.cursor.max(floor);
            self.draining = Some(bucket);
        } else if self.now < self.span(bucket).0 {
            self.cursor = self.now;
        }
        self.draining
    }

    /// A time no later than the bucket's end or any deadline in it.
    #[cfg_attr(target_os = "none", inline(never))] // one copy, to save flash
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn floor(&self, bucket: usize) -> u64 {
        let (first, last) = self.span(bucket);
        match self.storage.earliest(bucket) {
            Some(earliest) => earliest.min(last),
            // Overdue timers are filed at the cursor, whatever their deadline.
            None if first <= self.cursor => 0,
            None => first,
        }
    }

    /// The first and last tick that a bucket covers.
    #[inline]
    pub fn span(&self, bucket: usize) -> (u64, u64) {
        let shift = (bucket / Self::BUCKETS_IN_A_LEVEL) as u32 * S::DIGIT_BITS;
        let higher_digits = (self.cursor >> shift) & !(Self::BUCKETS_IN_A_LEVEL as u64 - 1);
        let first = (higher_digits | (bucket % Self::BUCKETS_IN_A_LEVEL) as u64) << shift;
        (first, first | ((1 << shift) - 1))
    }

    #[cfg_attr(target_os = "none", inline(never))] // one copy, to save flash
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn link(&mut self, index: u32, when: u64) -> u32 {
        let bucket = Self::occupy(&mut self.occupied, self.cursor, when.max(self.cursor));
        self.storage.link(bucket, index, when)
    }

    /// Returns the bucket for `when`, which must not be before the cursor, and marks it as occupied.
    #[inline(always)]
    pub fn occupy(occupied: &mut Occupancy, cursor: u64, when: u64) -> usize {
        let level = ((when ^ cursor) | 1).ilog2() / S::DIGIT_BITS;
        let digit = (when >> (level * S::DIGIT_BITS)) as usize % Self::BUCKETS_IN_A_LEVEL;
        let bucket = level as usize * Self::BUCKETS_IN_A_LEVEL + digit;
        occupied.insert(bucket);
        bucket
    }

    #[inline]
    fn unlink(&mut self, place: u32, index: u32) {
        if place != UNARMED {
            if let Some(bucket) = self.storage.unlink(place, index) {
                self.vacate(bucket);
            }
        }
    }

    #[cfg_attr(target_os = "none", inline(never))] // one copy, to save flash
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn vacate(&mut self, bucket: usize) {
        self.occupied.remove(bucket);
        if self.draining == Some(bucket) {
            self.draining = None;
        }
    }

    #[inline]
    fn live(&mut self, index: u32) -> &mut Entry<S::Value> {
        match self.storage.get_mut(index) {
            Some(entry) => entry,
            None => unreachable!(),
        }
    }
}

/// A `may_touch` that takes one off `budget` for each timer, and refuses when none is left.
#[inline]
pub(crate) fn spending(budget: &mut usize) -> impl FnMut() -> bool {
    || {
        let allowed = *budget > 0;
        *budget -= usize::from(allowed);
        allowed
    }
}
