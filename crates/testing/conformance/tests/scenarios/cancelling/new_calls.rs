//! Calls of `interruptible` that begin when a block is already due or ending.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use conformance::{Run, on_every_executor};
use futures::FutureExt;
use futures::future::{join, join_all, join3};
use tickwheel::{Ending, interruptible, scope_at, shield, timeout, timeout_at};

use super::{assert_held, assert_same, forever, hear};

on_every_executor![
    a_new_call_fails_at_once_and_does_not_poll_its_work,
    a_call_begins_in_a_block_that_is_due_but_not_yet_ending,
    a_call_after_a_shield_that_held_the_block_begins_its_ending,
    a_call_beside_a_shield_that_holds_the_block_begins_its_ending,
    a_call_after_a_shield_that_held_off_a_cancellation_begins_its_ending,
    a_call_begins_in_a_block_that_was_held_and_then_given_more_time,
    a_loop_that_ignores_the_ending_still_expires,
    new_calls_fail_once_for_each_call_and_shield_and_128_times_more,
];

/// Makes a call that must fail in its first poll.
fn refused_call() -> Ending {
    let call = interruptible(async { unreachable!("the work was polled") });
    let outcome: Result<(), _> = call.now_or_never().expect("it waited");
    outcome.unwrap_err()
}

async fn a_new_call_fails_at_once_and_does_not_poll_its_work(t: &Run) {
    let block = timeout_at(t.at(50), async {
        let first = hear().await;
        assert_same(refused_call().elapsed(), first.elapsed());
        let nested = timeout(None, async { refused_call() });
        assert_same(nested.await.unwrap().elapsed(), first.elapsed());
    });
    assert_eq!(block.await, Ok(()));
}

async fn a_call_begins_in_a_block_that_is_due_but_not_yet_ending(t: &Run) {
    let block = timeout_at(t.at(0), interruptible(async { 7 }));
    assert_eq!(block.await.unwrap().unwrap(), 7);
}

async fn a_call_after_a_shield_that_held_the_block_begins_its_ending(t: &Run) {
    let block = scope_at(t.at(50), async |deadline| {
        shield(t.until(200)).await;
        assert!(!deadline.expired());
        let ending = refused_call();
        assert!(deadline.expired() && deadline.budget().has_ended());
        ending.clean_up(t.ms(900), t.until(250)).await
    });
    assert_held(t, block.await, 50, 250);
}

async fn a_call_beside_a_shield_that_holds_the_block_begins_its_ending(t: &Run) {
    let latecomer = t.until(200).then(|()| refused_call().stop());
    let block = timeout_at(t.at(50), join(shield(t.until(350)), latecomer));
    assert_held(t, block.await, 50, 350);
}

async fn a_call_after_a_shield_that_held_off_a_cancellation_begins_its_ending(t: &Run) {
    let block = scope_at(None, async |deadline| {
        deadline.cancel();
        shield(t.until(50)).await;
        refused_call().stop().await
    });
    assert!(block.await.is_err());
    t.assert_now(50);
}

async fn a_call_begins_in_a_block_that_was_held_and_then_given_more_time(t: &Run) {
    let block = scope_at(t.at(0), async |deadline| {
        shield(t.until(50)).await;
        deadline.reschedule(t.at(5_000)).unwrap();
        interruptible(t.work(20)).await.is_ok()
    });
    assert_eq!(block.await, Ok(true));
}

async fn a_loop_that_ignores_the_ending_still_expires(t: &Run) {
    let block = timeout_at(t.at(20), async {
        for _ in 0..10_000 {
            _ = interruptible(forever()).await;
        }
    });
    t.assert_expired(block.await, 20);
}

/// The call that stays pending isn't waited for, so the block ends with the shields.
async fn new_calls_fail_once_for_each_call_and_shield_and_128_times_more(t: &Run) {
    let failures = AtomicUsize::new(0);
    let stubborn = async {
        let _ignored = hear().await;
        while let Some(Err(_)) = interruptible(forever()).now_or_never() {
            assert!(failures.fetch_add(1, SeqCst) < 10_000);
        }
        _ = interruptible(forever()).await;
        unreachable!("a call returned after one had stayed pending")
    };
    let calls = join_all((0..4).map(|_| hear().then(Ending::stop)));
    let shields = join_all((0..3).map(|_| shield(t.until(200))));
    let outcome: Result<((), _, _), _> =
        timeout_at(t.at(50), join3(stubborn, calls, shields)).await;
    assert_held(t, outcome, 50, 200);
    assert_eq!(failures.load(SeqCst), 1 + 4 + 3 + 128);
}
