//! What holds of a block from the moment that it begins to end.

use conformance::{Run, on_every_executor};
use futures::future::join;
use futures::{FutureExt, poll};
use tickwheel::{RescheduleError, budget, checkpoint, current_deadline, idle, shield};
use tickwheel::{scope, scope_at, timeout_at};

use super::{Log, assert_cancelled, assert_held, assert_same, forever, hear, transaction};

on_every_executor![
    its_budgets_end_before_the_clean_up,
    its_budgets_end_though_a_shield_holds_it,
    a_checkpoint_stops_though_a_shield_holds_it,
    a_move_from_outside_fails,
    a_move_from_inside_succeeds_and_changes_nothing,
    nothing_starts_its_idle_window_again,
    a_cancellation_changes_neither_its_error_nor_its_clean_up,
    a_shield_still_starts_and_holds_it,
    a_body_that_completes_wins_and_the_block_still_counts_as_expired,
    a_block_that_a_cancellation_ends_never_counts_as_expired,
    a_block_inside_one_that_is_ending_does_not_count_as_expired,
    a_block_that_is_only_held_does_not_count_as_expired,
    a_move_before_the_block_is_polled_again_keeps_it_from_ending,
];

async fn its_budgets_end_before_the_clean_up(t: &Run) {
    let block = timeout_at(t.at(50), async {
        let before = budget();
        let child = t.spawn(before.run(forever()));
        let ending = hear().await;
        for budget in [before, budget()] {
            assert!(budget.has_ended());
            assert_same(&budget.check().unwrap_err(), ending.elapsed());
        }
        assert_same(&shield(child).await.unwrap_err(), ending.elapsed());
    });
    assert_eq!(block.await, Ok(()));
    t.assert_now(50);
}

async fn its_budgets_end_though_a_shield_holds_it(t: &Run) {
    let block = timeout_at(t.at(50), join(shield(t.until(500)), hear()));
    let child = block.deadline().budget().run(forever());
    let child = child.map(|outcome| t.assert_expired(outcome, 50));
    assert!(join(block, child).await.0.is_ok());
}

async fn a_checkpoint_stops_though_a_shield_holds_it(t: &Run) {
    let log = Log::default();
    let worker = async {
        let _ignored = hear().await;
        checkpoint().await;
        log.note("went on");
    };
    let block = timeout_at(t.at(50), join(shield(t.until(200)), worker));
    assert_held(t, block.await, 50, 200);
    assert_eq!(log.steps(), [""; 0]);
}

async fn a_move_from_outside_fails(t: &Run) {
    let log = Log::default();
    let block = timeout_at(t.at(50), transaction(t, 150, &log));
    let deadline = block.deadline();
    let outsider = async {
        deadline.budget().ended().await;
        let expired = Some(RescheduleError::Expired);
        assert_eq!(deadline.reschedule(t.at(2_000)).err(), expired);
        assert_eq!(deadline.suspend().err(), expired);
        let from_afar = t.on_another_thread(|| deadline.reschedule(None));
        assert_eq!(from_afar.err(), expired);
    };
    assert_held(t, join(block, outsider).await.0, 50, 200);
}

/// A body may unwrap it, since it can't fail anywhere else inside its block.
async fn a_move_from_inside_succeeds_and_changes_nothing(t: &Run) {
    let block = scope_at(t.at(50), async |deadline| {
        let _ignored = hear().await;
        for when in [Some(t.at(0)), None, Some(t.at(2_000))] {
            assert_eq!(deadline.reschedule(when), Ok(()));
            assert_eq!([deadline.when(), current_deadline()], [Some(t.at(50)); 2]);
        }
        let shielded = shield(async { deadline.reschedule_in(t.ms(2_000)) });
        assert_eq!(shielded.await, Ok(()));
        let _suspension = deadline.suspend().unwrap();
        t.until(2_000).await;
    });
    t.assert_expired(block.await, 50);
}

async fn nothing_starts_its_idle_window_again(t: &Run) {
    let block = idle(t.ms(50)).scope(async |activity| {
        let _ignored = hear().await;
        activity.touch();
        activity.set_window(None);
        let _busy = activity.busy();
        t.until(2_000).await;
    });
    t.assert_expired(block.await, 50);
}

async fn a_cancellation_changes_neither_its_error_nor_its_clean_up(t: &Run) {
    let log = Log::default();
    let block = timeout_at(t.at(50), transaction(t, 100, &log));
    let deadline = block.deadline();
    let canceller = deadline.budget().ended().map(|_| deadline.cancel());
    assert_held(t, join(block, canceller).await.0, 50, 150);
    assert_eq!(log.steps(), ["rolled back"]);
    assert!(deadline.expired());
}

async fn a_shield_still_starts_and_holds_it(t: &Run) {
    let log = Log::default();
    let block = timeout_at(t.at(50), async {
        let _ignored = hear().await;
        shield(log.after(t, 150, "committed")).await;
        forever().await
    });
    assert_held(t, block.await, 50, 200);
    assert_eq!(log.steps(), ["committed"]);
}

async fn a_body_that_completes_wins_and_the_block_still_counts_as_expired(t: &Run) {
    let block = scope_at(t.at(50), async |deadline| {
        assert!(!deadline.expired());
        let ending = hear().await;
        assert!(deadline.expired());
        ending.elapsed().clone()
    });
    let deadline = block.deadline();
    let heard = block.await.unwrap();
    assert!(deadline.expired());
    assert_eq!(deadline.reschedule(None), Err(RescheduleError::Expired));
    assert_same(&deadline.budget().ended().await, &heard);
}

async fn a_block_that_a_cancellation_ends_never_counts_as_expired(t: &Run) {
    let block = scope(t.ms(150), async |deadline| {
        deadline.cancel();
        let ending = hear().await;
        ending.clean_up(t.ms(900), t.until(200)).await
    });
    let deadline = block.deadline();
    let elapsed = block.await.unwrap_err();
    t.assert_now(200);
    assert_eq!(elapsed.kind(), tickwheel::ElapsedKind::Cancelled);
    assert!(!deadline.expired());
}

async fn a_block_inside_one_that_is_ending_does_not_count_as_expired(t: &Run) {
    let log = Log::default();
    let inner = timeout_at(t.at(5_000), transaction(t, 50, &log));
    let of_inner = inner.deadline();
    let outer = timeout_at(t.at(50), inner);
    let of_outer = outer.deadline();
    assert_held(t, outer.await, 50, 100);
    assert_eq!((of_outer.expired(), of_inner.expired()), (true, false));
    assert_eq!(of_inner.reschedule(None), Err(RescheduleError::Finished));
}

async fn a_block_that_is_only_held_does_not_count_as_expired(t: &Run) {
    let block = scope_at(t.at(0), async |deadline| {
        shield(t.until(50)).await;
        deadline.expired()
    });
    let deadline = block.deadline();
    assert_eq!((block.await, deadline.expired()), (Ok(false), false));
}

async fn a_move_before_the_block_is_polled_again_keeps_it_from_ending(t: &Run) {
    let mut block = Box::pin(timeout_at(t.at(150), hear().then(|it| it.stop())));
    assert!(poll!(&mut block).is_pending());
    t.until(160).await;
    block.deadline().reschedule(None).unwrap();
    block.deadline().cancel_in(t.ms(40));
    assert_cancelled(t, block.await, 200);
}
