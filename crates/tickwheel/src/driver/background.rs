//! The timer that needs no runtime.

use std::cell::Cell;
use std::panic::catch_unwind;
use std::sync::{Arc, LazyLock};
use std::task::Wake;
use std::thread::{self, Thread};

use parking_lot::Mutex;

use super::{Driver, SystemClock, Timer, Turner};
use crate::sync::SHARDS;
use crate::time::system;

static DRIVER: LazyLock<Driver> = LazyLock::new(|| {
    Driver::start(
        SystemClock,
        SHARDS,
        Turner::Dedicated(Arc::new(Unpark).into()),
    )
});

/// Started by the first deadline that is armed, or by a later one if that fails.
static THREAD: Mutex<Option<Thread>> = Mutex::new(None);

thread_local! {
    /// True once `std` has panicked at starting a thread from this one, which is exiting.
    static IS_TOO_LATE_TO_SPAWN: Cell<bool> = const { Cell::new(false) };
}

#[inline]
pub(crate) fn timer() -> &'static Timer {
    &DRIVER.timers[0]
}

fn turn_forever() {
    loop {
        match DRIVER.turn() {
            Some(next) => thread::park_timeout(next - system::now()),
            None => thread::park(),
        }
    }
}

/// `None` if this thread can't start another any more.
///
/// Before Rust 1.87, `spawn` can panic in a thread-local's destructor (rust-lang/rust#138696). To let
/// that panic out of the destructor would abort the process.
fn spawn() -> Option<Thread> {
    if IS_TOO_LATE_TO_SPAWN.get() {
        return None;
    }
    let spawn = || (thread::Builder::new().name("tickwheel".into())).spawn(turn_forever);
    let spawned = catch_unwind(spawn).ok();
    IS_TOO_LATE_TO_SPAWN.set(spawned.is_none());
    match spawned? {
        Ok(handle) => Some(handle.thread().clone()),
        Err(error) if cfg!(target_family = "wasm") => panic!(
            "tickwheel's default timer needs a thread, and could not start one: {error}. \
             Give it your runtime's sleep function with `tickwheel::driver::local`, \
             or `tickwheel::driver::install` the timer of a `Driver` that you turn"
        ),
        Err(error) => panic!("tickwheel could not start its background thread: {error}"),
    }
}

struct Unpark;

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        let known = THREAD.lock().clone();
        match known.or_else(start) {
            Some(thread) => thread.unpark(),
            // Waiters on other threads then start it, and those on this one poll until they are due.
            None => timer().engine().evict(),
        }
    }
}

fn start() -> Option<Thread> {
    let mut thread = THREAD.lock();
    if thread.is_none() {
        *thread = spawn();
    }
    thread.clone()
}
