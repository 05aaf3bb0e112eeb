//! A worker that blocks until another task's sleep has ended. If it delayed that sleep, neither would.

use std::sync::mpsc;

use futures::FutureExt;
use futures::future::BoxFuture;
use tickwheel::Timer;

use crate::{PATIENCE, ms};

type Job = BoxFuture<'static, ()>;

fn assert_other_timers_fire(timer: fn() -> Timer, spawn: impl Fn(Job)) {
    for woken_by_the_timer in [false, true] {
        let (blocks, is_blocked) = mpsc::channel();
        let (slept, has_slept) = mpsc::channel();
        let (report, reported) = mpsc::channel();
        spawn(Box::pin(async move {
            if woken_by_the_timer {
                timer().sleep(ms(10)).await;
            }
            // So it is this worker that last set the native timer.
            let mut earliest = timer().sleep(ms(10));
            let _ = futures::poll!(&mut earliest);
            blocks.send(()).unwrap();
            report.send(has_slept.recv_timeout(PATIENCE)).unwrap();
        }));
        is_blocked.recv_timeout(PATIENCE).unwrap();
        spawn(
            async move {
                timer()
                    .sleep(ms(100))
                    .map(|()| slept.send(()).unwrap())
                    .await
            }
            .boxed(),
        );
        assert_eq!(reported.recv().unwrap(), Ok(()));
    }
}

#[test]
fn on_tokio_it_delays_no_other_timer() {
    let runtime = crate::tokio_with_two_workers();
    assert_other_timers_fire(tickwheel_tokio::timer, |job| drop(runtime.spawn(job)));
}

#[test]
fn on_smol_it_delays_no_other_timer() {
    let on_a_worker = |job| drop(std::thread::spawn(|| smol::block_on(job)));
    assert_other_timers_fire(tickwheel_smol::timer, on_a_worker);
}

#[test]
fn on_async_std_it_delays_no_other_timer() {
    // Its pool may have only one worker.
    let on_a_worker = |job| drop(std::thread::spawn(|| async_std::task::block_on(job)));
    assert_other_timers_fire(tickwheel_async_std::timer, on_a_worker);
}

#[test]
fn with_no_runtime_it_delays_no_other_timer() {
    let on_a_worker = |job| drop(std::thread::spawn(|| futures::executor::block_on(job)));
    assert_other_timers_fire(Timer::background, on_a_worker);
}
