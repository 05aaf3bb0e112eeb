//! What the feature `web` asks of JavaScript's timer.
#![cfg(all(target_os = "unknown", feature = "web"))]

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use conformance::executor::*;
use conformance::yield_once;
use futures::future::{Either, join_all, select};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, poll};
use gloo_timers::future::TimeoutFuture;
use tickwheel::driver::{Driver, SystemClock};
use tickwheel::{DelayQueue, interval, now, sleep, timeout};
use wasm_bindgen_test::wasm_bindgen_test;

const DAY: u64 = 86_400_000;
const ZERO: Duration = Duration::ZERO;

/// Starts a run on a whole minute, with no timeout pending.
async fn start_on(host: &str) -> conformance::Run {
    let t = start();
    act_as("node");
    t.work(DAY - now().as_nanos() / 1_000_000 % 60_000).await;
    act_as(host);
    start()
}

#[wasm_bindgen_test]
async fn one_timeout_serves_all_timers() {
    let t = start_on("node").await;
    join_all((1..=100).rev().map(|ms| t.spawn(t.until(ms)))).await;
    t.assert_now(100);
    assert_eq!(most_pending(), 1);
}

#[wasm_bindgen_test]
async fn a_long_sleep_rings_once_for_each_step() {
    for (days, steps) in [(24, 1), (30, 2), (365, 15)] {
        let (t, before) = (start_on("node").await, rings());
        sleep(t.ms(days * DAY)).await;
        t.assert_now(days * DAY);
        assert_eq!(rings() - before, steps);
    }
}

#[wasm_bindgen_test]
async fn a_fraction_of_a_millisecond_is_rounded_up() {
    let (t, before) = (start_on("node").await, rings());
    sleep(Duration::from_micros(2_100)).await;
    t.assert_now(3);
    assert_eq!(rings() - before, 1);
}

#[wasm_bindgen_test]
async fn the_host_is_kept_alive_only_while_a_deadline_is_armed() {
    for host in ["node", "browser", "edge"] {
        let t = start_on(host).await;
        for limit in [60_000, 90_000, 30_000] {
            let mut block = timeout(t.ms(limit), pending::<()>());
            assert!(poll!(&mut block).is_pending());
            t.work(10).await;
            assert_eq!(millis_until_exit(), (limit - 10) as f64, "{host}");
            drop(block);
            yield_once().await;
            assert_eq!((millis_until_exit(), open_channels()), (0.0, 0), "{host}");
        }
    }
}

#[wasm_bindgen_test]
async fn a_loop_of_timeouts_sets_no_timeout_for_each() {
    for host in ["node", "browser"] {
        let (t, before) = (start_on(host).await, timeouts_set());
        for _ in 0..100 {
            timeout(t.ms(60_000), yield_once()).await.unwrap();
            t.burn(1);
        }
        assert_eq!(timeouts_set() - before, 1);
        t.assert_expired(timeout(t.ms(60_000), pending::<()>()).await, 60_100);
    }
}

#[wasm_bindgen_test]
async fn a_host_may_cancel_a_request_s_timeouts_when_it_ends() {
    let t = start_on("edge").await;
    for request in 1..=3 {
        timeout(t.ms(50), yield_once()).await.unwrap();
        yield_once().await;
        cancel_timeouts();
        sleep(t.ms(100)).await;
        t.assert_now(100 * request);
    }
}

/// That would freeze a page, and never end on a host whose clock moves only between tasks.
#[wasm_bindgen_test]
async fn an_overdue_block_does_not_poll_itself_until_time_passes() {
    let t = start_on("edge").await;
    let mut polls = 0;
    let body = std::future::poll_fn(|_| {
        polls += 1;
        assert!(polls < 10);
        std::task::Poll::<()>::Pending
    });
    t.burn(100);
    assert!(tickwheel::timeout_at(t.at(50), body).await.is_err());
}

/// Takes a millisecond over each of 1,000 steps, and asserts that the host gets to fire a timeout meanwhile.
async fn assert_reaches_the_event_loop(what: &str, mut step: impl AsyncFnMut()) {
    for host in ["node", "browser", "edge"] {
        let t = start_on(host).await;
        let steps = pin!(async {
            for _ in 0..1_000 {
                step().await;
                t.burn(1);
            }
        });
        let first = select(TimeoutFuture::new(5), steps).await;
        assert!(matches!(first, Either::Left(_)), "{what}, on {host}");
    }
}

#[wasm_bindgen_test]
async fn every_loop_of_ready_deadlines_lets_the_host_s_own_timeout_fire() {
    let t = start_on("node").await;
    let (mut moved, mut ticks, mut queue) = (sleep(ZERO), interval(t.ms(1)), DelayQueue::new());
    assert_reaches_the_event_loop("sleeps", async || sleep(ZERO).await).await;
    assert_reaches_the_event_loop("ticks", async || _ = ticks.tick().await).await;
    let move_and_wait = async || {
        moved.reschedule_in(ZERO);
        (&mut moved).await
    };
    assert_reaches_the_event_loop("a moved sleep", move_and_wait).await;
    let insert_and_take = async || {
        queue.insert(ZERO, ());
        queue.next().await;
    };
    assert_reaches_the_event_loop("values", insert_and_take).await;
    let expire = async || _ = timeout(ZERO, pending::<()>()).await;
    assert_reaches_the_event_loop("expiries", expire).await;
    let sleep_in_a_block = async || timeout(ZERO, sleep(ZERO)).await.unwrap();
    assert_reaches_the_event_loop("sleeps in due blocks", sleep_in_a_block).await;
}

#[wasm_bindgen_test]
async fn the_wakes_of_a_task_that_yields_for_two_deadlines_do_not_multiply() {
    for host in ["node", "browser", "edge"] {
        let t = start_on(host).await;
        for _ in 0..10_000 {
            select(sleep(ZERO), sleep(ZERO)).await;
            assert!(open_channels() <= 1, "{host}");
        }
        let (mut native, mut steps) = (TimeoutFuture::new(1), 0);
        while poll!(&mut native).is_pending() {
            select(sleep(ZERO), sleep(ZERO)).await;
            t.burn(1);
            steps += 1;
        }
        assert!(steps <= 2 * 128, "{steps} on {host}");
    }
}

#[wasm_bindgen_test]
async fn a_yield_that_the_host_cancels_with_its_request_holds_up_no_later_one() {
    start_on("edge").await;
    while poll!(sleep(ZERO)).is_ready() {}
    cancel_timeouts();
    for _ in 0..300 {
        sleep(ZERO).await;
    }
}

/// There is no background thread here for the inner block to fall back on.
#[wasm_bindgen_test]
async fn the_outer_block_reports_through_forty_levels_of_futures_unordered() {
    let t = start_on("node").await;
    let inner = timeout(t.ms(100), pending::<()>());
    let mut body = inner.map(|_| panic!("the inner block reported")).boxed();
    for _ in 0..40 {
        let set = FuturesUnordered::from_iter([body, pending().boxed()]);
        body = set.collect::<()>().boxed();
    }
    t.assert_expired(timeout(t.ms(100), body).await, 100);
}

#[wasm_bindgen_test]
async fn a_hidden_tab_sees_no_chain_of_timeouts() {
    let t = start_on("hidden tab").await;
    for round in 1..=10 {
        let block = timeout(t.ms(10_000), pending::<()>());
        t.assert_expired(block.await, 10_000 * round);
    }
}

#[wasm_bindgen_test]
async fn a_deadline_that_is_armed_in_a_page_s_own_chain_is_not_throttled() {
    let t = start_on("hidden tab").await;
    for _ in 0..5 {
        TimeoutFuture::new(1_000).await;
    }
    // The fifth was throttled, so the imitation works.
    t.assert_now(60_000);
    t.assert_expired(timeout(t.ms(10_000), pending::<()>()).await, 70_000);
}

#[wasm_bindgen_test]
async fn a_sleep_that_outlives_its_driver_still_fires() {
    let t = start_on("node").await;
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
