//! Who hears that a block is ending, and how long the block then waits.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use conformance::{Run, on_every_executor};
use futures::channel::oneshot;
use futures::future::{join, join_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, poll};
use tickwheel::{Elapsed, ElapsedKind, budget, detach, idle, scope, shield};
use tickwheel::{timeout, timeout_at, with_grace};

use super::{assert_held, assert_same, forever};

on_every_executor![
    a_call_rolls_back_when_its_callers_deadline_is_moved,
    a_call_hears_of_a_cancellation,
    a_call_hears_of_an_idle_window,
    a_call_in_a_child_hears_of_the_parents_expiry,
    a_call_in_a_child_hears_that_the_parent_has_completed,
    a_call_hears_of_an_outer_block_through_an_inner_one,
    a_call_hears_of_an_inner_block_and_the_outer_goes_on,
    a_call_has_its_grace_when_two_blocks_end_together,
    ready_work_wins,
    work_that_is_ready_because_its_child_was_ended_keeps_its_grace,
    pending_work_is_dropped_before_the_call_returns,
    every_call_in_a_join_hears,
    every_call_in_a_futures_unordered_hears,
    the_longest_grace_applies,
    nested_calls_hear_innermost_first,
    a_call_that_nothing_polls_holds_the_block_for_its_grace,
    a_call_that_is_polled_late_in_its_grace_still_hears,
    a_call_hears_nothing_while_a_shield_holds_the_block,
    a_call_hears_of_no_block_that_is_hidden,
    a_call_that_is_not_waiting_gives_no_grace,
    a_body_that_overruns_its_grace_gets_the_original_error,
    a_grace_of_zero_ends_with_the_deadline,
    with_no_block_a_call_only_runs_its_work,
    children_clean_up_side_by_side_while_their_root_joins_them,
];

/// Waits under a grace of 600 ms, and takes 200 to roll back. Gives the error that it heard.
async fn transaction(t: &Run) -> Elapsed {
    let elapsed = with_grace(t.ms(600), forever()).await.unwrap_err();
    t.work(200).await;
    elapsed
}

async fn a_call_rolls_back_when_its_callers_deadline_is_moved(t: &Run) {
    let block = timeout_at(t.at(10_000), transaction(t));
    let deadline = block.deadline();
    let mover = t.until(100).map(|()| deadline.reschedule(t.at(300)));
    let (outcome, moved) = join(block, mover).await;
    let heard = outcome.expect("a body that completes in its grace wins");
    assert_eq!((heard.kind(), moved), (ElapsedKind::Deadline, Ok(())));
    assert_eq!(heard.when(), t.at(300));
    t.assert_now(500);
}

async fn a_call_hears_of_a_cancellation(t: &Run) {
    let block = timeout(None, transaction(t));
    let deadline = block.deadline();
    let canceller = t.until(100).map(|()| (deadline.cancel(), line!()));
    let (outcome, ((), line)) = join(block, canceller).await;
    let heard = outcome.unwrap();
    assert_eq!(heard.kind(), ElapsedKind::Cancelled);
    assert_eq!(heard.location().line(), line);
    t.assert_now(300);
}

async fn a_call_hears_of_an_idle_window(t: &Run) {
    let heard = idle(t.ms(150)).scope(|_| transaction(t)).await.unwrap();
    assert_eq!(heard.kind(), ElapsedKind::Idle);
    t.assert_now(350);
}

async fn a_call_in_a_child_hears_of_the_parents_expiry(t: &Run) {
    let (parent, run) = (timeout_at(t.at(150), forever()), t.clone());
    let child = parent.deadline().budget();
    let child = t.spawn(child.run(async move { transaction(&run).await }));
    let elapsed = t.assert_expired(parent.await, 150);
    assert_same(&child.await.unwrap(), &elapsed);
    t.assert_now(350);
}

async fn a_call_in_a_child_hears_that_the_parent_has_completed(t: &Run) {
    let parent = timeout(None, t.until(150));
    let child = parent.deadline().budget().run(transaction(t));
    let (heard, _) = join(child, parent).await;
    assert_eq!(heard.unwrap().kind(), ElapsedKind::Cancelled);
    t.assert_now(350);
}

async fn a_call_hears_of_an_outer_block_through_an_inner_one(t: &Run) {
    let outcome = timeout_at(t.at(150), timeout_at(t.at(5_000), transaction(t))).await;
    assert_eq!(outcome.unwrap().unwrap().when(), t.at(150));
    t.assert_now(350);
}

async fn a_call_hears_of_an_inner_block_and_the_outer_goes_on(t: &Run) {
    let block = timeout_at(t.at(5_000), async {
        let heard = timeout_at(t.at(150), transaction(t)).await.unwrap();
        assert!(!budget().has_ended());
        t.until(900).await;
        heard.when()
    });
    assert_eq!(block.await, Ok(t.at(150)));
}

/// As when a helper puts `current_deadline()` on a block of its own.
async fn a_call_has_its_grace_when_two_blocks_end_together(t: &Run) {
    let mut heard = None;
    let body = async { heard = Some(transaction(t).await.when()) };
    _ = timeout_at(t.at(150), timeout_at(t.at(150), body)).await;
    assert_eq!(heard, Some(t.at(150)));
    t.assert_now(350);
}

async fn ready_work_wins(t: &Run) {
    let (send, receive) = oneshot::channel();
    let mut block = Box::pin(timeout_at(t.at(150), with_grace(t.ms(600), receive)));
    assert!(poll!(&mut block).is_pending());
    t.until(200).await;
    send.send(7).unwrap();
    assert_eq!(block.await, Ok(Ok(Ok(7))));
}

/// A cancellation ends the budget at once, before the block is polled and can tell the call.
async fn work_that_is_ready_because_its_child_was_ended_keeps_its_grace(t: &Run) {
    for is_in_a_run in [false, true] {
        let root = timeout(None, forever());
        let transaction = async {
            let outcome = with_grace(t.ms(600), budget().ended()).await;
            t.work(100).await;
            outcome.unwrap_or_else(|elapsed| elapsed).kind()
        };
        let (deadline, mut block) = if is_in_a_run {
            let deadline = root.deadline();
            let run = deadline.budget().run(transaction);
            (deadline, run.boxed())
        } else {
            let block = timeout(None, transaction);
            (block.deadline(), block.boxed())
        };
        assert!(poll!(&mut block).is_pending());
        deadline.cancel();
        assert_eq!(block.await, Ok(ElapsedKind::Cancelled));
    }
}

async fn pending_work_is_dropped_before_the_call_returns(t: &Run) {
    let guard = Arc::new(());
    let work = forever().map({
        let guard = guard.clone();
        |()| drop(guard)
    });
    let block = timeout_at(t.at(150), async {
        let mut call = Box::pin(with_grace(t.ms(600), work));
        t.assert_expired((&mut call).await, 150);
        Arc::strong_count(&guard)
    });
    assert_eq!(block.await, Ok(1));
}

async fn every_call_in_a_join_hears(t: &Run) {
    let calls = join_all((0..10).map(|_| transaction(t)));
    let heard = timeout_at(t.at(150), calls).await.unwrap();
    assert!(heard.iter().all(|it| it.when() == t.at(150)));
    t.assert_now(350);
}

/// Such a set polls only the children whose own wakers were woken.
async fn every_call_in_a_futures_unordered_hears(t: &Run) {
    let set = || FuturesUnordered::from_iter((0..20).map(|_| transaction(t))).count();
    let sets = FuturesUnordered::from_iter((0..10).map(|_| set()));
    let heard = timeout_at(t.at(150), sets.collect::<Vec<_>>()).await;
    assert_eq!(heard, Ok(vec![20; 10]));
    t.assert_now(350);
}

async fn the_longest_grace_applies(t: &Run) {
    let calls = [100, 400, 200].map(|ms| with_grace(t.ms(ms), forever()).then(|_| forever()));
    assert_held(t, timeout_at(t.at(150), join_all(calls)).await, 150, 550);
}

async fn nested_calls_hear_innermost_first(t: &Run) {
    let heard = Mutex::new(Vec::new());
    let note = |name, outcome: Result<(), Elapsed>| {
        heard.lock().unwrap().push((name, outcome.is_err()));
        forever()
    };
    let inner = with_grace(t.ms(150), forever()).then(|it| note("inner", it));
    let set = FuturesUnordered::from_iter([inner]).collect::<()>();
    let middle = with_grace(t.ms(300), set).then(|it| note("middle", it));
    let outer = with_grace(t.ms(450), middle).then(|it| note("outer", it));
    assert!(timeout_at(t.at(150), outer).await.is_err());
    let expected = ["inner", "middle", "outer"].map(|name| (name, true));
    assert_eq!(*heard.lock().unwrap(), expected);
}

async fn a_call_that_nothing_polls_holds_the_block_for_its_grace(t: &Run) {
    let block = timeout_at(t.at(150), async {
        let mut call = Box::pin(with_grace(t.ms(200), forever()));
        assert!(poll!(&mut call).is_pending());
        t.until(2_000).await;
    });
    assert_held(t, block.await, 150, 350);
}

async fn a_call_that_is_polled_late_in_its_grace_still_hears(t: &Run) {
    let block = timeout_at(t.at(150), async {
        let mut call = Box::pin(with_grace(t.ms(600), forever()));
        assert!(poll!(&mut call).is_pending());
        t.until(400).await;
        call.await
    });
    assert_held(t, block.await.unwrap(), 150, 400);
}

async fn a_call_hears_nothing_while_a_shield_holds_the_block(t: &Run) {
    let call = async {
        assert_held(t, with_grace(t.ms(200), forever()).await, 150, 400);
        forever().await
    };
    let block = timeout_at(t.at(150), join(call, shield(t.until(400))));
    assert_held(t, block.await, 150, 600);
}

async fn a_call_hears_of_no_block_that_is_hidden(t: &Run) {
    let shielded = shield(with_grace(t.ms(900), t.until(300)));
    assert_eq!(timeout_at(t.at(150), shielded).await, Ok(Ok(())));
    let detached = detach(with_grace(t.ms(900), forever()));
    t.assert_expired(timeout_at(t.at(500), detached).await, 500);
}

async fn a_call_that_is_not_waiting_gives_no_grace(t: &Run) {
    let block = timeout_at(t.at(200), async {
        let _unpolled = with_grace(t.ms(900), forever());
        let mut dropped = Box::pin(with_grace(t.ms(900), forever()));
        assert!(poll!(&mut dropped).is_pending());
        drop(dropped);
        let mut finished = Box::pin(with_grace(t.ms(900), t.until(50)));
        assert_eq!((&mut finished).await, Ok(()));
        forever().await
    });
    t.assert_expired(block.await, 200);
}

async fn a_body_that_overruns_its_grace_gets_the_original_error(t: &Run) {
    let mut heard = None;
    let block = timeout(t.ms(150), async {
        heard = with_grace(t.ms(200), forever()).await.err();
        forever().await
    });
    let deadline = block.deadline();
    let elapsed = block.await.unwrap_err();
    t.assert_now(350);
    t.assert_instant(elapsed.when(), 150);
    assert_eq!(elapsed.limit(), Some(t.ms(150)));
    assert_same(&heard.unwrap(), &elapsed);
    assert!(deadline.expired());
}

async fn a_grace_of_zero_ends_with_the_deadline(t: &Run) {
    let mut has_heard = false;
    let block = timeout_at(t.at(150), async {
        has_heard = with_grace(t.ms(0), forever()).await.is_err();
        forever().await
    });
    t.assert_expired(block.await, 150);
    assert!(has_heard);
}

async fn with_no_block_a_call_only_runs_its_work(t: &Run) {
    let work = t.work(200).map(|()| tickwheel::current_deadline());
    assert_eq!(with_grace(t.ms(50), work).await, Ok(None));
    t.assert_now(200);
}

async fn children_clean_up_side_by_side_while_their_root_joins_them(t: &Run) {
    let cleaned_up = Arc::new(AtomicUsize::new(0));
    let child = |_| {
        let (run, cleaned_up) = (t.clone(), cleaned_up.clone());
        t.spawn(budget().run(async move {
            assert_eq!(transaction(&run).await.kind(), ElapsedKind::Cancelled);
            cleaned_up.fetch_add(1, SeqCst);
        }))
    };
    let root = scope(None, |_| async {
        let mut children = join_all((0..100).map(child));
        assert!(with_grace(t.ms(900), &mut children).await.is_err());
        children.await
    });
    let deadline = root.deadline();
    let (outcome, ()) = join(root, t.until(150).map(|()| deadline.cancel())).await;
    assert_eq!(outcome, Ok(vec![Ok(()); 100]));
    assert_eq!(cleaned_up.load(SeqCst), 100);
    t.assert_now(350);
}
