//! An end that nothing can put off.

use std::io;
use std::task::Poll;
use std::time::Duration;

use conformance::{Run, on_every_executor};
use futures::channel::oneshot;
use futures::future::join;
use futures::{FutureExt, poll};
use tickwheel::{ElapsedKind, budget, current_deadline, idle, shield};
use tickwheel::{scope, scope_at, timeout, timeout_at};

use super::{assert_cancelled, assert_same, forever};

on_every_executor![
    a_body_that_renews_its_deadline_is_still_cancelled,
    removing_the_deadline_does_not_put_off_a_cancellation,
    a_suspension_does_not_put_off_a_cancellation,
    the_end_of_a_suspension_does_not_put_off_a_cancellation,
    touches_do_not_put_off_a_cancellation,
    a_reschedule_works_below_a_cancellation,
    a_suspension_works_below_a_cancellation,
    an_idle_window_works_below_a_cancellation,
    the_earliest_cancellation_wins,
    a_cancellation_too_far_to_represent_is_none,
    every_reading_of_the_deadline_includes_a_cancellation,
    the_error_says_that_it_was_cancelled_and_where,
    a_shield_holds_off_a_cancellation,
    cancel_ends_a_block_at_its_next_poll,
    cancel_wakes_a_block_from_another_thread,
    a_body_can_cancel_itself,
    a_ready_body_wins_over_a_cancellation,
    a_cancelled_block_reports_before_one_inside_it,
    cancel_ends_the_budgets_before_it_returns,
    cancel_leaves_the_budgets_of_a_block_that_is_held,
    cancel_in_leaves_the_budgets_until_its_time,
    cancelling_a_block_that_has_ended_changes_nothing,
];

async fn a_body_that_renews_its_deadline_is_still_cancelled(t: &Run) {
    let run = t.clone();
    let block = scope(t.ms(500), async move |deadline| {
        for n in 1..30 {
            run.until(100 * n).await;
            deadline.reschedule_in(run.ms(500)).unwrap();
        }
    });
    let (deadline, task) = (block.deadline(), t.spawn(block));
    t.until(350).await;
    deadline.cancel_in(t.ms(200));
    assert_cancelled(t, task.await, 550);
}

async fn removing_the_deadline_does_not_put_off_a_cancellation(t: &Run) {
    let block = scope_at(t.at(900), async |deadline| {
        deadline.cancel_in(t.ms(200));
        assert_eq!(deadline.reschedule(None), Ok(()));
        t.until(2_000).await;
    });
    assert_cancelled(t, block.await, 200);
}

async fn a_suspension_does_not_put_off_a_cancellation(t: &Run) {
    let block = scope_at(t.at(900), async |deadline| {
        let _before = deadline.suspend().unwrap();
        deadline.cancel_in(t.ms(200));
        let _after = deadline.suspend().unwrap();
        t.until(2_000).await;
    });
    assert_cancelled(t, block.await, 200);
}

async fn the_end_of_a_suspension_does_not_put_off_a_cancellation(t: &Run) {
    let block = scope_at(t.at(900), async |deadline| {
        let suspension = deadline.suspend().unwrap();
        deadline.cancel_in(t.ms(300));
        t.until(100).await;
        drop(suspension);
        t.until(2_000).await;
    });
    assert_cancelled(t, block.await, 300);
}

async fn touches_do_not_put_off_a_cancellation(t: &Run) {
    let block = idle(t.ms(250)).scope(async |activity| {
        activity.deadline().cancel_in(t.ms(425));
        for n in 1..40 {
            t.until(50 * n).await;
            activity.touch();
        }
    });
    assert_cancelled(t, block.await, 425);
}

async fn a_reschedule_works_below_a_cancellation(t: &Run) {
    let block = timeout_at(t.at(150), forever());
    let deadline = block.deadline();
    deadline.cancel_in(t.ms(900));
    deadline.reschedule(t.at(300)).unwrap();
    let elapsed = t.assert_expired(block.await, 300);
    assert_eq!(elapsed.kind(), ElapsedKind::Deadline);
    assert!(deadline.expired());
}

async fn a_suspension_works_below_a_cancellation(t: &Run) {
    let block = scope_at(t.at(150), async |deadline| {
        deadline.cancel_in(t.ms(2_000));
        let suspension = deadline.suspend().unwrap();
        t.until(300).await;
        drop(suspension);
        forever().await
    });
    assert_eq!(block.await.unwrap_err().kind(), ElapsedKind::Deadline);
    // On a real clock, a little of the limit had passed before the suspension.
    if t.is_virtual() {
        t.assert_now(450);
    }
    t.assert_has_come(t.at(300));
}

async fn an_idle_window_works_below_a_cancellation(t: &Run) {
    let block = idle(t.ms(250)).scope(async |activity| {
        activity.deadline().cancel_in(t.ms(2_000));
        t.until(100).await;
        activity.touch();
        forever().await
    });
    assert_eq!(t.assert_expired(block.await, 350).kind(), ElapsedKind::Idle);
}

async fn the_earliest_cancellation_wins(t: &Run) {
    let block = timeout(None, forever());
    let deadline = block.deadline();
    deadline.cancel_in(t.ms(900));
    let ((), line) = (deadline.cancel_in(t.ms(200)), line!());
    deadline.cancel_in(t.ms(700));
    let elapsed = assert_cancelled(t, block.await, 200);
    assert_eq!(elapsed.location().line(), line);
}

async fn a_cancellation_too_far_to_represent_is_none(t: &Run) {
    let block = timeout(None, t.work(100));
    block.deadline().cancel_in(Duration::MAX);
    assert_eq!(block.deadline().when(), None);
    assert_eq!(block.await, Ok(()));
}

async fn every_reading_of_the_deadline_includes_a_cancellation(t: &Run) {
    let block = scope_at(t.at(9_000), async |deadline| {
        deadline.cancel_in(t.ms(2_000));
        let end = deadline.when().unwrap();
        t.assert_instant(end, 2_000);
        let assert_reads = |expected| {
            let readings = [deadline.when(), current_deadline(), budget().when()];
            assert_eq!(readings, [Some(expected); 3]);
            assert!(deadline.remaining().unwrap() <= expected - t.at(0));
        };
        assert_reads(end);
        deadline.reschedule(t.at(1_000)).unwrap();
        assert_reads(t.at(1_000));
        let suspension = deadline.suspend().unwrap();
        assert_reads(end);
        deadline.reschedule(None).unwrap();
        drop(suspension);
        assert_reads(end);
    });
    assert_eq!(block.await, Ok(()));
}

async fn the_error_says_that_it_was_cancelled_and_where(t: &Run) {
    let blocks = [(); 2].map(|()| timeout(t.ms(2_000), forever()));
    let deadlines = blocks.each_ref().map(|block| block.deadline());
    let calls = [
        (deadlines[0].cancel(), line!()),
        (deadlines[1].cancel_in(t.ms(50)), line!()),
    ];
    for ((block, deadline), ((), line)) in blocks.into_iter().zip(deadlines).zip(calls) {
        let elapsed = block.await.unwrap_err();
        assert_eq!(elapsed.kind(), ElapsedKind::Cancelled);
        assert!(elapsed.to_string().contains("cancelled"), "{elapsed}");
        let place = elapsed.location();
        assert_eq!((place.file(), place.line()), (file!(), line));
        assert_eq!(elapsed.limit(), None);
        assert_eq!(io::Error::from(elapsed).kind(), io::ErrorKind::Other);
        assert!(!deadline.expired());
        assert!(deadline.reschedule(None).is_err());
    }
}

async fn a_shield_holds_off_a_cancellation(t: &Run) {
    let mut committed = false;
    let mut block = Box::pin(timeout(None, async {
        shield(t.until(300)).await;
        committed = true;
        forever().await
    }));
    assert!(poll!(&mut block).is_pending());
    block.deadline().cancel();
    assert_eq!(block.await.unwrap_err().kind(), ElapsedKind::Cancelled);
    assert!(committed);
    t.assert_now(300);
}

/// Nothing yields between the call and the poll, so no timer can have turned.
async fn cancel_ends_a_block_at_its_next_poll(t: &Run) {
    for has_waited in [false, true] {
        let mut block = timeout_at(t.at(2_000), forever());
        if has_waited {
            assert!(poll!(&mut block).is_pending());
        }
        block.deadline().cancel();
        let Poll::Ready(outcome) = poll!(&mut block) else {
            panic!("it waited");
        };
        assert_cancelled(t, outcome, 0);
    }
}

async fn cancel_wakes_a_block_from_another_thread(t: &Run) {
    let block = timeout(None, forever());
    let (deadline, task) = (block.deadline(), t.spawn(block));
    t.until(100).await;
    t.on_another_thread(|| deadline.cancel());
    assert_cancelled(t, task.await, 100);
}

async fn a_body_can_cancel_itself(t: &Run) {
    let block = scope(None, async |deadline| {
        t.until(100).await;
        deadline.cancel();
        assert_eq!(deadline.reschedule(None), Ok(()));
        t.until(2_000).await;
    });
    assert_cancelled(t, block.await, 100);
}

async fn a_ready_body_wins_over_a_cancellation(_: &Run) {
    let (send, receive) = oneshot::channel();
    let mut block = timeout(None, receive);
    assert!(poll!(&mut block).is_pending());
    block.deadline().cancel();
    send.send(7).unwrap();
    assert_eq!(block.await, Ok(Ok(7)));
}

async fn a_cancelled_block_reports_before_one_inside_it(t: &Run) {
    let block = scope(None, async |outer| {
        let inner = timeout(None, forever());
        inner.deadline().cancel();
        outer.cancel();
        _ = inner.await;
        unreachable!("code after the inner block ran");
    });
    assert_cancelled::<()>(t, block.await, 0);
}

async fn cancel_ends_the_budgets_before_it_returns(_: &Run) {
    let mut joint = None;
    let block = scope(None, |_| {
        scope(None, |_| {
            joint = Some(budget());
            forever()
        })
    });
    let budgets = [block.deadline().budget(), joint.unwrap()];
    block.deadline().cancel();
    assert!(budgets.iter().all(|budget| budget.has_ended()));
    let elapsed = block.await.unwrap_err();
    for budget in budgets {
        assert_same(&budget.ended().await, &elapsed);
    }
}

async fn cancel_leaves_the_budgets_of_a_block_that_is_held(t: &Run) {
    let mut block = Box::pin(timeout(None, shield(t.until(300)).then(|()| forever())));
    assert!(poll!(&mut block).is_pending());
    let budget = block.deadline().budget();
    block.deadline().cancel();
    assert!(!budget.has_ended());
    let child = budget.run(forever()).inspect(|_| t.assert_now(300));
    let (of_child, of_parent) = join(child, block).await;
    assert_same(&of_child.unwrap_err(), &of_parent.unwrap_err());
}

async fn cancel_in_leaves_the_budgets_until_its_time(t: &Run) {
    let block = timeout(None, forever());
    let budget = block.deadline().budget();
    let child = t.spawn(budget.run(forever()));
    block.deadline().cancel_in(t.ms(200));
    assert!(!budget.has_ended());
    let parent = t.spawn(block);
    let of_child = assert_cancelled(t, child.await, 200);
    assert_same(&of_child, &parent.await.unwrap_err());
}

async fn cancelling_a_block_that_has_ended_changes_nothing(t: &Run) {
    let (expired, completed) = (timeout(t.ms(50), forever()), timeout(None, async {}));
    let deadlines = [expired.deadline(), completed.deadline()];
    _ = join(expired, completed).await;
    for deadline in deadlines {
        let state = || {
            (
                deadline.when(),
                deadline.expired(),
                deadline.reschedule(None),
            )
        };
        let (before, error) = (state(), deadline.budget().ended().await);
        deadline.cancel();
        deadline.cancel_in(t.ms(10));
        assert_eq!(state(), before);
        assert_same(&deadline.budget().ended().await, &error);
    }
}
