//! What ends a budget, with which error, and what leaves it running.

use std::io;

use conformance::{Run, count_polls};
use futures::future::join;
use futures::poll;
use tickwheel::{Elapsed, ElapsedKind, budget, detach, idle, now, shield};
use tickwheel::{scope_at, timeout, timeout_at};

use super::{Place, assert_same, forever, parent_until};

with_both_kinds_of_child![
    an_expiry_ends_the_children_with_the_parents_error,
    an_idle_window_ends_the_children,
    a_parent_that_completes_cancels_its_children,
    a_parent_that_is_dropped_cancels_its_children,
    the_first_block_to_end_gives_the_error_for_good,
    of_two_due_blocks_the_outer_gives_the_error,
    the_budget_of_a_handle_is_that_block_alone,
    a_budget_with_no_block_never_ends,
    a_parent_that_is_moved_earlier_ends_its_children_then,
    a_parent_that_is_moved_later_keeps_its_children_and_wakes_none,
    a_parent_that_is_suspended_keeps_its_children,
    a_parent_that_is_shielded_keeps_its_children,
];

async fn an_expiry_ends_the_children_with_the_parents_error(t: &Run, place: Place) {
    let mut children = None;
    let parent = timeout(t.ms(200), async {
        let runs = place.start(t, budget().run(forever())).await;
        let waits = place.start(t, budget().ended()).await;
        assert!(!budget().has_ended());
        children = Some((runs, waits));
        forever().await
    });
    let elapsed = t.assert_expired(parent.await, 200);
    let (runs, waits) = children.unwrap();
    assert_same(&runs.join().await.unwrap_err(), &elapsed);
    assert_same(&waits.join().await, &elapsed);
    t.assert_now(200);
}

async fn an_idle_window_ends_the_children(t: &Run, place: Place) {
    let mut child = None;
    let slot = &mut child;
    let parent = idle(t.ms(300)).scope(|activity| async move {
        assert_eq!(budget().when(), None, "a window is no deadline");
        *slot = Some(place.start(t, budget().run(forever())).await);
        t.until(150).await;
        activity.touch();
        forever().await
    });
    let elapsed = t.assert_expired(parent.await, 450);
    assert_eq!(elapsed.kind(), ElapsedKind::Idle);
    assert_same(&child.unwrap().join().await.unwrap_err(), &elapsed);
}

#[track_caller]
fn assert_cancelled(t: &Run, elapsed: Elapsed, ms: u64) {
    assert_eq!(elapsed.kind(), ElapsedKind::Cancelled);
    assert_eq!(elapsed.to_string(), "cancelled: its block ended");
    assert_eq!(elapsed.limit(), None);
    t.assert_instant(elapsed.when(), ms);
    assert_eq!(io::Error::from(elapsed).kind(), io::ErrorKind::Other);
}

async fn a_parent_that_completes_cancels_its_children(t: &Run, place: Place) {
    let parent = timeout(t.ms(9_000), async {
        let child = place.start(t, budget().run(forever())).await;
        t.until(150).await;
        (child, budget())
    });
    let (child, budget) = parent.await.unwrap();
    let ended_by = now();
    t.until(300).await;
    let elapsed = child.join().await.unwrap_err();
    assert!(elapsed.when() <= ended_by);
    assert_cancelled(t, elapsed, 150);
    assert_eq!(budget.remaining(), Some(t.ms(0)));
}

async fn a_parent_that_is_dropped_cancels_its_children(t: &Run, place: Place) {
    let (parent, budget) = parent_until(t, 9_000);
    let child = place.start(t, budget.run(forever())).await;
    t.until(150).await;
    t.on_another_thread(|| drop(parent));
    assert_cancelled(t, child.join().await.unwrap_err(), 150);
}

async fn the_first_block_to_end_gives_the_error_for_good(t: &Run, place: Place) {
    let (mut taken, mut first) = (None, None);
    let outer = timeout_at(t.at(400), async {
        let inner = timeout_at(t.at(150), async {
            taken = Some((budget(), place.start(t, budget().run(forever())).await));
            forever().await
        });
        first = inner.await.err();
        forever().await
    });
    t.assert_expired(outer.await, 400);
    let ((budget, child), first) = (taken.unwrap(), first.unwrap());
    assert_eq!(first.when(), t.at(150));
    assert_same(&child.join().await.unwrap_err(), &first);
    assert_same(&budget.ended().await, &first);
}

/// The inner block is dropped by that expiry, which must not show as a cancellation.
async fn of_two_due_blocks_the_outer_gives_the_error(t: &Run, place: Place) {
    let mut child = None;
    let inner = timeout_at(t.at(200), async {
        child = Some(place.start(t, budget().run(forever())).await);
        forever().await
    });
    let elapsed = t.assert_expired(timeout_at(t.at(200), inner).await, 200);
    assert_same(&child.unwrap().join().await.unwrap_err(), &elapsed);
}

async fn the_budget_of_a_handle_is_that_block_alone(t: &Run, place: Place) {
    let mut child = None;
    let slot = &mut child;
    let root = scope_at(t.at(300), |root| async move {
        let request = timeout_at(t.at(200), async {
            assert_eq!(budget().when(), Some(t.at(200)));
            assert_eq!(root.budget().when(), Some(t.at(300)));
            let inner = timeout_at(t.at(900), forever());
            assert_eq!(inner.deadline().budget().when(), Some(t.at(900)));
            *slot = Some(place.start(t, root.budget().run(forever())).await);
        });
        request.await.unwrap();
        forever().await
    });
    let elapsed = t.assert_expired(root.await, 300);
    assert_same(&child.unwrap().join().await.unwrap_err(), &elapsed);
}

async fn a_budget_with_no_block_never_ends(t: &Run, place: Place) {
    let take = || async { budget() };
    let hidden = timeout_at(t.at(200), join(shield(take()), detach(take())));
    let (shielded, detached) = hidden.await.unwrap();
    let (release, released) = futures::channel::oneshot::channel();
    let nested = budget().run(shielded.run(detached.run(released)));
    let child = place.start(t, nested).await;
    t.until(300).await;
    for budget in [budget(), shielded, detached] {
        assert_eq!((budget.when(), budget.remaining()), (None, None));
        assert!(!budget.has_ended() && poll!(budget.ended()).is_pending());
    }
    release.send(7).unwrap();
    assert_eq!(child.join().await, Ok(Ok(Ok(Ok(7)))));
}

async fn a_parent_that_is_moved_earlier_ends_its_children_then(t: &Run, place: Place) {
    let (parent, budget) = parent_until(t, 30_000);
    let (deadline, parent) = (parent.deadline(), t.spawn(parent));
    let child = place.start(t, budget.run(forever())).await;
    t.until(150).await;
    deadline.reschedule_in(t.ms(0)).unwrap();
    let elapsed = t.assert_expired(parent.await, 150);
    assert_same(&child.join().await.unwrap_err(), &elapsed);
    t.assert_now(150);
}

async fn a_parent_that_is_moved_later_keeps_its_children_and_wakes_none(t: &Run, place: Place) {
    let (mut parent, budget) = parent_until(t, 200);
    assert!(poll!(&mut parent).is_pending());
    let child = place.start(t, count_polls(budget.run(forever()))).await;
    parent.deadline().reschedule(t.at(400)).unwrap();
    assert_eq!(budget.when(), Some(t.at(400)));
    let elapsed = t.assert_expired(parent.await, 400);
    assert_eq!(child.join().await, (Err(elapsed), 2));
}

async fn a_parent_that_is_suspended_keeps_its_children(t: &Run, place: Place) {
    let (parent, budget) = parent_until(t, 200);
    let guard = parent.deadline().suspend().unwrap();
    let parent = t.spawn(parent);
    let child = place.start(t, budget.run(forever())).await;
    t.until(300).await;
    assert_eq!((budget.has_ended(), budget.when()), (false, None));
    drop(guard);
    let elapsed = parent.await.unwrap_err();
    assert!(elapsed.when() > t.at(300));
    assert_eq!(child.join().await, Err(elapsed));
}

async fn a_parent_that_is_shielded_keeps_its_children(t: &Run, place: Place) {
    let mut child = None;
    let parent = timeout_at(t.at(200), async {
        child = Some(place.start(t, budget().run(forever())).await);
        let budget = budget();
        shield(t.until(400)).await;
        assert!(!budget.has_ended());
        forever().await
    });
    let elapsed = parent.await.unwrap_err();
    t.assert_now(400);
    assert_eq!(child.unwrap().join().await, Err(elapsed));
}
