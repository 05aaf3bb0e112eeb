//! So many futures in one block that a set takes a long time to poll them all.

use std::future::pending;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use conformance::{Executor, Run, in_own_process, on_every_executor, on_executors, yield_once};
use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, StreamExt};
use tickwheel::{interruptible, scope, shield, sleep, timeout_at};

use crate::{HOUR, ms};

on_every_executor![a_shield_behind_thousands_of_timeouts_finishes_its_rollback];

on_executors![Executor::REAL;
    a_shield_behind_slow_siblings_finishes_its_rollback,
    a_body_that_is_always_busy_does_not_keep_an_unpolled_shield_for_ever,
];

async fn a_shield_behind_thousands_of_timeouts_finishes_its_rollback(t: &Run) {
    let (has_begun, has_rolled_back) = (AtomicBool::new(false), AtomicBool::new(false));
    let hang = || timeout_at(t.at(100), pending::<()>()).map(drop);
    let commit = shield(async {
        has_begun.store(true, SeqCst);
        hang().await;
        t.work(10).await;
        has_rolled_back.store(true, SeqCst);
    });
    let others = (0..5_000).map(|_| hang().boxed());
    let set: FuturesUnordered<_> = others.chain([commit.boxed()]).collect();
    // The limit is set once the set has reached the shield, which a slow machine may take long to do.
    let block = scope(None, async |deadline| {
        let mut all = set.count();
        while !has_begun.load(SeqCst) {
            _ = futures::poll!(&mut all);
            yield_once().await;
        }
        deadline.reschedule(t.at(50)).unwrap();
        all.await;
        pending::<()>().await
    });
    assert!(block.await.is_err());
    assert!(has_rolled_back.load(SeqCst));
}

/// The set returns to the block after every two siblings, and takes 400 ms to get through them all.
async fn a_shield_behind_slow_siblings_finishes_its_rollback(t: &Run) {
    let has_rolled_back = AtomicBool::new(false);
    let sibling = async || {
        t.until(150).await;
        std::thread::sleep(ms(25));
        yield_once().await;
    };
    let commit = shield(async {
        _ = timeout_at(t.at(151), pending::<()>()).await;
        has_rolled_back.store(true, SeqCst);
    });
    let siblings = (0..16).map(|_| sibling().boxed());
    let set: FuturesUnordered<_> = [commit.boxed()].into_iter().chain(siblings).collect();
    _ = timeout_at(t.at(50), set.count()).await;
    assert!(has_rolled_back.load(SeqCst));
}

async fn a_body_that_is_always_busy_does_not_keep_an_unpolled_shield_for_ever(t: &Run) {
    let block = timeout_at(t.at(20), async {
        let mut unpolled = shield(timeout_at(t.at(50), pending::<()>()));
        assert!(futures::poll!(&mut unpolled).is_pending());
        for _ in 0..500 {
            t.burn(10);
            yield_once().await;
        }
    });
    assert!(block.await.is_err());
}

/// It needs the real clock: polling them all takes far longer than a block waits for a poll of any.
#[test]
fn each_of_300_000_calls_finishes_its_clean_up_with_no_adapter() {
    const CALLS: usize = 300_000;
    in_own_process(|| {
        let (begun, finished) = (&AtomicUsize::new(0), &AtomicUsize::new(0));
        let block = scope(None, async |deadline| {
            let call = async |_| {
                if begun.fetch_add(1, SeqCst) + 1 == CALLS {
                    deadline.reschedule_in(ms(1)).unwrap();
                }
                let ending = interruptible(pending::<()>()).await.unwrap_err();
                let work = sleep(ms(5)).map(|()| finished.fetch_add(1, SeqCst));
                ending.clean_up(HOUR, work).await;
            };
            stream::iter(0..CALLS).for_each_concurrent(None, call).await
        });
        assert!(futures::executor::block_on(block).is_err());
        assert_eq!(finished.load(SeqCst), CALLS);
    });
}
