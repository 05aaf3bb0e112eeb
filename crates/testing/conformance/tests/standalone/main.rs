//! Tests that need a driver, a runtime, an allocator or a process of their own, or no time at all.

mod allocations;
mod allocator;
mod blocked_worker;
mod budgets;
mod clock_reads;
mod closed_runtimes;
mod compiler;
mod driver;
mod errors;
mod explanations;
mod install;
mod instant;
mod layers;
mod locks;
mod manual_clock;
mod min_rate;
mod queue_model;
mod races;
mod shutdown;
mod tokio_time;
mod traps;
mod types;

use std::time::Duration;

use conformance::{CountingClock, Task};
use tickwheel::Timer;
use tickwheel::driver::Driver;

const HOUR: Duration = Duration::from_secs(3_600);

/// How long to wait for what must happen, before calling it a hang.
const PATIENCE: Duration = Duration::from_secs(60);

const fn ms(ms: u64) -> Duration {
    Duration::from_millis(ms)
}

/// An event loop that the test turns.
struct ByHand {
    clock: CountingClock,
    /// Whom the driver asks for a turn.
    owner: Task,
    driver: Driver,
    timer: Timer,
}

impl ByHand {
    fn new() -> ByHand {
        let (clock, owner) = (CountingClock::default(), Task::default());
        clock.advance(HOUR);
        let driver = Driver::new(clock.clone(), owner.waker());
        let timer = driver.timer();
        ByHand {
            clock,
            owner,
            driver,
            timer,
        }
    }

    fn pass(&self, duration: Duration) {
        self.clock.advance(duration);
        _ = self.driver.turn();
    }
}

/// A waker that calls `f`.
fn waker_from(f: impl Fn() + Send + Sync + 'static) -> std::task::Waker {
    struct Calls<F>(F);
    impl<F: Fn()> std::task::Wake for Calls<F> {
        fn wake(self: std::sync::Arc<Self>) {
            (self.0)()
        }
    }
    std::sync::Arc::new(Calls(f)).into()
}

#[track_caller]
fn wait_with(waker: &std::task::Waker, future: &mut (impl Future + Unpin)) {
    let mut cx = std::task::Context::from_waker(waker);
    assert!(std::pin::Pin::new(future).poll(&mut cx).is_pending());
}

fn paused_tokio() -> tokio::runtime::Runtime {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap()
}

fn tokio_with_two_workers() -> tokio::runtime::Runtime {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.enable_time().worker_threads(2).build().unwrap()
}

#[cfg(target_os = "linux")]
fn thread_count() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}
