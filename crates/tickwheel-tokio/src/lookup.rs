//! Finding the one timer of the runtime that a thread is in.

use std::cell::RefCell;
use std::sync::Once;
use std::{fmt, io};

use tickwheel::Timer;
use tickwheel::driver::{self, Lookup};
use tokio::runtime::{Handle, Id};

use crate::binding;
use crate::registry::{self, Open};

thread_local! {
    /// The runtime that this thread last asked about.
    static LAST: RefCell<Option<(Id, Open)>> = const { RefCell::new(None) };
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
/// it, once for each runtime, and a program built with `panic = "abort"` ends.
///
/// ```
/// assert_eq!(tickwheel_tokio::try_timer().unwrap_err(), tickwheel_tokio::NoTimer::NoRuntime);
/// ```
#[inline]
pub fn try_timer() -> Result<Timer, NoTimer> {
    let runtime = Handle::try_current().map_err(|_| NoTimer::NoRuntime)?;
    remembered(runtime.id(), Open::timer).unwrap_or_else(|| find_and_remember(&runtime))
}

#[inline]
fn remembered<R>(runtime: Id, read: impl FnOnce(&Open) -> Option<R>) -> Option<R> {
    let read = |last: &RefCell<_>| match &*last.borrow() {
        Some((id, answer)) if *id == runtime => read(answer),
        _ => None,
    };
    LAST.try_with(read).ok()?
}

#[cold]
fn find_and_remember(runtime: &Handle) -> Result<Timer, NoTimer> {
    let (timer, open) = registry::timer(runtime);
    let _ = LAST.try_with(|last| last.replace(open.map(|open| (runtime.id(), open))));
    timer
}

/// Makes tickwheel's free functions use the current runtime's [`timer`], on every thread that is in
/// a runtime with time enabled. It can be called anywhere, and calling it again does nothing.
///
/// In a runtime without time they use the next timer in line, after the caught panic that
/// [`try_timer`] describes.
pub fn install() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        binding::install_coop_budget();
        driver::install_lookup(CurrentRuntime);
    });
}

struct CurrentRuntime;

impl Lookup for CurrentRuntime {
    fn timer(&self) -> Option<Timer> {
        try_timer().ok()
    }

    fn is_on_system_clock(&self) -> bool {
        !binding::has_test_util()
    }

    fn would_give(&self, timer: &Timer) -> bool {
        let is_it = |answer: &Open| matches!(answer, Open::Live(it) if it.is(timer)).into();
        let runtime = Handle::try_current().map(|runtime| runtime.id());
        runtime.is_ok_and(|runtime| remembered(runtime, is_it) == Some(true))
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
