//! One test, because both the limit on memory and the background thread belong to the whole process.
#![cfg(target_os = "linux")]

use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;
use std::time::Duration;

use futures::executor::block_on;
use rlimit::Resource;
use tickwheel::driver::{Driver, SystemClock};
use tickwheel::{sleep, timeout};

/// Runs `f` with no room for another thread's stack.
fn with_no_room<R>(f: impl FnOnce() -> R) -> R {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let size = status.lines().find_map(|line| line.strip_prefix("VmSize:"));
    let kilobytes: u64 = size.unwrap().trim_end_matches("kB").trim().parse().unwrap();
    let (soft, hard) = Resource::AS.get().unwrap();
    // A backtrace would need room too.
    std::panic::set_hook(Box::new(|_| ()));
    Resource::AS.set((kilobytes + 1_024) * 1_024, hard).unwrap();
    let output = f();
    Resource::AS.set(soft, hard).unwrap();
    drop(std::panic::take_hook());
    output
}

#[test]
fn each_attempt_to_start_the_background_thread_works_or_fails_loudly() {
    let limit = Duration::from_millis(200);
    let retired = Driver::new(SystemClock, Waker::noop().clone()).timer();
    let attempts: [&dyn Fn(); 4] = [
        &|| block_on(sleep(limit)),
        &|| block_on(sleep(2 * limit)),
        &|| drop(block_on(timeout(limit, pending::<()>()))),
        &|| block_on(retired.sleep(limit)),
    ];
    let failures = with_no_room(|| attempts.map(|it| catch_unwind(AssertUnwindSafe(it))));
    for failure in failures {
        let message = failure.unwrap_err().downcast::<String>().unwrap();
        assert!(message.contains("could not start its background thread"));
    }
    attempts.iter().for_each(|attempt| attempt());
}
