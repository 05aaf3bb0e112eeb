//! Timing a loop inside real tokio tasks, after `install()`.

use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures::future::{join, join_all};
use tokio::runtime::Runtime;

use super::Side;
use crate::runtimes::{tokio_on_this_thread, tokio_with_workers};

/// A loop gives its thread back this often, so that the runtime does the work that was put off.
const BETWEEN_YIELDS: u64 = 10_000;

/// One thread is the current-thread runtime, and more are workers.
///
/// A server always has earlier timers. Without one, tokio would wake its driver at every arming.
pub(super) fn busy_runtime(threads: usize) -> Runtime {
    let runtime = match threads {
        1 => tokio_on_this_thread(),
        _ => tokio_with_workers(threads),
    };
    for step in 1..=100 {
        let period = Duration::from_millis(100) * step;
        runtime.spawn(async move {
            loop {
                join(tickwheel::sleep(period), tokio::time::sleep(period)).await;
            }
        });
    }
    runtime.block_on(tokio::task::yield_now());
    runtime
}

/// The time that `main` takes as a task.
pub(super) fn time_task(
    runtime: &Runtime,
    main: impl Future<Output = ()> + Send + 'static,
) -> Duration {
    let timed = runtime.spawn(async {
        let start = Instant::now();
        main.await;
        start.elapsed()
    });
    runtime.block_on(timed).expect("the task doesn't panic")
}

/// Does this many iterations, polling by hand with its task's own context.
type Loop = fn(&mut Context<'_>, u64);

/// A task on each thread does all the iterations; the slowest gives the time.
pub(super) fn looping(name: &'static str, threads: usize, run: Loop) -> Side {
    let task = move |mut left: u64| async move {
        while left > 0 {
            let count = left.min(BETWEEN_YIELDS);
            poll_fn(|cx| {
                run(cx, count);
                Poll::Ready(())
            })
            .await;
            left -= count;
            tokio::task::yield_now().await;
        }
    };
    Side::new(name, move || {
        let runtime = busy_runtime(threads);
        Box::new(move |count| {
            time_task(&runtime, async move {
                let tasks = (0..threads).map(|_| tokio::spawn(task(count)));
                join_all(tasks).await.into_iter().for_each(Result::unwrap);
            })
        })
    })
}

/// For a row whose operation must read the clock: the least that it could cost.
pub(super) fn the_clock_alone() -> Side {
    looping("(one clock read)", 1, |_, count| {
        (0..count).for_each(|_| _ = std::hint::black_box(Instant::now()));
    })
}
