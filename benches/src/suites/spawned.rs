//! Real tasks on a real runtime, in CPU time.

use std::time::Duration;

use cpu_time::ProcessTime;

use super::{Side, Suite};
use crate::runtimes::Scheduler::{self, TwoWorkers};

const SLEEPS_EACH: u64 = 3;
const LONGEST_SLEEP_MICROS: u64 = 200_000;

pub(super) fn sleep_and_wake(tasks: u64) -> Suite {
    let mut sides = vec![side("tickwheel", TwoWorkers, tasks, tickwheel::sleep)];
    for (name, scheduler) in TwoWorkers.tokio_timers() {
        sides.push(side(name, scheduler, tasks, tokio::time::sleep));
    }
    let count = indicatif::HumanCount(tasks);
    Suite {
        operations: tasks * SLEEPS_EACH,
        span: Duration::from_secs(1),
        ..Suite::new(format!("Tasks: {count} sleep and wake, CPU time"), sides)
    }
}

fn side<S>(name: &'static str, scheduler: Scheduler, tasks: u64, sleep: fn(Duration) -> S) -> Side
where
    S: Future<Output = ()> + Send + 'static,
{
    let task = move |seed| async move {
        let mut rng = fastrand::Rng::with_seed(seed);
        for _ in 0..SLEEPS_EACH {
            sleep(Duration::from_micros(rng.u64(1..LONGEST_SLEEP_MICROS))).await;
        }
    };
    let spawn_all = move || async move {
        let handles: Vec<_> = (0..tasks).map(task).map(tokio::spawn).collect();
        for handle in handles {
            handle.await.unwrap();
        }
    };
    Side::new(name, move || {
        let runtime = scheduler.build();
        Box::new(move |iterations| {
            let start = ProcessTime::now();
            for _ in 0..iterations {
                runtime.block_on(runtime.spawn(spawn_all())).unwrap();
            }
            start.elapsed()
        })
    })
}
