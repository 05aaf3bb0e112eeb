use std::fmt;
use std::time::Duration;

use super::instant::checked_nanos;
use super::{Instant, NEVER};

/// An `Option<Duration>` in half the room. A duration too long to ever run out counts as `None`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Limit {
    pub nanos: u64,
}

impl Limit {
    pub const NONE: Limit = Limit { nanos: u64::MAX };

    #[inline]
    pub fn new(limit: impl Into<Option<Duration>>) -> Limit {
        let nanos = limit.into().and_then(checked_nanos);
        nanos.map_or(Limit::NONE, |nanos| Limit { nanos })
    }

    pub fn duration(self) -> Option<Duration> {
        (self != Limit::NONE).then(|| Duration::from_nanos(self.nanos))
    }

    /// The tick at which it runs out, `NEVER` at most. With no limit, `start` isn't called.
    #[inline]
    pub fn end(self, start: impl FnOnce() -> Instant) -> u64 {
        match self {
            Limit::NONE => NEVER,
            _ => start().as_nanos().saturating_add(self.nanos).min(NEVER),
        }
    }
}

impl fmt::Debug for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.duration().fmt(f)
    }
}
