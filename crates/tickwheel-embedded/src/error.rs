use core::error::Error;
use core::fmt;

/// A block's deadline passed before its body finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Elapsed {
    pub(crate) when: u64,
}

impl Elapsed {
    /// The deadline that expired, in ticks.
    pub fn when(&self) -> u64 {
        self.when
    }
}

impl fmt::Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("deadline expired")
    }
}

impl Error for Elapsed {}

/// The block has ended, so its deadline can't move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum RescheduleError {
    /// Its deadline ended it.
    Expired,
    /// It completed or was dropped.
    Finished,
}

impl fmt::Display for RescheduleError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Expired => "can't reschedule: the deadline has already expired",
            Self::Finished => "can't reschedule: the block has completed or was dropped",
        })
    }
}

impl Error for RescheduleError {}

/// A scope wasn't started, because other scopes have every slot that scopes may use: all but one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Full;

impl fmt::Display for Full {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "can't start a scope: the timer's slots are in use, but for one kept for sleeps",
        )
    }
}

impl Error for Full {}
