//! Blocks within blocks, and the budget that they share.

use std::future::{pending, ready};
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use conformance::{Run, on_every_executor, yield_once};
use futures::future::{BoxFuture, join};
use futures::{FutureExt, StreamExt, stream};
use tickwheel::{Elapsed, ManualClock, current_deadline, detach, now};
use tickwheel::{scope, scope_at, timeout, timeout_at};

on_every_executor![
    of_two_blocks_on_one_instant_the_outer_reports,
    the_outer_reports_through_buffer_unordered,
    the_outer_reports_through_five_levels_of_buffer_unordered,
    the_outermost_of_three_reports_even_if_the_innermost_was_due_first,
    a_shorter_outer_block_does_not_expire_the_inner,
    a_shorter_inner_block_leaves_the_outer_running,
    the_outer_reports_through_twelve_levels_of_futures_unordered,
    an_inner_block_under_a_nested_block_on_reports_in_the_end,
    an_inner_block_reports_if_the_outer_is_moved_while_it_gives_way,
    an_inner_block_that_is_moved_while_it_gives_way_goes_on,
    stages_share_one_budget,
    the_current_deadline_is_the_earliest_as_it_stands,
    the_call_of_a_body_is_made_at_once_and_enclosed,
    the_tasks_of_a_nested_executor_are_enclosed,
    a_deadline_does_not_leak_to_a_sibling,
    a_deadline_does_not_leak_past_a_panic,
    a_spawned_task_has_only_the_deadline_that_it_is_given,
    each_block_is_due_by_its_own_clock,
    a_deadline_on_another_clock_is_seen_as_the_time_remaining,
    a_due_block_on_another_clock_wins_as_the_outer,
    detach_hides_the_enclosing_blocks_without_holding_them,
    a_detached_block_does_not_give_way,
];

/// Two blocks on one instant, with the inner one polled through `levels` of `buffer_unordered`.
async fn tie(t: &Run, levels: usize) {
    let ran_on = AtomicBool::new(false);
    let inner = timeout_at(t.at(300), t.work(1_000));
    let inner_deadline = inner.deadline();
    let mut body: BoxFuture<()> = inner.map(|_| ran_on.store(true, SeqCst)).boxed();
    for _ in 0..levels {
        body = stream::iter([body]).buffer_unordered(2).collect().boxed();
    }
    let outer = timeout_at(t.at(300), body);
    let outer_deadline = outer.deadline();
    t.assert_expired(outer.await, 300);
    assert!(outer_deadline.expired() && !inner_deadline.expired());
    assert!(!ran_on.load(SeqCst));
}

async fn of_two_blocks_on_one_instant_the_outer_reports(t: &Run) {
    tie(t, 0).await;
}

async fn the_outer_reports_through_buffer_unordered(t: &Run) {
    tie(t, 1).await;
}

async fn the_outer_reports_through_five_levels_of_buffer_unordered(t: &Run) {
    tie(t, 5).await;
}

async fn the_outermost_of_three_reports_even_if_the_innermost_was_due_first(t: &Run) {
    let overrun = async {
        t.burn(50);
        pending::<()>().await
    };
    let inner = timeout_at(t.at(20), timeout_at(t.at(10), overrun));
    // Where another thread turns the timer, this makes it do so between the inner and outer deadlines.
    let (_, outcome) = join(t.until(21), timeout_at(t.at(40), inner)).await;
    assert_eq!(outcome.unwrap_err().when(), t.at(40));
}

async fn a_shorter_outer_block_does_not_expire_the_inner(t: &Run) {
    let inner = timeout(t.ms(1_000), pending::<()>());
    let inner_deadline = inner.deadline();
    t.assert_expired(timeout(t.ms(100), inner).await, 100);
    assert!(!inner_deadline.expired());
    t.until(1_050).await;
    assert!(!inner_deadline.expired());
}

async fn a_shorter_inner_block_leaves_the_outer_running(t: &Run) {
    let outer = scope(t.ms(1_000), async |outer| {
        let inner = timeout(t.ms(100), pending::<()>());
        let inner_deadline = inner.deadline();
        t.assert_expired(inner.await, 100);
        t.work(100).await;
        (outer.expired(), inner_deadline.expired())
    });
    assert_eq!(outer.await, Ok((false, true)));
    t.assert_now(200);
}

async fn the_outer_reports_through_twelve_levels_of_futures_unordered(t: &Run) {
    let ran_on = AtomicBool::new(false);
    let inner = timeout_at(t.at(100), pending::<()>());
    let mut body = inner.map(|_| ran_on.store(true, SeqCst)).boxed();
    for _ in 0..12 {
        // A set polls a child that yields again at once, if the child has a sibling.
        let set = stream::FuturesUnordered::from_iter([body, pending().boxed()]);
        body = set.collect().boxed();
    }
    t.assert_expired(timeout_at(t.at(100), body).await, 100);
    assert!(!ran_on.load(SeqCst));
}

async fn an_inner_block_under_a_nested_block_on_reports_in_the_end(t: &Run) {
    let nested = async { smol::future::block_on(timeout(t.ms(0), pending::<()>())) };
    let inner_outcome = timeout_at(t.at(0), nested).await.unwrap();
    t.assert_expired(inner_outcome, 0);
}

async fn an_inner_block_reports_if_the_outer_is_moved_while_it_gives_way(t: &Run) {
    let outer = scope_at(t.at(0), async |outer| {
        let inner = timeout_at(t.at(0), pending::<()>());
        join(inner, async { outer.reschedule(None) }).await.0
    });
    t.assert_expired(outer.await.unwrap(), 0);
}

async fn an_inner_block_that_is_moved_while_it_gives_way_goes_on(t: &Run) {
    let outer = scope_at(t.at(0), async |outer| {
        let inner = timeout_at(t.at(0), t.work(150));
        let both = [outer, inner.deadline()];
        let reprieve = async { both.map(|deadline| deadline.reschedule(None)) };
        join(inner, reprieve).await
    });
    assert_eq!(outer.await, Ok((Ok(()), [Ok(()); 2])));
    t.assert_now(150);
}

async fn stages_share_one_budget(t: &Run) {
    async fn stage(t: &Run) -> Result<(), Elapsed> {
        assert_eq!(current_deadline(), Some(t.at(500)));
        timeout_at(current_deadline(), t.work(200)).await
    }
    let mut completed = 0;
    let budget = timeout_at(t.at(500), async {
        for _ in 0..3 {
            stage(t).await.unwrap();
            completed += 1;
        }
    });
    let outcome = budget.await;
    assert_eq!(completed, 2);
    t.assert_expired(outcome, 500);
}

async fn the_current_deadline_is_the_earliest_as_it_stands(t: &Run) {
    assert_eq!(current_deadline(), None);
    let blocks = scope_at(t.at(9_000), |outer| {
        scope_at(t.at(5_000), async move |inner| {
            assert_eq!(current_deadline(), Some(t.at(5_000)));
            outer.reschedule(t.at(3_000)).unwrap();
            assert_eq!(current_deadline(), Some(t.at(3_000)));
            yield_once().await;
            outer.reschedule(None).unwrap();
            assert_eq!(current_deadline(), Some(t.at(5_000)));
            inner.reschedule(None).unwrap();
            current_deadline()
        })
    });
    assert_eq!(blocks.await, Ok(Ok(None)));
}

async fn the_call_of_a_body_is_made_at_once_and_enclosed(t: &Run) {
    let mut seen = None;
    let never_polled = scope_at(t.at(300), |_| {
        seen = current_deadline();
        ready(())
    });
    assert_eq!((seen, current_deadline()), (Some(t.at(300)), None));
    drop(never_polled);
}

async fn the_tasks_of_a_nested_executor_are_enclosed(t: &Run) {
    let nested = async {
        let tasks = smol::LocalExecutor::new();
        smol::future::block_on(tasks.run(tasks.spawn(async { current_deadline() })))
    };
    assert_eq!(timeout_at(t.at(300), nested).await, Ok(Some(t.at(300))));
}

async fn a_deadline_does_not_leak_to_a_sibling(t: &Run) {
    let look = async || {
        let before = current_deadline();
        yield_once().await;
        [before, current_deadline()]
    };
    let (enclosed, sibling) = join(timeout_at(t.at(9_000), look()), look()).await;
    assert_eq!((enclosed, sibling), (Ok([Some(t.at(9_000)); 2]), [None; 2]));
}

async fn a_deadline_does_not_leak_past_a_panic(t: &Run) {
    let outer = timeout_at(t.at(9_000), async {
        let other_timer = ManualClock::new().timer();
        let in_a_poll = timeout_at(t.at(300), other_timer.with_current(async { panic!() }));
        assert!(AssertUnwindSafe(in_a_poll).catch_unwind().await.is_err());
        let in_the_call = || scope_at(t.at(300), |_| -> BoxFuture<()> { panic!("on purpose") });
        assert_eq!(conformance::panic_message(in_the_call), "on purpose");
        current_deadline()
    });
    assert_eq!(outer.await, Ok(Some(t.at(9_000))));
    assert_eq!(current_deadline(), None);
}

async fn a_spawned_task_has_only_the_deadline_that_it_is_given(t: &Run) {
    let parent = timeout_at(t.at(100), async {
        let bare = t.spawn(async { current_deadline() });
        let heir = t.spawn(timeout_at(current_deadline(), pending::<()>()));
        (bare, heir)
    });
    let (bare, heir) = parent.await.unwrap();
    assert_eq!(bare.await, None);
    t.assert_expired(heir.await, 100);
}

async fn each_block_is_due_by_its_own_clock(t: &Run) {
    let frozen = ManualClock::new().timer();
    let inner = frozen.timeout(t.ms(1), pending::<()>());
    t.assert_expired(timeout(t.ms(50), inner).await, 50);

    let inner = t.timer().timeout_at(t.at(100), pending::<()>());
    t.assert_expired(frozen.timeout(t.ms(1), inner).await.unwrap(), 100);
}

async fn a_deadline_on_another_clock_is_seen_as_the_time_remaining(t: &Run) {
    let other = ManualClock::new();
    other.advance(t.ms(86_400_000));
    let other = other.timer();

    let time_left = || current_deadline().unwrap() - now();
    let ours_from_there = timeout_at(t.at(5_000), async { other.enter(time_left) });
    t.assert_instant(t.at(5_000) - ours_from_there.await.unwrap(), 0);

    let theirs_from_here = other.timeout(t.ms(700), async { t.timer().enter(current_deadline) });
    t.assert_instant(theirs_from_here.await.unwrap().unwrap(), 700);
}

async fn a_due_block_on_another_clock_wins_as_the_outer(t: &Run) {
    let other = ManualClock::new();
    let inner = t.timer().timeout_at(t.at(0), async {
        other.advance(t.ms(5_000));
        pending::<()>().await
    });
    let outcome = other.timer().timeout(t.ms(5_000), inner).await;
    assert_eq!(outcome.unwrap_err().when(), other.timer().now());
}

async fn detach_hides_the_enclosing_blocks_without_holding_them(t: &Run) {
    let detached = detach(async {
        assert_eq!(current_deadline(), None);
        let inner = timeout_at(t.at(9_000), async { current_deadline() });
        assert_eq!(inner.await, Ok(Some(t.at(9_000))));
        t.work(1_000).await;
    });
    t.assert_expired(timeout(t.ms(100), detached).await, 100);
}

async fn a_detached_block_does_not_give_way(t: &Run) {
    let inner = detach(timeout(t.ms(0), pending::<()>()));
    t.assert_expired(timeout_at(t.at(0), inner).await.unwrap(), 0);
}
