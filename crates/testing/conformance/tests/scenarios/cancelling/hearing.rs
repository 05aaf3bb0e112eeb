//! Which calls of `interruptible` hear that a block is ending, and how long the block waits for them.

use std::sync::Arc;

use conformance::{Run, on_every_executor};
use futures::channel::oneshot;
use futures::future::join;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, poll};
use tickwheel::{Elapsed, ElapsedKind, budget, current_deadline, detach, idle, interruptible};
use tickwheel::{shield, timeout, timeout_at};

use super::{Log, assert_gave_up, assert_held, assert_same, forever, hear, transaction};

on_every_executor![
    a_call_hears_the_error_that_its_block_reports,
    a_call_hears_of_a_deadline_that_was_moved,
    a_call_hears_of_a_cancellation,
    a_call_hears_of_an_idle_window,
    a_call_in_a_child_hears_of_the_parents_expiry,
    a_call_in_a_child_hears_that_the_parent_has_completed,
    a_call_hears_of_an_outer_block_through_an_inner_one,
    a_call_hears_of_an_inner_block_and_the_outer_goes_on,
    every_call_hears_through_nested_sets,
    a_call_hears_though_a_shield_holds_the_block,
    work_that_is_ready_wins_in_a_block_that_is_ending,
    pending_work_is_dropped_before_the_call_returns,
    a_call_waits_for_a_shield_inside_its_work,
    nested_calls_clean_up_innermost_first,
    a_block_gives_up_on_a_call_that_nothing_polls,
    a_call_still_hears_once_the_call_inside_it_is_given_up_on,
    a_call_still_hears_once_the_shield_inside_it_is_given_up_on,
    a_call_hears_of_no_block_that_is_hidden,
    a_call_that_is_not_waiting_does_not_delay_the_end,
    with_no_block_a_call_only_runs_its_work,
    a_call_hides_no_block_from_its_work,
];

/// Waits in a call, and gives the error that it heard.
async fn error_heard() -> Elapsed {
    hear().await.elapsed().clone()
}

async fn a_call_hears_the_error_that_its_block_reports(t: &Run) {
    let mut heard = None;
    let block = timeout(t.ms(50), async {
        heard = Some(error_heard().await);
        forever().await
    });
    let elapsed = t.assert_expired(block.await, 50);
    assert_eq!(elapsed.limit(), Some(t.ms(50)));
    assert_same(&heard.unwrap(), &elapsed);
}

async fn a_call_hears_of_a_deadline_that_was_moved(t: &Run) {
    let block = timeout_at(t.at(10_000), error_heard());
    let deadline = block.deadline();
    let mover = t.until(20).map(|()| deadline.reschedule(t.at(100)));
    let heard = join(block, mover).await.0.unwrap();
    assert_eq!(t.assert_expired(Err::<(), _>(heard), 100).when(), t.at(100));
}

async fn a_call_hears_of_a_cancellation(t: &Run) {
    let block = timeout(None, error_heard());
    let (deadline, task) = (block.deadline(), t.spawn(block));
    t.until(50).await;
    let ((), line) = (deadline.cancel(), line!());
    let heard = task.await.unwrap();
    assert_eq!(heard.kind(), ElapsedKind::Cancelled);
    assert_eq!(heard.location().line(), line);
    t.assert_now(50);
}

async fn a_call_hears_of_an_idle_window(t: &Run) {
    let heard = idle(t.ms(50)).scope(|_| error_heard()).await.unwrap();
    assert_eq!(heard.kind(), ElapsedKind::Idle);
    t.assert_now(50);
}

async fn a_call_in_a_child_hears_of_the_parents_expiry(t: &Run) {
    let parent = timeout_at(t.at(50), forever());
    let child = t.spawn(parent.deadline().budget().run(error_heard()));
    let elapsed = t.assert_expired(parent.await, 50);
    assert_same(&child.await.unwrap(), &elapsed);
    t.assert_now(50);
}

async fn a_call_in_a_child_hears_that_the_parent_has_completed(t: &Run) {
    let parent = timeout(None, t.until(50));
    let child = parent.deadline().budget().run(error_heard());
    let (heard, _) = join(child, parent).await;
    assert_eq!(heard.unwrap().kind(), ElapsedKind::Cancelled);
    t.assert_now(50);
}

async fn a_call_hears_of_an_outer_block_through_an_inner_one(t: &Run) {
    let outcome = timeout_at(t.at(50), timeout_at(t.at(5_000), error_heard())).await;
    assert_eq!(outcome.unwrap().unwrap().when(), t.at(50));
    t.assert_now(50);
}

async fn a_call_hears_of_an_inner_block_and_the_outer_goes_on(t: &Run) {
    let log = Log::default();
    let block = timeout_at(t.at(5_000), async {
        let inner = timeout_at(t.at(50), transaction(t, 50, &log));
        assert_held(t, inner.await, 50, 100);
        assert!(!budget().has_ended());
        interruptible(t.work(20)).await.unwrap();
    });
    assert_eq!(block.await, Ok(()));
    assert_eq!(log.steps(), ["rolled back"]);
}

/// Such a set polls only the children whose own wakers were woken.
async fn every_call_hears_through_nested_sets(t: &Run) {
    let log = Log::default();
    let set = || FuturesUnordered::from_iter((0..20).map(|_| transaction(t, 50, &log))).count();
    let sets = FuturesUnordered::from_iter((0..10).map(|_| set()));
    assert_held(t, timeout_at(t.at(50), sets.count()).await, 50, 100);
    assert_eq!(log.steps(), ["rolled back"; 200]);
}

async fn a_call_hears_though_a_shield_holds_the_block(t: &Run) {
    let call = async {
        let ending = hear().await;
        t.assert_now(50);
        ending.stop().await
    };
    let block = timeout_at(t.at(50), join(call, shield(t.until(500))));
    assert_held(t, block.await, 50, 500);
}

async fn work_that_is_ready_wins_in_a_block_that_is_ending(t: &Run) {
    let (send, receive) = oneshot::channel();
    let first = error_heard().map(|_| send.send(7).unwrap());
    let block = timeout_at(t.at(50), join(first, interruptible(receive)));
    assert_eq!(block.await.unwrap().1.unwrap(), Ok(7));
}

async fn pending_work_is_dropped_before_the_call_returns(t: &Run) {
    let guard = Arc::new(());
    let work = forever().map({
        let guard = guard.clone();
        |()| drop(guard)
    });
    let block = timeout_at(t.at(50), async {
        let mut call = interruptible(work);
        assert!((&mut call).await.is_err());
        Arc::strong_count(&guard)
    });
    assert_eq!(block.await, Ok(1));
}

async fn a_call_waits_for_a_shield_inside_its_work(t: &Run) {
    let log = Log::default();
    let block = timeout_at(t.at(50), async {
        let work = shield(log.after(t, 250, "committed")).then(|()| forever());
        let ending = interruptible(work).await.unwrap_err();
        log.note("heard");
        ending.stop().await
    });
    assert_held(t, block.await, 50, 250);
    assert_eq!(log.steps(), ["committed", "heard"]);
}

/// Each clean-up is longer than the time after which a block gives up on calls.
async fn nested_calls_clean_up_innermost_first(t: &Run) {
    let log = &Log::default();
    let mut work = forever().boxed();
    for name in ["inner", "middle", "outer"] {
        let call = interruptible(FuturesUnordered::from_iter([work]).count());
        let clean_up = async move {
            let ending = call.await.unwrap_err();
            ending.clean_up(t.ms(900), log.after(t, 120, name)).await;
            log.note("went on");
        };
        work = clean_up.boxed();
    }
    assert_held(t, timeout_at(t.at(50), work).await, 50, 410);
    assert_eq!(log.steps(), ["inner", "middle", "outer"]);
}

async fn a_block_gives_up_on_a_call_that_nothing_polls(t: &Run) {
    let block = timeout_at(t.at(50), async {
        let mut call = interruptible(forever());
        assert!(poll!(&mut call).is_pending());
        t.until(2_000).await;
    });
    assert_gave_up(t, block.await, 50, 50);
}

async fn a_call_still_hears_once_the_call_inside_it_is_given_up_on(t: &Run) {
    let log = Log::default();
    let work = async {
        let mut unpolled = interruptible(forever());
        assert!(poll!(&mut unpolled).is_pending());
        forever().await
    };
    let block = timeout_at(t.at(50), async {
        let ending = interruptible(work).await.unwrap_err();
        log.note("heard");
        ending.stop().await
    });
    assert_gave_up(t, block.await, 50, 50);
    assert_eq!(log.steps(), ["heard"]);
}

async fn a_call_still_hears_once_the_shield_inside_it_is_given_up_on(t: &Run) {
    let log = Log::default();
    let work = async {
        let mut unpolled = shield(timeout_at(t.at(200), forever()));
        assert!(poll!(&mut unpolled).is_pending());
        forever().await
    };
    let block = timeout_at(t.at(50), async {
        let ending = interruptible(work).await.unwrap_err();
        log.note("heard");
        ending.stop().await
    });
    assert_gave_up(t, block.await, 50, 200);
    assert_eq!(log.steps(), ["heard"]);
}

async fn a_call_hears_of_no_block_that_is_hidden(t: &Run) {
    let shielded = shield(interruptible(t.until(100)));
    assert!(timeout_at(t.at(50), shielded).await.unwrap().is_ok());
    let detached = detach(interruptible(forever()));
    t.assert_expired(timeout_at(t.at(150), detached).await, 150);
}

async fn a_call_that_is_not_waiting_does_not_delay_the_end(t: &Run) {
    let block = timeout_at(t.at(150), async {
        let _unpolled = interruptible(forever());
        let mut dropped = interruptible(forever());
        assert!(poll!(&mut dropped).is_pending());
        drop(dropped);
        let mut finished = interruptible(t.until(20));
        assert!((&mut finished).await.is_ok());
        forever().await
    });
    t.assert_expired(block.await, 150);
}

async fn with_no_block_a_call_only_runs_its_work(t: &Run) {
    let work = t.work(50).map(|()| (current_deadline(), budget()));
    let (deadline, budget) = interruptible(work).await.unwrap();
    assert_eq!((deadline, budget.check()), (None, Ok(())));
    t.assert_now(50);
}

async fn a_call_hides_no_block_from_its_work(t: &Run) {
    let call = interruptible(async { (current_deadline(), budget().when()) });
    let seen = timeout_at(t.at(5_000), call).await.unwrap().unwrap();
    assert_eq!(seen, (Some(t.at(5_000)), Some(t.at(5_000))));
}
