//! Memory, as the allocator counts it.

use std::ops::RangeInclusive;
use std::pin::{Pin, pin};
use std::task::Context;
use std::time::Duration;

use indicatif::HumanCount;

use super::{Probe, Row};
use crate::contenders::{LAZY_HEAP, TIMER_QUEUE, WHEEL};
use crate::runtimes::tokio_on_this_thread;
use crate::workload::Workload;
use crate::{Adapter, Entrant, Pattern, Tasks, memory};

pub(super) const LIMIT: Duration = Duration::from_secs(600);

pub(super) fn bytes_per_sleep(sleeps: usize) -> Row {
    let count = HumanCount(sleeps as u64);
    bytes_row(format!("each of {count} armed sleeps"), sleeps..=sleeps)
}

pub(super) fn bytes_per_sleep_at_worst() -> Row {
    let what = "each armed sleep, at the worst count from 10,000 to 10,000,000";
    bytes_row(what.into(), 10_000..=10_000_000)
}

fn bytes_row(what: String, counts: RangeInclusive<usize>) -> Row {
    let (fewest, most) = counts.into_inner();
    let ours = move || most_bytes_each(tickwheel::sleep, fewest, most);
    let tokio = move || most_bytes_each(tokio::time::sleep, fewest, most);
    Row {
        name: format!("Memory: {what}, future included"),
        adapter: Adapter::Tokio,
        units: &["bytes"],
        is_extra: false,
        probes: vec![Probe::new("tickwheel", ours), Probe::new("tokio", tokio)],
    }
}

/// Arms sleeps one by one, and looks at every count from `fewest` to `most`.
fn most_bytes_each<S: Future>(sleep: fn(Duration) -> S, fewest: usize, most: usize) -> f64 {
    let (runtime, tasks) = (tokio_on_this_thread(), Tasks::new(1));
    let _entered = runtime.enter();
    let mut sleeps = Vec::with_capacity(most);
    let before = memory::live_bytes();
    let mut worst = 0.0_f64;
    for count in 1..=most {
        let mut sleep = Box::pin(sleep(LIMIT));
        arm(sleep.as_mut(), &tasks);
        sleeps.push(sleep);
        if count >= fewest {
            worst = worst.max((memory::live_bytes() - before) / count as f64);
        }
    }
    worst
}

/// A heap keeps an entry for each move to an earlier time, until the time that it replaced.
pub(super) fn bytes_in_a_wheel(pattern: Pattern, work: &str) -> Row {
    let workload = Workload {
        pattern,
        timers: 10_000,
        threads: 1,
        duration: Duration::from_millis(1),
        visits: None,
        seed: 1,
    };
    let probe = |entrant: Entrant| {
        let bytes = move || workload.run(entrant, &|_| {}).bytes_per_timer;
        Probe::new(entrant.name, bytes)
    };
    Row {
        name: format!("Memory: each of 10,000 timers in a wheel, {work}"),
        adapter: Adapter::Tokio,
        units: &["bytes"],
        is_extra: false,
        probes: [WHEEL, LAZY_HEAP, TIMER_QUEUE].map(probe).into(),
    }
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
            let now = tokio::time::Instant::now();
            sleep.as_mut().reset(now + 2 * limit);
            sleep.as_mut().reset(now + limit / 2);
            arm(pin!(tokio::time::timeout(limit, sleep)), tasks);
        })
    };
    Row {
        name: "Allocations: 1,000,000 times arm, move both ways, cancel".into(),
        adapter: Adapter::Tokio,
        units: &["calls"],
        is_extra: false,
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

pub(super) fn arm(future: Pin<&mut impl Future>, tasks: &Tasks) {
    let mut cx = Context::from_waker(tasks.waker(0));
    assert!(future.poll(&mut cx).is_pending());
}
