//! Blocks with no body, from `Budget::child`.

use conformance::{Run, on_every_executor};
use futures::FutureExt;
use tickwheel::{Budget, Deadline, ElapsedKind, RescheduleError, current_deadline, interruptible};
use tickwheel::{timeout, timeout_at};

use super::{assert_same, forever, parent_until};

on_every_executor![
    a_child_ends_on_time_by_its_own_deadline,
    a_child_expires_though_nothing_waits_for_it,
    a_child_with_a_limit_of_zero_has_expired,
    a_child_follows_its_moves,
    a_child_that_had_no_limit_can_be_given_one,
    a_suspended_child_gets_back_the_time_that_it_had_left,
    cancel_ends_a_child_and_all_below_it_but_nothing_else,
    no_move_puts_off_the_cancellation_of_a_child,
    a_child_ends_with_its_parents_error,
    a_child_ends_when_its_parent_completes,
    a_child_that_has_ended_keeps_its_own_error,
    the_budget_of_a_child_includes_its_parent_as_it_stands,
    the_budget_of_a_child_includes_nothing_around_the_caller,
    dropping_the_handle_neither_ends_a_child_nor_saves_it,
    work_under_a_child_gets_to_clean_up,
    a_loop_that_never_waits_is_ended_by_a_check_or_a_checkpoint,
];

fn root() -> Deadline {
    Budget::default().child(None)
}

async fn a_child_ends_on_time_by_its_own_deadline(t: &Run) {
    let parent = root();
    let (child, line) = (parent.budget().child(t.ms(50)), line!());
    let task = t.spawn(child.budget().run(forever()));
    let elapsed = t.assert_expired(task.await, 50);
    assert_eq!(elapsed.kind(), ElapsedKind::Deadline);
    assert_eq!(elapsed.limit(), Some(t.ms(50)));
    assert_eq!(elapsed.location().line(), line);
    assert_eq!(child.when(), Some(elapsed.when()));
    assert_eq!(child.reschedule(None), Err(RescheduleError::Expired));
    assert!(child.expired() && !parent.budget().has_ended());
}

async fn a_child_expires_though_nothing_waits_for_it(t: &Run) {
    let child = Budget::default().child(t.ms(50));
    t.until(200).await;
    assert!(child.expired());
    t.assert_instant(child.budget().check().unwrap_err().when(), 50);
}

async fn a_child_with_a_limit_of_zero_has_expired(t: &Run) {
    let child = Budget::default().child(t.ms(0));
    assert!(child.expired() && child.budget().has_ended());
    assert_eq!(child.budget().run(async { 7 }).await, Ok(7));
    t.assert_expired(child.budget().run(forever()).await, 0);
}

async fn a_child_follows_its_moves(t: &Run) {
    let [earlier, later, removed] = [5_000, 150, 150].map(|ms| Budget::default().child(t.ms(ms)));
    let tasks = [&earlier, &later].map(|it| t.spawn(it.budget().run(forever())));
    t.on_another_thread(|| earlier.reschedule(t.at(50)).unwrap());
    later.reschedule(t.at(250)).unwrap();
    removed.reschedule(None).unwrap();
    for (task, ms) in tasks.into_iter().zip([50, 250]) {
        t.assert_expired(task.await, ms);
    }
    assert_eq!(removed.budget().check(), Ok(()));
}

async fn a_child_that_had_no_limit_can_be_given_one(t: &Run) {
    let child = root();
    child.reschedule(t.at(50)).unwrap();
    t.assert_expired(child.budget().run(forever()).await, 50);
}

async fn a_suspended_child_gets_back_the_time_that_it_had_left(t: &Run) {
    let child = Budget::default().child(t.ms(150));
    let suspension = child.suspend().unwrap();
    t.until(200).await;
    assert_eq!(child.budget().check(), Ok(()));
    drop(suspension);
    let resumed = child.when().unwrap();
    assert_eq!(child.budget().ended().await.when(), resumed);
    t.assert_has_come(resumed);
}

async fn cancel_ends_a_child_and_all_below_it_but_nothing_else(t: &Run) {
    let parent = root().budget();
    let [child, sibling] = [(); 2].map(|()| parent.child(t.ms(5_000)));
    let grandchild = child.budget().child(None).budget();
    let ((), line) = (child.cancel(), line!());
    assert!(child.budget().has_ended() && grandchild.has_ended());
    let elapsed = grandchild.ended().await;
    assert_eq!(elapsed.kind(), ElapsedKind::Cancelled);
    assert_eq!(elapsed.location().line(), line);
    assert!(!child.expired() && child.reschedule(None).is_err());
    assert_eq!((parent.check(), sibling.budget().check()), (Ok(()), Ok(())));
}

async fn no_move_puts_off_the_cancellation_of_a_child(t: &Run) {
    let child = Budget::default().child(t.ms(5_000));
    child.cancel_in(t.ms(150));
    child.reschedule(None).unwrap();
    let elapsed = t.assert_expired(child.budget().run(forever()).await, 150);
    assert_eq!(elapsed.kind(), ElapsedKind::Cancelled);
}

async fn a_child_ends_with_its_parents_error(t: &Run) {
    let (parent, budget) = parent_until(t, 50);
    let [awaited, unwatched] = [(); 2].map(|()| budget.child(t.ms(200)));
    let task = t.spawn(awaited.budget().run(forever()));
    let elapsed = parent.await.unwrap_err();
    assert_same(&t.assert_expired(task.await, 50), &elapsed);
    let latecomer = budget.child(t.ms(0));
    t.until(250).await;
    for child in [awaited, unwatched, latecomer] {
        assert!(!child.expired());
        assert_eq!(child.reschedule(None), Err(RescheduleError::Finished));
        assert_same(&child.budget().check().unwrap_err(), &elapsed);
    }
}

async fn a_child_ends_when_its_parent_completes(_: &Run) {
    let parent = timeout(None, async { tickwheel::budget().child(None) });
    let ended = parent.await.unwrap().budget().ended().await;
    assert_eq!(ended.kind(), ElapsedKind::Cancelled);
}

async fn a_child_that_has_ended_keeps_its_own_error(t: &Run) {
    let parent = root();
    let child = parent.budget().child(t.ms(20));
    let elapsed = child.budget().ended().await;
    parent.cancel();
    child.cancel();
    assert_same(&child.budget().ended().await, &elapsed);
    assert!(child.expired());
}

async fn the_budget_of_a_child_includes_its_parent_as_it_stands(t: &Run) {
    let (parent, budget) = parent_until(t, 5_000);
    let child = budget.child(None);
    assert_eq!(child.budget().when(), Some(t.at(5_000)));
    child.reschedule(t.at(7_000)).unwrap();
    parent.deadline().reschedule(t.at(9_000)).unwrap();
    let seen = child.budget().run(async { current_deadline() });
    assert_eq!(seen.await, Ok(Some(t.at(7_000))));
}

async fn the_budget_of_a_child_includes_nothing_around_the_caller(t: &Run) {
    let parent = root().budget();
    let caller = timeout_at(t.at(5_000), async { parent.child(None).budget() });
    let child = caller.await.unwrap();
    assert_eq!((child.when(), child.check()), (None, Ok(())));
}

async fn dropping_the_handle_neither_ends_a_child_nor_saves_it(t: &Run) {
    let grandchild = root().budget().child(t.ms(150)).budget().child(None);
    assert_eq!(grandchild.budget().run(t.work(20)).await, Ok(()));
    t.assert_expired(grandchild.budget().run(forever()).await, 150);
}

async fn work_under_a_child_gets_to_clean_up(t: &Run) {
    let child = Budget::default().child(t.ms(50)).budget();
    let work = interruptible(forever());
    let work = work.then(|it| it.unwrap_err().clean_up(t.ms(900), t.until(200)));
    t.assert_instant(child.run(work).await.unwrap_err().when(), 50);
    t.assert_now(200);
}

async fn a_loop_that_never_waits_is_ended_by_a_check_or_a_checkpoint(t: &Run) {
    let budget = Budget::default().child(t.ms(50)).budget();
    let checked = (0..200).try_for_each(|_| {
        t.burn(10);
        budget.check()
    });
    t.assert_expired(checked, 50);
    let busy = Budget::default().child(t.ms(50)).budget().run(async {
        for _ in 0..200 {
            t.burn(10);
            tickwheel::checkpoint().await;
        }
    });
    t.assert_expired(busy.await, 100);
}
