use core::fmt;
use core::num::NonZeroU32;

/// Names one timer in the wheel that issued it.
///
/// A key dies when its timer is removed, expires or is cleared, and is then refused for at least
/// 2<sup>31</sup> later inserts. In another wheel it may name an unrelated timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub(crate) index: u32,
    pub(crate) stamp: NonZeroU32,
}

impl Key {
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
