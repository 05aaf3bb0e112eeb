//! The calls and shields in a block cost the same each, however many there are.

use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::time::Duration;

use conformance::ByHand;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tickwheel::{checkpoint, interruptible, shield, sleep, timeout};

use crate::allocator::allocations_in;
use crate::{HOUR, ms};

/// The polls, clock reads and allocations of a block that is due after 10 ms and has `count` children.
fn costs<F: Future>(count: u32, child: impl Fn(Duration) -> F) -> [usize; 3] {
    let (by_hand, task, polls) = (ByHand::new(), conformance::Task::default(), &Cell::new(0));
    let counted = |n| {
        // Their times are spread over 100 ms, out of step with the order in which they begin.
        let mut child = Box::pin(child(ms(20 + u64::from(n) * 37 % 100)));
        poll_fn(move |cx| {
            polls.set(polls.get() + 1);
            child.poll_unpin(cx)
        })
    };
    let block = by_hand.timer.with_current(async {
        let children: FuturesUnordered<_> = (0..count).map(counted).collect();
        timeout(ms(10), children.count().then(|_| pending::<()>())).await
    });
    let (mut block, mut reads) = (pin!(block), 0);
    let mut run = || {
        for _ in 0..1_000 {
            let mut wakes = None;
            while wakes.replace(task.wakes()) != Some(task.wakes()) {
                polls.set(polls.get() + 1);
                if task.poll(&mut block).is_ready() {
                    return;
                }
            }
            by_hand.pass(ms(1));
        }
        panic!("the block didn't end");
    };
    let allocations = allocations_in(|| reads = by_hand.clock.reads_in(&mut run));
    [polls.get(), reads, allocations]
}

#[track_caller]
fn assert_linear<F: Future>(child: impl Fn(Duration) -> F) {
    let (few, many) = (costs(500, &child), costs(5_000, &child));
    let is_linear = few.iter().zip(many).all(|(few, many)| many <= 11 * few);
    assert!(is_linear && many[0] <= 12 * 5_000, "{few:?}, then {many:?}");
}

#[test]
fn calls_that_clean_up() {
    assert_linear(async |time| {
        let ending = interruptible(pending::<()>()).await.unwrap_err();
        ending.clean_up(HOUR, sleep(time)).await
    });
}

#[test]
fn clean_ups_that_overrun() {
    assert_linear(async |time| {
        let ending = interruptible(pending::<()>()).await.unwrap_err();
        ending.clean_up(time, pending::<()>()).await
    });
}

#[test]
fn calls_that_wait_for_a_shield_inside_them() {
    assert_linear(async |time| {
        let work = shield(sleep(time)).then(|()| pending::<()>());
        interruptible(work).await.unwrap_err().stop().await
    });
}

#[test]
fn shields_that_end_one_by_one_at_their_limits() {
    assert_linear(|time| shield(timeout(time, pending::<()>())));
}

#[test]
fn loops_of_a_checkpoint_and_a_shield() {
    assert_linear(async |time| {
        loop {
            checkpoint().await;
            shield(sleep(time)).await;
        }
    });
}
