use core::fmt;
use core::num::NonZeroU32;

/// Names one timer in the wheel that issued it, and its copy in a later clone of that wheel.
///
/// A key dies when its timer is removed, expires or is cleared, and is then refused for at least
/// 2<sup>31</sup> later inserts. In another wheel it may name an unrelated timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub(crate) index: u32,
    pub(crate) stamp: NonZeroU32,
}

impl Key {
    /// How many inserts after `other` this key was issued, by the same wheel. It is negative if this
    /// key came first, so sorting by it puts timers in the order in which they were inserted.
    ///
    /// The count wraps for keys that are 2<sup>31</sup> or more inserts apart.
    ///
    /// ```
    /// use tickwheel_core::FixedWheel;
    ///
    /// let mut wheel = FixedWheel::<char, 3>::new();
    /// let [a, b, c] = ['a', 'b', 'c'].map(|name| wheel.try_insert(10, name).unwrap());
    /// let mut keys = [c, a, b];
    /// keys.sort_by_key(|key| key.inserts_since(b));
    /// assert_eq!(keys, [a, b, c]);
    /// ```
    #[inline]
    pub const fn inserts_since(self, other: Key) -> i32 {
        let (this, other) = (self.stamp.get(), other.stamp.get());
        let distance = this.wrapping_sub(other) as i32;
        // No stamp is zero, so a count that passes zero is one too large.
        let passes_zero = (distance < 0) != (this < other);
        distance - distance.signum() * passes_zero as i32
    }

    /// The key as a number, never zero, to keep in an atomic or an event loop's token.
    #[inline]
    pub const fn to_bits(self) -> u64 {
        ((self.stamp.get() as u64) << 32) | self.index as u64
    }

    /// Undoes [`to_bits`](Self::to_bits). `None` for a number that no key has, such as zero.
    #[inline]
    pub fn from_bits(bits: u64) -> Option<Key> {
        let stamp = NonZeroU32::new((bits >> 32) as u32)?;
        Some(Key {
            index: bits as u32,
            stamp,
        })
    }
}

/// The key's timer has expired or been removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct StaleKey;

impl fmt::Display for StaleKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("stale key: its timer has expired or been removed")
    }
}

impl core::error::Error for StaleKey {}
