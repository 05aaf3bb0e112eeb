//! What is left behind by runtimes and threads that come and go, and by timers that churn.

use std::cell::Cell;
use std::future::pending;
use std::sync::mpsc;
use std::task::Waker;
use std::time::{Duration, Instant};
use std::{fs, thread};

use conformance::in_own_process;
use futures::FutureExt;
use futures::executor::block_on;
use tickwheel::driver::{Driver, SystemClock};
use tickwheel::{ManualClock, Timer};
use tokio::runtime::{Builder, Runtime};

use crate::heap;

const MS: Duration = Duration::from_millis(1);
const HOUR: Duration = Duration::from_secs(3_600);

/// Only Linux says; elsewhere it is always zero.
fn threads() -> usize {
    fs::read_dir("/proc/self/task").map_or(0, Iterator::count)
}

/// After a warm-up, a thousand rounds must leave under 8 bytes each, and at most `new_threads`.
#[track_caller]
fn assert_flat(new_threads: usize, mut round: impl FnMut()) {
    let most_threads = threads() + new_threads;
    (0..100).for_each(|_| round());
    let most_heap = heap() + 8_000;
    (0..1_000).for_each(|_| round());

    // A thread can still be listed, or freeing, just after it was joined.
    let patience = Instant::now() + 10_000 * MS;
    while (threads() > most_threads || heap() > most_heap) && Instant::now() < patience {
        thread::sleep(MS);
    }
    assert!(threads() <= most_threads, "{} threads", threads());
    assert!(heap() <= most_heap, "{} bytes over", heap() - most_heap);
}

fn paused_runtime() -> Runtime {
    let mut builder = Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap()
}

/// Fires one timer, and leaves tasks waiting on others.
fn use_and_drop(runtime: Runtime) {
    runtime.block_on(async {
        tokio::spawn(tickwheel::sleep(HOUR));
        tokio::spawn(tickwheel::scope(HOUR, async |_| pending::<()>().await));
        let start = tickwheel::now();
        let slept = tickwheel::timeout(HOUR, tickwheel::sleep(MS)).await;
        assert!(slept.is_ok() && tickwheel::now() >= start + MS);
    });
}

#[test]
fn a_thousand_tokio_runtimes_leave_no_memory_and_start_no_thread() {
    in_own_process(|| {
        tickwheel_tokio::install();
        let bystander = paused_runtime();
        let task = bystander.spawn(async {
            let start = tickwheel::now();
            tickwheel::sleep(HOUR).await;
            tickwheel::now() - start
        });
        bystander.block_on(tokio::task::yield_now());
        assert_flat(0, || use_and_drop(paused_runtime()));
        assert_eq!(bystander.block_on(task).unwrap(), HOUR);
    });
}

/// One worker can still poll a task after another has retired the driver. That task's timer has
/// then outlived it, and starts the process's one background thread.
#[test]
fn a_thousand_threaded_tokio_runtimes_leave_no_memory_and_no_thread_of_their_own() {
    in_own_process(|| {
        tickwheel_tokio::install();
        // That thread and its wheels are started now, as there is no telling which round would.
        thread::scope(|threads| {
            (0..64).for_each(|_| _ = threads.spawn(|| block_on(tickwheel::sleep(10 * MS))));
        });
        assert_flat(0, || {
            let mut builder = Builder::new_multi_thread();
            use_and_drop(builder.worker_threads(2).enable_time().build().unwrap());
        });
    });
}

#[test]
fn sleeps_that_outlive_a_thousand_runtimes_share_one_thread() {
    in_own_process(|| {
        assert_flat(1, || {
            let timer = paused_runtime().block_on(async { tickwheel_tokio::timer() });
            let mut abandoned = timer.sleep(HOUR);
            assert!((&mut abandoned).now_or_never().is_none());
            let when = timer.now() + MS / 10;
            block_on(timer.sleep_until(when));
            assert!(timer.now() >= when);
        });
    });
}

#[test]
fn a_thousand_threads_that_use_blocks_to_their_last_breath_leave_no_memory() {
    struct UseOnExit(Timer, mpsc::Sender<bool>);

    impl Drop for UseOnExit {
        fn drop(&mut self) {
            let waited = self.0.timeout(HOUR, pending::<()>()).now_or_never();
            self.1.send(waited.is_none()).unwrap();
        }
    }

    thread_local! {
        static EARLY: Cell<Option<UseOnExit>> = const { Cell::new(None) };
        static LATE: Cell<Option<UseOnExit>> = const { Cell::new(None) };
    }

    in_own_process(|| {
        assert_flat(0, || {
            let driver = Driver::new(SystemClock, Waker::noop().clone());
            let (timer, (sender, waits)) = (driver.timer(), mpsc::channel());
            let thread = thread::spawn(move || {
                // One is destroyed before the library's own thread-locals, and one after.
                EARLY.set(Some(UseOnExit(timer.clone(), sender.clone())));
                drop(UseOnExit(timer.clone(), sender.clone()));
                LATE.set(Some(UseOnExit(timer, sender)));
            });
            thread.join().unwrap();
            assert_eq!(Vec::from_iter(waits), [true; 3]);
        });
    });
}

#[test]
fn timers_that_are_moved_cancelled_and_fired_leave_no_memory() {
    in_own_process(|| {
        let clock = ManualClock::new();
        let timer = clock.timer();
        let mut round = 0;
        assert_flat(0, || {
            // Each round crowds other buckets.
            round += 1;
            let step = Duration::from_nanos(1 << (round % 40));
            let mut sleeps: Vec<_> = (1..=200).map(|n| timer.sleep(step * n)).collect();
            for (sleep, n) in sleeps.iter_mut().zip((1..=200).rev()) {
                assert!(sleep.now_or_never().is_none());
                sleep.reschedule_in(step * n);
            }
            clock.advance(step * 100);
        });
    });
}
