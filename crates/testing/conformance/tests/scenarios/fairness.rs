//! A task whose deadlines are always ready doesn't keep its thread.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use conformance::{Run, Task, count_polls, on_every_executor};
use futures::future::select;
use futures::{FutureExt, StreamExt, stream};
use tickwheel::MissedTickBehavior::{Burst, Delay, Skip};
use tickwheel::{DelayQueue, interval, interval_at, sleep, timeout, timeout_at};

on_every_executor![
    an_interval_that_runs_behind_lets_other_tasks_run_and_its_block_expire,
    a_loop_of_zero_sleeps_lets_its_block_expire,
    every_kind_of_ready_deadline_yields_within_128,
    ready_branches_of_a_select_yield_together,
    ready_children_beside_an_idle_one_yield_through_futures_unordered,
    a_sleep_that_is_refused_and_dropped_does_not_starve_its_successors,
    a_backlog_yields_too,
    what_was_waited_for_costs_no_yield,
    now_or_never_is_never_refused,
    a_block_does_not_expire_on_its_body_s_first_yield,
    a_block_that_is_made_to_yield_lets_its_body_get_no_further,
];

const ZERO: Duration = Duration::ZERO;

async fn an_interval_that_runs_behind_lets_other_tasks_run_and_its_block_expire(t: &Run) {
    for policy in [Burst, Delay, Skip] {
        let (mut ticks, mut most_in_a_poll) = (interval(t.ms(1)), 0);
        ticks.set_missed_tick_behavior(policy);
        let behind = poll_fn(|cx| {
            let mut taken = 0;
            while taken < 200 && ticks.poll_tick(cx).is_ready() {
                taken += 1;
                t.burn(2);
            }
            most_in_a_poll = most_in_a_poll.max(taken);
            Poll::<()>::Pending
        });
        let mut other = t.spawn(async {});
        let outcome = timeout(t.ms(20), behind).await;
        assert!(outcome.is_err() && (&mut other).now_or_never().is_some());
        assert!(most_in_a_poll <= 5, "{most_in_a_poll}");
    }
}

async fn a_loop_of_zero_sleeps_lets_its_block_expire(t: &Run) {
    let busy = async {
        for _ in 0..2_000 {
            sleep(ZERO).await;
            t.burn(1);
        }
    };
    assert!(timeout_at(t.at(20), busy).await.is_err());
}

/// The most steps that one poll gets through, of `steps`.
async fn longest_run(steps: usize, mut step: impl AsyncFnMut()) -> usize {
    let (task, taken) = (Task::default(), std::cell::Cell::new(0));
    let mut all = pin!(async {
        for _ in 0..steps {
            step().await;
            taken.set(taken.get() + 1);
        }
    });
    let mut longest = 0;
    for wakes in 0.. {
        let poll = task.poll(&mut all);
        longest = longest.max(taken.take());
        if poll.is_ready() {
            break;
        }
        assert!(task.wakes() > wakes, "it yielded without waking itself");
    }
    longest
}

/// Of a thousand steps. [`longest_run`] never waits, and holds nothing across a wait of the scenario's.
fn run_by_hand(step: impl AsyncFnMut()) -> usize {
    longest_run(1_000, step).now_or_never().unwrap()
}

async fn every_kind_of_ready_deadline_yields_within_128(t: &Run) {
    let (mut done, mut moved, mut ticks) = (sleep(ZERO), sleep(ZERO), interval(t.ms(60_000)));
    let (mut queue, mut past_total) = (
        DelayQueue::new(),
        tickwheel::idle(None).total(ZERO).io(futures::io::repeat(0)),
    );
    let runs = [
        run_by_hand(async || sleep(ZERO).await),
        run_by_hand(async || (&mut done).await),
        run_by_hand(async || {
            moved.reschedule(t.at(0));
            (&mut moved).await
        }),
        run_by_hand(async || {
            ticks.reschedule(t.at(0));
            ticks.tick().await;
        }),
        run_by_hand(async || {
            queue.insert_at(t.at(0), ());
            queue.next().await;
        }),
        run_by_hand(async || assert!(timeout(ZERO, pending::<()>()).await.is_err())),
        run_by_hand(async || {
            let mut silent = tickwheel::idle(ZERO).stream(stream::pending::<()>());
            assert!(silent.next().await.unwrap().is_err());
        }),
        run_by_hand(async || {
            assert!(
                futures::AsyncReadExt::read(&mut past_total, &mut [0])
                    .await
                    .is_err()
            )
        }),
    ];
    assert!(runs.iter().all(|run| (1..=128).contains(run)), "{runs:?}");
}

async fn ready_branches_of_a_select_yield_together(_: &Run) {
    assert!(run_by_hand(async || drop(select(sleep(ZERO), sleep(ZERO)).await)) <= 128);
}

async fn ready_children_beside_an_idle_one_yield_through_futures_unordered(_: &Run) {
    let idle = [(); 3].map(|()| tickwheel::sleep_until(None));
    let mut children = stream::FuturesUnordered::from_iter(idle);
    let longest = longest_run(5_000, async || {
        children.push(sleep(ZERO));
        children.next().await;
    });
    assert!(longest.now_or_never().unwrap() <= 128);
}

async fn a_sleep_that_is_refused_and_dropped_does_not_starve_its_successors(_: &Run) {
    let task = Task::default();
    let mut is_ready = (0..2_000).map(|_| task.poll(&mut sleep(ZERO)).is_ready());
    assert!(is_ready.any(|is_ready| !is_ready));
    assert!(is_ready.take(100).any(|is_ready| is_ready));
}

async fn a_backlog_yields_too(t: &Run) {
    let long_ago = t.at(0) - t.ms(1_000);
    let (mut ticks, mut queue) = (interval_at(long_ago, t.ms(1)), DelayQueue::new());
    (0..1_000).for_each(|_| _ = queue.insert_at(long_ago, ()));
    assert!(run_by_hand(async || _ = ticks.tick().await) <= 128);
    assert!(run_by_hand(async || _ = queue.next().await) <= 128);
}

async fn what_was_waited_for_costs_no_yield(t: &Run) {
    let task = Task::default();
    let mut naps: Vec<_> = (0..1_000).map(|_| tickwheel::sleep_until(None)).collect();
    naps.iter_mut().for_each(|nap| task.wait_on(nap));
    naps.iter_mut().for_each(|nap| nap.reschedule(t.at(10)));
    // A turn must have passed their deadline, and a sleep that is due at once waits for none.
    t.until(10).await;
    t.work(100).await;
    assert_eq!(run_by_hand(async || naps.pop().unwrap().await), 1_000);
}

async fn now_or_never_is_never_refused(_: &Run) {
    let task = Task::default();
    assert!((0..1_000).any(|_| task.poll(&mut sleep(ZERO)).is_pending()));
    assert!((0..1_000).all(|_| sleep(ZERO).now_or_never().is_some()));
}

async fn a_block_does_not_expire_on_its_body_s_first_yield(_: &Run) {
    let until_it_has_yielded = async { while count_polls(sleep(ZERO)).await.1 == 1 {} };
    assert_eq!(
        timeout(ZERO, timeout(ZERO, until_it_has_yielded)).await,
        Ok(Ok(()))
    );
}

async fn a_block_that_is_made_to_yield_lets_its_body_get_no_further(t: &Run) {
    // With no adapter the body is polled again, in case it only lacked coop budget.
    let yields = if t.is_virtual() { 1 } else { 5 };
    let body = async || {
        for _ in 0..yields {
            conformance::yield_once().await;
        }
    };
    for _ in 0..300 {
        assert!(timeout(ZERO, body()).await.is_err());
    }
}
