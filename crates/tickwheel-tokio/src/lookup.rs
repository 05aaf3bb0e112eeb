//! Finding the one timer of the runtime that a thread is in.

use std::cell::RefCell;
use std::sync::Once;
use std::{fmt, io};

use parking_lot::Mutex;
use tickwheel::Timer;
use tickwheel::driver::{self, Driver, WeakTimer};
use tokio::runtime::{Handle, Id};

use crate::binding;

static TIMERS: Mutex<Vec<(Id, WeakTimer)>> = Mutex::new(Vec::new());

thread_local! {
    /// The runtime that this thread last asked about, and its timer if it has time enabled.
    static LAST: RefCell<Option<(Id, Option<WeakTimer>)>> = const { RefCell::new(None) };
}

/// The timer of the current runtime. Calls are cheap, and share their wheels.
///
/// # Panics
///
/// Outside a runtime, or in one without time enabled. [`try_timer`] doesn't.
#[inline]
#[track_caller]
pub fn timer() -> Timer {
    match try_timer() {
        Ok(timer) => timer,
        Err(error) => panic!("{error}"),
    }
}

/// The timer of the current runtime, or the reason that there is none.
///
/// tokio reports that time is off only by a panic. It is caught here, but the panic hook still prints
/// it, and a program built with `panic = "abort"` ends.
///
/// ```
/// assert_eq!(tickwheel_tokio::try_timer().unwrap_err(), tickwheel_tokio::NoTimer::NoRuntime);
/// ```
#[inline]
pub fn try_timer() -> Result<Timer, NoTimer> {
    let runtime = Handle::try_current().map_err(|_| NoTimer::NoRuntime)?;
    let remembered = LAST.try_with(|last| match &*last.borrow() {
        Some((id, Some(timer))) if *id == runtime.id() => timer.upgrade().map(Ok),
        Some((id, None)) if *id == runtime.id() => Some(Err(NoTimer::TimeDisabled)),
        _ => None,
    });
    (remembered.ok().flatten()).unwrap_or_else(|| find_and_remember(&runtime))
}

/// Makes tickwheel's free functions use the current runtime's [`timer`], on every thread that is in
/// a runtime with time enabled. It can be called anywhere, and calling it again does nothing.
///
/// In a runtime without time they use the next timer in line, after the caught panic that
/// [`try_timer`] describes.
pub fn install() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| driver::install_contextual(|| try_timer().ok()));
}

#[cold]
fn find_and_remember(runtime: &Handle) -> Result<Timer, NoTimer> {
    let known = find(&TIMERS.lock(), runtime.id());
    let timer = known.or_else(|| start(runtime));
    let answer = (runtime.id(), timer.as_ref().map(WeakTimer::new));
    let _ = LAST.try_with(|last| last.replace(Some(answer)));
    timer.ok_or(NoTimer::TimeDisabled)
}

fn find(timers: &[(Id, WeakTimer)], runtime: Id) -> Option<Timer> {
    let mut candidates = timers.iter().filter(|(id, _)| *id == runtime);
    candidates.find_map(|(_, timer)| timer.upgrade())
}

fn start(runtime: &Handle) -> Option<Timer> {
    let driver = binding::driver(runtime)?;
    let timer = driver.timer();
    // Before anything can be armed: a runtime drops its tasks before its timer starts to panic.
    let keeper = Keeper(Some(driver));
    let sentinel = runtime.spawn(async move {
        let _keeper = keeper;
        std::future::pending::<()>().await;
    });

    let mut timers = TIMERS.lock();
    if let Some(first) = find(&timers, runtime.id()) {
        drop(timers);
        sentinel.abort();
        return Some(first);
    }
    let weak = WeakTimer::new(&timer);
    timers.extend(weak.upgrade().map(|_| (runtime.id(), weak)));
    Some(timer)
}

/// Retires a driver and forgets its timer, when the runtime drops its tasks.
struct Keeper(Option<Driver>);

impl Drop for Keeper {
    fn drop(&mut self) {
        drop(self.0.take());
        TIMERS.lock().retain(|(_, timer)| timer.upgrade().is_some());
    }
}

/// Why [`try_timer`] found none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoTimer {
    /// The thread is not in a tokio runtime.
    NoRuntime,
    /// The runtime was built without `enable_time`.
    TimeDisabled,
}

impl fmt::Display for NoTimer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            NoTimer::NoRuntime => {
                "tickwheel-tokio needs a tokio runtime, and this thread is in none"
            }
            NoTimer::TimeDisabled => {
                "tickwheel-tokio needs time enabled: call `enable_time` on the runtime's builder"
            }
        })
    }
}

impl std::error::Error for NoTimer {}

impl From<NoTimer> for io::Error {
    fn from(error: NoTimer) -> io::Error {
        io::Error::other(error)
    }
}
