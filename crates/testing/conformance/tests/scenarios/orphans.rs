//! Children of a block that is due, and that nothing polls.

use std::future::Pending;
use std::sync::mpsc;

use conformance::{Executor, Run, Task, on_every_executor, on_executors};
use futures::future::{BoxFuture, join};
use futures::{FutureExt, StreamExt, poll, stream};
use tickwheel::{Budget, Elapsed, ElapsedKind, Timeout, budget, idle, interruptible};
use tickwheel::{scope, shield, timeout, timeout_at};

use crate::cancelling::{assert_same, forever};

on_every_executor![
    a_child_ends_while_its_parent_sits_in_a_buffered_stream,
    a_child_ends_though_its_parent_was_never_polled,
    a_wait_for_the_end_does_too,
    a_grandchild_does_too,
    a_child_ends_by_a_cancellation_of_its_unpolled_parent,
    a_child_outlives_the_window_of_its_unpolled_parent,
    a_child_ends_by_the_total_of_its_unpolled_idle_parent,
    a_child_follows_its_unpolled_parent_to_an_earlier_deadline,
    a_child_outlives_a_deadline_that_its_unpolled_parent_has_ever_moved_later,
    a_child_ends_by_a_cancellation_though_its_unpolled_parent_was_moved_later,
    a_child_ends_though_its_unpolled_parent_has_a_call_waiting,
    a_bodiless_child_ends_with_its_unpolled_parent,
    an_idle_scope_and_its_child_both_survive_a_stall,
    a_block_that_renews_its_deadline_and_its_child_both_survive_a_stall,
    a_child_lives_while_its_unpolled_parent_is_suspended,
    a_child_lives_while_a_shield_holds_its_unpolled_parent,
    a_child_lives_while_a_shield_retries_with_a_limit_for_each_try,
    the_end_of_its_children_leaves_the_parent_alone,
    a_move_of_an_unpolled_parent_wakes_no_child,
];

on_executors![[Executor::TokioMultiThread]; a_child_ends_while_its_parent_blocks_in_place];

/// A child that gives up by itself only long after it should have been ended.
fn child(t: &Run, budget: &Budget) -> BoxFuture<'static, Result<(), Elapsed>> {
    t.spawn(budget.run(t.until(2_000)))
}

/// Asserts that a child has just ended, soon after its parent came due at `ms`.
#[track_caller]
fn assert_ended_soon_after(t: &Run, outcome: Result<(), Elapsed>, ms: u64) -> Elapsed {
    let elapsed = outcome.expect_err("the child ran on");
    t.assert_has_come(t.at(ms));
    let allowed = if t.is_virtual() { 150 } else { 550 };
    let now = t.timer().now();
    assert!(now <= t.at(ms + allowed), "ended at {:?}", now - t.at(0));
    elapsed
}

async fn a_child_ends_while_its_parent_sits_in_a_buffered_stream(t: &Run) {
    let parent = timeout(t.ms(50), forever());
    let child = child(t, &parent.deadline().budget());
    let mut outcomes = stream::iter([parent.boxed(), async { Ok(()) }.boxed()]).buffer_unordered(2);
    assert_eq!(outcomes.next().await, Some(Ok(())));
    let elapsed = assert_ended_soon_after(t, child.await, 50);
    assert_same(&elapsed, &outcomes.next().await.unwrap().unwrap_err());
}

async fn a_child_ends_while_its_parent_blocks_in_place(t: &Run) {
    let parent = timeout_at(t.at(50), async {
        let (report, reported) = mpsc::channel();
        let child = budget().run(t.until(2_000));
        let _task = t.spawn(child.map(move |outcome| report.send(outcome)));
        tokio::task::block_in_place(|| reported.recv().unwrap())
    });
    let elapsed = assert_ended_soon_after(t, parent.await.unwrap(), 50);
    assert_eq!(elapsed.when(), t.at(50));
}

async fn a_child_ends_though_its_parent_was_never_polled(t: &Run) {
    let parent = timeout_at(t.at(50), forever());
    let elapsed = assert_ended_soon_after(t, child(t, &parent.deadline().budget()).await, 50);
    assert_same(&elapsed, &parent.await.unwrap_err());
}

async fn a_wait_for_the_end_does_too(t: &Run) {
    let parent = timeout_at(t.at(50), forever());
    let budget = parent.deadline().budget();
    let outcome = smol::future::or(budget.ended().map(Err), t.until(2_000).map(Ok)).await;
    let elapsed = assert_ended_soon_after(t, outcome, 50);
    assert_same(&elapsed, &parent.await.unwrap_err());
}

/// The `run` between them is not polled either.
async fn a_grandchild_does_too(t: &Run) {
    let parent = timeout_at(t.at(50), forever());
    let (send, receive) = futures::channel::oneshot::channel();
    let body = async { send.send(budget()).unwrap() }.then(|()| forever());
    let mut between = Box::pin(parent.deadline().budget().run(timeout(None, body)));
    _ = poll!(&mut between);
    let grandchild = child(t, &receive.await.unwrap());
    let elapsed = assert_ended_soon_after(t, grandchild.await, 50);
    assert_eq!(elapsed.when(), t.at(50));
}

async fn a_child_ends_by_a_cancellation_of_its_unpolled_parent(t: &Run) {
    let parent = timeout(None, forever());
    let child = child(t, &parent.deadline().budget());
    t.until(50).await;
    parent.deadline().cancel_in(t.ms(100));
    let elapsed = assert_ended_soon_after(t, child.await, 150);
    assert_eq!(elapsed.kind(), ElapsedKind::Cancelled);
}

/// Asserts that a child outlives the end of `parent` at 150, and is ended once that is polled.
async fn assert_child_waits_for_a_poll(t: &Run, parent: Timeout<Pending<()>>) {
    let mut child = child(t, &parent.deadline().budget());
    t.until(500).await;
    assert!(poll!(&mut child).is_pending());
    let elapsed = parent.await.unwrap_err();
    t.assert_instant(elapsed.when(), 150);
    assert_same(&child.await.unwrap_err(), &elapsed);
    t.assert_now(500);
}

async fn a_child_outlives_the_window_of_its_unpolled_parent(t: &Run) {
    let mut parent = idle(t.ms(150)).scope(|_| forever());
    assert!(poll!(&mut parent).is_pending());
    assert_child_waits_for_a_poll(t, parent).await;
}

async fn a_child_ends_by_the_total_of_its_unpolled_idle_parent(t: &Run) {
    let parent = idle(t.ms(20)).total(t.ms(200)).scope(|_| forever());
    assert_ended_soon_after(t, child(t, &parent.deadline().budget()).await, 200);
}

async fn a_child_follows_its_unpolled_parent_to_an_earlier_deadline(t: &Run) {
    let parent = timeout_at(t.at(9_000), forever());
    let child = child(t, &parent.deadline().budget());
    t.until(50).await;
    parent.deadline().reschedule(t.at(200)).unwrap();
    assert_ended_soon_after(t, child.await, 200);
}

async fn a_child_outlives_a_deadline_that_its_unpolled_parent_has_ever_moved_later(t: &Run) {
    let parent = timeout_at(t.at(100), forever());
    parent.deadline().reschedule(t.at(9_000)).unwrap();
    parent.deadline().reschedule(t.at(150)).unwrap();
    assert_child_waits_for_a_poll(t, parent).await;
}

async fn a_child_ends_by_a_cancellation_though_its_unpolled_parent_was_moved_later(t: &Run) {
    let parent = timeout_at(t.at(5_000), forever());
    let child = child(t, &parent.deadline().budget());
    parent.deadline().reschedule(t.at(9_000)).unwrap();
    parent.deadline().cancel_in(t.ms(50));
    assert_ended_soon_after(t, child.await, 50);
}

async fn a_child_ends_though_its_unpolled_parent_has_a_call_waiting(t: &Run) {
    let mut parent = timeout_at(t.at(150), interruptible(forever()));
    assert!(poll!(&mut parent).is_pending());
    assert_ended_soon_after(t, child(t, &parent.deadline().budget()).await, 150);
}

async fn a_bodiless_child_ends_with_its_unpolled_parent(t: &Run) {
    let parent = timeout_at(t.at(50), forever());
    let between = parent.deadline().budget().child(None);
    assert_ended_soon_after(t, child(t, &between.budget()).await, 50);
}

/// Calls `beat` every 20 ms. Meanwhile its thread stalls for 400 ms, and its child's doesn't.
async fn assert_child_survives_a_stall(t: &Run, beat: impl Fn()) {
    let (finish, finished) = futures::channel::oneshot::channel();
    let child = budget().run(finished);
    let child = std::thread::spawn(|| futures::executor::block_on(child));
    for n in 1..=6 {
        t.work(20).await;
        if n == 3 {
            t.burn(400);
        }
        beat();
    }
    _ = finish.send(());
    assert_eq!(child.join().unwrap(), Ok(Ok(())));
}

async fn an_idle_scope_and_its_child_both_survive_a_stall(t: &Run) {
    let parent = idle(t.ms(150)).scope(|it| assert_child_survives_a_stall(t, move || it.touch()));
    assert_eq!(parent.await, Ok(()));
}

async fn a_block_that_renews_its_deadline_and_its_child_both_survive_a_stall(t: &Run) {
    let parent = scope(t.ms(150), |deadline| {
        assert_child_survives_a_stall(t, move || deadline.reschedule_in(t.ms(150)).unwrap())
    });
    assert_eq!(parent.await, Ok(()));
}

async fn a_child_lives_while_its_unpolled_parent_is_suspended(t: &Run) {
    let parent = timeout_at(t.at(200), forever());
    let mut child = child(t, &parent.deadline().budget());
    t.until(50).await;
    let suspension = parent.deadline().suspend().unwrap();
    t.until(500).await;
    assert!(poll!(&mut child).is_pending());
    drop(suspension);
    let resumed = parent.deadline().when().unwrap();
    assert_eq!(child.await.unwrap_err().when(), resumed);
    t.assert_has_come(resumed);
}

async fn a_child_lives_while_a_shield_holds_its_unpolled_parent(t: &Run) {
    let (send, receive) = futures::channel::oneshot::channel();
    let mut parent = Box::pin(timeout_at(t.at(150), async {
        let mut started = shield(forever());
        assert!(poll!(&mut started).is_pending());
        send.send(started).unwrap();
        forever().await
    }));
    assert!(poll!(&mut parent).is_pending());
    let started = receive.await.unwrap();
    let child = child(t, &parent.deadline().budget());
    let child = child.map(|outcome| assert_ended_soon_after(t, outcome, 500));
    join(child, t.until(500).map(|()| drop(started))).await;
}

/// Between the end of one try and the next poll, the shield has no limit that is still running.
async fn a_child_lives_while_a_shield_retries_with_a_limit_for_each_try(t: &Run) {
    let parent = timeout_at(t.at(150), async {
        let budget = budget();
        let _child = child(t, &budget);
        shield(async {
            for attempt in 1..=8 {
                let end = t.at(100 + 50 * attempt);
                timeout_at(end, forever()).await.unwrap_err();
                assert_eq!(budget.check(), Ok(()));
            }
        })
        .await;
    });
    assert_eq!(parent.await, Ok(()));
}

async fn the_end_of_its_children_leaves_the_parent_alone(t: &Run) {
    let parent = timeout_at(t.at(50), t.until(800));
    let deadline = parent.deadline();
    assert_ended_soon_after(t, child(t, &deadline.budget()).await, 50);
    assert!(!deadline.expired());
    assert_eq!(deadline.reschedule(None), Ok(()));
    assert_eq!(parent.await, Ok(()));
}

async fn a_move_of_an_unpolled_parent_wakes_no_child(t: &Run) {
    let parent = timeout_at(t.at(60_000), forever());
    let (deadline, task) = (parent.deadline(), Task::default());
    let mut children = Vec::from_iter((0..1_000).map(|_| deadline.budget().run(forever())));
    children.iter_mut().for_each(|child| task.wait_on(child));
    for when in [Some(t.at(90_000)), Some(t.at(30_000)), None] {
        deadline.reschedule(when).unwrap();
        t.work(10).await;
    }
    assert_eq!(task.wakes(), 0);
}
