//! Exactly how long a block waits for shields and calls that may never be polled again.

use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::task::Poll;

use conformance::Task;
use futures::future::{join, select};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, poll};
use tickwheel::{ManualClock, interruptible, shield, sleep, timeout};

use crate::{millis_taken, ms};

fn hang_for(limit: u64) -> impl Future + Unpin {
    timeout(ms(limit), pending::<()>())
}

/// How long a block of one second lasts, if its shield is polled for `polled_for` and then left.
fn held_for(polled_for: u64, work: impl Future) -> Option<u128> {
    let body = async {
        let mut shield = pin!(shield(work));
        select(&mut shield, sleep(ms(polled_for))).await;
        pending::<()>().await
    };
    millis_taken(async { timeout(ms(1_000), body).await })
}

#[test]
fn the_latest_of_the_blocks_directly_inside_a_shield_is_its_limit() {
    let both = async { join(hang_for(3_000), hang_for(2_000)).await };
    assert_eq!(held_for(0, both), Some(3_100));
}

#[test]
fn a_block_deeper_inside_a_shield_is_not_its_limit() {
    let nested = |outer, inner| async move { timeout(ms(outer), hang_for(inner)).await };
    assert_eq!(held_for(0, nested(3_000, 2_000)), Some(3_100));
    assert_eq!(held_for(0, nested(2_000, 3_000)), Some(2_100));
}

#[test]
fn a_call_between_a_shield_and_its_limit_changes_nothing() {
    let call = async { interruptible(hang_for(2_000)).await };
    assert_eq!(held_for(0, call), Some(2_100));
}

#[test]
fn only_the_blocks_of_a_shields_last_poll_are_its_limits() {
    let leaves_a_block_for = |next: Option<u64>| async move {
        let mut left = hang_for(5_000);
        select(&mut left, sleep(ms(10))).await;
        sleep(ms(10)).await;
        match next {
            Some(limit) => _ = hang_for(limit).await,
            None => pending().await,
        }
    };
    assert_eq!(held_for(50, leaves_a_block_for(Some(2_000))), Some(2_120));
    assert_eq!(held_for(50, leaves_a_block_for(None)), None);
}

/// Nothing else wakes the shield: its overdue block was last polled with another waker.
#[test]
fn a_block_wakes_a_shield_whose_limits_are_overdue() {
    let taken = millis_taken(async {
        let (mut limit, other) = (hang_for(2_000), Task::default());
        let work = poll_fn(|_| other.poll(&mut limit)).then(|_| sleep(ms(500)));
        let set = FuturesUnordered::from_iter([shield(work)]);
        assert_eq!(timeout(ms(1_000), set.count()).await, Ok(1));
    });
    assert_eq!(taken, Some(2_500));
}

/// How many calls hear, and when their block ends. It is due at 1,000, and each is next polled after its gap.
fn calls_polled_after(gaps: &[u64]) -> (usize, Option<u128>) {
    let heard = Cell::new(0);
    let body = async {
        let mut calls = Vec::from_iter(gaps.iter().map(|_| interruptible(pending::<()>())));
        for call in &mut calls {
            assert!(poll!(call).is_pending());
        }
        sleep(ms(1_000)).await;
        for (call, gap) in calls.into_iter().zip(gaps) {
            sleep(ms(*gap)).await;
            heard.set(heard.get() + usize::from(call.await.is_err()));
        }
        pending::<()>().await
    };
    let taken = millis_taken(async { timeout(ms(1_000), body).await });
    (heard.get(), taken)
}

#[test]
fn a_block_waits_for_its_calls_until_none_has_been_polled_for_100_ms() {
    assert_eq!(calls_polled_after(&[99, 99, 99]), (3, Some(1_297)));
    assert_eq!(calls_polled_after(&[99, 101, 1]), (1, Some(1_199)));
    assert_eq!(calls_polled_after(&[101]), (0, Some(1_100)));
}

#[test]
fn the_wait_for_calls_counts_from_the_first_poll_after_they_were_woken() {
    let (clock, task, of_call) = (ManualClock::new(), Task::default(), Task::default());
    let (mut call, mut is_first_poll) = (interruptible(pending::<()>()), true);
    let body = poll_fn(|_| {
        if std::mem::take(&mut is_first_poll) {
            of_call.wait_on(&mut call);
        }
        Poll::<()>::Pending
    });
    let mut block = clock.timer().timeout(ms(10), body);
    task.wait_on(&mut block);
    clock.advance(ms(10));
    task.wait_on(&mut block);
    assert_eq!(of_call.wakes(), 1);

    clock.advance(ms(5_000));
    task.wait_on(&mut block);
    clock.advance(ms(99));
    task.wait_on(&mut block);
    let wakes = task.wakes();
    clock.advance(ms(1));
    assert!(task.wakes() > wakes && task.poll(&mut block).is_ready());
}

#[test]
fn a_call_that_is_dropped_on_another_thread_is_waited_for_no_longer() {
    let (clock, task, kept) = (ManualClock::new(), Task::default(), Cell::new(None));
    let mut block = pin!(clock.timer().timeout(ms(10), async {
        let mut call = interruptible(pending::<()>());
        assert!(poll!(&mut call).is_pending());
        kept.set(Some(call));
        pending::<()>().await
    }));
    task.wait_on(&mut block);
    clock.advance(ms(10));
    (0..3).for_each(|_| task.wait_on(&mut block));
    let (wakes, call) = (task.wakes(), kept.take());
    std::thread::spawn(|| drop(call)).join().unwrap();
    assert!(task.wakes() > wakes && task.poll(&mut block).is_ready());
}
