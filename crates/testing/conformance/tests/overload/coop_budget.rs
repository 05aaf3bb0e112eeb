//! A `Pending` that only means that the task's coop budget is spent is no wait.

use std::future::{pending, poll_fn};
use std::task::Poll;
use std::time::Duration;

use conformance::{count_polls, in_own_process};
use futures::future::{join, select};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, poll};
use tickwheel_tokio::IdleExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio::task::coop::consume_budget;
use tokio::task::unconstrained;
use tokio::time::sleep;

use crate::{Limiter, as_task, ms, one_thread, workers};

const REQUESTS: usize = 1_000;

fn spend_the_budget() {
    assert!((0..10_000).any(|_| consume_budget().now_or_never().is_none()));
}

/// How many expire of requests that all wait, are all answered in time, and are collected late.
async fn expired_of(
    requests: impl Iterator<Item: Future<Output = bool>>,
    answer: impl Future,
) -> usize {
    let mut requests: FuturesUnordered<_> = requests.collect();
    assert!(unconstrained(async { poll!(requests.next()).is_pending() }).await);
    // With no yield since the first poll, nothing can have expired yet.
    unconstrained(answer).await;
    sleep(ms(150)).await;
    requests
        .filter(|&is_ok| std::future::ready(!is_ok))
        .count()
        .await
}

#[test]
fn replies_that_came_in_time_and_are_collected_late_do_not_expire() {
    for runtime in [one_thread(), workers(2)] {
        for limiter in Limiter::ALL {
            let expired = as_task(&runtime, async move {
                let (senders, receivers): (Vec<_>, Vec<_>) =
                    (0..REQUESTS).map(|_| oneshot::channel()).unzip();
                let request = |reply| limiter.run(ms(100), reply).map(|it| it.is_some());
                let answer = async { senders.into_iter().for_each(|it| it.send(()).unwrap()) };
                expired_of(receivers.into_iter().map(request), answer).await
            });
            assert_eq!(expired, 0, "{limiter:?}");
        }
    }
}

#[test]
fn wrapped_reads_that_came_in_time_and_are_collected_late_do_not_expire() {
    let expired = as_task(&one_thread(), async {
        let (near, mut far): (Vec<_>, Vec<_>) = (0..REQUESTS).map(|_| tokio::io::duplex(1)).unzip();
        let read = async |socket| {
            let mut socket = tickwheel::idle(ms(100)).tokio_io(socket);
            socket.read_u8().await.is_ok()
        };
        let answer = async {
            for socket in &mut far {
                socket.write_u8(7).await.unwrap();
            }
        };
        expired_of(near.into_iter().map(read), answer).await
    });
    assert_eq!(expired, 0);
}

fn full_channel() -> (mpsc::Sender<usize>, mpsc::Receiver<usize>) {
    let (sender, receiver) = mpsc::channel(REQUESTS);
    (0..REQUESTS).for_each(|n| sender.try_send(n).unwrap());
    (sender, receiver)
}

#[test]
fn a_limit_of_zero_drains_a_channel() {
    for runtime in [one_thread(), workers(2)] {
        for limiter in Limiter::ALL {
            let taken = as_task(&runtime, async move {
                let ((_sender, mut receiver), mut taken) = (full_channel(), 0);
                while limiter.run(Duration::ZERO, receiver.recv()).await.is_some() {
                    taken += 1;
                }
                taken
            });
            assert_eq!(taken, REQUESTS, "{limiter:?}");
        }
    }
}

#[test]
fn the_rule_holds_for_a_timer_in_hand_with_nothing_installed() {
    in_own_process(|| {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        as_task(&builder.enable_time().build().unwrap(), async {
            let ((_sender, mut receiver), timer) = (full_channel(), tickwheel_tokio::timer());
            while timer.timeout(Duration::ZERO, receiver.recv()).await.is_ok() {}
            assert!(receiver.is_empty());
        });
    });
}

fn greedy() -> impl Future<Output = ()> {
    poll_fn(|cx| {
        spend_the_budget();
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}

#[test]
fn a_body_that_spends_every_budget_itself_still_expires() {
    for limiter in &Limiter::ALL[1..] {
        let expiry = count_polls(limiter.run(Duration::ZERO, greedy()));
        let (outcome, polls) = as_task(&one_thread(), expiry);
        assert!(
            outcome.is_none() && polls <= 2,
            "{limiter:?}: {polls} polls"
        );
    }
}

#[test]
fn a_greedy_sibling_puts_off_an_expiry_for_128_polls_at_most() {
    for limiter in &Limiter::ALL[1..] {
        let expiry = Box::pin(count_polls(limiter.run(Duration::ZERO, pending::<()>())));
        let race = select(Box::pin(greedy()), expiry).map(|winner| match winner {
            futures::future::Either::Left(_) => unreachable!(),
            futures::future::Either::Right((expiry, _)) => expiry,
        });
        assert_eq!(as_task(&one_thread(), race), (None, 129), "{limiter:?}");
    }
}

#[test]
fn a_nested_block_on_with_no_budget_ends() {
    let outcomes = as_task(&one_thread(), async {
        spend_the_budget();
        let expiry = |limiter: Limiter| limiter.run(Duration::ZERO, pending::<()>());
        smol::future::block_on(join(expiry(Limiter::Timeout), expiry(Limiter::IdleStream)))
    });
    assert_eq!(outcomes, (None, None));
}

#[test]
fn a_loop_of_shields_with_a_checkpoint_ends_beside_a_greedy_sibling() {
    as_task(&one_thread(), async {
        let commits = async {
            tickwheel::shield(conformance::yield_once()).await;
            tickwheel::checkpoint().await;
            panic!("a second round started")
        };
        let block = tickwheel::timeout(Duration::ZERO, commits);
        select(Box::pin(greedy()), Box::pin(block)).await;
    });
}
