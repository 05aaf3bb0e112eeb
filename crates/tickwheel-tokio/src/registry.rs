//! Every runtime that has been asked for its timer, and what came of that.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::task::Waker;

use parking_lot::ReentrantMutex;
use tickwheel::driver::{Clock, Driver, SystemClock, WeakTimer};
use tickwheel::{Instant, Timer};
use tokio::runtime::{Handle, Id};

use crate::{NoTimer, binding};

/// A `Handle` outlives its runtime, and nothing says when the last one goes. So only this many
/// closed runtimes are remembered. One that has been forgotten is looked at afresh.
const MOST_CLOSED: usize = 64;

/// The lock is held while a driver starts, so that a runtime gets only one. It is reentrant, as that
/// runs the user's hooks for a spawn and for a panic, which may ask for the time.
static REGISTRY: ReentrantMutex<RefCell<Registry>> = ReentrantMutex::new(RefCell::new(Registry {
    open: Vec::new(),
    closed: VecDeque::new(),
}));

struct Registry {
    /// With no timer if time is off.
    open: Vec<(Id, Option<WeakTimer>)>,
    closed: VecDeque<(Id, Closed)>,
}

/// The time that a closed runtime has.
#[derive(Clone, Copy)]
enum Closed {
    TimeDisabled,
    OnSystemClock,
    OnOwnClock(Resumed),
}

/// A clock that could pause, going on at real speed from its last reading.
#[derive(Clone, Copy)]
struct Resumed {
    last_reading: Instant,
    since: Instant,
}

impl Clock for Resumed {
    fn now(&self) -> Instant {
        self.last_reading + (SystemClock.now() - self.since)
    }
}

impl Closed {
    fn timer(self) -> Result<Timer, NoTimer> {
        match self {
            Closed::TimeDisabled => Err(NoTimer::TimeDisabled),
            Closed::OnSystemClock => Ok(Timer::background()),
            // The driver retires at once, and leaves its timer to the background thread.
            Closed::OnOwnClock(clock) => Ok(Driver::new(clock, Waker::noop().clone()).timer()),
        }
    }
}

/// What a thread can keep of [`timer`]'s result, without keeping a runtime's memory.
pub(crate) enum Answer {
    Live(WeakTimer),
    Final(Result<Timer, NoTimer>),
}

impl Answer {
    /// `None` if the runtime has closed since.
    #[inline]
    pub fn timer(&self) -> Option<Result<Timer, NoTimer>> {
        match self {
            Answer::Live(timer) => timer.upgrade().map(Ok),
            Answer::Final(result) => Some(result.clone()),
        }
    }
}

impl From<&Result<Timer, NoTimer>> for Answer {
    fn from(result: &Result<Timer, NoTimer>) -> Answer {
        let weak = result.as_ref().ok().map(WeakTimer::new);
        match weak.filter(|weak| weak.upgrade().is_some()) {
            Some(weak) => Answer::Live(weak),
            None => Answer::Final(result.clone()),
        }
    }
}

/// The timer of `runtime`, which is the current one. The first call starts its driver.
pub(crate) fn timer(runtime: &Handle) -> Result<Timer, NoTimer> {
    let registry = REGISTRY.lock();
    loop {
        if let Some(known) = registry.borrow().find(runtime.id()) {
            return known;
        }
        start(&registry, runtime);
    }
}

impl Registry {
    fn find(&self, runtime: Id) -> Option<Result<Timer, NoTimer>> {
        if let Some((_, timer)) = self.open.iter().find(|(id, _)| *id == runtime) {
            let timer = timer.as_ref().and_then(WeakTimer::upgrade);
            return Some(timer.ok_or(NoTimer::TimeDisabled));
        }
        let (_, closed) = self.closed.iter().find(|(id, _)| *id == runtime)?;
        Some(closed.timer())
    }

    fn set_open(&mut self, runtime: Id, timer: Option<WeakTimer>) {
        self.open.retain(|(id, _)| *id != runtime);
        self.open.push((runtime, timer));
    }

    fn close(&mut self, runtime: Id, closed: Closed) {
        self.open.retain(|(id, _)| *id != runtime);
        self.closed.truncate(MOST_CLOSED - 1);
        self.closed.push_front((runtime, closed));
    }
}

/// Each step is entered in the registry before the hook that it may run.
fn start(registry: &RefCell<Registry>, runtime: &Handle) {
    registry.borrow_mut().set_open(runtime.id(), None);
    let driver = binding::driver(runtime);
    let timer = (driver.as_ref()).map(|driver| WeakTimer::new(&driver.timer()));
    registry.borrow_mut().set_open(runtime.id(), timer);

    let keeper = Keeper {
        runtime: runtime.id(),
        can_pause: binding::can_pause(runtime),
        driver,
    };
    // A runtime drops its tasks before its timer starts to panic. A closed one drops this at once.
    runtime.spawn(async move {
        let _keeper = keeper;
        std::future::pending::<()>().await;
    });
}

/// Retires a driver, when its runtime drops its tasks.
struct Keeper {
    runtime: Id,
    can_pause: bool,
    driver: Option<Driver>,
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let closed = match &self.driver {
            None => Closed::TimeDisabled,
            Some(_) if !self.can_pause => Closed::OnSystemClock,
            Some(driver) => Closed::OnOwnClock(Resumed {
                last_reading: driver.timer().now(),
                since: SystemClock.now(),
            }),
        };
        // The driver goes after this, so a timer that is listed as open has never retired.
        REGISTRY.lock().borrow_mut().close(self.runtime, closed);
    }
}
