use std::panic::Location;
use std::time::Duration;
use std::{fmt, io};

use super::{Instant, Limit};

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
///
/// The alternate form of its text, `{:#}`, adds the [limit](Self::limit) and the
/// [location](Self::location). Two errors are equal if they have the same time and the same plain
/// text, wherever they come from.
#[derive(Clone)]
pub struct Elapsed {
    when: Instant,
    kind: ElapsedKind,
    /// Tells a call of `cancel` from the other cause of `Cancelled`, the end of a budget's block.
    is_from_cancel: bool,
    origin: Origin,
}

/// The user's call that made a block or limits, and the limit that it gave.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    pub location: &'static Location<'static>,
    pub limit: Limit,
}

impl Origin {
    #[inline]
    #[track_caller]
    pub fn caller(limit: Limit) -> Origin {
        let location = Location::caller();
        Origin { location, limit }
    }

    pub fn with_limit(self, limit: Limit) -> Origin {
        Origin { limit, ..self }
    }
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
    /// The [`min_rate`](crate::Idle::min_rate) of idle limits: bytes came, but fell a whole window
    /// behind it. The error's [limit](Elapsed::limit) is that window.
    Rate,
    /// No limit: the block was [cancelled](crate::Deadline::cancel), or a block of a
    /// [`Budget`](crate::Budget) completed or was dropped. As an [`io::Error`] it is of kind `Other`.
    Cancelled,
}

impl Elapsed {
    pub(crate) fn new(when: u64, kind: ElapsedKind, origin: Origin) -> Elapsed {
        Elapsed {
            when: Instant::from_nanos(when),
            kind,
            is_from_cancel: false,
            origin,
        }
    }

    /// The error of a block that the caller cancels, with effect from the tick `when`.
    #[track_caller]
    pub(crate) fn from_cancel(when: u64) -> Elapsed {
        Elapsed {
            is_from_cancel: true,
            ..Elapsed::new(when, ElapsedKind::Cancelled, Origin::caller(Limit::NONE))
        }
    }

    /// The deadline that expired; it may have been noticed later. For
    /// [`Cancelled`](ElapsedKind::Cancelled), when the cancellation took effect or the block ended.
    pub fn when(&self) -> Instant {
        self.when
    }

    /// Which limit expired.
    pub fn kind(&self) -> ElapsedKind {
        self.kind
    }

    /// The duration that ran out. `None` if the deadline was given as an instant, or has been moved.
    pub fn limit(&self) -> Option<Duration> {
        self.origin.limit.duration()
    }

    /// The call that made the block or [cancelled](crate::Deadline::cancel) it; for idle limits, the
    /// call of [`idle`](crate::idle).
    ///
    /// ```
    /// use std::{future::pending, time::Duration};
    ///
    /// # tickwheel::ManualClock::new().block_on(async {
    /// let (block, line) = (tickwheel::timeout(Duration::from_secs(2), pending::<()>()), line!());
    /// let elapsed = block.await.unwrap_err();
    /// assert_eq!(elapsed.location().line(), line);
    /// let place = elapsed.location();
    /// assert_eq!(format!("{elapsed:#}"), format!("deadline expired (limit 2s, set at {place})"));
    /// # });
    /// ```
    pub fn location(&self) -> &'static Location<'static> {
        self.origin.location
    }

    /// Tells `tracing` of an expiry, if that feature is on. Only then is `now` called.
    #[cfg_attr(not(feature = "tracing"), expect(unused_variables))]
    pub(crate) fn trace(&self, now: impl FnOnce() -> Instant) {
        #[cfg(feature = "tracing")]
        tracing::debug!(
            target: "tickwheel",
            kind = ?self.kind,
            limit = self.limit().map(tracing::field::debug),
            location = %self.location(),
            late = ?(now() - self.when),
            "{self}",
        );
    }

    /// The limit, for the kinds whose plain text names it.
    fn limit_in_text(&self) -> Option<Duration> {
        self.limit().filter(|_| self.kind != ElapsedKind::Deadline)
    }
}

impl PartialEq for Elapsed {
    fn eq(&self, other: &Elapsed) -> bool {
        (self.when, self.kind, self.is_from_cancel)
            == (other.when, other.kind, other.is_from_cancel)
            && self.limit_in_text() == other.limit_in_text()
    }
}

impl Eq for Elapsed {}

impl fmt::Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.kind, self.limit()) {
            (ElapsedKind::Idle, Some(limit)) => write!(f, "no activity for {limit:?}")?,
            (ElapsedKind::Rate, Some(limit)) => {
                write!(f, "fell {limit:?} behind the minimum rate")?
            }
            (ElapsedKind::Total, Some(limit)) => write!(f, "total limit of {limit:?} reached")?,
            (ElapsedKind::Total, None) => f.write_str("total deadline reached")?,
            (ElapsedKind::Cancelled, _) if self.is_from_cancel => f.write_str("cancelled")?,
            (ElapsedKind::Cancelled, _) => f.write_str("cancelled: its block ended")?,
            _ => f.write_str("deadline expired")?,
        }
        if !f.alternate() {
            return Ok(());
        }
        match (self.limit(), self.limit_in_text()) {
            (Some(limit), None) => write!(f, " (limit {limit:?}, set at {})", self.location()),
            _ => write!(f, " (set at {})", self.location()),
        }
    }
}

impl fmt::Debug for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Elapsed")
            .field("when", &self.when)
            .field("kind", &self.kind)
            .field("limit", &self.limit())
            .field("location", &format_args!("{}", self.location()))
            .finish()
    }
}

impl std::error::Error for Elapsed {}

impl From<Elapsed> for io::Error {
    fn from(elapsed: Elapsed) -> io::Error {
        let kind = match elapsed.kind {
            ElapsedKind::Cancelled => io::ErrorKind::Other,
            _ => io::ErrorKind::TimedOut,
        };
        io::Error::new(kind, elapsed)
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
    /// It completed, or was cancelled or dropped.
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
