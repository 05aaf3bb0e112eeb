//! Taking a deadline away for a while.

use std::future::pending;

use conformance::{Run, on_every_executor};
use tickwheel::{Deadline, current_deadline, scope, timeout_at};

on_every_executor![
    a_suspension_gives_back_the_time_that_was_left,
    a_deadline_set_during_a_suspension_stands,
    a_deadline_removed_during_a_suspension_stays_removed,
    the_last_of_overlapping_suspensions_gives_the_time_back,
    a_guard_from_before_a_reschedule_does_not_end_a_later_suspension,
    suspending_no_deadline_gives_none_back,
    suspending_an_overdue_deadline_gives_no_time_back,
    a_suspension_can_end_on_another_thread_while_the_block_waits,
    a_guard_may_outlive_its_block,
];

/// Runs `steps` under a limit of 200 ms, waits forever, and asserts when that is cut.
async fn assert_cut_at(t: &Run, ms: u64, steps: impl AsyncFnOnce(Deadline)) {
    let block = scope(t.ms(200), async |deadline| {
        steps(deadline).await;
        pending::<()>().await
    });
    t.assert_expired(block.await, ms);
}

async fn a_suspension_gives_back_the_time_that_was_left(t: &Run) {
    let steps = async |deadline: Deadline| {
        t.work(50).await;
        let _guard = deadline.suspend().unwrap();
        assert_eq!((deadline.when(), current_deadline()), (None, None));
        t.work(300).await;
    };
    assert_cut_at(t, 500, steps).await;
}

async fn a_deadline_set_during_a_suspension_stands(t: &Run) {
    let steps = async |deadline: Deadline| {
        let guard = deadline.suspend().unwrap();
        deadline.reschedule(t.at(50)).unwrap();
        drop(guard);
        assert_eq!(deadline.when(), Some(t.at(50)));
    };
    assert_cut_at(t, 50, steps).await;
}

async fn a_deadline_removed_during_a_suspension_stays_removed(t: &Run) {
    let block = scope(t.ms(200), async |deadline| {
        let guard = deadline.suspend().unwrap();
        deadline.reschedule(None).unwrap();
        drop(guard);
        deadline.when()
    });
    assert_eq!(block.await, Ok(None));
}

async fn the_last_of_overlapping_suspensions_gives_the_time_back(t: &Run) {
    let steps = async |deadline: Deadline| {
        let first = deadline.suspend().unwrap();
        t.work(50).await;
        let _second = deadline.suspend().unwrap();
        drop(first);
        assert_eq!(deadline.when(), None);
        t.work(250).await;
    };
    assert_cut_at(t, 500, steps).await;
}

async fn a_guard_from_before_a_reschedule_does_not_end_a_later_suspension(t: &Run) {
    let steps = async |deadline: Deadline| {
        let old = deadline.suspend().unwrap();
        deadline.reschedule_in(t.ms(50)).unwrap();
        let _new = deadline.suspend().unwrap();
        drop(old);
        assert_eq!(deadline.when(), None);
        t.work(100).await;
    };
    assert_cut_at(t, 150, steps).await;
}

async fn suspending_no_deadline_gives_none_back(_: &Run) {
    let block = scope(None, async |deadline| {
        drop(deadline.suspend().unwrap());
        deadline.when()
    });
    assert_eq!(block.await, Ok(None));
}

async fn suspending_an_overdue_deadline_gives_no_time_back(t: &Run) {
    let steps = async |deadline: Deadline| {
        t.burn(250);
        let _guard = deadline.suspend().unwrap();
        t.work(50).await;
    };
    assert_cut_at(t, 300, steps).await;
}

async fn a_suspension_can_end_on_another_thread_while_the_block_waits(t: &Run) {
    let block = timeout_at(t.at(200), pending::<()>());
    let deadline = block.deadline();
    let task = t.spawn(block);
    t.work(50).await;
    let guard = deadline.suspend().unwrap();
    t.work(250).await;
    t.on_another_thread(|| drop(guard));
    t.assert_expired(task.await, 450);
}

async fn a_guard_may_outlive_its_block(t: &Run) {
    let block = scope(t.ms(200), async |deadline| {
        (deadline.suspend().unwrap(), deadline)
    });
    let (guard, deadline) = block.await.unwrap();
    drop(guard);
    let finished = Err(tickwheel::RescheduleError::Finished);
    assert_eq!(
        (deadline.reschedule(None), deadline.when()),
        (finished, None)
    );
}
