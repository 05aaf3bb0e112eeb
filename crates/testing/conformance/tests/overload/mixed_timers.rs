//! An inner block on the background timer, where the outer block or the thread has another one.

use std::future::pending;
use std::sync::mpsc;
use std::task::Waker;
use std::thread;

use conformance::Task;
use futures::executor::block_on;
use futures::future::join;
use tickwheel::driver::{self, Clock, Driver, SystemClock};
use tickwheel::{Instant, Timer};

use crate::{PATIENCE, ms};

/// Real time, counted from when it was made.
struct Stopwatch(std::time::Instant);

impl Stopwatch {
    fn start() -> Stopwatch {
        Stopwatch(std::time::Instant::now())
    }
}

impl Clock for Stopwatch {
    fn now(&self) -> Instant {
        Instant::from_nanos(self.0.elapsed().as_nanos() as u64)
    }

    fn is_virtual(&self) -> bool {
        false
    }
}

#[test]
fn the_outer_block_reports_after_a_stall_beside_a_local_driver() {
    let timer = Timer::background();
    let _local = driver::local(SystemClock, |when| Timer::background().sleep_until(when));
    let outer = timer.timeout(ms(10), async {
        _ = timer.timeout(ms(20), pending::<()>()).await;
    });
    let (outcome, ()) = block_on(join(outer, async { thread::sleep(ms(100)) }));
    assert!(outcome.is_err());
}

#[test]
fn an_outer_block_on_another_clock_reports() {
    for _ in 0..20 {
        // The background thread turns a driver that has been dropped.
        let timer = Driver::new(Stopwatch::start(), Waker::noop().clone()).timer();
        let outer = timer.timeout(ms(2), async {
            thread::sleep(ms(5));
            _ = Timer::background().timeout(ms(0), pending::<()>()).await;
        });
        assert!(block_on(outer).is_err());
    }
}

#[test]
fn an_inner_block_ends_if_its_clock_began_after_the_outer_deadline() {
    let (ended, has_ended) = mpsc::channel();
    thread::spawn(move || {
        let mut outer = Box::pin(Timer::background().timeout(ms(1), async {
            thread::sleep(ms(100));
            // The background thread turns a driver that has been dropped.
            let timer = Driver::new(Stopwatch::start(), Waker::noop().clone()).timer();
            _ = ended.send(block_on(timer.timeout(ms(5), pending::<()>())));
        }));
        _ = Task::default().poll(&mut outer);
    });
    assert!(has_ended.recv_timeout(PATIENCE).unwrap().is_err());
}
