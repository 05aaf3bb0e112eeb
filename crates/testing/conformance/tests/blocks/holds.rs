//! Shields and calls in awkward company: sets that stop polling, futures polled by `&mut`, and locks.

use std::cell::Cell;
use std::future::{pending, poll_fn, ready};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use futures::future::{join, select};
use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, StreamExt, poll};
use tickwheel::{ManualClock, RescheduleError};
use tickwheel::{budget, checkpoint, detach, interruptible, now, shield, sleep, timeout};

use crate::{HOUR, millis_taken, ms};

async fn clean_up_for(limit: u64, time: u64) {
    let ending = interruptible(pending::<()>()).await.unwrap_err();
    ending.clean_up(ms(limit), sleep(ms(time))).await;
}

#[test]
fn a_block_that_outlives_the_ending_of_one_around_it_still_has_its_own_deadline() {
    let taken = millis_taken(async {
        let job = timeout(ms(3_000), clean_up_for(1_000, 9_000).then(|()| sleep(HOUR)));
        let mut jobs = FuturesUnordered::from_iter([job]);
        assert!(timeout(ms(1_000), jobs.next()).await.is_err());
        assert!(jobs.next().await.unwrap().is_err());
    });
    assert_eq!(taken, Some(3_000));
}

#[test]
fn a_block_that_is_moved_into_a_shield_during_an_ending_is_that_shield_s_limit() {
    let block = async {
        let mut job = pin!(timeout(
            ms(3_000),
            clean_up_for(1_000, 9_000).then(|()| sleep(HOUR))
        ));
        select(&mut job, budget().ended()).await;
        assert!(shield(job).await.is_err());
    };
    let taken = millis_taken(async { timeout(ms(1_000), block).await.unwrap() });
    assert_eq!(taken, Some(3_000));
}

#[test]
fn a_block_that_completes_in_one_that_is_ending_has_finished() {
    let body = async {
        let inner = timeout(ms(9_000), interruptible(pending::<()>()));
        let deadline = inner.deadline();
        assert!(inner.await.unwrap().is_err());
        assert_eq!(deadline.reschedule(None), Err(RescheduleError::Finished));
    };
    let taken = millis_taken(async { timeout(ms(1_000), body).await.unwrap() });
    assert_eq!(taken, Some(1_000));
}

/// Its call hears of the outer block, and has cleaned up by 1,050. The lock goes with its body.
#[test]
fn an_inner_block_in_an_ending_one_still_frees_the_lock_that_a_shield_waits_for() {
    let lock = futures::lock::Mutex::new(());
    let taken = millis_taken(async {
        let inner = timeout(ms(2_000), async {
            let _guard = lock.lock().await;
            clean_up_for(100, 50).await
        });
        timeout(ms(1_000), join(inner, shield(lock.lock()))).await
    });
    assert_eq!(taken, Some(2_000));
}

/// While it stores the first item, the timeout of the second is overdue and nothing polls it.
async fn store_two_slowly() {
    let fetch = |number: u64| timeout(ms(500), sleep(ms(100 * number)));
    let fetched = stream::iter([1, 2]).map(fetch).buffered(2);
    fetched.for_each(|_| sleep(ms(2_000))).await;
}

#[test]
fn a_shield_that_goes_on_without_an_overdue_timeout_inside_it_still_holds() {
    let taken = millis_taken(async {
        let set = FuturesUnordered::from_iter([shield(store_two_slowly())]);
        let block = timeout(ms(1_000), set.count());
        let (start, ended) = (now(), block.deadline().budget().ended());
        let (outcome, ended_after) = join(block, ended.map(|_| now() - start)).await;
        assert_eq!((outcome, ended_after), (Ok(1), ms(4_100)));
    });
    assert_eq!(taken, Some(4_100));
}

#[test]
fn a_shield_that_starts_at_the_deadline_survives_a_slow_consumer() {
    let is_stored = Cell::new(false);
    let store = async {
        sleep(ms(1_000)).await;
        let commit = async { sleep(ms(5)).await };
        is_stored.set(shield(timeout(ms(5_000), commit)).await.is_ok());
    };
    let other = async { sleep(ms(1_000)).await };
    let set = FuturesUnordered::from_iter([store.boxed_local(), other.boxed_local()]);
    millis_taken(async { timeout(ms(1_000), set.for_each(|()| sleep(ms(10)))).await });
    assert!(is_stored.get());
}

#[test]
fn a_timeout_bounds_each_shield_that_it_is_put_in() {
    let body = async {
        let mut commit = pin!(timeout(ms(2_000), pending::<()>()));
        assert!(poll!(shield(&mut commit)).is_pending());
        let mut second = shield(&mut commit);
        assert!(poll!(&mut second).is_pending());
        pending::<()>().await
    };
    assert_eq!(
        millis_taken(async { timeout(ms(1_000), body).await }),
        Some(2_100)
    );
}

#[test]
fn a_call_that_has_been_under_other_blocks_hears_from_its_present_one() {
    let taken = millis_taken(async {
        let mut call = pin!(interruptible(pending::<()>()));
        for _ in 0..100 {
            timeout(HOUR, select(&mut call, ready(()))).await.unwrap();
        }
        assert!(timeout(ms(100), call).await.unwrap().is_err());
    });
    assert_eq!(taken, Some(100));
}

#[test]
fn the_outer_block_reports_through_any_depth_of_sets() {
    let taken = millis_taken(async {
        let inner = timeout(ms(100), pending::<()>());
        let mut body = inner
            .map(|outcome| assert!(outcome.is_ok(), "the inner block reported"))
            .boxed();
        for _ in 0..40 {
            let set = FuturesUnordered::from_iter([body, pending().boxed()]);
            body = set.collect().boxed();
        }
        timeout(ms(100), body).await.unwrap_err()
    });
    assert_eq!(taken, Some(100));
}

#[test]
fn a_waker_that_a_touch_wakes_may_use_blocks() {
    struct UsesBlocks(AtomicUsize);
    impl Wake for UsesBlocks {
        fn wake(self: Arc<Self>) {
            drop(detach(async {}));
            self.0.fetch_add(1, SeqCst);
        }
    }
    let (clock, may_touch) = (ManualClock::new(), &Cell::new(false));
    let mut block = pin!(clock.timer().idle(ms(100)).scope(|activity| {
        join(shield(pending::<()>()), async move {
            let gate = |_: &mut Context<'_>| {
                may_touch
                    .get()
                    .then_some(())
                    .map_or(Poll::Pending, Poll::Ready)
            };
            poll_fn(gate).await;
            activity.touch();
            checkpoint().await;
        })
    }));
    let task = Arc::new(UsesBlocks(0.into()));
    let waker = Waker::from(task.clone());
    let mut poll = || {
        assert!(
            block
                .as_mut()
                .poll(&mut Context::from_waker(&waker))
                .is_pending()
        )
    };
    poll();
    clock.advance(ms(100));
    poll();
    let before = task.0.load(SeqCst);
    may_touch.set(true);
    poll();
    assert!(task.0.load(SeqCst) > before);
}

#[test]
fn touches_of_a_cancelled_scope_wake_nothing_that_has_stopped() {
    const WORKERS: u64 = 300;
    let polls = &Cell::new(0);
    let taken = millis_taken(async {
        let scope = tickwheel::idle(HOUR).scope(async |activity| {
            let worker = |number| {
                let activity = activity.clone();
                let mut rounds = Box::pin(async move {
                    loop {
                        checkpoint().await;
                        shield(sleep(ms(20 + number))).await;
                        activity.touch();
                    }
                });
                poll_fn(move |cx| -> Poll<()> {
                    polls.set(polls.get() + 1);
                    rounds.poll_unpin(cx)
                })
            };
            FuturesUnordered::from_iter((0..WORKERS).map(worker))
                .count()
                .await
        });
        scope.deadline().cancel_in(ms(10));
        scope.await.unwrap_err()
    });
    assert_eq!(taken, Some(319));
    assert!(polls.get() <= 5 * WORKERS, "{polls:?}");
}

// No call waits at the outer deadline, as both tries are cleaning up by then.
#[test]
fn a_try_whose_clean_up_ends_past_the_total_is_not_made_again() {
    let tries = &Cell::new(0);
    let retry = async |rollback| loop {
        tries.set(tries.get() + 1);
        _ = timeout(ms(100), clean_up_for(1_000, rollback)).await;
    };
    let taken = millis_taken(async { timeout(ms(110), join(retry(20), retry(50))).await });
    assert_eq!((taken, tries.get()), (Some(150), 2));
}

#[test]
fn a_checkpoint_keeps_a_child_s_error_from_dropping_the_clean_up_beside_it() {
    let taken = millis_taken(async {
        let child = async {
            // It stands for a spawned task, which is outside the block.
            let outcome = detach(budget().run(pending::<()>())).await;
            checkpoint().await;
            outcome
        };
        let both = futures::future::try_join(clean_up_for(1_000, 50).map(Ok), child);
        timeout(ms(100), both).await.unwrap_err()
    });
    assert_eq!(taken, Some(150));
}
