//! The seam for adapters and hand-written event loops. Other code doesn't need it.
//!
//! A [`Driver`] owns the wheels behind a [`Timer`], and must be *turned* when their earliest
//! deadline comes. Either turn it yourself ([`Driver::new`]), or give it one native timer and let it
//! turn itself ([`Driver::with_alarm`]). Then [`install`] it, if the free functions should use it.

mod alarm;
mod background;
mod clock;
mod engine;
mod install;
mod retirement;

use std::fmt;
use std::sync::{Arc, Weak};
use std::task::Waker;

pub use alarm::Alarm;
pub(crate) use background::background;
pub use clock::{Clock, SystemClock};
pub(crate) use engine::{Engine, Lane, Turner, wake_all};
pub(crate) use install::installed;
pub use install::{install, install_contextual};

use crate::sync::SHARDS;
use crate::{Instant, Timer, spare};

/// Fires the deadlines of one [`Timer`].
///
/// Dropping it *retires* it: whatever still waits is woken once, and from then on the timer's clock
/// goes on from its last reading at real speed, served by the background thread. That thread starts
/// only if something does wait again.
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
    /// One for each wheel. The engine refers to them weakly, to avoid a cycle.
    lanes: Box<[Timer]>,
    has_alarm: bool,
    /// Who serves the timer after retirement, if not the background thread.
    heir: Option<Timer>,
}

impl Driver {
    /// A driver that you [`turn`](Self::turn).
    ///
    /// `waker` is woken, from any thread, when a deadline is armed that is earlier than the time
    /// that `turn` last gave. It may turn the driver itself. Act on what every turn gives,
    /// whichever thread made it: `waker` isn't woken for a deadline that a turn has told of.
    pub fn new(clock: impl Clock, waker: Waker) -> Driver {
        Driver::start(clock, Turner::Owner(waker))
    }

    /// A driver that keeps `alarm` set to its earliest deadline, and is turned by the alarm's waker.
    /// It needs no task or thread, so a blocked worker can't hold it up.
    pub fn with_alarm(clock: impl Clock, alarm: impl Alarm) -> Driver {
        Driver::start(clock, Turner::Alarm(Box::new(alarm)))
    }

    fn start(clock: impl Clock, turner: Turner) -> Driver {
        Driver {
            has_alarm: matches!(turner, Turner::Alarm(_)),
            lanes: Engine::start(clock, SHARDS, |_| turner),
            heir: None,
        }
    }

    /// The timer that this driver serves.
    #[inline]
    pub fn timer(&self) -> Timer {
        self.lanes[0].local()
    }

    /// Wakes what is due, and says when to turn again; `None` if nothing is armed.
    ///
    /// That time may be early, or already past. Turning more often does no harm.
    pub fn turn(&self) -> Option<Instant> {
        let engine = self.lanes[0].engine();
        let next = engine.turn();
        if self.has_alarm {
            engine.alarm.set(engine);
        }
        next
    }

    /// Retires to a timer that a model controls.
    #[cfg(tickwheel_loom)]
    pub fn retire_to(mut self, heir: Timer) {
        self.heir = Some(heir);
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.lanes[0].engine().retire(self.heir.take());
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver").finish_non_exhaustive()
    }
}

/// Gives a [`Driver`]'s timer for as long as the driver exists. An adapter can keep it in a registry
/// or a thread-local without keeping a dead runtime's wheels.
#[derive(Clone, Debug)]
pub struct WeakTimer(Weak<Lane>);

impl WeakTimer {
    /// A weak handle on `timer`. It is quickest on the thread that made it.
    pub fn new(timer: &Timer) -> WeakTimer {
        WeakTimer(Arc::downgrade(&timer.local().0))
    }

    /// The timer, unless its driver has retired.
    #[inline]
    pub fn upgrade(&self) -> Option<Timer> {
        let spare = spare::take(|spare| Arc::as_ptr(&spare.0) == self.0.as_ptr());
        let timer = spare.or_else(|| self.0.upgrade().map(Timer))?;
        (!timer.engine().is_retired()).then_some(timer)
    }
}
