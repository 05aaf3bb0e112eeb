//! A `run` behaves as a block that is due once its budget has ended.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use conformance::{Run, count_polls, on_every_executor};
use futures::FutureExt;
use tickwheel::{Budget, Elapsed, checkpoint, now, shield, timeout_at};

use super::{Place, forever, parent_until};

with_both_kinds_of_child![
    a_ready_body_wins_and_a_pending_one_is_dropped_first,
    an_inner_block_gives_way_to_a_run_that_is_due,
    a_shield_holds_off_its_run_and_not_the_parent,
    each_shield_starts_in_a_run_that_is_due,
    a_checkpoint_ends_a_child_that_never_waits,
];

on_every_executor![
    a_run_gives_way_to_a_block_around_it,
    a_checkpoint_yields_once_for_a_parent_that_is_overdue,
];

/// The budget of a block that has expired, and its error.
async fn spent_budget(t: &Run) -> (Budget, Elapsed) {
    let (parent, budget) = parent_until(t, 0);
    (budget, parent.await.unwrap_err())
}

async fn a_ready_body_wins_and_a_pending_one_is_dropped_first(t: &Run, place: Place) {
    let (budget, elapsed) = spent_budget(t).await;
    let child = place.start(t, async move {
        let guard = Arc::new(());
        let held = guard.clone();
        let mut waits = budget.run(forever().map(move |()| drop(held)));
        let outcome = (&mut waits).await;
        (
            budget.run(ready(7)).await,
            outcome,
            Arc::strong_count(&guard),
        )
    });
    assert_eq!(child.await.join().await, (Ok(7), Err(elapsed), 1));
}

/// A flag, and what raises it.
fn flag() -> (Arc<AtomicBool>, impl Fn() + Send) {
    let flag = Arc::new(AtomicBool::new(false));
    (flag.clone(), move || flag.store(true, SeqCst))
}

async fn an_inner_block_gives_way_to_a_run_that_is_due(t: &Run, place: Place) {
    let ((budget, elapsed), (went_on, go_on)) = (spent_budget(t).await, flag());
    let child = budget.run(async move {
        _ = timeout_at(now(), forever()).await;
        go_on();
    });
    assert_eq!(place.start(t, child).await.join().await, Err(elapsed));
    assert!(!went_on.load(SeqCst));
}

async fn a_run_gives_way_to_a_block_around_it(t: &Run) {
    let ((budget, _), (went_on, go_on)) = (spent_budget(t).await, flag());
    t.until(100).await;
    let outer = timeout_at(t.at(50), budget.run(forever()).map(move |_| go_on()));
    assert_eq!(outer.await.unwrap_err().when(), t.at(50));
    assert!(!went_on.load(SeqCst));
}

async fn a_shield_holds_off_its_run_and_not_the_parent(t: &Run, place: Place) {
    let ((parent, budget), (committed, commit)) = (parent_until(t, 150), flag());
    let (release, released) = futures::channel::oneshot::channel();
    let child = budget.run(async move {
        shield(released).await.unwrap();
        commit();
        forever().await
    });
    let child = place.start(t, count_polls(child)).await;
    let elapsed = t.assert_expired(parent.await, 150);
    t.until(300).await;
    release.send(()).expect("the shield was dropped");
    let (outcome, polls) = child.join().await;
    assert_eq!(outcome, Err(elapsed));
    assert!(committed.load(SeqCst));
    assert!(polls <= 4, "it spun: {polls} polls");
}

async fn each_shield_starts_in_a_run_that_is_due(t: &Run, place: Place) {
    let ((budget, elapsed), (started, start)) = (spent_budget(t).await, flag());
    let child = budget.run(async move {
        shield(conformance::yield_once()).await;
        shield(async move {
            conformance::yield_once().await;
            start()
        })
        .await;
        forever().await
    });
    assert_eq!(place.start(t, child).await.join().await, Err(elapsed));
    assert!(started.load(SeqCst));
}

async fn a_checkpoint_ends_a_child_that_never_waits(t: &Run, place: Place) {
    let (parent, budget) = parent_until(t, 150);
    let run = t.clone();
    let child = budget.run(async move {
        conformance::yield_once().await;
        loop {
            // A task shares its thread with the parent, so it has to move virtual time itself.
            match place {
                Place::Task => run.burn(10),
                Place::Thread => thread::sleep(run.ms(1)),
            }
            checkpoint().await;
        }
    });
    let child = place.start(t, child).await;
    let elapsed = parent.await.unwrap_err();
    assert_eq!(elapsed.when(), t.at(150));
    assert_eq!(child.join().await, Err::<(), _>(elapsed));
}

async fn a_checkpoint_yields_once_for_a_parent_that_is_overdue(t: &Run) {
    let (unpolled_parent, budget) = parent_until(t, 150);
    // Once it has been moved later, a stall of this test can't end the child.
    unpolled_parent.deadline().reschedule(t.at(200)).unwrap();
    let child = budget.run(async {
        let in_time = count_polls(checkpoint()).await.1;
        t.until(250).await;
        (in_time, count_polls(checkpoint()).await.1)
    });
    assert_eq!(child.await, Ok((1, 2)));
}
