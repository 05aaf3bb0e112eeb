use core::fmt;

use crate::Key;

/// A timer that has left the wheel, because it came due or was the earliest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Expired<T> {
    /// The key that it had, now stale.
    pub key: Key,
    /// Its deadline, as last set.
    pub when: u64,
    /// What was inserted with it.
    pub value: T,
}

/// A bounded pop used up its budget with work left to do. Call it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct OutOfBudget;

impl fmt::Display for OutOfBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the budget ran out before every due timer was found")
    }
}

impl core::error::Error for OutOfBudget {}
