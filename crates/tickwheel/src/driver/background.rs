//! The timer that needs no runtime: one thread turns it.

use std::cell::Cell;
use std::panic::catch_unwind;
use std::sync::{Arc, LazyLock};
use std::task::Waker;
use std::thread::{self, Thread};

use parking_lot::Mutex;

use super::clock::SystemClock;
use super::engine::{Engine, Turner, Turning, become_background_thread};
use super::timer::Timer;
use crate::sync::{Relaxed, SHARDS};
use crate::time::system;

/// One for each shard.
pub(super) static TIMERS: LazyLock<Box<[Timer]>> = LazyLock::new(|| {
    let turner = |_: &_| Arc::new(Unparker) as _;
    let timers = Timer::start(SystemClock, SHARDS, Turning::Automatic, turner);
    timers[0].engine().turns_in_background.store(true, Relaxed);
    timers[0].engine().keeps_last_timeouts.store(true, Relaxed);
    timers
});

/// Started by the first deadline that is armed, or by a later one if that fails.
static THREAD: Mutex<Option<Thread>> = Mutex::new(None);

thread_local! {
    /// True once `std` has panicked at starting a thread from this one, which is exiting.
    static IS_TOO_LATE_TO_SPAWN: Cell<bool> = const { Cell::new(false) };
}

#[inline]
pub(crate) fn timer() -> &'static Timer {
    &TIMERS[0]
}

/// Wakes a task that is being made to yield.
pub(super) fn wake_after_yield(_: Option<&Timer>, waker: &Waker) {
    waker.wake_by_ref();
}

fn turn_forever() {
    become_background_thread();
    loop {
        match timer().engine().turn() {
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
    let builder = thread::Builder::new().name("tickwheel".into());
    let spawned = catch_unwind(|| builder.spawn(turn_forever)).ok();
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

struct Unparker;

impl Turner for Unparker {
    fn follow_plan(&self, engine: &Engine, _: &dyn Fn()) {
        match running_thread() {
            Some(thread) => thread.unpark(),
            // Waiters on other threads then start it, and those on this one poll until they are due.
            None => engine.evict(),
        }
    }
}

fn running_thread() -> Option<Thread> {
    let mut thread = THREAD.lock();
    if thread.is_none() {
        *thread = spawn();
    }
    thread.clone()
}
