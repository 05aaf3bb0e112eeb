//! Timing a loop inside real tokio tasks.

use std::future::poll_fn;
use std::hint::black_box;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use futures::future::{join, join_all};
use tokio::runtime::{Runtime, RuntimeFlavor};

use super::{Side, Suite};
use crate::runtimes::Scheduler;

/// A loop gives its thread back this often, so that the runtime does the work that was put off.
const BETWEEN_YIELDS: u64 = 10_000;

/// A runtime with a hundred other timers, as a server has. Without an earlier timer, tokio would
/// wake its driver at every arming.
pub(super) fn busy_runtime(scheduler: Scheduler) -> Runtime {
    runtime_with_timers(scheduler, Duration::ZERO)
}

/// The same, with `delay` added to each timer's period.
pub(super) fn runtime_with_timers(scheduler: Scheduler, delay: Duration) -> Runtime {
    let runtime = scheduler.build();
    for step in 1..=100 {
        let period = delay + Duration::from_millis(100) * step;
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
///
/// On one thread that is the process's CPU time, which takes in a timer's own thread. On workers it
/// is the time that passes, which takes in their waits for one another's locks.
pub(super) fn time_task(
    runtime: &Runtime,
    main: impl Future<Output = ()> + Send + 'static,
) -> Duration {
    let has_workers = runtime.handle().runtime_flavor() != RuntimeFlavor::CurrentThread;
    let timed = runtime.spawn(async move {
        let (cpu, start) = (ProcessTime::now(), Instant::now());
        main.await;
        if has_workers {
            start.elapsed()
        } else {
            cpu.elapsed()
        }
    });
    runtime.block_on(timed).expect("the task doesn't panic")
}

/// Does this many iterations, polling by hand with its task's own context.
pub(super) type Loop = fn(&mut Context<'_>, u64);

/// A task on each thread does all the iterations; the slowest gives the time.
pub(super) fn looping(name: &'static str, scheduler: Scheduler, run: Loop) -> Side {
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
        let runtime = busy_runtime(scheduler);
        Box::new(move |count| {
            time_task(&runtime, async move {
                let tasks = (0..scheduler.threads()).map(|_| tokio::spawn(task(count)));
                join_all(tasks).await.into_iter().for_each(Result::unwrap);
            })
        })
    })
}

/// Adds a side for the least that an operation can cost if it reads the clock. That side isn't
/// counted: under valgrind a clock read is a system call, whose instructions aren't seen.
pub(super) fn beside_the_clock(mut suite: Suite) -> Suite {
    let operations = suite.operations;
    suite.sides.push(Side::new("(one clock read)", move || {
        Box::new(move |iterations| {
            let start = ProcessTime::now();
            (0..iterations * operations).for_each(|_| _ = black_box(Instant::now()));
            start.elapsed()
        })
    }));
    suite
}
