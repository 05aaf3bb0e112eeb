use std::fmt;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::sync::LazyLock;
use std::time::{Duration, Instant as StdInstant};

/// False on `wasm32-unknown-unknown`, where `std` knows nothing of the host.
pub(super) const STD_HAS_CLOCK: bool = !cfg!(all(target_family = "wasm", target_os = "unknown"));

/// The `std` instant that is [`Instant::ANCHOR`].
static STD_ANCHOR: LazyLock<StdInstant> = LazyLock::new(|| {
    if !STD_HAS_CLOCK {
        panic!("this target has no `std::time::Instant`: keep the `tickwheel::Instant`");
    }
    StdInstant::now()
});

/// Deadlines from here up never come. The values above it mark the states of a block.
pub(crate) const NEVER: u64 = u64::MAX - 3;

/// A point in time, in nanoseconds, on the clock of some [`Timer`](crate::Timer).
///
/// It has no `now()`: time comes from [`Timer::now`](crate::Timer::now) or [`now`](crate::now).
/// Operators and conversions saturate. The origin lies 50 years before the process started, and the
/// end some 530 years after; a deadline that saturated there means never.
///
/// `wasm32-unknown-unknown` has no [`std::time::Instant`], so converting to one panics there.
///
/// ```
/// use std::time::Duration;
///
/// let start = tickwheel::now();
/// let later = start + Duration::from_secs(5);
/// assert_eq!(later - start, Duration::from_secs(5));
/// assert_eq!(start - later, Duration::ZERO);
/// assert_eq!(later, std::time::Instant::from(later).into());
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant(u64);

impl Instant {
    /// When the process first used the system clock.
    pub(crate) const ANCHOR: Instant = Instant(50 * 365 * 86_400 * 1_000_000_000);

    /// The instant this many nanoseconds after the origin, for custom clocks.
    #[inline]
    pub const fn from_nanos(nanos: u64) -> Instant {
        Instant(nanos)
    }

    /// Nanoseconds since the origin.
    #[inline]
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// The time from `earlier` to `self`, or zero if `earlier` is later.
    #[inline]
    pub fn duration_since(&self, earlier: Instant) -> Duration {
        self.saturating_duration_since(earlier)
    }

    /// The time from `earlier` to `self`, or `None` if `earlier` is later.
    #[inline]
    #[must_use]
    pub fn checked_duration_since(&self, earlier: Instant) -> Option<Duration> {
        self.0.checked_sub(earlier.0).map(Duration::from_nanos)
    }

    /// The time from `earlier` to `self`, or zero if `earlier` is later.
    #[inline]
    pub fn saturating_duration_since(&self, earlier: Instant) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    /// `self + duration`, or `None` where that would saturate.
    #[inline]
    #[must_use]
    pub fn checked_add(&self, duration: Duration) -> Option<Instant> {
        self.0.checked_add(checked_nanos(duration)?).map(Instant)
    }

    /// `self - duration`, or `None` where that would saturate.
    #[inline]
    #[must_use]
    pub fn checked_sub(&self, duration: Duration) -> Option<Instant> {
        self.0.checked_sub(checked_nanos(duration)?).map(Instant)
    }

    /// `None` for a deadline that never comes.
    #[inline]
    pub(crate) fn finite(nanos: u64) -> Option<Instant> {
        (nanos < NEVER).then_some(Instant(nanos))
    }

    /// The instant that is as far from `to` as `self` is from `from`.
    pub(crate) fn rebase(self, from: Instant, to: Instant) -> Instant {
        to + (self - from) - (from - self)
    }
}

#[inline]
pub(super) fn checked_nanos(duration: Duration) -> Option<u64> {
    let whole_seconds = duration.as_secs().checked_mul(1_000_000_000)?;
    whole_seconds.checked_add(duration.subsec_nanos().into())
}

impl Add<Duration> for Instant {
    type Output = Instant;

    #[inline]
    fn add(self, duration: Duration) -> Instant {
        let nanos = checked_nanos(duration).unwrap_or(u64::MAX);
        Instant(self.0.saturating_add(nanos))
    }
}

impl Sub<Duration> for Instant {
    type Output = Instant;

    #[inline]
    fn sub(self, duration: Duration) -> Instant {
        self.checked_sub(duration).unwrap_or(Instant(0))
    }
}

impl Sub for Instant {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Instant) -> Duration {
        self.duration_since(earlier)
    }
}

impl AddAssign<Duration> for Instant {
    #[inline]
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl SubAssign<Duration> for Instant {
    #[inline]
    fn sub_assign(&mut self, duration: Duration) {
        *self = *self - duration;
    }
}

impl From<StdInstant> for Instant {
    #[inline]
    fn from(instant: StdInstant) -> Instant {
        let anchor = *STD_ANCHOR;
        match instant.checked_duration_since(anchor) {
            // Any reading of the clock is this near, and needs no check for an overflow.
            Some(after) if after.as_secs() < 1 << 32 => {
                Instant(Instant::ANCHOR.0 + after.as_nanos() as u64)
            }
            Some(after) => Instant::ANCHOR + after,
            None => Instant::ANCHOR - anchor.duration_since(instant),
        }
    }
}

impl From<Instant> for StdInstant {
    fn from(instant: Instant) -> StdInstant {
        let step = if instant >= Instant::ANCHOR {
            StdInstant::checked_add
        } else {
            StdInstant::checked_sub
        };
        let mut reached = *STD_ANCHOR;
        let mut distance = Duration::from_nanos(instant.0.abs_diff(Instant::ANCHOR.0));
        if let Some(exact) = step(&reached, distance) {
            return exact;
        }
        // `std` doesn't say where a platform's range ends, so close in on it.
        while !distance.is_zero() {
            distance /= 2;
            reached = step(&reached, distance).unwrap_or(reached);
        }
        reached
    }
}

impl fmt::Debug for Instant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Instant({:?})", Duration::from_nanos(self.0))
    }
}
