//! Holding a deadline off, and letting one in.

use std::future::pending;

use conformance::{Run, count_polls, on_every_executor};
use futures::future::join;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, poll};
use tickwheel::{ElapsedKind, checkpoint, current_deadline, detach, idle, shield};
use tickwheel::{scope_at, timeout_at};

on_every_executor![
    a_shield_holds_off_the_deadline_until_it_ends,
    a_body_that_ends_with_its_shield_completes,
    a_shield_holds_off_every_enclosing_block,
    a_shield_holds_off_an_idle_window,
    a_shield_holds_nothing_before_its_first_poll,
    a_shield_holds_while_it_sits_unpolled_in_futures_unordered,
    a_shield_dropped_on_another_thread_wakes_the_block,
    a_block_that_is_held_off_does_not_spin,
    a_block_that_is_held_off_can_be_given_more_time,
    inside_a_shield_outer_deadlines_are_invisible_and_inner_ones_work,
    a_shield_can_not_prevent_being_dropped,
    a_shield_holds_no_block_that_is_hidden_or_beside_it,
    a_checkpoint_ends_a_loop_that_is_always_ready,
    a_checkpoint_ends_a_loop_that_never_touches_its_idle_scope,
    a_checkpoint_yields_only_if_an_enclosing_deadline_is_due,
];

async fn a_shield_holds_off_the_deadline_until_it_ends(t: &Run) {
    let mut committed = false;
    let block = timeout_at(t.at(150), async {
        shield(t.work(300)).await;
        committed = true;
        pending::<()>().await
    });
    assert_eq!(block.await.unwrap_err().when(), t.at(150));
    assert!(committed);
    t.assert_now(300);
}

async fn a_body_that_ends_with_its_shield_completes(t: &Run) {
    assert_eq!(timeout_at(t.at(150), shield(t.work(300))).await, Ok(()));
    t.assert_now(300);
}

/// 300 ms of work under a shield, and then a wait without end.
async fn commit_then_hang(t: &Run) {
    shield(t.work(300)).await;
    pending().await
}

async fn a_shield_holds_off_every_enclosing_block(t: &Run) {
    let inner = timeout_at(t.at(150), commit_then_hang(t));
    let outcome = timeout_at(t.at(200), t.timer().with_current(inner)).await;
    assert_eq!(outcome.unwrap_err().when(), t.at(200));
    t.assert_now(300);
}

async fn a_shield_holds_off_an_idle_window(t: &Run) {
    let outcome = idle(t.ms(150)).scope(|_| commit_then_hang(t)).await;
    assert_eq!(outcome.unwrap_err().kind(), ElapsedKind::Idle);
    t.assert_now(300);
}

async fn a_shield_holds_nothing_before_its_first_poll(t: &Run) {
    let block = timeout_at(t.at(50), async {
        let _unpolled = shield(pending::<()>());
        pending::<()>().await
    });
    t.assert_expired(block.await, 50);
}

async fn a_shield_holds_while_it_sits_unpolled_in_futures_unordered(t: &Run) {
    let commit = shield(t.work(300)).boxed();
    let set = FuturesUnordered::from_iter([commit, t.work(200), pending().boxed()]);
    let mut done = 0;
    let block = timeout_at(t.at(150), set.map(|()| done += 1).count());
    assert!(block.await.is_err());
    assert_eq!(done, 2);
    t.assert_now(300);
}

async fn a_shield_dropped_on_another_thread_wakes_the_block(t: &Run) {
    let (send, receive) = futures::channel::oneshot::channel();
    let task = t.spawn(timeout_at(t.at(150), async {
        let mut started = shield(pending::<()>());
        assert!(poll!(&mut started).is_pending());
        send.send(started).unwrap();
        pending::<()>().await
    }));
    let started = receive.await.unwrap();
    t.until(300).await;
    let mut task = task;
    assert!(poll!(&mut task).is_pending());
    t.on_another_thread(|| drop(started));
    assert_eq!(task.await.unwrap_err().when(), t.at(150));
    t.assert_now(300);
}

async fn a_block_that_is_held_off_does_not_spin(t: &Run) {
    let latecomer = async {
        t.until(250).await;
        shield(t.until(500)).await
    };
    let body = join(shield(t.until(400)), latecomer).then(|_| pending::<()>());
    let block = timeout_at(t.at(100), body);
    let (outcome, polls) = count_polls(block).await;
    assert!(outcome.is_err() && polls < 10, "{polls} polls");
    t.assert_now(500);
}

async fn a_block_that_is_held_off_can_be_given_more_time(t: &Run) {
    let block = scope_at(t.at(150), async |deadline| {
        shield(t.work(200)).await;
        assert!(!deadline.expired());
        deadline.reschedule(t.at(350)).unwrap();
        pending::<()>().await
    });
    t.assert_expired(block.await, 350);
}

async fn inside_a_shield_outer_deadlines_are_invisible_and_inner_ones_work(t: &Run) {
    let shielded = shield(async {
        assert_eq!(current_deadline(), None);
        let inner = timeout_at(t.at(300), async {
            assert_eq!(current_deadline(), Some(t.at(300)));
            pending::<()>().await
        });
        inner.await
    });
    t.assert_expired(timeout_at(t.at(150), shielded).await.unwrap(), 300);
}

async fn a_shield_can_not_prevent_being_dropped(t: &Run) {
    let block = timeout_at(t.at(150), async {
        smol::future::or(shield(pending()), t.work(250)).await;
        pending::<()>().await
    });
    assert!(block.await.is_err());
    t.assert_now(250);
}

async fn a_shield_holds_no_block_that_is_hidden_or_beside_it(t: &Run) {
    let hidden = timeout_at(t.at(50), detach(shield(pending::<()>())));
    let beside = smol::future::or(shield(pending()), hidden);
    t.assert_expired(beside.await, 50);
}

/// Never waits, but for its checkpoints.
async fn busy_loop(t: &Run) {
    for _ in 0..1_000 {
        t.burn(10);
        checkpoint().await;
    }
}

async fn a_checkpoint_ends_a_loop_that_is_always_ready(t: &Run) {
    let inner = timeout_at(None, busy_loop(t));
    t.assert_expired(timeout_at(t.at(100), inner).await, 100);
}

async fn a_checkpoint_ends_a_loop_that_never_touches_its_idle_scope(t: &Run) {
    t.assert_expired(idle(t.ms(100)).scope(|_| busy_loop(t)).await, 100);
}

async fn a_checkpoint_yields_only_if_an_enclosing_deadline_is_due(t: &Run) {
    let yields = || async { poll!(checkpoint()).is_pending() };
    assert!(!yields().await);
    assert_eq!(timeout_at(t.at(60_000), yields()).await, Ok(false));
    assert_eq!(timeout_at(t.at(0), yields()).await, Ok(true));
    assert_eq!(timeout_at(t.at(0), detach(yields())).await, Ok(false));
}
