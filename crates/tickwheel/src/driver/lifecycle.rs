//! Starting an engine for an adapter or an event loop, and retiring it when that goes.

use std::fmt;
use std::sync::Arc;
use std::task::Waker;

use super::alarm::{Alarm, AlarmTurner};
use super::clock::Clock;
use super::engine::{Engine, Turning};
use super::kept;
use super::retirement::{FallbackAlarm, RetiredClock};
use super::timer::Timer;
use crate::sync::{Relaxed, SHARDS};
use crate::time::Instant;

/// Fires the deadlines of one [`Timer`].
///
/// Dropping it *retires* it: whatever still waits is woken once, and from then on the timer's clock
/// goes on from its last reading at real speed, served by the background thread. That thread starts
/// only if something does wait again. On a target with no system clock, the timer's stands still.
///
/// ```
/// use std::task::{Context, Waker};
/// use std::time::Duration;
/// use tickwheel::driver::{Driver, SystemClock};
///
/// // A real event loop passes a waker that interrupts its wait.
/// let driver = Driver::new(SystemClock, Waker::noop().clone());
/// let timer = driver.timer();
/// let mut sleep = std::pin::pin!(timer.sleep(Duration::from_millis(5)));
///
/// while sleep.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
///     if let Some(next) = driver.turn() {
///         std::thread::sleep(next - timer.now());
///     }
/// }
/// ```
pub struct Driver {
    /// One for each shard. The engine refers to them weakly, to avoid a cycle.
    timers: Box<[Timer]>,
    alarm: Option<Arc<AlarmTurner>>,
    /// Who serves the timer after retirement, if not the background thread.
    fallback: Option<Timer>,
}

impl Driver {
    /// A driver that you [`turn`](Self::turn).
    ///
    /// `waker` is woken, from any thread, when a deadline is armed that is earlier than the time
    /// that `turn` last gave. It may turn the driver itself. Act on what every turn gives,
    /// whichever thread made it: `waker` isn't woken for a deadline that a turn has told of.
    pub fn new(clock: impl Clock, waker: Waker) -> Driver {
        Driver::with_waker(clock, SHARDS, Turning::ByHand, waker)
    }

    /// A driver that keeps `alarm` set to its earliest deadline, and is turned by the alarm's waker.
    /// It needs no task or thread, so a blocked worker can't hold it up.
    ///
    /// # Panics
    ///
    /// If the alarm's [`longest_wait`](Alarm::longest_wait) is zero.
    #[track_caller]
    pub fn with_alarm(clock: impl Clock, mut alarm: impl Alarm) -> Driver {
        assert!(
            !alarm.longest_wait().is_zero(),
            "an alarm's `longest_wait` must not be zero"
        );
        let (wants_disarming, mut turner) = (alarm.disarm(), None);
        let timers = Timer::start(clock, SHARDS, Turning::Automatic, |engine| {
            let new = AlarmTurner::new(engine.clone(), Box::new(alarm), backup_alarm);
            turner.insert(new).clone()
        });
        let engine = timers[0].engine();
        engine.reports_unarmed.store(wants_disarming, Relaxed);
        Driver {
            timers,
            alarm: turner,
            fallback: None,
        }
    }

    /// Makes a loop of timeouts or sleeps in one task far cheaper. It is for a runtime's adapter, and does
    /// nothing unless the driver has an alarm and is on the [`SystemClock`](crate::driver::SystemClock).
    ///
    /// A timeout or sleep that is dropped before its deadline then stays armed, for its thread's next
    /// one to take over. So for each thread the driver may hold one waker that nothing waits with, and
    /// wake it once.
    #[must_use]
    pub fn keep_last_timeouts(self) -> Driver {
        let keeps = self.alarm.is_some() && self.engine().is_on_system_clock();
        self.engine().keeps_last_timeouts.store(keeps, Relaxed);
        self
    }

    /// A driver whose owner is told by `waker` that the plan is earlier.
    pub(super) fn with_waker(
        clock: impl Clock,
        shards: usize,
        turning: Turning,
        waker: Waker,
    ) -> Driver {
        Driver {
            timers: Timer::start(clock, shards, turning, |_| Arc::new(waker)),
            alarm: None,
            fallback: None,
        }
    }

    pub(super) fn engine(&self) -> &Arc<Engine> {
        &self.timers[0].shard().engine
    }

    /// The timer that this driver serves.
    #[inline]
    pub fn timer(&self) -> Timer {
        self.timers[0].local()
    }

    /// Wakes what is due, and says when to turn again; `None` if nothing is armed.
    ///
    /// That time may be early, or already past. Turning more often does no harm.
    #[must_use = "this is when to turn again: the driver won't ask for that turn"]
    pub fn turn(&self) -> Option<Instant> {
        let next = self.engine().turn();
        if let Some(alarm) = &self.alarm {
            alarm.set_after_turn(self.engine());
        }
        next
    }

    /// Makes the calling thread of a model stand for the background thread.
    #[cfg(tickwheel_loom)]
    pub fn become_background_thread() {
        super::engine::become_background_thread();
    }

    /// Retires to a timer that a model controls.
    #[cfg(tickwheel_loom)]
    pub fn retire_to(mut self, fallback: Timer) {
        self.fallback = Some(fallback);
    }
}

fn backup_alarm(now: Instant) -> Box<dyn Alarm> {
    Box::new(FallbackAlarm::new(RetiredClock::new(Some(now), None)))
}

impl Drop for Driver {
    fn drop(&mut self) {
        let (turner, fallback) = (self.alarm.take(), self.fallback.take());
        let engine = self.engine();
        kept::forget(engine);
        let last_reading = (!engine.is_on_system_clock()).then(|| engine.now());
        let clock = RetiredClock::new(last_reading, fallback);
        engine.retire(Box::new(clock.clone()));
        let alarm = Box::new(FallbackAlarm::new(clock));
        engine.hand_over(match turner {
            Some(turner) => {
                turner.replace(alarm);
                turner
            }
            None => AlarmTurner::new(Arc::downgrade(engine), alarm, backup_alarm),
        });
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver").finish_non_exhaustive()
    }
}
