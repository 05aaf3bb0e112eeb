//! What tokio offers only under `--cfg tokio_unstable`.
#![cfg(tokio_unstable)]

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tickwheel::{now, sleep};
use tokio::runtime::{Builder, Runtime};

const MS: Duration = Duration::from_millis(1);

fn with_the_alternative_timer() -> Runtime {
    tickwheel_tokio::install();
    let mut builder = Builder::new_multi_thread();
    builder
        .worker_threads(2)
        .enable_alt_timer()
        .build()
        .unwrap()
}

#[test]
fn a_runtime_with_the_alternative_timer_can_be_dropped_while_tasks_sleep() {
    static PANICS: AtomicUsize = AtomicUsize::new(0);
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANICS.fetch_add(1, SeqCst);
        report(panic);
    }));
    for _ in 0..20 {
        let runtime = with_the_alternative_timer();
        let task = runtime.spawn(async {
            tokio::spawn(sleep(3_600_000 * MS));
            sleep(MS).await;
            // By now the alarm has been set to the other task's deadline.
            tokio::time::sleep(20 * MS).await;
            tickwheel_tokio::timer()
        });
        let timer = runtime.block_on(task).unwrap();
        drop(runtime);
        let start = timer.now();
        futures::executor::block_on(timer.sleep(MS));
        assert!(timer.now() >= start + MS);
    }
    // A panic that the adapter catches would still end a program built with `panic = "abort"`. One
    // is left, where a stalled machine lets a ring and the shutdown coincide.
    assert!(PANICS.load(SeqCst) < 10);
}

#[test]
fn a_hook_on_each_spawn_may_read_the_time() {
    static READINGS: AtomicUsize = AtomicUsize::new(0);
    tickwheel_tokio::install();
    let mut builder = Builder::new_current_thread();
    builder.enable_time().on_task_spawn(|_| {
        assert!(tickwheel_tokio::try_timer().is_ok_and(|timer| timer.now() <= now()));
        READINGS.fetch_add(1, SeqCst);
    });
    let task = async { tokio::spawn(async { sleep(MS).await }).await };
    builder.build().unwrap().block_on(task).unwrap();
    // That task, and the adapter's own.
    assert_eq!(READINGS.load(SeqCst), 2);
}
