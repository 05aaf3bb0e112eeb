//! Scenarios on a host's real clock and `setTimeout`, for `js/run.mjs`. No stall changes an outcome.
#![cfg(target_os = "unknown")]

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use futures::channel::oneshot;
use futures::future::{Either, select};
use futures::{StreamExt, stream};
use gloo_timers::future::TimeoutFuture;
use tickwheel::{ElapsedKind, Timer, idle, interval, scope, sleep, timeout};
use wasm_bindgen::prelude::wasm_bindgen;
use wasm_bindgen_futures::JsFuture;
use web_time::Instant;

const HOUR: Duration = Duration::from_secs(3_600);
const STEP: Duration = Duration::from_millis(20);
const LIMIT: Duration = Duration::from_millis(500);

/// web-time rounds the host's readings in a way of its own.
const ROUNDING: Duration = Duration::from_nanos(2);

/// Panics on a wrong outcome, and hangs on a lost wake-up.
#[wasm_bindgen]
pub async fn run() -> String {
    std::panic::set_hook(Box::new(|panic| {
        wasm_bindgen::throw_str(&panic.to_string())
    }));
    portable::check_all(Timer::current(), Duration::from_secs(10)).await;
    no_sleep_ends_early().await;
    another_task_moves_a_deadline_of_thirty_days_earlier().await;
    a_stream_that_falls_silent_is_cut_off().await;
    a_spawned_task_ends_with_its_budget().await;
    a_stall_is_not_blamed_on_a_message_that_came_in_time().await;
    a_stall_is_not_blamed_on_a_native_timeout_that_was_due_first().await;
    an_interval_that_is_behind_lets_a_native_timeout_fire().await;

    // node must now exit, though the last `setTimeout` was for an hour.
    let mut block = timeout(HOUR, pending::<()>());
    assert!(futures::poll!(&mut block).is_pending());
    "ok".into()
}

fn spawn<T: 'static>(task: impl Future<Output = T> + 'static) -> oneshot::Receiver<T> {
    let (sender, receiver) = oneshot::channel();
    wasm_bindgen_futures::spawn_local(async { drop(sender.send(task.await)) });
    receiver
}

async fn no_sleep_ends_early() {
    for limit in (0..30).map(|n| Duration::from_micros(170 * n)) {
        let start = Instant::now();
        sleep(limit).await;
        assert!(start.elapsed() + ROUNDING >= limit);
    }
}

async fn another_task_moves_a_deadline_of_thirty_days_earlier() {
    let start = Instant::now();
    let block = scope(30 * 24 * HOUR, async |deadline| {
        let mover = spawn(async move {
            sleep(STEP).await;
            deadline.reschedule_in(STEP)
        });
        assert_eq!(mover.await, Ok(Ok(())));
        pending::<()>().await
    });
    assert!(block.await.is_err());
    assert!(start.elapsed() + ROUNDING >= 2 * STEP);
}

async fn a_stream_that_falls_silent_is_cut_off() {
    let source = interval(STEP).take(3).chain(stream::pending());
    let items: Vec<_> = idle(5 * STEP).stream(source).take(4).collect().await;
    let kinds = items.into_iter().map(|item| item.err().map(|e| e.kind()));
    assert!(kinds.eq([None, None, None, Some(ElapsedKind::Idle)]));
}

async fn a_spawned_task_ends_with_its_budget() {
    let parent = timeout(STEP, pending::<()>());
    let child = spawn(parent.deadline().budget().run(pending::<()>()));
    let elapsed = parent.await.unwrap_err();
    assert_eq!(child.await, Ok(Err(elapsed)));
}

async fn a_stall_is_not_blamed_on_a_message_that_came_in_time() {
    const SEND: &str = "new Promise((resolve) => {
        const { port1, port2 } = new MessageChannel();
        port1.onmessage = () => resolve(port1.close());
        port2.postMessage(0);
    })";
    // From among node's timers, where the next to come due would run before any I/O.
    TimeoutFuture::new(1).await;
    let message = js_sys::Promise::from(js_sys::eval(SEND).unwrap());
    assert_finishes_after_a_stall(JsFuture::from(message)).await;
}

async fn a_stall_is_not_blamed_on_a_native_timeout_that_was_due_first() {
    // This leaves our own `setTimeout` ahead of the body's.
    _ = futures::poll!(sleep(STEP));
    assert_finishes_after_a_stall(TimeoutFuture::new(2 * STEP.as_millis() as u32)).await;
}

async fn assert_finishes_after_a_stall(body: impl Future + Unpin) {
    let mut block = timeout(LIMIT, body);
    assert!(futures::poll!(&mut block).is_pending());
    compute_for(LIMIT + STEP);
    assert!(block.await.is_ok());
}

async fn an_interval_that_is_behind_lets_a_native_timeout_fire() {
    let behind = pin!(async {
        let mut ticks = interval(Duration::from_millis(10));
        for _ in 0..200 {
            ticks.tick().await;
            compute_for(Duration::from_millis(15));
        }
    });
    let first = select(TimeoutFuture::new(50), behind).await;
    assert!(matches!(first, Either::Left(_)), "it kept the event loop");
}

fn compute_for(duration: Duration) {
    let start = Instant::now();
    while start.elapsed() < duration {}
}
