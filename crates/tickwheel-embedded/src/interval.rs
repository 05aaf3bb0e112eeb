use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use crate::into_deadline::tick;
use crate::{Alarm, IntoDeadline, Sleep, Timer, ticks};

impl<A: Alarm, const N: usize> Timer<A, N> {
    /// An interval that is ready at once, and then after each `period`.
    ///
    /// ```
    /// # use core::time::Duration;
    /// # use tickwheel_embedded::{ManualAlarm, Timer};
    /// static TIMER: Timer<ManualAlarm<32_768>, 1> = Timer::new(ManualAlarm::new());
    ///
    /// # TIMER.block_on(async {
    /// let mut interval = TIMER.interval(Duration::from_millis(10)); // 327.68 ticks
    /// for _ in 0..=100 {
    ///     interval.tick().await;
    /// }
    /// assert_eq!(TIMER.now(), 32_768);
    /// # });
    /// ```
    ///
    /// # Panics
    ///
    /// If `period` is zero.
    #[track_caller]
    pub fn interval(&'static self, period: Duration) -> Interval {
        self.interval_at(self.now(), period)
    }

    /// An [`interval`](Self::interval) that is first ready at `start`.
    ///
    /// # Panics
    ///
    /// If `period` is zero.
    #[track_caller]
    pub fn interval_at(&'static self, start: impl IntoDeadline, period: Duration) -> Interval {
        assert!(!period.is_zero(), "an interval's period must not be zero");
        let start = tick(start);
        Interval {
            sleep: self.sleep_until(start),
            period,
            start,
            since_start: Duration::ZERO,
            to_ticks: ticks::from_duration::<A>,
        }
    }
}

/// Is ready once in each period, from [`Timer::interval`].
///
/// It doesn't drift, even if the period isn't a whole number of the clock's ticks: each deadline is
/// reckoned from the start, and rounded up. After a delay it gives every period that was missed,
/// yielding between them as a [`Sleep`] does. To skip those, [`reschedule`](Self::reschedule) it.
///
/// It holds one of the timer's slots while it waits.
#[must_use = "an interval does nothing unless it is polled"]
pub struct Interval {
    sleep: Sleep,
    period: Duration,
    start: u64,
    /// The exact time from `start` to the next deadline.
    since_start: Duration,
    /// The conversion for the timer's rate, so that this type needs no parameter.
    to_ticks: fn(Duration) -> u64,
}

impl Interval {
    /// Waits for the next deadline, and returns it.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses no period.
    #[doc(alias = "next")]
    pub fn tick(&mut self) -> Tick<'_> {
        Tick(self)
    }

    /// The next deadline, or `None` if there is none.
    pub fn when(&self) -> Option<u64> {
        self.sleep.when()
    }

    /// Moves the next deadline, and with it those that follow. `None` pauses the interval.
    #[doc(alias = "reset", alias = "reset_at")]
    pub fn reschedule(&mut self, when: impl IntoDeadline) {
        self.sleep.reschedule(when);
        self.restart();
    }

    /// [Reschedules](Self::reschedule) to `limit` from now.
    #[doc(alias = "reset_after")]
    pub fn reschedule_in(&mut self, limit: impl Into<Option<Duration>>) {
        self.sleep.reschedule_in(limit);
        self.restart();
    }

    /// The time between deadlines.
    pub fn period(&self) -> Duration {
        self.period
    }

    fn restart(&mut self) {
        self.start = tick(self.when());
        self.since_start = Duration::ZERO;
    }
}

impl fmt::Debug for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Interval")
            .field("when", &self.when())
            .field("period", &self.period)
            .finish()
    }
}

/// The future of [`Interval::tick`].
#[derive(Debug)]
#[must_use = "futures do nothing unless they are awaited"]
pub struct Tick<'a>(&'a mut Interval);

impl Future for Tick<'_> {
    type Output = u64;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<u64> {
        let interval = &mut *self.0;
        ready!(Pin::new(&mut interval.sleep).poll(cx));
        let scheduled = tick(interval.when());
        interval.since_start = interval.since_start.saturating_add(interval.period);
        let offset = (interval.to_ticks)(interval.since_start);
        let next = interval.start.saturating_add(offset);
        interval.sleep.reschedule(next);
        Poll::Ready(scheduled)
    }
}
