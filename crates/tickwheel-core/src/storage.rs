//! What the wheel algorithm needs of the memory under it.
//!
//! Each timer has an *entry*, which is found by its *index*. An armed timer's index is also in one
//! bucket, at a position that is called its *place*.

use core::num::NonZeroU32;

use crate::Key;

/// The [`Entry::place`] of a timer that is in no bucket.
pub(crate) const UNARMED: u32 = u32::MAX;

/// One timer. The order of the fields is fixed so that those a move reads share a cache line.
#[derive(Clone)]
#[repr(C)]
pub(crate) struct Entry<T> {
    /// The deadline. It may be later than the bucket that the entry is filed in. An unarmed
    /// timer has `u64::MAX`.
    pub when: u64,
    /// Tells this timer's key from those of earlier timers that had the same index.
    pub stamp: NonZeroU32,
    /// Where in its bucket the entry is, in the storage's own terms.
    pub place: u32,
    pub value: T,
}

impl<T> Entry<T> {
    pub fn key(&self, index: u32) -> Key {
        let stamp = self.stamp;
        Key { index, stamp }
    }

    #[inline]
    pub fn deadline(&self) -> Option<u64> {
        (self.place != UNARMED).then_some(self.when)
    }
}

/// Entries by index, and unordered buckets of those indices.
pub(crate) trait Storage {
    type Value;

    /// The bits of a deadline that each level sorts by; at most 6.
    const DIGIT_BITS: u32;

    fn get(&self, index: u32) -> Option<&Entry<Self::Value>>;

    fn get_mut(&mut self, index: u32) -> Option<&mut Entry<Self::Value>>;

    /// The lowest index that has an entry and is at least `from`.
    fn next_index(&self, from: u32) -> Option<u32>;

    /// Frees an entry that is in no bucket.
    fn release(&mut self, index: u32) -> Entry<Self::Value>;

    /// Adds an entry to a bucket and returns the place that the caller must record in it.
    fn link(&mut self, bucket: usize, index: u32, when: u64) -> u32;

    /// Takes out the entry at `place`, which has this index. Returns the bucket if that left it
    /// empty.
    fn unlink(&mut self, place: u32, index: u32) -> Option<usize>;

    /// Takes out a key's timer, unless the key is stale. Returns its value, and its bucket if that
    /// is now empty.
    fn remove(&mut self, key: Key) -> Option<(Self::Value, Option<usize>)>;

    /// Takes any entry out of an occupied bucket, and says whether that left it empty.
    fn pop(&mut self, bucket: usize) -> (u32, bool);

    /// The indices and entries of an occupied bucket.
    fn entries_in(&self, bucket: usize) -> impl Iterator<Item = (u32, &Entry<Self::Value>)>;

    /// Gives all the entries of an occupied bucket to `to`, which is empty or is the same bucket.
    /// Both are in the lowest level.
    fn move_bucket(&mut self, from: usize, to: usize);

    /// An optional shortcut for draining. It moves timers out of the occupied bucket `from`, each to
    /// the bucket that `destination` gives for its deadline, and stops at the first `None`. It never
    /// empties `from`.
    fn refile_some(&mut self, _from: usize, _destination: impl FnMut(u64) -> Option<usize>) {}

    /// A time no later than any deadline in an occupied bucket, if one is known in O(1). It must be
    /// exact if only one timer has been filed there since it was empty, and that was never moved.
    fn earliest(&self, bucket: usize) -> Option<u64>;

    /// Whether the entry at `place` can take the earlier deadline `when` and stay where it is.
    fn can_stay(&self, place: u32, when: u64) -> bool;

    /// Checks a bucket's bookkeeping, and returns every index in it.
    #[cfg(all(test, feature = "alloc"))]
    fn audit(&self, bucket: usize) -> std::vec::Vec<u32>;
}
