//! Loops of shields: what ends them, and that they lose nothing.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use conformance::{Run, on_every_executor};
use futures::channel::mpsc;
use futures::future::{join, join_all};
use futures::lock::Mutex;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tickwheel::{checkpoint, detach, scope, shield, timeout_at};

use super::Ledger;
use crate::cancelling::{assert_held, forever};

on_every_executor![
    a_loop_with_a_checkpoint_ends_within_one_store_and_loses_nothing,
    loops_with_checkpoints_lose_nothing_side_by_side,
    a_pool_of_workers_stores_all_that_it_took,
    a_loop_of_shields_with_no_checkpoint_runs_to_its_end,
    a_timeout_around_detach_bounds_a_loop_of_shields,
    a_checkpoint_ends_a_loop_of_shields_that_never_wait,
    a_checkpoint_goes_on_while_the_first_shield_past_the_deadline_runs,
    a_checkpoint_stops_in_a_held_block_once_a_shield_has_ended_since_the_deadline,
    a_shield_that_ended_in_time_does_not_stop_a_checkpoint_in_a_held_block,
    a_checkpoint_that_has_stopped_goes_on_once_the_deadline_moves,
];

/// Takes from a full queue from `start` on. Each store takes 300 ms.
async fn worker(t: &Run, ledger: &Ledger, start: u64) {
    t.until(start).await;
    for n in 1..10 {
        checkpoint().await;
        ledger.store(t.until(start + 300 * n)).await;
    }
}

async fn a_loop_with_a_checkpoint_ends_within_one_store_and_loses_nothing(t: &Run) {
    let ledgers = [Ledger::default(), Ledger::default()];
    let in_a_store = timeout_at(t.at(450), worker(t, &ledgers[0], 0));
    let between_two = timeout_at(t.at(600), worker(t, &ledgers[1], 0));
    let outcomes = join(in_a_store, between_two).await;
    assert_held(t, outcomes.0, 450, 600);
    assert_held(t, outcomes.1, 600, 600);
    assert_eq!(ledgers.map(|it| it.taken_and_stored()), [(2, 2); 2]);
}

/// The first worker comes to its checkpoint while the second's shield still holds the block.
async fn loops_with_checkpoints_lose_nothing_side_by_side(t: &Run) {
    let ledgers = [Ledger::default(), Ledger::default()];
    let workers = |n: usize| [0, 150].map(|start| worker(t, &ledgers[n], start));
    let joined = timeout_at(t.at(580), join_all(workers(0)));
    let in_a_set = timeout_at(t.at(580), FuturesUnordered::from_iter(workers(1)).count());
    let outcomes = join(joined, in_a_set).await;
    assert_held(t, outcomes.0, 580, 750);
    assert_held(t, outcomes.1, 580, 750);
    assert_eq!(ledgers.map(|it| it.taken_and_stored()), [(4, 4); 2]);
}

/// Messages come every `gap`, so some workers are waiting for one at the deadline while others store.
async fn assert_pool_loses_nothing(t: &Run, workers: u64, gap: u64) {
    let (send, receive) = mpsc::unbounded();
    let (queue, ledger) = (&Mutex::new(receive), &Ledger::default());
    let producer = async {
        for n in 1..2_000 / gap {
            t.until(n * gap).await;
            send.unbounded_send(n).unwrap();
        }
    };
    let worker = |_| async move {
        loop {
            checkpoint().await;
            let n = queue.lock().await.next().await.unwrap();
            ledger.store(t.work(5 + n * 7 % 20)).await;
        }
    };
    let pool = timeout_at(t.at(150), join_all((0..workers).map(worker)));
    let outcome = smol::future::or(pool.map(Result::err), producer.map(|()| None)).await;
    assert_eq!(outcome.expect("it ran on").when(), t.at(150));
    let (taken, stored) = ledger.taken_and_stored();
    assert!(taken > 0 && taken == stored, "{stored} of {taken}");
    // Each worker that is past its checkpoint may still take one message.
    let last_round = 150 + workers * gap + 25 + if t.is_virtual() { 0 } else { 400 };
    assert!(t.timer().now() <= t.at(last_round));
}

async fn a_pool_of_workers_stores_all_that_it_took(t: &Run) {
    let pools = [2, 8, 32].into_iter().flat_map(|n| [(n, 2), (n, 9)]);
    let pools: Vec<_> = pools.collect();
    let mut runs = Vec::new();
    for (workers, gap) in pools {
        runs.push(assert_pool_loses_nothing(t, workers, gap));
    }
    join_all(runs).await;
}

async fn a_loop_of_shields_with_no_checkpoint_runs_to_its_end(t: &Run) {
    let block = timeout_at(t.at(50), async {
        for n in 1..=5 {
            shield(t.until(40 * n)).await;
        }
        forever().await
    });
    assert_held(t, block.await, 50, 200);
}

async fn a_timeout_around_detach_bounds_a_loop_of_shields(t: &Run) {
    let library = async {
        for n in 1..50 {
            shield(t.until(40 * n)).await;
        }
    };
    t.assert_expired(timeout_at(t.at(100), detach(library)).await, 100);
}

async fn a_checkpoint_ends_a_loop_of_shields_that_never_wait(t: &Run) {
    let rounds = AtomicUsize::new(0);
    let block = scope(None, async |deadline| {
        while rounds.fetch_add(1, SeqCst) < 1_000 {
            checkpoint().await;
            shield(async { deadline.cancel() }).await;
        }
    });
    t.assert_expired(block.await, 0);
    assert_eq!(rounds.load(SeqCst), 2);
}

/// The shield may need what comes after the checkpoint, as here.
async fn a_checkpoint_goes_on_while_the_first_shield_past_the_deadline_runs(t: &Run) {
    let (send, mut receive) = mpsc::unbounded();
    let consumer = shield(timeout_at(t.at(2_000), receive.next()));
    let producer = async {
        t.until(100).await;
        checkpoint().await;
        send.unbounded_send(7).unwrap();
    };
    let outcome = timeout_at(t.at(50), join(consumer, producer)).await;
    assert_eq!(outcome, Ok((Ok(Some(7)), ())));
}

async fn a_checkpoint_stops_in_a_held_block_once_a_shield_has_ended_since_the_deadline(t: &Run) {
    let bystander = async {
        shield(t.until(100)).await;
        checkpoint().await;
        unreachable!("it went on")
    };
    let outcome: Result<((), ()), _> =
        timeout_at(t.at(50), join(shield(t.until(250)), bystander)).await;
    assert_held(t, outcome, 50, 250);
}

async fn a_shield_that_ended_in_time_does_not_stop_a_checkpoint_in_a_held_block(t: &Run) {
    let bystander = async {
        shield(t.until(20)).await;
        t.until(200).await;
        checkpoint().await;
    };
    let block = timeout_at(t.at(150), join(shield(t.until(350)), bystander));
    assert_eq!(block.await, Ok(((), ())));
}

async fn a_checkpoint_that_has_stopped_goes_on_once_the_deadline_moves(t: &Run) {
    let stopped = shield(t.until(100)).then(|()| checkpoint());
    let body = FuturesUnordered::from_iter([shield(forever()).boxed(), stopped.boxed()]);
    let block = timeout_at(t.at(50), body.into_future().map(|_| tickwheel::now()));
    let (deadline, task) = (block.deadline(), t.spawn(block));
    t.until(250).await;
    deadline.reschedule(None).unwrap();
    t.assert_instant(task.await.unwrap(), 250);
}
