//! wasm32-unknown-unknown without the feature `web`.
#![cfg(all(target_os = "unknown", not(feature = "web")))]

use std::future::{pending, ready};
use std::task::Waker;
use std::time::Duration;

use conformance::{CountingClock, Task};
use futures::executor::block_on;
use futures::future::{Either, select};
use tickwheel::driver::{self, Driver};
use tickwheel::{Instant, ManualClock, now, sleep, timeout};
use wasm_bindgen_test::wasm_bindgen_test;

const SECOND: Duration = Duration::from_secs(1);

#[wasm_bindgen_test]
#[should_panic = "enable its feature `web`"]
fn the_default_timer_says_what_to_do() {
    drop(sleep(SECOND));
}

#[wasm_bindgen_test]
fn a_driver_with_its_own_clock_works_and_can_be_dropped() {
    let (clock, task) = (CountingClock::default(), Task::default());
    let driver = Driver::new(clock.clone(), Waker::noop().clone());
    let timer = driver.timer();
    let [mut due, mut later] = [1, 2].map(|n| timer.timeout(n * SECOND, pending::<()>()));
    task.wait_on(&mut due);
    task.wait_on(&mut later);
    clock.advance(SECOND);
    assert!(driver.turn().is_some());
    assert_eq!(task.wakes(), 1);
    assert!(task.poll(&mut due).is_ready());

    drop(driver);
    assert_eq!(task.wakes(), 2);
    assert_eq!(later.deadline().remaining(), Some(SECOND));
}

#[wasm_bindgen_test]
fn a_local_driver_serves_the_free_functions() {
    let clock = CountingClock::default();
    let host = clock.clone();
    let (timer, driver) = driver::local(clock, move |when| {
        host.advance(when - driver::Clock::now(&host));
        ready(())
    });
    let Either::Left((outcome, _driver)) =
        block_on(select(timeout(SECOND, pending::<()>()), driver))
    else {
        panic!("the driver ended");
    };
    assert_eq!(outcome.unwrap_err().when(), Instant::from_nanos(0) + SECOND);
    assert_eq!(now(), timer.now());
}

#[wasm_bindgen_test]
fn a_manual_clock_works() {
    let clock = ManualClock::new();
    let start = clock.timer().now();
    clock.block_on(async { sleep(SECOND).await });
    assert_eq!(clock.timer().now(), start + SECOND);
}

#[wasm_bindgen_test]
#[should_panic = "no other thread that could wake"]
fn a_manual_clock_says_why_it_can_not_wait() {
    ManualClock::new().block_on(pending::<()>());
}
