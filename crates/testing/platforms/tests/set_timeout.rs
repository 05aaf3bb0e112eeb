//! What the feature `web` asks of JavaScript's timer.
#![cfg(all(target_os = "unknown", feature = "web"))]

use std::future::pending;
use std::time::Duration;

use conformance::executor::{millis_until_exit, most_pending, rings, start, timeouts_set};
use conformance::yield_once;
use futures::future::join_all;
use futures::poll;
use tickwheel::driver::{Driver, SystemClock};
use tickwheel::{now, sleep, timeout};
use wasm_bindgen_test::wasm_bindgen_test;

const DAY: u64 = 86_400_000;

/// Lets a timeout ring that an earlier test may have left pending.
async fn start_afresh() -> conformance::Run {
    start().work(DAY).await;
    start()
}

#[wasm_bindgen_test]
async fn one_timeout_serves_all_timers() {
    let t = start_afresh().await;
    join_all((1..=100).rev().map(|ms| t.spawn(t.until(ms)))).await;
    t.assert_now(100);
    assert_eq!(most_pending(), 1);
}

#[wasm_bindgen_test]
async fn a_long_sleep_rings_once_for_each_step() {
    for (days, steps) in [(24, 1), (30, 2), (365, 15)] {
        let (t, before) = (start_afresh().await, rings());
        sleep(t.ms(days * DAY)).await;
        t.assert_now(days * DAY);
        assert_eq!(rings() - before, steps);
    }
}

#[wasm_bindgen_test]
async fn a_fraction_of_a_millisecond_is_rounded_up() {
    let (t, before) = (start_afresh().await, rings());
    sleep(Duration::from_micros(2_100)).await;
    t.assert_now(3);
    assert_eq!(rings() - before, 1);
}

#[wasm_bindgen_test]
async fn node_is_kept_alive_only_while_a_deadline_is_armed() {
    let t = start_afresh().await;
    assert_eq!(millis_until_exit(), 0.0);
    for limit in [60_000, 90_000, 30_000] {
        let mut block = timeout(t.ms(limit), pending::<()>());
        assert!(poll!(&mut block).is_pending());
        t.work(10).await;
        assert_eq!(millis_until_exit(), (limit - 10) as f64);
        drop(block);
        assert_eq!(millis_until_exit(), 1.0);
    }
}

#[wasm_bindgen_test]
async fn a_loop_of_timeouts_sets_no_timeout_for_each() {
    let (t, before) = (start_afresh().await, timeouts_set());
    for _ in 0..100 {
        timeout(t.ms(60_000), yield_once()).await.unwrap();
        t.burn(1);
    }
    assert_eq!(timeouts_set() - before, 2);
    assert!(millis_until_exit() <= 1.0);
    t.assert_expired(timeout(t.ms(60_000), pending::<()>()).await, 60_100);
}

#[wasm_bindgen_test]
async fn a_sleep_that_outlives_its_driver_still_fires() {
    let t = start_afresh().await;
    let driver = Driver::new(SystemClock, std::task::Waker::noop().clone());
    let nap = t.spawn(driver.timer().sleep(t.ms(50)));
    t.work(10).await;
    drop(driver);
    nap.await;
    t.assert_now(50);
}

#[wasm_bindgen_test]
#[should_panic = "this target has no `std::time::Instant`"]
fn a_conversion_to_std_says_that_there_is_none() {
    start();
    let _ = std::time::Instant::from(now());
}
