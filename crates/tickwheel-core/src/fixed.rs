use core::fmt;

use crate::Key;
use crate::hierarchy::Hierarchy;
use crate::lists::Lists;
use crate::storage::Storage;

/// A timing wheel for up to `N` timers, with no allocator.
///
/// It takes under 1 KB, plus at most 24 bytes for each timer beside its value. `N` is at most
/// 65,000, which the compiler checks. To save memory it keeps a minimum for only one bucket of each
/// level: in looking for the next deadline it first reads up to eight timers of a bucket.
///
/// ```
/// use tickwheel_core::FixedWheel;
///
/// let mut wheel = const { FixedWheel::<char, 1>::new() };
/// assert!(wheel.try_insert(10, 'a').is_ok());
/// assert_eq!(wheel.try_insert(20, 'b'), Err('b'));
/// assert_eq!(wheel.pop_expired(10).unwrap().value, 'a');
/// ```
#[derive(Clone)]
pub struct FixedWheel<T, const N: usize> {
    pub(crate) hierarchy: Hierarchy<Lists<T, N>>,
}

impl<T, const N: usize> FixedWheel<T, N> {
    /// An empty wheel at time zero.
    pub const fn new() -> Self {
        Self {
            hierarchy: Hierarchy::new(Lists::new()),
        }
    }

    /// Adds a timer in O(1), or hands the value back if all `N` are in use. With `None` the timer
    /// is kept, but not armed.
    pub fn try_insert(&mut self, at: impl Into<Option<u64>>, value: T) -> Result<Key, T> {
        let Some(index) = self.hierarchy.storage.vacant_index() else {
            return Err(value);
        };
        let store = |storage: &mut Lists<T, N>, entry| storage.occupy(index, entry);
        Ok(self.hierarchy.insert(index, at.into(), value, store))
    }

    crate::common_methods::common_methods!();

    /// Puts off some of the work that made a bounded pop run out of budget. Returns how many timers
    /// it moved, which is at most `most`, and zero if the next one is better left to a pop.
    ///
    /// Such a pop was sorting a bucket, timer by timer. This takes the next timers that aren't due
    /// and files them together, under the earliest of their deadlines, for about a sixth of the cost.
    /// They are sorted when that time comes near, so the wheel's promises all still hold.
    ///
    /// ```
    /// use tickwheel_core::{FixedWheel, OutOfBudget};
    ///
    /// let mut wheel = FixedWheel::<(), 100>::new();
    /// for when in 1_100..1_200 {
    ///     let key = wheel.try_insert(10, ()).unwrap();
    ///     wheel.reschedule(key, when).unwrap();
    /// }
    /// assert_eq!(wheel.pop_expired_within(10, &mut 4), Err(OutOfBudget));
    /// assert_eq!(wheel.defer_sorting(95), 95);
    /// assert_eq!(wheel.pop_expired_within(10, &mut 4), Ok(None));
    /// assert_eq!(wheel.pop_expired(2_000).unwrap().when, 1_100);
    /// ```
    pub fn defer_sorting(&mut self, most: usize) -> usize {
        let wheel = &mut self.hierarchy;
        let Some(from) = wheel.draining else {
            return 0;
        };
        let Some((batch, emptied)) = wheel.storage.cut_batch(from, wheel.cursor, most) else {
            return 0;
        };
        if emptied {
            wheel.vacate(from);
        }
        // All but the earliest are now in too early a bucket, as after a move to a later time.
        let to =
            Hierarchy::<Lists<T, N>>::occupy(&mut wheel.occupied, wheel.cursor, batch.earliest);
        wheel.storage.link_batch(to, &batch);
        batch.len
    }

    /// Completes one move to a later time that is keeping [`next_wake`](Self::next_wake) early, in
    /// O(1). Returns whether it found one.
    ///
    /// Such a move leaves the timer in its old bucket. Once this has returned false, `next_wake` is
    /// the earliest deadline, if at most eight timers are armed and none is being sorted by a
    /// bounded pop.
    ///
    /// ```
    /// use tickwheel_core::FixedWheel;
    ///
    /// let mut wheel = FixedWheel::<(), 1>::new();
    /// let key = wheel.try_insert(10, ()).unwrap();
    /// wheel.reschedule(key, 500).unwrap();
    /// assert_eq!(wheel.next_wake(), Some(10));
    /// while wheel.complete_a_move() {}
    /// assert_eq!(wheel.next_wake(), Some(500));
    /// ```
    pub fn complete_a_move(&mut self) -> bool {
        let wheel = &self.hierarchy;
        let Some(bucket) = wheel.occupied.first() else {
            return false;
        };
        let (_, last_tick) = wheel.span(bucket);
        let Some((key, when)) = wheel.storage.find_due_after(bucket, last_tick) else {
            return false;
        };
        // Disarming takes it out of its bucket, so that arming files it under its deadline.
        self.reschedule(key, None).is_ok() && self.reschedule(key, when).is_ok()
    }

    /// The key of the timer at `position`, if there is one. Each timer keeps one position below
    /// `N`, so a caller under a lock can visit them all, a few at a time.
    pub fn key_at(&self, position: usize) -> Option<Key> {
        let index = u32::try_from(position).ok()?;
        Some(self.hierarchy.storage.get(index)?.key(index))
    }

    /// The number of timers, armed or not.
    pub fn len(&self) -> usize {
        self.hierarchy.storage.len()
    }

    /// Every timer's key and value, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (Key, &T)> {
        (0..N as u32).filter_map(|index| {
            let entry = self.hierarchy.storage.get(index)?;
            Some((entry.key(index), &entry.value))
        })
    }

    /// Every timer's key and value, to change, in no particular order.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Key, &mut T)> {
        let entries = self.hierarchy.storage.iter_mut();
        entries.map(|(index, entry)| (entry.key(index), &mut entry.value))
    }
}

impl<T, const N: usize> Default for FixedWheel<T, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: usize> fmt::Debug for FixedWheel<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FixedWheel")
            .field("len", &self.len())
            .field("capacity", &N)
            .field("next_wake", &self.next_wake())
            .finish()
    }
}
