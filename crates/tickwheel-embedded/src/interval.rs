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
            missed: MissedTickBehavior::Burst,
            after_tick: |_, _| {},
        }
    }
}

/// A tick this late still counts as on time, as on a host. Otherwise the usual lateness of a task
/// would make [`MissedTickBehavior::Delay`] drift.
const TOLERANCE: Duration = Duration::from_millis(5);

/// What an [`Interval`] does after a tick that was taken late.
///
/// Say that ticks are due at 10, 20 and 30 ms, and the first is taken at 35. Each variant gives the
/// times of the next three.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MissedTickBehavior {
    /// Gives every tick, without waiting until it has caught up: 35, 35 and 40.
    #[default]
    Burst,
    /// Starts the schedule again, a period after the late tick: 45, 55 and 65. A tick is late after
    /// more than 5 ms, or once the next is due.
    Delay,
    /// Leaves out the ticks that have passed, and keeps to the schedule: 40, 50 and 60.
    Skip,
}

/// Is ready once in each period, from [`Timer::interval`].
///
/// It doesn't drift, even if the period isn't a whole number of the clock's ticks: each deadline is
/// reckoned from the start, and rounded up. After a delay it gives every period that was missed,
/// yielding between them as a [`Sleep`] does. To change that, call
/// [`set_missed_tick_behavior`](Self::set_missed_tick_behavior).
///
/// It uses a slot as a [`Sleep`] does.
#[must_use = "an interval does nothing unless it is polled"]
pub struct Interval {
    sleep: Sleep,
    period: Duration,
    start: u64,
    /// The exact time from `start` to the next deadline.
    since_start: Duration,
    /// The conversion for the timer's rate, so that this type needs no parameter.
    to_ticks: fn(Duration) -> u64,
    missed: MissedTickBehavior,
    /// Applies `missed`, given the deadline of the tick just taken. It is a pointer so that firmware
    /// which never sets a behaviour doesn't link the code.
    after_tick: fn(&mut Interval, u64),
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

    /// What happens after a late tick.
    pub fn missed_tick_behavior(&self) -> MissedTickBehavior {
        self.missed
    }

    /// Chooses what happens after a late tick.
    #[inline]
    pub fn set_missed_tick_behavior(&mut self, behavior: MissedTickBehavior) {
        self.missed = behavior;
        self.after_tick = match behavior {
            MissedTickBehavior::Burst => |_, _| {},
            MissedTickBehavior::Delay => Self::restart_if_late,
            MissedTickBehavior::Skip => |interval, _| interval.skip_passed_ticks(),
        };
    }

    fn restart_if_late(&mut self, scheduled: u64) {
        let now = self.sleep.now();
        let is_next_due = tick(self.when()) <= now;
        if is_next_due || now.saturating_sub(scheduled) > (self.to_ticks)(TOLERANCE) {
            self.reschedule_in(self.period);
        }
    }

    /// Skips periods in steps that double, because small chips have no instruction to divide.
    fn skip_passed_ticks(&mut self) {
        let now = self.sleep.now();
        while tick(self.when()) <= now {
            let mut step = self.period;
            while self.deadline_after(step.saturating_add(step)) <= now {
                step = step.saturating_add(step);
            }
            self.advance(step);
        }
    }

    /// The deadline that comes `step` after the next one.
    fn deadline_after(&self, step: Duration) -> u64 {
        let offset = (self.to_ticks)(self.since_start.saturating_add(step));
        self.start.saturating_add(offset)
    }

    fn advance(&mut self, step: Duration) {
        self.sleep.reschedule(self.deadline_after(step));
        self.since_start = self.since_start.saturating_add(step);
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
            .field("missed", &self.missed)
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
        interval.advance(interval.period);
        (interval.after_tick)(interval, scheduled);
        Poll::Ready(scheduled)
    }
}
