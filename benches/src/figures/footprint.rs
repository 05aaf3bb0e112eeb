//! Memory, as the allocator counts it.

use std::pin::{Pin, pin};
use std::task::Context;
use std::time::Duration;

use super::{Probe, Row};
use crate::runtimes::tokio_on_this_thread;
use crate::{Tasks, memory};

const LIMIT: Duration = Duration::from_secs(600);

pub(super) fn bytes_per_sleep() -> Row {
    Row {
        name: "Memory: each of 1,000,000 armed sleeps, future included".into(),
        unit: "bytes",
        target: Some(1.0),
        probes: vec![
            Probe::new("tickwheel", || bytes_each(tickwheel::sleep)),
            Probe::new("tokio", || bytes_each(tokio::time::sleep)),
        ],
    }
}

fn bytes_each<S: Future>(sleep: fn(Duration) -> S) -> f64 {
    const SLEEPS: usize = 1_000_000;
    let (runtime, tasks) = (tokio_on_this_thread(), Tasks::new(1));
    let _entered = runtime.enter();
    let mut sleeps = Vec::with_capacity(SLEEPS);
    let before = memory::live_bytes();
    sleeps.extend((0..SLEEPS).map(|_| Box::pin(sleep(LIMIT))));
    for sleep in &mut sleeps {
        arm(sleep.as_mut(), &tasks);
    }
    (memory::live_bytes() - before) / SLEEPS as f64
}

pub(super) fn steady_allocations() -> Row {
    let ours = || {
        allocations(|limit, tasks| {
            let mut sleep = tickwheel::sleep(limit);
            arm(Pin::new(&mut sleep), tasks);
            sleep.reschedule_in(2 * limit);
            sleep.reschedule_in(limit / 2);
            arm(pin!(tickwheel::timeout(limit, sleep)), tasks);
        })
    };
    let tokio = || {
        allocations(|limit, tasks| {
            let mut sleep = pin!(tokio::time::sleep(limit));
            arm(sleep.as_mut(), tasks);
            (sleep.as_mut()).reset(tokio::time::Instant::now() + 2 * limit);
            (sleep.as_mut()).reset(tokio::time::Instant::now() + limit / 2);
            arm(pin!(tokio::time::timeout(limit, sleep)), tasks);
        })
    };
    Row {
        name: "Allocations: 1,000,000 times arm, move both ways, cancel".into(),
        unit: "calls",
        target: Some(1.0),
        probes: vec![Probe::new("tickwheel", ours), Probe::new("tokio", tokio)],
    }
}

fn allocations(cycle: fn(Duration, &Tasks)) -> f64 {
    let (runtime, tasks) = (tokio_on_this_thread(), Tasks::new(1));
    let _entered = runtime.enter();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut run = |cycles| (0..cycles).for_each(|_| cycle(LIMIT.mul_f64(1.0 + rng.f64()), &tasks));
    run(1_000);
    let before = memory::allocations();
    run(1_000_000);
    (memory::allocations() - before) as f64
}

fn arm(future: Pin<&mut impl Future>, tasks: &Tasks) {
    let mut cx = Context::from_waker(tasks.waker(0));
    assert!(future.poll(&mut cx).is_pending());
}
