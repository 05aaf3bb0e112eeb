//! A task whose deadlines are always ready doesn't keep its thread, and other tasks aren't held up for it.
//!
//! A deadline is *refused* when it has come, but returns `Pending` to make its task yield.

use std::future::{pending, poll_fn, ready};
use std::iter::repeat_with;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use conformance::{Run, Task, count_polls, in_virtual_time_only, on_every_executor, yield_once};
use futures::future::{Either, select};
use futures::{AsyncReadExt, FutureExt, StreamExt, poll, stream};
use tickwheel::MissedTickBehavior::{Burst, Delay, Skip};
use tickwheel::{DelayQueue, Sleep, interval, interval_at, sleep, timeout, timeout_at};

on_every_executor![
    an_interval_that_runs_behind_lets_other_tasks_run_and_its_block_expire,
    an_overdue_tick_after_a_real_wait_is_not_refused,
    a_loop_of_zero_sleeps_lets_its_block_expire,
    every_kind_of_ready_deadline_yields_within_128,
    ready_branches_of_a_select_yield_together,
    a_loop_that_drops_all_but_one_of_its_ready_deadlines_yields,
    ready_children_beside_an_idle_one_yield_through_futures_unordered,
    a_backlog_yields_too,
    what_was_waited_for_costs_no_yield,
    a_sleep_that_came_due_during_a_wait_wins_a_biased_select,
    a_sleep_that_is_always_ready_loses_one_biased_select_in_a_hundred,
    a_refusal_ends_when_the_refused_future_is_dropped,
    a_waker_with_no_data_is_refused_only_inside_a_due_block,
    a_block_does_not_expire_on_its_body_s_first_yield,
    a_block_that_is_made_to_yield_lets_its_body_get_no_further,
];

// On a real clock a block may also yield before it has expired, and then it still has its body.
in_virtual_time_only![a_block_drops_its_body_before_it_yields];

const ZERO: Duration = Duration::ZERO;

/// Evaluates `$step` so many times, and gives the most that one poll of the task got through.
///
/// It is a macro because the compiler can't prove that an async closure's future is `Send`.
macro_rules! longest_run {
    ($times:expr, $step:expr) => {{
        let (in_this_poll, mut longest) = (AtomicUsize::new(0), 0);
        let mut steps = pin!(async {
            for _ in 0..$times {
                _ = $step;
                in_this_poll.fetch_add(1, Relaxed);
            }
        });
        let counted = poll_fn(|cx| {
            let poll = steps.as_mut().poll(cx);
            longest = longest.max(in_this_poll.swap(0, Relaxed));
            poll
        });
        counted.await;
        longest
    }};
}

/// Polls ready sleeps until one is refused, and gives that one.
fn refused_sleep(task: &Task) -> Sleep {
    let mut naps = repeat_with(|| sleep(ZERO)).take(129);
    let refused = naps.find_map(|mut nap| task.poll(&mut nap).is_pending().then_some(nap));
    refused.expect("none was refused")
}

/// Whether it wins a `select` that polls it first, against a branch that is ready.
async fn wins(nap: Sleep) -> bool {
    matches!(select(nap, ready(())).await, Either::Left(_))
}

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

async fn an_overdue_tick_after_a_real_wait_is_not_refused(t: &Run) {
    for policy in [Burst, Delay, Skip] {
        let mut ticks = interval(t.ms(5));
        ticks.set_missed_tick_behavior(policy);
        for round in 0..10 {
            t.work(30).await;
            assert!(poll!(ticks.tick()).is_ready(), "{policy:?}, round {round}");
        }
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

async fn every_kind_of_ready_deadline_yields_within_128(t: &Run) {
    let (mut done, mut moved, mut ticks) = (sleep(ZERO), sleep(ZERO), interval(t.ms(60_000)));
    let mut queue = DelayQueue::new();
    let silent = || tickwheel::idle(ZERO).stream(stream::pending::<()>());
    let mut past_total = tickwheel::idle(None).total(ZERO).io(futures::io::repeat(0));
    let runs = [
        longest_run!(1_000, sleep(ZERO).await),
        longest_run!(1_000, (&mut done).await),
        longest_run!(1_000, {
            moved.reschedule(t.at(0));
            (&mut moved).await
        }),
        longest_run!(1_000, {
            ticks.reschedule(t.at(0));
            ticks.tick().await
        }),
        longest_run!(1_000, {
            queue.insert_at(t.at(0), ());
            queue.next().await
        }),
        longest_run!(1_000, timeout(ZERO, pending::<()>()).await.unwrap_err()),
        longest_run!(1_000, silent().next().await.unwrap().unwrap_err()),
        longest_run!(1_000, past_total.read(&mut [0]).await.unwrap_err()),
    ];
    assert!(runs.iter().all(|run| (1..=128).contains(run)), "{runs:?}");
}

async fn ready_branches_of_a_select_yield_together(_: &Run) {
    let longest = longest_run!(3_000, select(sleep(ZERO), sleep(ZERO)).await);
    assert!(longest <= 128, "{longest}");
}

/// A refusal that falls on a dropped sleep causes no yield, so it may take a few runs of 128 to get one.
async fn a_loop_that_drops_all_but_one_of_its_ready_deadlines_yields(_: &Run) {
    for (dropped, most_rounds) in [(1, 256), (2, 512), (3, 512)] {
        let rounds = longest_run!(3_000, {
            for _ in 0..dropped {
                wins(sleep(ZERO)).await;
            }
            sleep(ZERO).await
        });
        assert!(rounds <= most_rounds, "{rounds} with {dropped} dropped");
    }
}

async fn ready_children_beside_an_idle_one_yield_through_futures_unordered(_: &Run) {
    let idle = [(); 3].map(|()| tickwheel::sleep_until(None));
    let mut children = stream::FuturesUnordered::from_iter(idle);
    let longest = longest_run!(5_000, {
        children.push(sleep(ZERO));
        children.next().await
    });
    assert!(longest <= 128, "{longest}");
}

async fn a_backlog_yields_too(t: &Run) {
    t.until(1).await;
    let (mut ticks, mut queue) = (
        interval_at(t.at(0), Duration::from_nanos(1)),
        DelayQueue::new(),
    );
    (0..1_000).for_each(|_| _ = queue.insert_at(t.at(0), ()));
    assert!(longest_run!(1_000, ticks.tick().await) <= 128);
    assert!(longest_run!(1_000, queue.next().await) <= 128);
}

async fn what_was_waited_for_costs_no_yield(t: &Run) {
    let task = Task::default();
    let mut naps: Vec<_> = (0..1_000).map(|_| tickwheel::sleep_until(None)).collect();
    naps.iter_mut().for_each(|nap| task.wait_on(nap));
    naps.iter_mut().for_each(|nap| nap.reschedule(t.at(10)));
    // A turn must have passed their deadline, and a sleep that is due at once waits for none.
    t.until(10).await;
    t.work(100).await;
    assert_eq!(longest_run!(1_000, naps.pop().unwrap().await), 1_000);
}

async fn a_sleep_that_came_due_during_a_wait_wins_a_biased_select(t: &Run) {
    // More rounds than may be ready in a row, so each wait must start the count again.
    for round in 0..130 {
        let nap = sleep(t.ms(1));
        t.work(8).await;
        assert!(wins(nap).await, "round {round}");
    }
}

async fn a_sleep_that_is_always_ready_loses_one_biased_select_in_a_hundred(t: &Run) {
    let mut lost = 0;
    for round in 0..1_000 {
        // Time that passes between them makes no difference.
        if round % 100 == 0 {
            t.burn(8);
        }
        lost += usize::from(!wins(sleep(ZERO)).await);
    }
    assert!(lost <= 10, "{lost}");
}

async fn a_refusal_ends_when_the_refused_future_is_dropped(_: &Run) {
    let task = Task::default();
    drop(refused_sleep(&task));
    assert!((0..100).all(|_| task.poll(&mut sleep(ZERO)).is_ready()));
}

async fn a_waker_with_no_data_is_refused_only_inside_a_due_block(t: &Run) {
    let drain = || {
        let mut queue = DelayQueue::new();
        (0..1_000).for_each(|_| _ = queue.insert_at(t.at(0), ()));
        std::iter::from_fn(|| queue.next().now_or_never()).count()
    };
    let refused = refused_sleep(&Task::default());
    assert_eq!(drain(), 1_000);
    assert!((0..1_000).all(|_| sleep(ZERO).now_or_never().is_some()));
    drop(refused);
    assert_eq!(timeout(t.ms(60_000), async { drain() }).await, Ok(1_000));
    let overrun = async {
        t.burn(10);
        drain()
    };
    assert!(timeout(t.ms(5), overrun).await.unwrap() <= 128);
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
            yield_once().await;
        }
    };
    for _ in 0..300 {
        assert!(timeout(ZERO, body()).await.is_err());
    }
}

async fn a_block_drops_its_body_before_it_yields(_: &Run) {
    let (task, resource, mut yields) = (Task::default(), Arc::new(()), 0);
    for _ in 0..300 {
        let held = resource.clone();
        let mut block = timeout(ZERO, pending::<()>().map(|()| drop(held)));
        let first_poll = task.poll(&mut block);
        assert_eq!(Arc::strong_count(&resource), 1);
        if first_poll.is_pending() {
            yields += 1;
            assert!(block.await.is_err());
        }
    }
    assert!(yields >= 2, "{yields}");
}
