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
        /// above `now`, and for a lone timer that was never moved it is that timer's deadline.
        #[inline]
        pub fn next_wake(&self) -> Option<u64> {
            self.hierarchy.next_wake()
        }

        /// Removes and returns the earliest timer whose deadline is at or before `now`.
        ///
        /// A `now` below an earlier one counts as that earlier one.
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

        /// Like [`pop_expired_within`](Self::pop_expired_within), but the timer stays in the wheel,
        /// disarmed, and its key stays valid. So it keeps its place in a full `FixedWheel`.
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
            self.hierarchy.disarm_expired(now, may_touch)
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

        /// Drops every timer. The wheel keeps its memory and its current time.
        pub fn clear(&mut self) {
            self.hierarchy.forget_buckets();
            self.hierarchy.storage.clear();
        }
    };
}

pub(crate) use common_methods;
