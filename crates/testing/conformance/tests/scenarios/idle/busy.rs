//! Keeping an idle scope's window from running while a request is in flight.

use std::future::pending;

use conformance::{Run, count_polls, on_every_executor};
use futures::FutureExt;
use futures::channel::oneshot;
use tickwheel::{Elapsed, ElapsedKind, budget, checkpoint, idle};

on_every_executor![
    a_whole_window_starts_when_the_last_guard_goes,
    a_guard_works_from_another_task_and_thread,
    each_request_keeps_the_window_from_running_again,
    touches_and_a_new_window_do_not_disturb_a_guard,
    a_busy_scope_passes_a_check_and_a_checkpoint,
    the_total_ends_a_busy_scope,
    a_cancellation_ends_a_busy_scope,
    a_guard_that_outlives_its_scope_does_nothing,
];

#[track_caller]
fn assert_ended(t: &Run, outcome: Result<(), Elapsed>, kind: ElapsedKind, ms: u64) {
    assert_eq!(t.assert_expired(outcome, ms).kind(), kind);
}

async fn a_whole_window_starts_when_the_last_guard_goes(t: &Run) {
    let scope = idle(t.ms(150)).scope(async |activity| {
        t.until(20).await;
        let [first, second] = [activity.busy(), activity.busy()];
        drop(first);
        t.until(300).await;
        drop(second);
        pending().await
    });
    let (outcome, polls) = count_polls(scope).await;
    assert_ended(t, outcome, ElapsedKind::Idle, 450);
    assert!(polls < 20, "{polls} polls");
}

async fn a_guard_works_from_another_task_and_thread(t: &Run) {
    let (send, receive) = oneshot::channel();
    let scope = t.spawn(idle(t.ms(150)).scope(|activity| {
        send.send(activity).unwrap();
        pending()
    }));
    let activity = receive.await.unwrap();
    t.until(20).await;
    let busy = t.on_another_thread(|| activity.busy());
    t.until(250).await;
    t.on_another_thread(|| drop(busy));
    assert_ended(t, scope.await, ElapsedKind::Idle, 400);
}

async fn each_request_keeps_the_window_from_running_again(t: &Run) {
    let scope = idle(t.ms(150)).scope(async |activity| {
        for start in [0, 200] {
            t.until(start).await;
            let _busy = activity.busy();
            t.until(start + 180).await;
        }
        pending().await
    });
    assert_ended(t, scope.await, ElapsedKind::Idle, 530);
}

async fn touches_and_a_new_window_do_not_disturb_a_guard(t: &Run) {
    let scope = idle(t.ms(150)).scope(async |activity| {
        let busy = activity.busy();
        activity.touch();
        t.on_another_thread(|| activity.touch());
        activity.set_window(t.ms(50));
        t.until(200).await;
        drop(busy);
        pending().await
    });
    assert_ended(t, scope.await, ElapsedKind::Idle, 250);
}

async fn a_busy_scope_passes_a_check_and_a_checkpoint(t: &Run) {
    let scope = idle(t.ms(20)).scope(async |activity| {
        let _busy = activity.busy();
        t.burn(50);
        (budget().check(), checkpoint().now_or_never())
    });
    assert_eq!(scope.await, Ok((Ok(()), Some(()))));
}

async fn the_total_ends_a_busy_scope(t: &Run) {
    let limits = idle(t.ms(20)).total(t.ms(100));
    let scope = limits.scope(|activity| {
        let busy = activity.busy();
        t.until(2_000).map(|()| drop(busy))
    });
    assert_ended(t, scope.await, ElapsedKind::Total, 100);
}

async fn a_cancellation_ends_a_busy_scope(t: &Run) {
    let scope = idle(t.ms(20)).scope(async |activity| {
        let _busy = activity.busy();
        activity.deadline().cancel_in(t.ms(100));
        t.until(2_000).await
    });
    assert_ended(t, scope.await, ElapsedKind::Cancelled, 100);
}

async fn a_guard_that_outlives_its_scope_does_nothing(t: &Run) {
    let scope = idle(t.ms(20)).scope(async |activity| (activity.busy(), activity));
    let (busy, activity) = scope.await.unwrap();
    drop((busy, activity.busy()));
    t.until(50).await;
    assert!(!activity.deadline().expired());
    assert_eq!(t.on_another_thread(|| activity.deadline().when()), None);
}
