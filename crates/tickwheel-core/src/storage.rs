//! What the wheel algorithm needs of the memory under it.

use core::num::NonZeroU32;

use crate::Key;

/// The [`Entry::place`] of a timer that is in no bucket.
pub(crate) const UNARMED: u32 = u32::MAX;

/// The order is fixed so that what a move reads is together, and seldom in two cache lines.
#[repr(C)]
pub(crate) struct Entry<T> {
    /// The deadline. It may be later than the bucket that the entry is filed in. An unarmed
    /// timer has `u64::MAX`, so a move to a later time needn't ask whether it is armed.
    pub when: u64,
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

    /// Frees an entry that is in no bucket.
    fn release(&mut self, index: u32) -> Entry<Self::Value>;

    /// Adds an entry to a bucket and returns the place that the caller must record in it.
    fn link(&mut self, bucket: usize, index: u32, when: u64) -> u32;

    /// Gives a new entry the place of one that was taken out, if its bucket is drained by `when`.
    fn inherit_place(&mut self, _index: u32, _when: u64) -> Option<u32> {
        None
    }

    /// Takes out the entry at `place`, which has this index and deadline. Returns the bucket if
    /// that left it empty.
    fn unlink(&mut self, place: u32, index: u32, when: u64) -> Option<usize>;

    /// Takes any entry out of an occupied bucket, and says whether that left it empty.
    fn pop(&mut self, bucket: usize) -> (u32, bool);

    /// A shortcut that may follow a `pop` that left a timer: moves some more to the bucket that
    /// `destination` gives for each one's deadline, until it gives none. At least one stays.
    fn refile_some(&mut self, _from: usize, _destination: impl FnMut(u64) -> Option<usize>) {}

    /// A time no later than any deadline in an occupied bucket, if one is known in O(1). It must be
    /// exact for a lone timer that was never moved.
    fn earliest(&self, bucket: usize) -> Option<u64>;

    /// Whether the entry at `place` can take the earlier deadline `when` and stay where it is.
    fn can_stay(&self, place: u32, when: u64) -> bool;

    /// Every index in a bucket, having checked the bucket's own bookkeeping.
    #[cfg(all(test, feature = "alloc"))]
    fn audit(&self, bucket: usize) -> std::vec::Vec<u32>;
}
