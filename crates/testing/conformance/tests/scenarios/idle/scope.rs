//! A block that heartbeats keep alive.

use std::future::pending;

use conformance::{Run, on_every_executor};
use futures::StreamExt;
use tickwheel::{
    Activity, Elapsed, ElapsedKind, RescheduleError, current_deadline, idle, timeout_at,
};

on_every_executor![
    touches_keep_a_scope_alive_for_many_windows,
    a_scope_expires_one_window_after_the_last_touch,
    a_scope_that_is_never_touched_expires_one_window_after_it_is_made,
    a_total_ends_a_scope_that_is_touched_forever,
    a_total_starts_when_the_scope_is_made,
    after_a_touch_inside_the_window_starts_at_the_next_checkpoint,
    a_touch_within_an_inner_block_counts,
    after_a_touch_from_another_thread_the_window_starts_at_once,
    the_current_deadline_is_the_total_and_not_the_window,
    a_helper_that_inherits_the_deadline_is_not_cut_by_the_window,
    the_total_of_a_scope_can_be_moved,
    of_two_limits_that_have_passed_the_earlier_is_reported,
    an_idle_scope_wins_as_the_outer_block,
    a_touch_after_the_end_does_nothing,
    a_longer_window_counts_from_the_last_touch,
    a_shorter_window_from_another_thread_needs_no_further_poll,
    a_scope_that_had_no_window_is_given_a_whole_one,
    a_window_that_has_already_passed_ends_the_scope_at_once,
    removing_the_window_leaves_the_total,
    a_scope_ignores_the_rate_and_the_direction,
    a_deadline_gives_its_timer_to_a_thread_that_has_another,
];

/// Touches `count` times, 100 ms apart.
async fn beat(t: &Run, count: u64, activity: &Activity) {
    let mut heartbeats = t.chunks(count, 100);
    while heartbeats.next().await.is_some() {
        activity.touch();
    }
}

async fn touches_keep_a_scope_alive_for_many_windows(t: &Run) {
    let block = idle(t.ms(200)).scope(async |activity| beat(t, 10, &activity).await);
    assert_eq!(block.await, Ok(()));
    t.assert_now(1_000);
}

async fn a_scope_expires_one_window_after_the_last_touch(t: &Run) {
    let block = idle(t.ms(200)).total(t.ms(9_000)).scope(async |activity| {
        beat(t, 2, &activity).await;
        pending::<()>().await
    });
    let elapsed = t.assert_expired(block.await, 400);
    assert_eq!(elapsed.kind(), ElapsedKind::Idle);
    assert_eq!(
        elapsed.to_string(),
        format!("no activity for {:?}", t.ms(200))
    );
}

async fn a_scope_that_is_never_touched_expires_one_window_after_it_is_made(t: &Run) {
    let block = idle(t.ms(100)).scope(|_| pending::<()>());
    t.work(50).await;
    t.assert_expired(block.await, 100);
}

async fn a_total_ends_a_scope_that_is_touched_forever(t: &Run) {
    let limits = idle(t.ms(200)).total(t.ms(1_000));
    let block = limits.scope(async |activity| beat(t, u64::MAX, &activity).await);
    let elapsed = t.assert_expired(block.await, 1_000);
    assert_eq!(elapsed.kind(), ElapsedKind::Total);
    let text = format!("total limit of {:?} reached", t.ms(1_000));
    assert_eq!(elapsed.to_string(), text);
}

async fn a_total_starts_when_the_scope_is_made(t: &Run) {
    let limits = idle(None).total(t.ms(100));
    t.work(50).await;
    let block = limits.scope(|_| pending::<()>());
    t.work(50).await;
    t.assert_expired(block.await, 150);
}

async fn after_a_touch_inside_the_window_starts_at_the_next_checkpoint(t: &Run) {
    let block = idle(t.ms(100)).scope(async |activity| {
        activity.touch();
        t.burn(150);
        tickwheel::checkpoint().await;
        t.burn(50);
        pending::<()>().await
    });
    t.assert_expired(block.await, 250);
}

async fn a_touch_within_an_inner_block_counts(t: &Run) {
    let block = idle(t.ms(200))
        .scope(async |activity| timeout_at(None, tickwheel::detach(beat(t, 3, &activity))).await);
    assert_eq!(block.await, Ok(Ok(())));
}

async fn after_a_touch_from_another_thread_the_window_starts_at_once(t: &Run) {
    let mut handle = None;
    let task = t.spawn(idle(t.ms(200)).scope(|activity| {
        handle = Some(activity);
        pending::<()>()
    }));
    let activity = handle.unwrap();
    for ms in [100, 200] {
        t.until(ms).await;
        t.on_another_thread(|| activity.touch());
    }
    t.assert_expired(task.await, 400);
}

async fn the_current_deadline_is_the_total_and_not_the_window(t: &Run) {
    let look = async |_| current_deadline();
    assert_eq!(idle(t.ms(100)).scope(look).await, Ok(None));
    let limits = idle(t.ms(100)).total_at(t.at(900));
    assert_eq!(limits.scope(look).await, Ok(Some(t.at(900))));
}

async fn a_helper_that_inherits_the_deadline_is_not_cut_by_the_window(t: &Run) {
    let block = idle(t.ms(200))
        .total(t.ms(9_000))
        .scope(async |activity| timeout_at(current_deadline(), beat(t, 4, &activity)).await);
    assert_eq!(block.await, Ok(Ok(())));
}

async fn the_total_of_a_scope_can_be_moved(t: &Run) {
    let block = idle(t.ms(200)).total(t.ms(50)).scope(async |activity| {
        activity.deadline().reschedule(t.at(350)).unwrap();
        beat(t, u64::MAX, &activity).await
    });
    let elapsed = t.assert_expired(block.await, 350);
    assert_eq!(elapsed.to_string(), "total deadline reached");
}

async fn of_two_limits_that_have_passed_the_earlier_is_reported(t: &Run) {
    let block = |window, total| {
        let limits = idle(t.ms(window)).total(t.ms(total));
        limits.scope(|_| pending::<()>())
    };
    let (window_first, total_first) = (block(10, 150), block(150, 10));
    t.work(200).await;
    assert_eq!(window_first.await.unwrap_err().kind(), ElapsedKind::Idle);
    assert_eq!(total_first.await.unwrap_err().kind(), ElapsedKind::Total);
}

async fn an_idle_scope_wins_as_the_outer_block(t: &Run) {
    let block = idle(t.ms(100)).scope(|_| tickwheel::timeout(t.ms(100), pending::<()>()));
    assert_eq!(t.assert_expired(block.await, 100).kind(), ElapsedKind::Idle);
}

async fn a_touch_after_the_end_does_nothing(t: &Run) {
    let block = idle(t.ms(10)).scope(|activity| async { activity });
    let activity = block.await.unwrap();
    activity.touch();
    assert_eq!(
        activity.deadline().reschedule(None),
        Err(RescheduleError::Finished)
    );

    let block = idle(t.ms(10)).scope(|_| pending::<()>());
    let deadline = block.deadline();
    assert!(block.await.is_err() && deadline.expired());
}

async fn a_longer_window_counts_from_the_last_touch(t: &Run) {
    let block = idle(t.ms(250)).scope(async |activity| {
        beat(t, 1, &activity).await;
        t.until(200).await;
        activity.set_window(t.ms(400));
        pending::<()>().await
    });
    let elapsed = t.assert_expired(block.await, 500);
    assert_eq!(elapsed.limit(), Some(t.ms(400)));
}

/// A scope that waits in a task of its own, while another thread sets its window at 100 ms.
async fn with_window_changed(t: &Run, from: Option<u64>, to: u64) -> Result<(), Elapsed> {
    let mut handle = None;
    let block = idle(from.map(|ms| t.ms(ms))).scope(|activity| {
        handle = Some(activity);
        pending()
    });
    let (waiting, activity) = (t.spawn(block), handle.unwrap());
    t.until(100).await;
    t.on_another_thread(|| activity.set_window(t.ms(to)));
    waiting.await
}

async fn a_shorter_window_from_another_thread_needs_no_further_poll(t: &Run) {
    t.assert_expired(with_window_changed(t, Some(600_000), 200).await, 200);
}

async fn a_scope_that_had_no_window_is_given_a_whole_one(t: &Run) {
    t.assert_expired(with_window_changed(t, None, 200).await, 300);
}

async fn a_window_that_has_already_passed_ends_the_scope_at_once(t: &Run) {
    let elapsed = with_window_changed(t, Some(600_000), 30).await.unwrap_err();
    t.assert_instant(elapsed.when(), 30);
    t.assert_now(100);
}

async fn removing_the_window_leaves_the_total(t: &Run) {
    let block = idle(t.ms(20)).total(t.ms(150)).scope(|activity| {
        activity.set_window(None);
        pending::<()>()
    });
    assert_eq!(
        t.assert_expired(block.await, 150).kind(),
        ElapsedKind::Total
    );
}

async fn a_scope_ignores_the_rate_and_the_direction(t: &Run) {
    let limits = idle(t.ms(200)).min_rate(u64::MAX).writes_only();
    let block = limits.scope(async |activity| {
        beat(t, 3, &activity).await;
        pending::<()>().await
    });
    assert_eq!(t.assert_expired(block.await, 500).kind(), ElapsedKind::Idle);
}

async fn a_deadline_gives_its_timer_to_a_thread_that_has_another(t: &Run) {
    let block = idle(None).total(t.ms(9_000)).scope(async |activity| {
        let deadline = activity.deadline();
        t.on_another_thread(|| deadline.timer().sleep(t.ms(100)))
            .await;
    });
    assert_eq!(block.await, Ok(()));
    t.assert_now(100);
}
