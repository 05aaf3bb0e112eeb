//! How well timeouts shed load, when requests arrive faster than a runtime can serve them.
//!
//! A request is a task that does its work in *steps*, with a short wait between them. A step that
//! begins after the request's deadline is wasted, and delays every other request.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cpu_time::{ProcessTime, ThreadTime};
use futures::FutureExt;
use futures::future::{BoxFuture, select};
use tokio::task::JoinHandle;

use super::{Probe, Row};
use crate::runtimes::Scheduler::{self, OneThread, TwoWorkers};
use crate::{Adapter, Spread};

/// The CPU time that a whole request takes, and its limit.
const WORK: Duration = Duration::from_millis(1);
const LIMIT: Duration = Duration::from_millis(50);

/// Requests arrive until each of the runtime's threads has had this much CPU time.
const SPAN: Duration = Duration::from_secs(2);

/// How long to wait for one answer before the request counts as lost.
const PATIENCE: Duration = Duration::from_secs(60);

/// The rows that run without `--all`.
const HEADLINE: [(Kind, Load); 4] = [
    (Kind::Timeout, Load::new(4, 2.0, OneThread)),
    (Kind::Timeout, Load::new(8, 1.5, TwoWorkers)),
    (Kind::Nested, Load::new(8, 2.0, OneThread)),
    (Kind::Scope, Load::new(8, 3.0, OneThread)),
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Timeout,
    /// One timeout directly inside another, so that both come due.
    Nested,
    /// The peers have no scope, and use their timeout.
    Scope,
}

#[derive(Clone, Copy, PartialEq)]
struct Load {
    steps: u32,
    times_capacity: f64,
    scheduler: Scheduler,
}

type Request = BoxFuture<'static, ()>;

/// Puts a request under a limit that counts from now.
type Limit = fn(Request) -> Request;

/// A row for each kind of limit at each load.
pub(super) fn all(adapter: Adapter) -> Vec<Row> {
    let mut rows = Vec::new();
    for kind in [Kind::Timeout, Kind::Nested, Kind::Scope] {
        for scheduler in [OneThread, TwoWorkers] {
            for steps in [2, 4, 8] {
                let load = |times_capacity| Load::new(steps, times_capacity, scheduler);
                rows.extend([1.5, 2.0, 3.0].map(|times| row(adapter, kind, load(times))));
            }
        }
    }
    rows
}

fn row(adapter: Adapter, kind: Kind, load: Load) -> Row {
    let (limit, ours, depth): (_, Limit, _) = match kind {
        Kind::Timeout => ("timeout", tickwheel_timeout, 1),
        Kind::Nested => ("nested timeouts", tickwheel_timeout, 2),
        Kind::Scope => ("scope", tickwheel_scope, 1),
    };
    let probe = |name, limit| Probe::with_figures(name, move || load.run(limit, depth).into());
    let threads = match load.scheduler {
        OneThread => "one thread",
        _ => "two workers",
    };
    let Load {
        steps,
        times_capacity,
        ..
    } = load;
    Row {
        name: format!(
            "Overload, {adapter}: {limit}, {threads}, {steps} steps, {times_capacity}x capacity"
        ),
        adapter,
        units: &["ms to an answer", "steps past the deadline"],
        is_extra: !HEADLINE.contains(&(kind, load)),
        probes: vec![
            probe("tickwheel", ours),
            probe("tokio", tokio_timeout),
            probe("futures-timer", futures_timer_timeout),
        ],
    }
}

fn tickwheel_timeout(request: Request) -> Request {
    tickwheel::timeout(LIMIT, request).map(drop).boxed()
}

fn tickwheel_scope(request: Request) -> Request {
    let block = tickwheel::scope(LIMIT, |deadline| async move {
        let _held = deadline;
        request.await;
    });
    block.map(drop).boxed()
}

fn tokio_timeout(request: Request) -> Request {
    tokio::time::timeout(LIMIT, request).map(drop).boxed()
}

fn futures_timer_timeout(request: Request) -> Request {
    select(request, futures_timer::Delay::new(LIMIT))
        .map(drop)
        .boxed()
}

impl Load {
    const fn new(steps: u32, times_capacity: f64, scheduler: Scheduler) -> Load {
        Load {
            steps,
            times_capacity,
            scheduler,
        }
    }

    /// The median milliseconds from a request's arrival to its result or its expiry, and the mean
    /// number of steps that a request began past its deadline.
    fn run(self, limit: Limit, depth: usize) -> [f64; 2] {
        let late_steps = Arc::new(AtomicU32::new(0));
        let counter = late_steps.clone();
        let spawn_request = move || {
            let arrival = Instant::now();
            let work = work(self.steps, arrival + LIMIT, counter.clone()).boxed();
            let request = (0..depth).fold(work, |request, _| limit(request));
            tokio::spawn(request.map(move |()| arrival.elapsed()))
        };
        let millis = self.scheduler.build().block_on(async {
            let requests = tokio::spawn(self.arrive(spawn_request));
            let mut millis = Vec::new();
            for request in requests.await.expect("the arrivals don't panic") {
                let answer = tokio::time::timeout(PATIENCE, request).await;
                let time = answer
                    .expect("every request is answered")
                    .expect("no request panics");
                millis.push(time.as_secs_f64() * 1e3);
            }
            millis
        });
        let late_steps = f64::from(late_steps.load(Relaxed)) / millis.len() as f64;
        [Spread::of(millis).median, late_steps]
    }

    /// Spawns the requests that are due each time that it runs, as a server's accept loop does.
    /// They are paced by the process's CPU time, so that a busy machine doesn't add to the load.
    ///
    /// This must be a task. tokio seldom takes a task from another thread while it has work, which
    /// would hold new requests back and spare the timeouts most of the overload.
    async fn arrive<T>(self, spawn: impl Fn() -> JoinHandle<T>) -> Vec<JoinHandle<T>> {
        let due_after = |cpu: Duration| (self.times_capacity * cpu.div_duration_f64(WORK)) as usize;
        let total = due_after(SPAN * self.scheduler.threads() as u32);
        let (start, mut requests) = (ProcessTime::now(), Vec::with_capacity(total));
        while requests.len() < total {
            requests.resize_with(total.min(due_after(start.elapsed())), &spawn);
            tokio::task::yield_now().await;
        }
        requests
    }
}

async fn work(steps: u32, deadline: Instant, late_steps: Arc<AtomicU32>) {
    for step in 0..steps {
        if step > 0 {
            tokio::time::sleep(Duration::from_micros(1)).await;
        }
        late_steps.fetch_add(u32::from(Instant::now() > deadline), Relaxed);
        let start = ThreadTime::now();
        while start.elapsed() < WORK / steps {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_counts_only_if_it_begins_past_the_deadline() {
        for (time_left, expected) in [(Duration::from_secs(3_600), 0), (Duration::ZERO, 4)] {
            let late_steps = Arc::new(AtomicU32::new(0));
            let deadline = Instant::now() + time_left - WORK;
            OneThread
                .build()
                .block_on(work(4, deadline, late_steps.clone()));
            assert_eq!(late_steps.load(Relaxed), expected);
        }
    }

    #[test]
    fn every_headline_load_is_a_row() {
        let rows = all(Adapter::None);
        assert_eq!(
            rows.iter().filter(|row| !row.is_extra).count(),
            HEADLINE.len()
        );
    }
}
