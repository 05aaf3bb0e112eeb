//! What the work of a clean-up can do, and what happens after it.

use std::time::Duration;

use conformance::{Run, on_every_executor};
use futures::future::join;
use futures::{FutureExt, poll};
use tickwheel::{Ending, budget, checkpoint, current_deadline, interruptible, now, shield};
use tickwheel::{timeout, timeout_at};

use super::{Log, assert_gave_up, assert_held, assert_same, forever, hear, transaction};

on_every_executor![
    the_code_after_a_clean_up_does_not_run,
    the_code_after_a_stop_does_not_run,
    work_that_overruns_is_dropped_at_the_limit,
    a_limit_of_zero_polls_the_work_and_does_not_wait_for_it,
    a_limit_too_far_to_represent_is_none,
    a_shield_in_the_work_does_not_hold_the_limit,
    a_call_in_the_work_hears_neither_of_the_block_nor_of_the_limit,
    a_checkpoint_in_the_work_stops_only_at_the_limit,
    the_current_deadline_in_the_work_is_the_limit,
    a_child_of_the_work_lasts_until_the_limit,
    a_block_in_the_work_ends_and_cleans_up_as_any_other,
    a_clean_up_in_the_work_does_not_hold_the_limit,
    a_clean_up_that_nothing_polls_holds_until_just_past_its_limit,
    a_block_in_between_does_not_cut_a_clean_up_short,
    of_two_blocks_that_begin_to_end_together_the_outer_reports,
    an_outer_block_that_comes_due_during_a_clean_up_waits_and_reports,
    a_clean_up_stands_aside_for_the_outermost_ending_block_though_it_is_held,
    a_clean_up_that_has_outlived_its_block_returns_the_error,
    a_clean_up_inside_a_shield_returns_the_error,
    a_call_that_is_dropped_by_anything_else_gets_no_clean_up,
];

/// Runs a block that is due at 50 and cleans up for at most `limit`. Asserts that it ends at `end`.
async fn assert_ends_at(t: &Run, end: u64, limit: u64, work: impl Future + Send) {
    let body = hear().then(|ending| ending.clean_up(t.ms(limit), work));
    assert_held(t, timeout_at(t.at(50), body).await, 50, end);
}

async fn the_code_after_a_clean_up_does_not_run(t: &Run) {
    let log = Log::default();
    let block = timeout_at(t.at(50), transaction(t, 150, &log));
    assert_held(t, block.await, 50, 200);
    assert_eq!(log.steps(), ["rolled back"]);
}

async fn the_code_after_a_stop_does_not_run(t: &Run) {
    t.assert_expired(timeout_at(t.at(50), hear().then(Ending::stop)).await, 50);
}

async fn work_that_overruns_is_dropped_at_the_limit(t: &Run) {
    assert_ends_at(t, 150, 100, t.until(2_000)).await;
}

async fn a_limit_of_zero_polls_the_work_and_does_not_wait_for_it(t: &Run) {
    let log = Log::default();
    let work = async { log.note("began") }.then(|()| t.until(2_000));
    assert_ends_at(t, 50, 0, work).await;
    assert_eq!(log.steps(), ["began"]);
}

async fn a_limit_too_far_to_represent_is_none(t: &Run) {
    let work = t.until(200).map(|()| assert_eq!(current_deadline(), None));
    let body = hear().then(|ending| ending.clean_up(Duration::MAX, work));
    assert_held(t, timeout_at(t.at(50), body).await, 50, 200);
}

async fn a_shield_in_the_work_does_not_hold_the_limit(t: &Run) {
    let commit = || shield(t.until(2_000));
    assert_ends_at(t, 150, 100, join(commit(), timeout(None, commit()))).await;
}

async fn a_call_in_the_work_hears_neither_of_the_block_nor_of_the_limit(t: &Run) {
    let log = Log::default();
    let work = async {
        interruptible(log.after(t, 20, "worked")).await.unwrap();
        _ = interruptible(t.until(2_000)).await;
        log.note("heard");
    };
    assert_ends_at(t, 250, 200, work).await;
    assert_eq!(log.steps(), ["worked"]);
}

async fn a_checkpoint_in_the_work_stops_only_at_the_limit(t: &Run) {
    let work = async {
        for _ in 0..200 {
            t.burn(10);
            checkpoint().await;
        }
    };
    assert_ends_at(t, 150, 100, work).await;
}

async fn the_current_deadline_in_the_work_is_the_limit(t: &Run) {
    let work = async {
        let end = current_deadline().unwrap();
        t.assert_instant(end, 950);
        t.work(50).await;
        assert_eq!([current_deadline(), budget().when()], [Some(end); 2]);
        assert_eq!(budget().check(), Ok(()));
    };
    assert_ends_at(t, 100, 900, work).await;
}

async fn a_child_of_the_work_lasts_until_the_limit(t: &Run) {
    let mut child = None;
    let work = async {
        child = Some(t.spawn(budget().run(forever()).map(|_| now())));
        forever().await
    };
    assert_ends_at(t, 150, 100, work).await;
    t.assert_instant(child.unwrap().await, 150);
}

async fn a_block_in_the_work_ends_and_cleans_up_as_any_other(t: &Run) {
    let log = Log::default();
    let work = async {
        let inner = timeout_at(t.at(100), transaction(t, 50, &log));
        assert_eq!(inner.await.unwrap_err().when(), t.at(100));
        log.after(t, 50, "closed").await;
    };
    assert_ends_at(t, 200, 900, work).await;
    assert_eq!(log.steps(), ["rolled back", "closed"]);
}

async fn a_clean_up_in_the_work_does_not_hold_the_limit(t: &Run) {
    let log = Log::default();
    let inner = timeout_at(t.at(100), transaction(t, 1_500, &log));
    assert_ends_at(t, 250, 200, inner).await;
    assert_eq!(log.steps(), [""; 0]);
}

async fn a_clean_up_that_nothing_polls_holds_until_just_past_its_limit(t: &Run) {
    let block = timeout_at(t.at(50), async {
        let mut clean_up = hear().await.clean_up(t.ms(150), forever());
        assert!(poll!(&mut clean_up).is_pending());
        t.until(2_000).await;
    });
    assert_gave_up(t, block.await, 50, 200);
}

/// The outer block is due before, with and after the inner one, as `outer` says.
async fn assert_outer_reports(t: &Run, outer: u64, inner: u64) {
    let log = Log::default();
    let body = timeout_at(t.at(inner), transaction(t, 250, &log));
    let body = body.map(|_| log.note("the inner block reported"));
    let outcome = timeout_at(t.at(outer), body).await;
    assert_held(t, outcome, outer, outer.min(inner) + 250);
    assert_eq!(log.steps(), ["rolled back"]);
}

async fn a_block_in_between_does_not_cut_a_clean_up_short(t: &Run) {
    assert_outer_reports(t, 50, 150).await;
}

/// As when a helper puts `current_deadline()` on a block of its own.
async fn of_two_blocks_that_begin_to_end_together_the_outer_reports(t: &Run) {
    assert_outer_reports(t, 50, 50).await;
}

async fn an_outer_block_that_comes_due_during_a_clean_up_waits_and_reports(t: &Run) {
    assert_outer_reports(t, 150, 50).await;
}

/// The outer block is still held by the slower branch when the faster has cleaned up.
async fn a_clean_up_stands_aside_for_the_outermost_ending_block_though_it_is_held(t: &Run) {
    let log = Log::default();
    let fast = timeout_at(t.at(50), transaction(t, 150, &log)).map(|_| log.note("reported"));
    let block = timeout_at(t.at(50), join(fast, transaction(t, 300, &log)));
    assert_held(t, block.await, 50, 350);
    assert_eq!(log.steps(), ["rolled back"; 2]);
}

async fn a_clean_up_that_has_outlived_its_block_returns_the_error(t: &Run) {
    let ending = timeout_at(t.at(50), hear()).await.unwrap();
    let (heard, log) = (ending.elapsed().clone(), Log::default());
    let clean_up = ending.clean_up(t.ms(900), log.after(t, 50, "rolled back"));
    assert_same(&timeout(None, clean_up).await.unwrap(), &heard);
    assert_eq!(log.steps(), ["rolled back"]);
}

async fn a_clean_up_inside_a_shield_returns_the_error(t: &Run) {
    let body = hear().then(|ending| shield(ending.clean_up(t.ms(900), t.until(100))));
    let returned = timeout_at(t.at(50), body).await.unwrap();
    assert_held(t, Err::<(), _>(returned), 50, 100);
}

async fn a_call_that_is_dropped_by_anything_else_gets_no_clean_up(t: &Run) {
    let log = Log::default();
    let race = smol::future::or(transaction(t, 0, &log), t.until(20).map(Ok));
    assert_eq!(timeout_at(t.at(5_000), race).await, Ok(Ok(())));
    let mut dropped = Box::pin(timeout(None, transaction(t, 0, &log)));
    assert!(poll!(&mut dropped).is_pending());
    drop(dropped);
    assert_eq!(log.steps(), [""; 0]);
}
