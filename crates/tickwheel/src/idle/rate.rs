//! A minimum rate, kept as a lag: waiting adds to it, and bytes take from it.
//!
//! A wait has the window less the lag, so the peer is cut off once it is a whole window behind.

use std::num::NonZeroU64;

/// Bytes for each second.
#[derive(Clone, Copy, Debug)]
pub(super) struct MinRate(NonZeroU64);

impl MinRate {
    #[track_caller]
    pub fn new(bytes_per_second: u64) -> MinRate {
        MinRate(NonZeroU64::new(bytes_per_second).expect("a minimum rate must not be zero"))
    }

    /// The nanoseconds that `bytes` make up for. They are rounded up, so that a peer that is exactly
    /// at the rate never falls behind.
    pub fn nanos_earned(self, bytes: usize) -> u64 {
        let nanos = (bytes as u128 * 1_000_000_000).div_ceil(self.0.get().into());
        nanos.try_into().unwrap_or(u64::MAX)
    }
}
