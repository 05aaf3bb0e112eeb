//! A machine's two timers, and which machine is the current one.

use std::cell::RefCell;
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use tickwheel::driver::{Clock, Driver};
use tickwheel::{Instant, Timer};

use crate::calendar::Calendar;
use crate::machine::Machine;
use crate::system::System;
use crate::watcher::{self, WatchedClock};

static REAL: LazyLock<Timers> = LazyLock::new(|| Timers::new(Arc::new(System::new())));

thread_local! {
    /// Those of this thread's [`Simulation`](crate::Simulation), if it has one.
    pub(crate) static SIMULATED: RefCell<Option<Timers>> = const { RefCell::new(None) };
}

/// The timer whose clock goes on while the machine is suspended. Setting the date doesn't affect it.
///
/// Whatever a [`Timer`] makes works on it, and a block on it passes it on to its body. After a resume,
/// a deadline that has passed is at most about a second late.
///
/// Its clock gains on the usual one with each suspend. So give it limits, or instants from its own
/// [`now`](Timer::now), and not a [`std::time::Instant`].
///
/// ```
/// use std::time::Duration;
///
/// # futures::executor::block_on(async {
/// let mut renewals = tickwheel_wall::timer().interval(Duration::from_secs(60));
/// renewals.tick().await;
/// # });
/// ```
pub fn timer() -> Timer {
    Timers::with_current(|timers| timers.continuous.timer())
}

/// [`SystemTime::now`], or the time of this thread's [`Simulation`](crate::Simulation).
pub fn now() -> SystemTime {
    Timers::with_current(|timers| timers.machine.wall())
}

pub(crate) struct Timers {
    machine: Arc<dyn Machine>,
    continuous: Driver,
    calendar: Calendar,
    on_calendar: Driver,
}

impl Timers {
    pub fn new(machine: Arc<dyn Machine>) -> Timers {
        let (calendar, monotonic) = (Calendar::new(machine.clone()), machine.monotonic());
        Timers {
            continuous: watcher::driver(Continuous(machine.clone()), monotonic.clone()),
            on_calendar: watcher::driver(calendar.clone(), monotonic.clone()),
            calendar,
            machine,
        }
    }

    /// The current machine's calendar, and the timer whose clock it is.
    pub fn calendar() -> (Calendar, Timer) {
        Timers::with_current(|timers| (timers.calendar.clone(), timers.on_calendar.timer()))
    }

    fn with_current<R>(read: impl Fn(&Timers) -> R) -> R {
        let simulated = SIMULATED.try_with(|timers| timers.borrow().as_ref().map(&read));
        simulated.ok().flatten().unwrap_or_else(|| read(&REAL))
    }
}

#[derive(Clone)]
struct Continuous(Arc<dyn Machine>);

impl Clock for Continuous {
    fn now(&self) -> Instant {
        self.0.continuous()
    }

    fn is_virtual(&self) -> bool {
        self.0.monotonic().is_virtual()
    }
}

impl WatchedClock for Continuous {}
