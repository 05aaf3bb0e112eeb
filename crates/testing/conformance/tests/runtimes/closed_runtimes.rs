//! tokio runtimes that have no timer to give: closing, dead, or built without time.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;

use conformance::in_own_process;
use futures::executor::block_on;
use tickwheel::{now, sleep};
use tokio::runtime::{Builder, Runtime};

use crate::allocator::allocations_in;
use crate::{HOUR, ms, paused_tokio, tokio_with_two_workers};

/// Each of 200 lookups checks that the runtime is still closed, which allocates one task.
const ONLY_THE_CHECKS: usize = 200;

/// After the first, which may start a driver.
fn allocations_of_reading_the_time() -> usize {
    now();
    allocations_in(|| (0..100).for_each(|_| _ = (now(), sleep(HOUR))))
}

fn runtimes() -> [Runtime; 2] {
    tickwheel_tokio::install();
    [paused_tokio(), tokio_with_two_workers()]
}

#[test]
fn a_dead_runtime_starts_no_more_drivers_and_its_sleeps_fire() {
    for was_used in [false, true] {
        for runtime in runtimes() {
            let handle = runtime.handle().clone();
            if was_used {
                runtime.block_on(async { now() });
            }
            drop(runtime);
            let _entered = handle.enter();
            assert!(allocations_of_reading_the_time() <= ONLY_THE_CHECKS);
            let start = now();
            block_on(sleep(ms(5)));
            assert!(now() >= start + ms(5));
        }
    }
}

#[test]
fn a_closing_runtime_starts_no_more_drivers() {
    struct Reports(mpsc::Sender<usize>);
    impl Drop for Reports {
        fn drop(&mut self) {
            // The driver may retire on another worker meanwhile, which takes one more look.
            let fewest = (0..3).map(|_| allocations_of_reading_the_time()).min();
            self.0.send(fewest.unwrap()).unwrap();
        }
    }
    for runtime in runtimes() {
        let (sender, reports) = mpsc::channel();
        let reports_when_dropped = Reports(sender);
        runtime.spawn(async move {
            let _reports = reports_when_dropped;
            std::future::pending::<()>().await
        });
        drop(runtime);
        assert!(reports.recv().unwrap() <= ONLY_THE_CHECKS);
    }
}

#[test]
fn a_dead_paused_runtime_s_clock_goes_on_from_its_last_reading_on_every_thread() {
    // Alone, so that no other test's runtimes push this one out of the adapter's memory.
    in_own_process(|| {
        let [runtime, _] = runtimes();
        let handle = runtime.handle().clone();
        let last_reading = runtime.block_on(async {
            sleep(HOUR).await;
            now()
        });
        drop(runtime);
        let read = || {
            let _entered = handle.enter();
            now()
        };
        thread::sleep(ms(20));
        let here = read();
        let there = thread::scope(|threads| threads.spawn(read).join()).unwrap();
        assert!(last_reading + ms(20) <= here && here <= there && there < last_reading + HOUR);
    });
}

#[test]
fn a_runtime_without_time_runs_the_panic_hook_once() {
    in_own_process(|| {
        static PANICS: AtomicUsize = AtomicUsize::new(0);
        tickwheel_tokio::install();
        std::panic::set_hook(Box::new(|_| {
            // A hook that logs may well read the time.
            now();
            PANICS.fetch_add(1, SeqCst);
        }));
        let timeless = [(); 2].map(|()| Builder::new_current_thread().build().unwrap());
        let switch = || {
            for runtime in timeless.iter().cycle().take(10) {
                let _entered = runtime.enter();
                block_on(sleep(ms(1)));
            }
        };
        thread::scope(|threads| (0..4).for_each(|_| _ = threads.spawn(switch)));
        drop(std::panic::take_hook());
        assert_eq!(PANICS.load(SeqCst), 2);
    });
}
