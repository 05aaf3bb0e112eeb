//! The seam for adapters and hand-written event loops. Other code doesn't need it.
//!
//! A [`Driver`] owns the wheels behind a [`Timer`], and must be *turned* when their earliest
//! deadline comes. Either turn it yourself ([`Driver::new`]), or give it one native timer and let it
//! turn itself ([`Driver::with_alarm`]). Then [`install`] it, if the free functions should use it.
//!
//! On a runtime that keeps each task on one thread, [`local`] does all of that from the runtime's
//! sleep function.

mod alarm;
mod append_only;
#[cfg_attr(
    all(feature = "web", target_family = "wasm", target_os = "unknown"),
    path = "web.rs"
)]
pub(crate) mod background;
mod clock;
mod coop;
mod engine;
mod install;
pub(crate) mod last_timeout;
mod local;
mod patience;
mod registration;
mod retirement;
mod shard;
pub(crate) mod stats;
pub(crate) mod streak;
pub(crate) mod timer;

use std::fmt;
use std::task::Waker;

pub use alarm::Alarm;
pub use clock::{Clock, SystemClock};
pub use coop::install_coop_budget;
pub(crate) use coop::{CoopYields, has_coop_budget};
pub(crate) use engine::{Engine, Turner, wake_all};
pub use install::{Lookup, install, install_contextual, install_lookup, try_install};
pub(crate) use install::{all_on_system_clock, choose_late, installed};
pub use local::{LocalDriver, local};
pub(crate) use patience::Patience;
pub(crate) use registration::{Registration, WakerIdentity, identity};
use stats::Stats;
pub(crate) use timer::Timer;
pub use timer::WeakTimer;

use crate::sync::SHARDS;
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
    has_alarm: bool,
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
        Driver::start(clock, SHARDS, Turner::ByHand(waker))
    }

    /// A driver that keeps `alarm` set to its earliest deadline, and is turned by the alarm's waker.
    /// It needs no task or thread, so a blocked worker can't hold it up.
    ///
    /// # Panics
    ///
    /// If the alarm's [`longest_wait`](Alarm::longest_wait) is zero.
    #[track_caller]
    pub fn with_alarm(clock: impl Clock, alarm: impl Alarm) -> Driver {
        assert!(
            !alarm.longest_wait().is_zero(),
            "an alarm's `longest_wait` must not be zero"
        );
        Driver::start(clock, SHARDS, Turner::Alarm(Box::new(alarm)))
    }

    /// Makes a loop of timeouts in one task far cheaper. It is for a runtime's adapter, and does
    /// nothing unless the driver has an alarm and is on the [`SystemClock`].
    ///
    /// A timeout that ends in time then stays armed, for its thread's next timeout to take over. So
    /// for each thread the driver may hold one waker that nothing waits with, and wake it once.
    #[must_use]
    pub fn keep_last_timeouts(self) -> Driver {
        self.timers[0].engine().keep_last_timeouts();
        self
    }

    fn start(clock: impl Clock, shards: usize, turner: Turner) -> Driver {
        Driver {
            has_alarm: matches!(turner, Turner::Alarm(_)),
            timers: Engine::start(clock, shards, |_| turner),
            fallback: None,
        }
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
        let engine = self.timers[0].engine();
        let next = engine.turn();
        if self.has_alarm {
            engine.alarm.set_after_turn(engine);
        }
        next
    }

    /// Retires to a timer that a model controls.
    #[cfg(tickwheel_loom)]
    pub fn retire_to(mut self, fallback: Timer) {
        self.fallback = Some(fallback);
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let engine = self.timers[0].engine();
        last_timeout::forget(engine);
        engine.retire(self.fallback.take());
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver").finish_non_exhaustive()
    }
}
