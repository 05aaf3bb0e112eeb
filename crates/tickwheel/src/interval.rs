use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::{FusedFuture, FusedStream, Stream};

use crate::driver::{STALL, forced_yield};
use crate::sleep::Sleep;
use crate::time::{Instant, IntoDeadline};

/// A tick this late is still on time. Without it, a timer's usual lateness would make `Delay` drift.
const TOLERANCE: Duration = Duration::from_millis(5);

/// Ticks at a fixed period, without drift; from [`interval`](crate::interval). It is a `Stream` of
/// the times for which the ticks were scheduled.
///
/// ```
/// use std::time::Duration;
///
/// # tickwheel::ManualClock::new().block_on(async {
/// let mut interval = tickwheel::interval(Duration::from_secs(10));
/// let first = interval.tick().await;
/// tickwheel::sleep(Duration::from_secs(3)).await;
/// assert_eq!(interval.tick().await - first, Duration::from_secs(10));
/// # });
/// ```
#[derive(Debug)]
#[must_use = "an interval does nothing unless it is polled"]
pub struct Interval {
    sleep: Sleep,
    period: Duration,
    missed: MissedTickBehavior,
    /// Since when its ticks have been overdue, and in which of the thread's runs of ready deadlines.
    behind: Option<(Instant, forced_yield::RunId)>,
}

/// What an [`Interval`] does after a tick that was taken more than 5 ms late.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MissedTickBehavior {
    /// Gives every tick, at once until it has caught up.
    #[default]
    Burst,
    /// Starts the schedule again, a period after the late tick was taken.
    Delay,
    /// Leaves out the ticks that have passed, and keeps to the schedule.
    Skip,
}

impl Interval {
    #[track_caller]
    pub(crate) fn new(sleep: Sleep, period: Duration) -> Interval {
        Interval {
            sleep,
            period: nonzero(period),
            missed: MissedTickBehavior::default(),
            behind: None,
        }
    }

    /// Waits for the next tick, and returns the time for which it was scheduled.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses no tick.
    pub fn tick(&mut self) -> Tick<'_> {
        Tick {
            interval: self,
            has_returned: false,
        }
    }

    /// The `poll` form of [`tick`](Self::tick).
    pub fn poll_tick(&mut self, cx: &mut Context<'_>) -> Poll<Instant> {
        ready!(self.sleep.poll_deadline(cx.waker()));
        ready!(self.poll_report(cx));
        let scheduled = self.when().expect("a sleep that ended has a deadline");
        let next = self.tick_after(scheduled);
        self.sleep.reschedule(next);
        Poll::Ready(scheduled)
    }

    /// Each tick may take long, so an interval that is behind yields sooner than the count of ticks says.
    fn poll_report(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let run = forced_yield::run_id();
        let since = self.behind.take().filter(|it| it.1 == run).map(|it| it.0);
        if since.is_some_and(|since| self.sleep.now() - since > Duration::from_nanos(STALL)) {
            forced_yield::cut_run_short();
        }
        ready!(self.sleep.poll_report(cx.waker()));
        // A tick that was waited for starts a new run.
        if forced_yield::run_id() == run {
            self.behind = Some((since.unwrap_or_else(|| self.sleep.now()), run));
        }
        Poll::Ready(())
    }

    fn tick_after(&self, scheduled: Instant) -> Instant {
        if self.missed != MissedTickBehavior::Burst {
            let now = self.sleep.now();
            let late = now - scheduled;
            if late > TOLERANCE && self.missed == MissedTickBehavior::Delay {
                return now + self.period;
            } else if late > TOLERANCE {
                // No more than `late`, which is the difference of two `u64`s.
                let into_period = (late.as_nanos() % self.period.as_nanos()) as u64;
                return now - Duration::from_nanos(into_period) + self.period;
            }
        }
        scheduled + self.period
    }

    /// When the next tick is due; `None` if it never is.
    pub fn when(&self) -> Option<Instant> {
        self.sleep.when()
    }

    /// Moves the next tick, and with it those that follow. `None` pauses the interval.
    #[doc(alias = "reset", alias = "reset_at")]
    pub fn reschedule(&mut self, when: impl IntoDeadline) {
        self.sleep.reschedule(when);
    }

    /// [`reschedule`](Self::reschedule) to `limit` from now.
    #[doc(alias = "reset_after")]
    pub fn reschedule_in(&mut self, limit: impl Into<Option<Duration>>) {
        self.sleep.reschedule_in(limit);
    }

    /// The time between ticks.
    pub fn period(&self) -> Duration {
        self.period
    }

    /// Changes the time between ticks, from the next one on. That tick itself stays where it is:
    /// [`reschedule_in`](Self::reschedule_in) moves it.
    ///
    /// # Panics
    ///
    /// If `period` is zero.
    #[track_caller]
    pub fn set_period(&mut self, period: Duration) {
        self.period = nonzero(period);
    }

    /// What happens after a late tick.
    pub fn missed_tick_behavior(&self) -> MissedTickBehavior {
        self.missed
    }

    /// Chooses what happens after a late tick.
    pub fn set_missed_tick_behavior(&mut self, behavior: MissedTickBehavior) {
        self.missed = behavior;
    }
}

#[track_caller]
fn nonzero(period: Duration) -> Duration {
    assert!(!period.is_zero(), "an interval's period must not be zero");
    period
}

impl Stream for Interval {
    type Item = Instant;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Instant>> {
        self.get_mut().poll_tick(cx).map(Some)
    }
}

impl FusedStream for Interval {
    fn is_terminated(&self) -> bool {
        false
    }
}

/// The future from [`Interval::tick`].
#[derive(Debug)]
#[must_use = "futures do nothing unless they are awaited"]
pub struct Tick<'a> {
    interval: &'a mut Interval,
    has_returned: bool,
}

impl Future for Tick<'_> {
    type Output = Instant;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Instant> {
        let tick = self.interval.poll_tick(cx);
        self.has_returned |= tick.is_ready();
        tick
    }
}

impl FusedFuture for Tick<'_> {
    fn is_terminated(&self) -> bool {
        self.has_returned
    }
}
