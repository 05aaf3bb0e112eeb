//! What outlives a tokio runtime.

use std::future::pending;

use conformance::{Executor, Run, in_own_process, on_executors};
use futures::FutureExt;
use tickwheel::Timer;
use tokio::runtime::{Builder, Runtime};

use crate::{HOUR, ms, paused_tokio, tokio_with_two_workers};

on_executors![
    [Executor::Background, Executor::Smol];
    a_waiting_sleep_outlives_a_multi_thread_runtime,
    a_waiting_sleep_outlives_a_current_thread_runtime,
    a_paused_clock_goes_on_from_its_last_reading_at_real_speed,
    the_timer_of_a_dead_runtime_still_makes_blocks,
];

fn timer_of(runtime: &Runtime) -> Timer {
    let _entered = runtime.enter();
    tickwheel_tokio::timer()
}

async fn outlive(t: &Run, runtime: Runtime) {
    let waiting = t.spawn(timer_of(&runtime).sleep_until(t.at(200)));
    t.until(50).await;
    drop(runtime);
    waiting.await;
    t.assert_has_come(t.at(200));
    t.assert_now(200);
}

async fn a_waiting_sleep_outlives_a_multi_thread_runtime(t: &Run) {
    outlive(t, tokio_with_two_workers()).await;
}

async fn a_waiting_sleep_outlives_a_current_thread_runtime(t: &Run) {
    outlive(
        t,
        Builder::new_current_thread().enable_time().build().unwrap(),
    )
    .await;
}

async fn a_paused_clock_goes_on_from_its_last_reading_at_real_speed(t: &Run) {
    let runtime = paused_tokio();
    let timer = timer_of(&runtime);
    let waiting = t.spawn(timer.sleep(HOUR + t.ms(100)));
    runtime.block_on(async { tokio::time::advance(HOUR).await });
    let last_reading = timer.now();
    t.until(150).await;
    drop(runtime);
    waiting.await;
    t.assert_has_come(t.at(250));
    t.assert_now(250);
    t.assert_instant(t.at(0) + (timer.now() - last_reading), 100);
}

async fn the_timer_of_a_dead_runtime_still_makes_blocks(t: &Run) {
    let timer = timer_of(&tokio_with_two_workers());
    let block = timer.timeout(HOUR, pending::<()>());
    let deadline = block.deadline();
    let waiting = t.spawn(block);
    t.until(50).await;
    deadline.reschedule(t.at(100)).unwrap();
    t.assert_expired(waiting.await, 100);
}

/// Leaves tasks waiting on the runtime's timer, and drops it.
fn use_and_drop(runtime: Runtime) {
    runtime.block_on(async {
        let timer = tickwheel_tokio::timer();
        for _ in 0..10 {
            tokio::spawn(timer.timeout(HOUR, pending::<()>()).map(drop));
        }
        timer.sleep(ms(1)).await;
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_dead_runtime_starts_a_thread_only_for_a_sleep_that_outlives_it() {
    in_own_process(|| {
        let before = crate::thread_count();
        let runtime = paused_tokio();
        let timer = timer_of(&runtime);
        use_and_drop(runtime);
        let mut nap = timer.sleep(HOUR);
        assert_eq!(crate::thread_count(), before);
        conformance::Task::default().wait_on(&mut nap);
        assert_eq!(crate::thread_count(), before + 1);
    });
}
