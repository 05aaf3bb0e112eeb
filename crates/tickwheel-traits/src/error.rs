use core::error::Error;
use core::fmt;

/// A block's deadline passed before its body finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Elapsed;

impl fmt::Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("deadline expired")
    }
}

impl Error for Elapsed {}

/// A [scope](crate::Timer::scope) wasn't started, because the timer has no room for its deadline.
///
/// It is not an expiry, and says nothing about the peer. A timer that allocates never gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Full;

impl fmt::Display for Full {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("can't start a scope: the timer has no room for another deadline")
    }
}

impl Error for Full {}
