//! The standard collection traits of a queue.

use std::time::Duration;
use std::vec;

use tickwheel_core::Key;

use super::DelayQueue;
use crate::time::{Instant, IntoDeadline};

/// [Inserts](DelayQueue::insert) each value with its limit.
impl<T> Extend<(Duration, T)> for DelayQueue<T> {
    fn extend<I: IntoIterator<Item = (Duration, T)>>(&mut self, values: I) {
        for (limit, value) in values {
            self.insert(limit, value);
        }
    }
}

/// [Inserts](DelayQueue::insert_at) each value at its deadline.
impl<D: IntoDeadline, T> Extend<(D, T)> for DelayQueue<T> {
    fn extend<I: IntoIterator<Item = (D, T)>>(&mut self, values: I) {
        for (when, value) in values {
            self.insert_at(when, value);
        }
    }
}

/// Gives every deadline and value without waiting, in the order that they would have expired. Those
/// with no deadline come last.
///
/// ```
/// use std::time::Duration;
///
/// let mut jobs = tickwheel::DelayQueue::new();
/// jobs.insert(None, 'c');
/// jobs.extend([(Duration::from_secs(60), 'b'), (Duration::from_secs(1), 'a')]);
/// let unfinished: String = jobs.into_iter().map(|(_when, job)| job).collect();
/// assert_eq!(unfinished, "abc");
/// ```
impl<T> IntoIterator for DelayQueue<T> {
    type Item = (Option<Instant>, T);
    type IntoIter = vec::IntoIter<Self::Item>;

    fn into_iter(mut self) -> Self::IntoIter {
        let mut entries = Vec::from_iter(self.wheel.take_all());
        entries.sort_unstable_by_key(|entry| (entry.when, entry.number));
        let values = entries.into_iter();
        Vec::from_iter(values.map(|entry| (Instant::finite(entry.when), entry.value))).into_iter()
    }
}

/// Gives what [`iter`](DelayQueue::iter) does, from a list that it allocates.
impl<'a, T> IntoIterator for &'a DelayQueue<T> {
    type Item = (Key, &'a T);
    type IntoIter = vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        Vec::from_iter(self.iter()).into_iter()
    }
}
