//! Every runtime that has been asked for its timer, and what came of that.
//!
//! Runtimes are known by their `Id`, which tokio may give to a new runtime once the old one has
//! closed. So what is remembered of a closed one is used only after checking that it is still closed.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::future::pending;
use std::sync::{Arc, Weak};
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

thread_local! {
    /// True while [`is_closed`] spawns, which may run a hook of the user's that asks for the time.
    static IS_CHECKING: Cell<bool> = const { Cell::new(false) };
}

struct Registry {
    open: Vec<(Id, Open)>,
    closed: VecDeque<(Id, Closed)>,
}

/// The time that an open runtime has. A thread can keep this without keeping the runtime's memory.
#[derive(Clone)]
pub(crate) enum Open {
    Live(WeakTimer),
    /// The reference dies when the runtime closes.
    TimeDisabled(Weak<()>),
}

impl Open {
    /// `None` if the runtime has closed since.
    #[inline]
    pub fn timer(&self) -> Option<Result<Timer, NoTimer>> {
        match self {
            Open::Live(timer) => timer.upgrade().map(Ok),
            Open::TimeDisabled(open) => {
                (open.strong_count() > 0).then_some(Err(NoTimer::TimeDisabled))
            }
        }
    }
}

/// The time that a closed runtime has.
enum Closed {
    TimeDisabled,
    OnSystemClock,
    /// The timer is made when it is first asked for.
    OnOwnClock(Resumed, OnceCell<Timer>),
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
    fn timer(&self) -> Result<Timer, NoTimer> {
        match self {
            Closed::TimeDisabled => Err(NoTimer::TimeDisabled),
            Closed::OnSystemClock => Ok(Timer::background()),
            // The driver retires at once, and leaves its timer to the background thread.
            Closed::OnOwnClock(clock, timer) => {
                let retired = || Driver::new(*clock, Waker::noop().clone()).timer();
                Ok(timer.get_or_init(retired).clone())
            }
        }
    }
}

/// The timer of `runtime`, which is the current one, and what to remember if it is open. The first
/// call starts its driver.
pub(crate) fn timer(runtime: &Handle) -> (Result<Timer, NoTimer>, Option<Open>) {
    let (registry, id) = (REGISTRY.lock(), runtime.id());
    loop {
        if let Some(open) = registry.borrow().find_open(id) {
            let timer = open
                .timer()
                .expect("a runtime is unlisted before its driver retires");
            return (timer, Some(open.clone()));
        }
        let closed = registry.borrow().find_closed(id).map(Closed::timer);
        match closed {
            Some(timer) if is_closed(runtime) => return (timer, None),
            _ => start(&registry, runtime),
        }
    }
}

/// tokio has no method for this, but a closed runtime cancels a new task before `spawn` returns.
fn is_closed(runtime: &Handle) -> bool {
    if IS_CHECKING.replace(true) {
        return true;
    }
    let task = runtime.spawn(pending::<()>());
    IS_CHECKING.set(false);
    let is_closed = task.is_finished();
    task.abort();
    is_closed
}

impl Registry {
    fn find_open(&self, runtime: Id) -> Option<&Open> {
        let (_, open) = self.open.iter().find(|(id, _)| *id == runtime)?;
        Some(open)
    }

    fn find_closed(&self, runtime: Id) -> Option<&Closed> {
        let (_, closed) = self.closed.iter().find(|(id, _)| *id == runtime)?;
        Some(closed)
    }

    fn set_open(&mut self, runtime: Id, open: Open) {
        self.closed.retain(|(id, _)| *id != runtime);
        self.open.retain(|(id, _)| *id != runtime);
        self.open.push((runtime, open));
    }

    fn close(&mut self, runtime: Id, closed: Closed) {
        self.open.retain(|(id, _)| *id != runtime);
        self.closed.truncate(MOST_CLOSED - 1);
        self.closed.push_front((runtime, closed));
    }
}

/// Each step may run a hook of the user's that asks for the time, so the registry must have an answer
/// before each.
fn start(registry: &RefCell<Registry>, runtime: &Handle) {
    let is_open = Arc::new(());
    let time_disabled = Open::TimeDisabled(Arc::downgrade(&is_open));
    registry.borrow_mut().set_open(runtime.id(), time_disabled);
    let driver = binding::driver(runtime);
    if let Some(driver) = &driver {
        let live = Open::Live(WeakTimer::new(&driver.timer()));
        registry.borrow_mut().set_open(runtime.id(), live);
    }

    let keeper = Keeper {
        runtime: runtime.id(),
        can_pause: binding::can_pause(runtime),
        driver,
        _is_open: is_open,
    };
    // A runtime drops its tasks before its timer starts to panic. A closed one drops this at once.
    runtime.spawn(async move {
        let _keeper = keeper;
        pending::<()>().await;
    });
}

/// Retires a driver, when its runtime drops its tasks.
struct Keeper {
    runtime: Id,
    can_pause: bool,
    driver: Option<Driver>,
    _is_open: Arc<()>,
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let closed = match &self.driver {
            None => Closed::TimeDisabled,
            Some(_) if !self.can_pause => Closed::OnSystemClock,
            Some(driver) => {
                let clock = Resumed {
                    last_reading: driver.timer().now(),
                    since: SystemClock.now(),
                };
                Closed::OnOwnClock(clock, OnceCell::new())
            }
        };
        // The driver goes after this, so a timer that is listed as open has never retired.
        REGISTRY.lock().borrow_mut().close(self.runtime, closed);
    }
}

#[cfg(test)]
mod tests {
    use tokio::runtime::Builder;

    use super::*;

    /// tokio can't be made to reuse an `Id`, so the registry is told that this one has closed.
    #[test]
    fn a_runtime_with_the_id_of_a_closed_one_gets_its_own_timer() {
        for closed in [Closed::TimeDisabled, Closed::OnSystemClock] {
            let runtime = Builder::new_current_thread().enable_time().build().unwrap();
            let _entered = runtime.enter();
            let id = runtime.handle().id();
            REGISTRY.lock().borrow_mut().close(id, closed);
            let (timer, open) = timer(runtime.handle());
            assert!(matches!(open, Some(Open::Live(live)) if live.is(&timer.unwrap())));
        }
    }

    #[test]
    fn what_a_thread_remembers_of_a_runtime_ends_with_it() {
        let with_time = Builder::new_current_thread().enable_time().build().unwrap();
        for runtime in [with_time, Builder::new_current_thread().build().unwrap()] {
            let open = runtime
                .block_on(async { timer(&Handle::current()).1 })
                .unwrap();
            assert!(open.timer().is_some());
            drop(runtime);
            assert!(open.timer().is_none());
        }
    }
}
