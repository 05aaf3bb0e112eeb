//! The timer that needs no runtime.

use std::sync::{Arc, LazyLock};
use std::task::Wake;
use std::thread::{self, Thread};

use super::{Driver, SystemClock};
use crate::{Instant, Timer};

static DRIVER: LazyLock<Driver> =
    LazyLock::new(|| Driver::new(SystemClock, Arc::new(Unpark).into()));

/// Started by the first deadline that is armed.
static THREAD: LazyLock<Thread> = LazyLock::new(|| {
    let builder = thread::Builder::new().name("tickwheel".into());
    let started = builder.spawn(turn_forever);
    let handle = started.expect("tickwheel could not start its background thread");
    handle.thread().clone()
});

#[inline]
pub(crate) fn background() -> &'static Timer {
    &DRIVER.lanes[0]
}

fn turn_forever() {
    loop {
        match DRIVER.turn() {
            Some(next) => thread::park_timeout(next - Instant::system_now()),
            None => thread::park(),
        }
    }
}

struct Unpark;

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        THREAD.unpark();
    }
}
