use std::time::Duration;
use std::{fmt, io};

use crate::Instant;

/// A deadline or a limit expired.
///
/// It converts to an [`io::Error`] of kind `TimedOut` that has the `Elapsed` inside:
///
/// ```
/// use std::{future::pending, io, time::Duration};
/// use tickwheel::{Elapsed, ElapsedKind, ManualClock};
///
/// let error: io::Error = ManualClock::new().block_on(async {
///     let limits = tickwheel::idle(Duration::from_millis(200));
///     limits.scope(|_| pending::<()>()).await.unwrap_err().into()
/// });
/// assert_eq!(error.kind(), io::ErrorKind::TimedOut);
/// assert_eq!(error.to_string(), "no activity for 200ms");
/// assert_eq!(error.downcast::<Elapsed>().unwrap().kind(), ElapsedKind::Idle);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Elapsed {
    when: Instant,
    kind: ElapsedKind,
    limit: Option<Duration>,
}

/// Which limit an [`Elapsed`] comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ElapsedKind {
    /// The deadline of a [`timeout`](crate::timeout) or a [`scope`](crate::scope).
    Deadline,
    /// The window of [`idle`](crate::idle) limits.
    Idle,
    /// The [`total`](crate::Idle::total) of idle limits.
    Total,
}

impl Elapsed {
    pub(crate) fn new(when: u64, kind: ElapsedKind, limit: Option<Duration>) -> Elapsed {
        let when = Instant::from_nanos(when);
        Elapsed { when, kind, limit }
    }

    /// The deadline that expired. It may have been noticed later.
    pub fn when(&self) -> Instant {
        self.when
    }

    /// Which limit expired.
    pub fn kind(&self) -> ElapsedKind {
        self.kind
    }
}

impl fmt::Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.kind, self.limit) {
            (ElapsedKind::Idle, Some(limit)) => write!(f, "no activity for {limit:?}"),
            (ElapsedKind::Total, Some(limit)) => write!(f, "total limit of {limit:?} reached"),
            (ElapsedKind::Total, None) => f.write_str("total deadline reached"),
            _ => f.write_str("deadline expired"),
        }
    }
}

impl std::error::Error for Elapsed {}

impl From<Elapsed> for io::Error {
    fn from(elapsed: Elapsed) -> io::Error {
        io::Error::new(io::ErrorKind::TimedOut, elapsed)
    }
}

/// The block has ended, so its deadline can't move.
///
/// As an [`io::Error`], `Expired` is of kind `TimedOut` and `Finished` of kind `Other`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RescheduleError {
    /// Its own deadline ended it.
    Expired,
    /// It completed, or was dropped.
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

impl std::error::Error for RescheduleError {}

impl From<RescheduleError> for io::Error {
    fn from(error: RescheduleError) -> io::Error {
        let kind = match error {
            RescheduleError::Expired => io::ErrorKind::TimedOut,
            RescheduleError::Finished => io::ErrorKind::Other,
        };
        io::Error::new(kind, error)
    }
}
