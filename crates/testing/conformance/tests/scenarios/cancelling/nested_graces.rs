//! A grace among other blocks, other calls and budgets.

use std::sync::Mutex;

use conformance::{Run, on_every_executor};
use futures::FutureExt;
use futures::future::join;
use tickwheel::{ElapsedKind, budget, now, timeout, timeout_at, with_grace};

use super::{assert_held, forever};

on_every_executor![
    a_budget_taken_in_a_grace_lasts_until_its_end,
    a_budget_taken_in_a_grace_ends_when_the_body_completes,
    an_outer_deadline_waits_for_an_inner_grace_and_then_reports,
    an_outer_deadline_waits_only_until_the_clean_up_is_done,
    a_block_in_between_does_not_cut_the_clean_up_short,
    a_block_in_between_does_not_cut_it_short_on_a_tie,
    an_outer_call_hears_when_the_inner_grace_is_over,
    overlapping_graces_in_loops_do_not_defeat_an_outer_deadline,
];

/// Waits for an enclosing block to begin a grace of `grace`, and then cleans up until `done`.
async fn clean_up(t: &Run, grace: u64, done: u64) {
    assert!(with_grace(t.ms(grace), forever()).await.is_err());
    t.until(done).await;
}

async fn a_budget_taken_in_a_grace_lasts_until_its_end(t: &Run) {
    let mut child = None;
    let block = timeout_at(t.at(150), async {
        let before = budget();
        clean_up(t, 300, 0).await;
        let during = budget();
        assert!(before.has_ended() && during.check().is_ok());
        t.assert_instant(during.when().unwrap(), 450);
        child = Some(t.spawn(during.run(forever()).map(|outcome| (outcome, now()))));
        forever().await
    });
    assert_held(t, block.await, 150, 450);
    let (outcome, ended_at) = child.unwrap().await;
    assert!(outcome.is_err());
    t.assert_instant(ended_at, 450);
}

async fn a_budget_taken_in_a_grace_ends_when_the_body_completes(t: &Run) {
    let block = timeout_at(t.at(150), async {
        clean_up(t, 900, 0).await;
        let during = budget();
        assert_eq!(t.spawn(during.run(t.until(300))).await, Ok(()));
        during
    });
    let ended = block.await.unwrap().check().unwrap_err();
    assert_eq!(ended.kind(), ElapsedKind::Cancelled);
    t.assert_now(300);
}

async fn an_outer_deadline_waits_for_an_inner_grace_and_then_reports(t: &Run) {
    let outer = timeout_at(t.at(300), async {
        _ = timeout_at(t.at(150), clean_up(t, 450, 5_000)).await;
        unreachable!("the outer block was due too");
    });
    assert_held(t, outer.await, 300, 600);
}

async fn an_outer_deadline_waits_only_until_the_clean_up_is_done(t: &Run) {
    let mut inner = None;
    let outer = timeout_at(t.at(300), async {
        inner = Some(timeout_at(t.at(150), clean_up(t, 2_000, 500)).await);
        forever().await
    });
    assert_held(t, outer.await, 300, 500);
    assert_eq!(inner, Some(Ok(())));
}

async fn assert_not_cut_short_by(t: &Run, between: u64) {
    let between = timeout_at(t.at(between), clean_up(t, 900, 600));
    let mut is_done = false;
    let body = between.map(|outcome| is_done = outcome.is_ok());
    _ = timeout_at(t.at(150), body).await;
    assert!(is_done);
    t.assert_now(600);
}

async fn a_block_in_between_does_not_cut_the_clean_up_short(t: &Run) {
    assert_not_cut_short_by(t, 300).await;
}

async fn a_block_in_between_does_not_cut_it_short_on_a_tie(t: &Run) {
    assert_not_cut_short_by(t, 150).await;
}

async fn an_outer_call_hears_when_the_inner_grace_is_over(t: &Run) {
    let block = timeout_at(t.at(150), async {
        let heard = with_grace(t.ms(300), clean_up(t, 200, 5_000)).await;
        assert_held(t, heard, 150, 350);
        forever().await
    });
    assert_held(t, block.await, 150, 650);
}

/// From 150 on, one loop or the other is always in a grace.
async fn overlapping_graces_in_loops_do_not_defeat_an_outer_deadline(t: &Run) {
    let graces = Mutex::new(Vec::new());
    let attempts = async |start| {
        t.until(start).await;
        for _ in 0..10 {
            let attempt = async {
                assert!(with_grace(t.ms(550), forever()).await.is_err());
                graces.lock().unwrap().push(now());
                forever().await
            };
            assert!(timeout(t.ms(50), attempt).await.is_err());
        }
    };
    let outer = timeout_at(t.at(850), join(attempts(100), attempts(400)));
    assert_eq!(outer.await.unwrap_err().when(), t.at(850));
    assert!(graces.lock().unwrap().len() >= 3);
    // It waits for the graces that are running, and then gives one of its own.
    assert!(now() <= t.at(850 + 3 * 550), "{:?}", now() - t.at(0));
}
