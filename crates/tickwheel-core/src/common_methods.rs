/// The methods that `Wheel` and `FixedWheel` have in common.
macro_rules! common_methods {
    () => {
        /// Gives a timer a new deadline, in O(1). `None` keeps the timer but disarms it.
        ///
        /// A move to a later time only stores the time.
        #[doc(alias = "reset")]
        #[inline]
        pub fn reschedule(
            &mut self,
            key: $crate::Key,
            at: impl Into<Option<u64>>,
        ) -> Result<(), $crate::StaleKey> {
            self.hierarchy.reschedule(key, at.into())
        }

        /// Cancels a timer and returns its value, in O(1). `None` if the key is stale.
        #[inline]
        pub fn remove(&mut self, key: $crate::Key) -> Option<T> {
            self.hierarchy.remove(key)
        }

        /// A timer's deadline, or `None` if it isn't armed.
        #[inline]
        pub fn when(&self, key: $crate::Key) -> Result<Option<u64>, $crate::StaleKey> {
            let entry = self.hierarchy.entry(key).ok_or($crate::StaleKey)?;
            Ok(entry.deadline())
        }

        /// When to call [`pop_expired`](Self::pop_expired) next, in O(1). `None` exactly when no
        /// timer is armed.
        ///
        /// It may be early, but is never late. Once `pop_expired(now)` has returned `None` it is
        /// above `now`.
        ///
        /// Arm one timer in a wheel that has no other armed, and this is its deadline. After a
        /// removal or a move it can be an old deadline, even if only one timer is left. The pop at
        /// that time then finds nothing.
        #[inline]
        pub fn next_wake(&self) -> Option<u64> {
            self.hierarchy.next_wake()
        }

        /// Removes and returns the earliest timer whose deadline is at or before `now`.
        ///
        /// The wheel's time is the latest `now` that it has been given, and a lower one counts as
        /// that, until [`rewind`](Self::rewind) or [`clear`](Self::clear). So to take a timer
        /// before it is due, use [`pop_earliest`](Self::pop_earliest).
        #[inline]
        pub fn pop_expired(&mut self, now: u64) -> Option<$crate::Expired<T>> {
            self.hierarchy.pop_expired(now, || true).unwrap_or(None)
        }

        /// [`pop_expired`](Self::pop_expired) for use under a lock: it moves or expires at most
        /// `budget` timers, and takes their number off `budget`.
        ///
        /// After an error the wheel can be used as usual, and the next call carries on.
        #[inline]
        pub fn pop_expired_within(
            &mut self,
            now: u64,
            budget: &mut usize,
        ) -> Result<Option<$crate::Expired<T>>, $crate::OutOfBudget> {
            let may_touch = $crate::hierarchy::spending(budget);
            self.hierarchy.pop_expired(now, may_touch)
        }

        /// Removes and returns the armed timer with the earliest deadline, due or not, as a full
        /// cache does to make room. The wheel's time stays as it is, so no other timer becomes due.
        ///
        /// # Cost
        ///
        /// O(n) at worst, for each call. The wheel groups its timers by ranges of deadlines, and
        /// sorts a group only when its time comes, so this searches the whole of the first group.
        /// That is small if a timer is nearly due. If all are far from the wheel's time, it can
        /// hold most of them. The search also completes moves to a later time, in O(1) for each.
        ///
        /// To evict often among many thousands, use `DelayQueue::peek` of the `tickwheel` crate,
        /// which is O(log n). To take every timer in order, call `pop_expired(u64::MAX)` until it
        /// returns `None`, and then [`rewind`](Self::rewind).
        ///
        /// ```
        /// use tickwheel_core::FixedWheel;
        ///
        /// let mut cache = FixedWheel::<&str, 2>::new();
        /// cache.try_insert(900, "fresh").unwrap();
        /// cache.try_insert(500, "stale").unwrap();
        /// assert_eq!(cache.pop_earliest().unwrap().value, "stale");
        ///
        /// cache.try_insert(100, "brief").unwrap();
        /// assert_eq!(cache.pop_expired(99), None);
        /// ```
        pub fn pop_earliest(&mut self) -> Option<$crate::Expired<T>> {
            self.hierarchy.pop_earliest()
        }

        /// Like [`pop_expired`](Self::pop_expired), but the timer stays in the wheel, disarmed, and
        /// its key stays valid. Returns that key, and the deadline that the timer had.
        ///
        /// ```
        /// use tickwheel_core::FixedWheel;
        ///
        /// let mut wheel = FixedWheel::<&str, 1>::new();
        /// wheel.try_insert(10, "every ten ticks").unwrap();
        /// let (key, when) = wheel.disarm_expired(13).unwrap();
        /// wheel.reschedule(key, when + 10).unwrap();
        /// assert_eq!(wheel.next_wake(), Some(20));
        /// ```
        #[inline]
        pub fn disarm_expired(&mut self, now: u64) -> Option<($crate::Key, u64)> {
            self.hierarchy.disarm_expired(now, || true).unwrap_or(None)
        }

        /// [`disarm_expired`](Self::disarm_expired) with a budget, as in
        /// [`pop_expired_within`](Self::pop_expired_within). It returns only the key.
        ///
        /// ```
        /// use tickwheel_core::FixedWheel;
        ///
        /// let mut wheel = FixedWheel::<char, 1>::new();
        /// let key = wheel.try_insert(10, 'a').unwrap();
        /// assert_eq!(wheel.disarm_expired_within(10, &mut 4), Ok(Some(key)));
        /// assert_eq!(wheel.when(key), Ok(None));
        ///
        /// wheel.reschedule(key, 20).unwrap();
        /// assert_eq!(wheel.pop_expired(20).unwrap().value, 'a');
        /// ```
        #[inline]
        pub fn disarm_expired_within(
            &mut self,
            now: u64,
            budget: &mut usize,
        ) -> Result<Option<$crate::Key>, $crate::OutOfBudget> {
            let may_touch = $crate::hierarchy::spending(budget);
            let disarmed = self.hierarchy.disarm_expired(now, may_touch)?;
            Ok(disarmed.map(|(key, _)| key))
        }

        /// A timer's value. `None` if the key is stale.
        #[inline]
        pub fn get(&self, key: $crate::Key) -> Option<&T> {
            self.hierarchy.entry(key).map(|entry| &entry.value)
        }

        /// A timer's value, to change. `None` if the key is stale.
        #[inline]
        pub fn get_mut(&mut self, key: $crate::Key) -> Option<&mut T> {
            self.hierarchy.entry_mut(key).map(|entry| &mut entry.value)
        }

        /// Whether the key's timer is in the wheel, armed or not.
        #[inline]
        pub fn contains(&self, key: $crate::Key) -> bool {
            self.hierarchy.entry(key).is_some()
        }

        /// Whether the wheel holds no timer, armed or not.
        pub fn is_empty(&self) -> bool {
            self.len() == 0
        }

        /// Drops the timers for which `keep` returns false. It sees each once, armed or not, in no
        /// particular order.
        ///
        /// ```
        /// use tickwheel_core::FixedWheel;
        ///
        /// let mut wheel = FixedWheel::<&str, 2>::new();
        /// let [ours, theirs] = ["ours", "theirs"].map(|owner| wheel.try_insert(10, owner).unwrap());
        /// wheel.retain(|_key, owner| *owner == "ours");
        /// assert!(wheel.contains(ours) && !wheel.contains(theirs));
        /// ```
        pub fn retain(&mut self, keep: impl FnMut($crate::Key, &mut T) -> bool) {
            self.hierarchy.retain(keep);
        }

        /// Sets the wheel's time back to zero, for a clock that has been reset. Every timer keeps
        /// its key and its deadline, and is due when the new time reaches that.
        ///
        /// It is O(1), except that a `Wheel` takes time for the timers that are already due. The
        /// others are filed again by later pops, as after a move to a later time.
        ///
        /// ```
        /// use tickwheel_core::FixedWheel;
        ///
        /// let mut wheel = FixedWheel::<(), 2>::new();
        /// wheel.try_insert(1_500, ()).unwrap();
        /// assert_eq!(wheel.pop_expired(1_000), None);
        ///
        /// wheel.rewind();
        /// wheel.try_insert(20, ()).unwrap();
        /// assert_eq!(wheel.pop_expired(19), None);
        /// assert_eq!(wheel.pop_expired(1_499).unwrap().when, 20);
        /// assert_eq!(wheel.pop_expired(1_499), None);
        /// ```
        pub fn rewind(&mut self) {
            self.hierarchy.rewind();
        }

        /// Drops every timer, and sets the wheel's time back to zero. The wheel keeps its memory.
        pub fn clear(&mut self) {
            self.hierarchy.start_over();
            self.hierarchy.storage.clear();
        }
    };
}

pub(crate) use common_methods;
