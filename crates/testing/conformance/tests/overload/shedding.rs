//! A timeout must stop doomed requests as tokio's does, and still spare those that were answered.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use conformance::in_own_process;
use futures::future::{BoxFuture, try_join_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, poll};
use tickwheel::{scope, timeout};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio::task::unconstrained;

use crate::{HOUR, as_task, ms};

const LIMIT: Duration = ms(50);
const REQUESTS: usize = 1_200;
const STEPS: usize = 4;
const STEP: Duration = Duration::from_micros(250);

type Work = BoxFuture<'static, ()>;

/// Puts `LIMIT` on some work. The result is true if that completes.
type Guard = fn(Work) -> BoxFuture<'static, bool>;

const TOKIO: Guard = |work| Box::pin(tokio::time::timeout(LIMIT, work).map(|it| it.is_ok()));
const OURS: [Guard; 3] = [
    |work| timeout(LIMIT, work).map(|it| it.is_ok()).boxed(),
    |work| Box::pin(timeout(LIMIT, timeout(HOUR, work)).map(|it| it.is_ok())),
    |work| scope(LIMIT, |_| work).map(|it| it.is_ok()).boxed(),
];

/// It doesn't install the adapter.
fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

fn compute(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}

/// The steps that begin past their deadline, when requests come at twice the rate that they can be served.
///
/// The arrivals are paced by the work that is done, so a slow machine carries the same overload.
fn late_steps(guard: Guard) -> usize {
    let [steps, late] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let counts = (steps.clone(), late.clone());
    let request = move || {
        let ((steps, late), deadline) = (counts.clone(), Instant::now() + LIMIT);
        guard(Box::pin(async move {
            for _ in 0..STEPS {
                steps.fetch_add(1, Relaxed);
                late.fetch_add(usize::from(Instant::now() > deadline), Relaxed);
                compute(STEP);
                tokio::time::sleep(Duration::from_micros(1)).await;
            }
        }))
    };
    as_task(&runtime(), async move {
        let mut tasks = Vec::new();
        while tasks.len() < REQUESTS {
            let arrived = (2 * steps.load(Relaxed) / STEPS).max(tasks.len() + 1);
            tasks.resize_with(arrived.min(REQUESTS), || tokio::spawn(request()));
            tokio::task::yield_now().await;
        }
        try_join_all(tasks).await.unwrap();
    });
    late.load(Relaxed)
}

fn assert_sheds_as_tokio_does() {
    let tokios = late_steps(TOKIO);
    assert!(tokios > 100, "there was no overload: {tokios}");
    for guard in OURS {
        let start = Instant::now();
        let ours = late_steps(guard);
        // Beyond tokio's steps there is a tenth of the time that passes, and a burst of 20 ms.
        let allowance = (start.elapsed() / 10 + ms(20)).div_duration_f64(STEP) as usize;
        let allowed = tokios.max(REQUESTS) * 6 / 5 + allowance;
        assert!(ours <= allowed, "{ours} late steps, and tokio {tokios}");
    }
}

#[test]
fn with_the_adapter_a_doomed_request_takes_few_steps_past_its_deadline() {
    tickwheel_tokio::install();
    assert_sheds_as_tokio_does();
}

#[test]
fn with_no_adapter_a_doomed_request_takes_few_steps_past_its_deadline() {
    in_own_process(assert_sheds_as_tokio_does);
}

/// How many expire of requests that are all answered in time, collected late, and then take `work` each.
fn false_expiries(count: usize, work: Duration) -> usize {
    as_task(&runtime(), async move {
        let (senders, receivers): (Vec<_>, Vec<_>) = (0..count).map(|_| oneshot::channel()).unzip();
        // It is far enough ahead for any machine to have begun every wait by then.
        let deadline = Instant::now() + ms(2_000);
        let request = |reply: oneshot::Receiver<()>| {
            tickwheel::timeout_at(deadline, reply.map(move |_| compute(work)))
        };
        let mut requests: FuturesUnordered<_> = receivers.into_iter().map(request).collect();
        assert!(unconstrained(async { poll!(requests.next()).is_pending() }).await);
        senders.into_iter().for_each(|it| it.send(()).unwrap());
        tokio::time::sleep_until((deadline + LIMIT).into()).await;
        requests
            .filter(|it| std::future::ready(it.is_err()))
            .count()
            .await
    })
}

fn assert_answered_requests_do_not_expire() {
    assert_eq!(false_expiries(20_000, Duration::ZERO), 0);
    assert_eq!(false_expiries(2_000, ms(1) / 5), 0);
}

#[test]
fn with_the_adapter_a_backlog_of_answered_requests_is_not_shed() {
    tickwheel_tokio::install();
    assert_answered_requests_do_not_expire();
}

#[test]
fn with_no_adapter_a_backlog_of_answered_requests_is_not_shed() {
    in_own_process(assert_answered_requests_do_not_expire);
}
