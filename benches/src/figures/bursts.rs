//! What a burst of sleeps costs: the pauses while it is armed, and the memory that it leaves.

use std::pin::Pin;
use std::thread;
use std::time::{Duration, Instant};

use super::footprint::{LIMIT, arm};
use super::{Probe, Row};
use crate::runtimes::tokio_on_this_thread;
use crate::{Adapter, Tasks, memory};

const BURST: usize = 1_000_000;

pub(super) fn held_after_one() -> Row {
    held("1,000,000 sleeps are dropped", 1, usize::MAX)
}

pub(super) fn held_after_one_on_each_thread() -> Row {
    let burst = "1,000,000 on each of 32 threads, with 1 in 1,000 kept";
    held(burst, 32, 1_000)
}

fn held(burst: &str, threads: usize, one_in: usize) -> Row {
    let ours = move || kilobytes_held(tickwheel::sleep, threads, one_in);
    let tokio = move || kilobytes_held(tokio::time::sleep, threads, one_in);
    Row {
        name: format!("Memory: held after {burst}"),
        adapter: Adapter::Tokio,
        units: &["KB"],
        is_extra: false,
        probes: vec![Probe::new("tickwheel", ours), Probe::new("tokio", tokio)],
    }
}

/// The threads take turns. The sleeps that are kept count, futures included.
fn kilobytes_held<S>(sleep: fn(Duration) -> S, threads: usize, one_in: usize) -> f64
where
    S: Future + Send,
{
    let (runtime, tasks) = (tokio_on_this_thread(), Tasks::new(1));
    let mut sleeps = Vec::with_capacity(BURST);
    let mut kept = Vec::with_capacity(threads * BURST / one_in);
    let before = memory::live_bytes();
    for _ in 0..threads {
        let burst = || {
            let _entered = runtime.enter();
            sleeps.extend((0..BURST).map(|_| Box::pin(sleep(LIMIT))));
            sleeps
                .iter_mut()
                .for_each(|sleep| arm(sleep.as_mut(), &tasks));
            let numbered = sleeps.drain(..).zip(1..);
            kept.extend(numbered.filter_map(|(sleep, n)| (n % one_in == 0).then_some(sleep)));
        };
        thread::scope(|scope| scope.spawn(burst).join().unwrap());
    }
    (memory::live_bytes() - before) / 1e3
}

pub(super) fn longest_arming() -> Row {
    Row {
        name: "Pause: the longest of 1,000,000 armings".into(),
        adapter: Adapter::Tokio,
        units: &["µs"],
        is_extra: false,
        probes: vec![
            Probe::new("tickwheel", || longest_micros(tickwheel::sleep)),
            Probe::new("tokio", || longest_micros(tokio::time::sleep)),
        ],
    }
}

/// Each arming counts with its median time on three new runtimes. A timer's own pauses come at the
/// same count every time, and the machine's don't.
fn longest_micros<S: Future>(sleep: fn(Duration) -> S) -> f64 {
    let runs = [(); 3].map(|()| arming_times(sleep));
    let median = |n: usize| {
        let mut times = runs.each_ref().map(|run| run[n]);
        times.sort();
        times[1]
    };
    (0..BURST).map(median).max().unwrap().as_secs_f64() * 1e6
}

fn arming_times<S: Future>(sleep: fn(Duration) -> S) -> Vec<Duration> {
    let (runtime, tasks) = (tokio_on_this_thread(), Tasks::new(1));
    let _entered = runtime.enter();
    let mut sleeps = Vec::from_iter((0..BURST).map(|_| Box::pin(sleep(LIMIT))));
    let time = |sleep: &mut Pin<Box<S>>| {
        let start = Instant::now();
        arm(sleep.as_mut(), &tasks);
        start.elapsed()
    };
    sleeps.iter_mut().map(time).collect()
}
