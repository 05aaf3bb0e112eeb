//! What clean-up can do, and what it can't.

use conformance::{Run, on_every_executor};
use futures::future::join;
use futures::{FutureExt, poll};
use tickwheel::{budget, checkpoint, current_deadline, idle, shield};
use tickwheel::{scope_at, timeout_at, with_grace};

use super::{assert_held, assert_same, forever};

on_every_executor![
    calls_in_a_loop_do_not_defeat_a_deadline,
    a_call_that_starts_in_a_grace_only_runs_its_work,
    a_call_that_starts_in_a_grace_does_not_lengthen_it,
    the_budgets_end_when_the_grace_starts,
    the_current_deadline_is_the_end_of_the_grace,
    a_block_works_in_a_grace,
    a_shield_works_in_a_grace,
    shields_in_a_loop_do_not_defeat_a_grace,
    a_checkpoint_yields_only_at_the_end_of_the_grace,
    a_reschedule_from_outside_fails,
    a_reschedule_from_inside_succeeds_and_changes_nothing,
    touches_do_not_lengthen_a_grace,
];

/// Returns when an enclosing block has begun a grace of `ms`.
async fn until_a_grace(t: &Run, ms: u64) {
    assert!(with_grace(t.ms(ms), forever()).await.is_err());
}

async fn calls_in_a_loop_do_not_defeat_a_deadline(t: &Run) {
    let mut heard = 0;
    let block = timeout_at(t.at(150), async {
        while heard < 10 {
            until_a_grace(t, 200).await;
            heard += 1;
        }
    });
    assert_held(t, block.await, 150, 350);
    assert_eq!(heard, 1);
}

async fn a_call_that_starts_in_a_grace_only_runs_its_work(t: &Run) {
    let block = timeout_at(t.at(150), async {
        until_a_grace(t, 600).await;
        with_grace(t.ms(10), t.work(200)).await
    });
    assert_eq!(block.await, Ok(Ok(())));
    t.assert_now(350);
}

async fn a_call_that_starts_in_a_grace_does_not_lengthen_it(t: &Run) {
    let block = timeout_at(t.at(150), async {
        until_a_grace(t, 200).await;
        with_grace(t.ms(2_000), forever()).await
    });
    assert_held(t, block.await, 150, 350);
}

async fn the_budgets_end_when_the_grace_starts(t: &Run) {
    let block = timeout_at(t.at(150), async {
        let budget = budget();
        let child = t.spawn(budget.run(forever()));
        let heard = with_grace(t.ms(900), forever()).await.unwrap_err();
        assert!(budget.has_ended());
        assert_same(&t.assert_expired(child.await, 150), &heard);
    });
    assert_eq!(block.await, Ok(()));
}

async fn the_current_deadline_is_the_end_of_the_grace(t: &Run) {
    let block = timeout_at(t.at(150), async {
        until_a_grace(t, 600).await;
        let end = current_deadline().unwrap();
        t.assert_instant(end, 750);
        t.work(100).await;
        assert_eq!(current_deadline(), Some(end));
    });
    assert_eq!(block.await, Ok(()));
}

async fn a_block_works_in_a_grace(t: &Run) {
    let block = timeout_at(t.at(150), async {
        until_a_grace(t, 900).await;
        assert_eq!(timeout_at(t.at(600), t.work(50)).await, Ok(()));
        t.assert_expired(timeout_at(t.at(400), forever()).await, 400);
    });
    assert_eq!(block.await, Ok(()));
}

async fn a_shield_works_in_a_grace(t: &Run) {
    let mut committed = false;
    let block = timeout_at(t.at(150), async {
        until_a_grace(t, 200).await;
        shield(t.until(600)).await;
        committed = true;
        forever().await
    });
    assert_held(t, block.await, 150, 600);
    assert!(committed);
}

async fn shields_in_a_loop_do_not_defeat_a_grace(t: &Run) {
    let block = timeout_at(t.at(150), async {
        until_a_grace(t, 300).await;
        for n in 1..10 {
            shield(t.until(300 * n)).await;
        }
    });
    assert_held(t, block.await, 150, 600);
}

async fn a_checkpoint_yields_only_at_the_end_of_the_grace(t: &Run) {
    let block = timeout_at(t.at(150), async {
        until_a_grace(t, 200).await;
        assert!(poll!(checkpoint()).is_ready());
        for _ in 0..200 {
            t.burn(10);
            checkpoint().await;
        }
    });
    assert_held(t, block.await, 150, 350);
}

async fn a_reschedule_from_outside_fails(t: &Run) {
    let block = timeout_at(t.at(150), until_a_grace(t, 300).then(|()| forever()));
    let deadline = block.deadline();
    let outsider = async {
        deadline.budget().ended().await;
        assert!(deadline.reschedule(t.at(2_000)).is_err());
        assert!(
            t.on_another_thread(|| deadline.reschedule(t.at(0)))
                .is_err()
        );
    };
    assert_held(t, join(block, outsider).await.0, 150, 450);
}

/// A body may unwrap it, since it can't fail anywhere else inside its block.
async fn a_reschedule_from_inside_succeeds_and_changes_nothing(t: &Run) {
    let block = scope_at(t.at(150), async |deadline| {
        until_a_grace(t, 300).await;
        let end = current_deadline();
        for when in [Some(t.at(0)), None, Some(t.at(2_000))] {
            assert_eq!(deadline.reschedule(when), Ok(()));
            assert_eq!(current_deadline(), end);
        }
        let shielded = shield(async { deadline.reschedule_in(t.ms(2_000)) });
        assert_eq!(shielded.await, Ok(()));
        let _suspension = deadline.suspend().unwrap();
        t.until(2_000).await;
    });
    assert_held(t, block.await, 150, 450);
}

async fn touches_do_not_lengthen_a_grace(t: &Run) {
    let block = idle(t.ms(150)).scope(async |activity| {
        until_a_grace(t, 275).await;
        for _ in 0..40 {
            activity.touch();
            t.work(50).await;
        }
    });
    t.assert_instant(block.await.unwrap_err().when(), 150);
    t.assert_now(425);
}
