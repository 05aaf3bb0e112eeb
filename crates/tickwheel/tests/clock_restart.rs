//! A simulator may start the system clock again, below the first reading that tickwheel took. This
//! binary defines its own `clock_gettime`, as madsim does, so it has one test.
#![cfg(all(target_os = "linux", target_pointer_width = "64"))]

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Waker};
use std::thread;
use std::time::{Duration, Instant};

use tickwheel::driver::{Driver, SystemClock};

const DAY: Duration = Duration::from_secs(86_400);
const LIMIT: Duration = Duration::from_millis(30);

/// Nothing may sleep while this is set, since the kernel's own clock is not ahead.
static IS_A_DAY_AHEAD: AtomicBool = AtomicBool::new(false);

/// # Safety
///
/// `time` must be valid for writes, as for libc's.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> i32 {
    let status = unsafe { libc::syscall(libc::SYS_clock_gettime, clock, time) };
    if status == 0 && IS_A_DAY_AHEAD.load(SeqCst) {
        unsafe { (*time).tv_sec += DAY.as_secs() as i64 };
    }
    status as i32
}

#[test]
fn time_passes_after_the_clock_restarts_below_its_first_reading() {
    IS_A_DAY_AHEAD.store(true, SeqCst);
    let first = tickwheel::now();
    IS_A_DAY_AHEAD.store(false, SeqCst);
    let restarted = tickwheel::now();
    assert!(first - restarted > DAY / 2, "the clock didn't go back");
    thread::sleep(LIMIT);
    assert!(tickwheel::now() - restarted >= LIMIT);

    let driver = Driver::new(SystemClock, Waker::noop().clone());
    let start = Instant::now();
    let mut sleep = pin!(driver.timer().sleep(LIMIT));
    let cx = &mut Context::from_waker(Waker::noop());
    while sleep.as_mut().poll(cx).is_pending() {
        assert!(start.elapsed().as_secs() < 60, "the sleep never ended");
        if let Some(next) = driver.turn() {
            thread::sleep(next - driver.timer().now());
        }
    }
    assert!(start.elapsed() >= LIMIT);

    let start = Instant::now();
    futures::executor::block_on(tickwheel::sleep(LIMIT));
    assert!(start.elapsed() >= LIMIT);
}
