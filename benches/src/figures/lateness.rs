//! How long after its deadline a task runs, on an idle runtime and on a saturated one.

use std::future::{pending, poll_fn};
use std::task::Poll;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};

use super::{Probe, Row};
use crate::Adapter;
use crate::runtimes::tokio_on_this_thread;

/// The tasks that each wait for one random limit after another.
const WAITERS: usize = 20;

/// The tasks that saturate a runtime, and the time that each of their polls takes.
const BUSY_TASKS: usize = 4;
const BUSY_POLL: Duration = Duration::from_millis(1);

/// A sample takes this long, or longer if it has too few waits.
const SPAN: Duration = Duration::from_secs(1);
const FEWEST_WAITS: usize = 2 * WAITERS;

pub(super) fn on_tokio(adapter: Adapter) -> impl Iterator<Item = Row> {
    let timeouts = idle_and_saturated(adapter, "timeouts", tickwheel_timeout, tokio_timeout);
    let sleeps = idle_and_saturated(adapter, "sleeps", tickwheel::sleep, tokio::time::sleep);
    timeouts.into_iter().chain(sleeps)
}

fn idle_and_saturated<A, B>(
    adapter: Adapter,
    waits: &str,
    ours: fn(Duration) -> A,
    tokio: fn(Duration) -> B,
) -> [Row; 2]
where
    A: Future + Send + 'static,
    B: Future + Send + 'static,
{
    let idle = vec![
        tokio_probe("tickwheel", 0, ours),
        tokio_probe("tokio", 0, tokio),
    ];
    let mut saturated = vec![tokio_probe("tickwheel", BUSY_TASKS, ours)];
    match adapter {
        Adapter::Tokio => saturated.push(tokio_probe("tokio", BUSY_TASKS, tokio)),
        // A saturated tokio seldom takes a wake from another thread. So with no adapter the peer
        // is futures-timer, which has a thread of its own too.
        Adapter::None => saturated.extend([
            tokio_probe("futures-timer", BUSY_TASKS, futures_timer::Delay::new),
            tokio_probe("(tokio)", BUSY_TASKS, tokio),
        ]),
    }
    [
        row(adapter, &format!("{waits} on an idle tokio"), idle),
        row(adapter, &format!("{waits} on a saturated tokio"), saturated),
    ]
}

pub(super) fn sleeps_on_smol() -> Row {
    let probes = vec![
        smol_probe("tickwheel", |limit| tickwheel_smol::timer().sleep(limit)),
        smol_probe("smol", smol::Timer::after),
    ];
    row(Adapter::Tokio, "sleeps on an idle smol", probes)
}

fn row(adapter: Adapter, waits: &str, probes: Vec<Probe>) -> Row {
    Row {
        name: format!("Lateness, {adapter}: {waits}"),
        adapter,
        units: &["µs"],
        is_extra: false,
        probes,
    }
}

fn tickwheel_timeout(limit: Duration) -> impl Future + Send {
    tickwheel::timeout(limit, pending::<()>())
}

fn tokio_timeout(limit: Duration) -> impl Future + Send {
    tokio::time::timeout(limit, pending::<()>())
}

fn tokio_probe<W>(name: &'static str, busy_tasks: usize, wait: fn(Duration) -> W) -> Probe
where
    W: Future + Send + 'static,
{
    Probe::new(name, move || {
        let runtime = tokio_on_this_thread();
        let (sender, receiver) = mpsc::unbounded();
        for _ in 0..busy_tasks {
            runtime.spawn(stay_busy());
        }
        for seed in 0..WAITERS as u64 {
            runtime.spawn(keep_waiting(wait, seed, sender.clone()));
        }
        drop(sender);
        runtime.block_on(median_micros(receiver))
    })
}

fn smol_probe<W: Future + 'static>(name: &'static str, wait: fn(Duration) -> W) -> Probe {
    Probe::new(name, move || {
        let executor = smol::LocalExecutor::new();
        let (sender, receiver) = mpsc::unbounded();
        for seed in 0..WAITERS as u64 {
            let waiter = keep_waiting(wait, seed, sender.clone());
            executor.spawn(waiter).detach();
        }
        drop(sender);
        smol::block_on(executor.run(median_micros(receiver)))
    })
}

async fn stay_busy() {
    poll_fn(|cx| {
        let start = Instant::now();
        while start.elapsed() < BUSY_POLL {}
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

async fn keep_waiting<W: Future>(
    wait: fn(Duration) -> W,
    seed: u64,
    lateness: UnboundedSender<Option<Duration>>,
) {
    let mut rng = fastrand::Rng::with_seed(seed);
    while !lateness.is_closed() {
        let limit = Duration::from_micros(rng.u64(1_000..40_000));
        let start = Instant::now();
        wait(limit).await;
        _ = lateness.unbounded_send(start.elapsed().checked_sub(limit));
    }
}

async fn median_micros(lateness: UnboundedReceiver<Option<Duration>>) -> f64 {
    // The first waits all began together, so they are left out.
    let mut lateness = lateness.skip(WAITERS);
    let (start, mut all) = (Instant::now(), Vec::new());
    while start.elapsed() < SPAN || all.len() < FEWEST_WAITS {
        let next = lateness.next().await.expect("the waiters go on");
        all.push(next.expect("no wait ends early"));
    }
    all.sort();
    all[all.len() / 2].as_secs_f64() * 1e6
}
