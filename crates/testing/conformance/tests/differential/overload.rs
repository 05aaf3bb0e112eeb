//! Random batches of requests under load: with the coop budget spent, collected late, through
//! combinators, and beside loops that are always ready. The same ones must expire as on tokio.

use std::cell::RefCell;
use std::future::pending;
use std::time::Duration;

use fastrand::Rng;
use futures::future::{LocalBoxFuture, join, join_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, poll, stream};
use tokio::sync::oneshot;
use tokio::task::coop::consume_budget;
use tokio::task::{spawn_local, unconstrained};
use tokio::time::{Instant, sleep};

use crate::interpreter::on_paused_tokio;
use crate::timers::{Tickwheel, Timers, Tokio};

const MS: Duration = Duration::from_millis(1);

/// Whether each request completed, by its number.
async fn outcomes<T: Timers>(seed: u64) -> Vec<(usize, bool)> {
    let mut rng = Rng::with_seed(seed);
    let (start, log) = (Instant::now(), RefCell::new(Vec::new()));
    let request = |number| {
        let (reply, replied) = oneshot::channel();
        // A reply never ties with a deadline, since either may then come first.
        let (limit, delay) = (2 * rng.u32(1..10), 2 * rng.u32(0..12) + 1);
        let is_answered = rng.u8(..10) > 0;
        spawn_local(async move {
            sleep(delay * MS).await;
            if is_answered {
                _ = reply.send(())
            } else {
                pending().await
            }
        });
        let block = T::timeout_at(Some(start + limit * MS), Box::pin(replied.map(drop)));
        let log = &log;
        block.map(move |is_ok| log.borrow_mut().push((number, is_ok)))
    };
    let requests: Vec<_> = (0..1 + seed as usize * 7 % 600).map(request).collect();

    let mut collect: LocalBoxFuture<()> = match rng.u8(..4) {
        0 => Box::pin(FuturesUnordered::from_iter(requests).collect()),
        1 => Box::pin(join_all(requests).map(drop)),
        2 => Box::pin(stream::iter(requests).buffered(rng.usize(1..200)).collect()),
        _ => Box::pin(stream::iter(requests).for_each(|request| request)),
    };
    if rng.bool()
        && unconstrained(async { poll!(&mut collect) })
            .await
            .is_ready()
    {
        unreachable!("no request has had its reply yet");
    }
    // Late, and once every reply that is due by then has been sent.
    sleep(2 * rng.u32(0..15) * MS).await;
    for _ in 0..rng.u8(..=128) {
        consume_budget().await;
    }
    let ready_sleeps = rng.usize(..2) * rng.usize(..1_000);
    let always_ready = stream::iter(0..ready_sleeps).for_each(|_| T::sleep(Duration::ZERO));
    join(always_ready, collect).await;

    let mut log = log.take();
    log.sort_unstable();
    log
}

#[test]
fn the_same_requests_expire_under_load_as_on_tokio() {
    let mut seen = [0; 2];
    for seed in 0..200 {
        let expected = on_paused_tokio(outcomes::<Tokio>(seed));
        assert_eq!(
            on_paused_tokio(outcomes::<Tickwheel>(seed)),
            expected,
            "seed {seed}"
        );
        expected
            .iter()
            .for_each(|&(_, is_ok)| seen[usize::from(is_ok)] += 1);
    }
    assert!(seen.iter().all(|&count| count > 1_000), "{seen:?}");
}

#[test]
fn a_loop_that_is_always_ready_lets_another_task_run() {
    async fn sleeps_before_the_other_runs<T: Timers>() -> bool {
        let other = spawn_local(async {});
        for _ in 0..=128 {
            T::sleep(Duration::ZERO).await;
        }
        other.is_finished()
    }
    assert!(on_paused_tokio(sleeps_before_the_other_runs::<Tokio>()));
    assert!(on_paused_tokio(sleeps_before_the_other_runs::<Tickwheel>()));
}
