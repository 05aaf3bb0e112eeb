//! What children leave in a parent that outlives them.

use std::future::{pending, poll_fn};
use std::task::Poll;
use std::time::Duration;

use conformance::{Task, in_own_process};
use tickwheel::{Budget, ManualClock, budget, interruptible, shield};

use crate::heap;

/// It completes in its second poll. A budget of its own, if it takes one, listens to the parent too.
fn waiting_child(parent: &Budget, takes_budget: bool, task: &Task) -> impl Future + Unpin + use<> {
    let mut taken = None;
    let body = poll_fn(move |_| match taken.replace(takes_budget.then(budget)) {
        None => Poll::Pending,
        Some(_) => Poll::Ready(()),
    });
    let mut child = parent.run(body);
    task.wait_on(&mut child);
    child
}

#[test]
fn a_parent_whose_million_children_come_and_go_stays_flat() {
    in_own_process(|| {
        let (timer, task) = (ManualClock::new().timer(), Task::default());
        let parent = timer.timeout(None, pending::<()>());
        let budget = parent.deadline().budget();
        let mut alive = Vec::from_iter((0..100).map(|_| waiting_child(&budget, true, &task)));
        let most = heap() + 16_000;

        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1_000_000 {
            let mut leaves = alive.swap_remove(random.usize(..alive.len()));
            if random.u8(..16) == 0 {
                assert!(task.poll(&mut leaves).is_ready());
            }
            alive.push(waiting_child(&budget, random.u8(..16) == 0, &task));
        }
        assert!(heap() <= most, "{} bytes over", heap() - most);

        // The room that a burst took is given back once the last child has gone.
        let burst = Vec::from_iter((0..10_000).map(|_| waiting_child(&budget, true, &task)));
        drop((burst, alive));
        assert!(heap() <= most, "{} bytes over", heap() - most);
        assert_eq!(task.wakers_held(), 0);
    });
}

/// Asserts that the heap is no larger after 2,000 rounds than after the first hundred.
#[track_caller]
fn assert_flat(mut round: impl FnMut()) {
    (0..100).for_each(|_| round());
    let most = heap() + 4_000;
    (0..2_000).for_each(|_| round());
    assert!(heap() <= most, "{} bytes over", heap() - most);
}

#[test]
fn a_bodiless_child_with_no_handle_or_listener_leaves_nothing_behind() {
    in_own_process(|| {
        let (timer, task) = (ManualClock::new().timer(), Task::default());
        let parent = timer.enter(|| Budget::default().child(None)).budget();
        for limit in [None, Some(Duration::from_secs(60))] {
            assert_flat(|| drop(parent.child(limit)));
            assert_flat(|| drop(parent.child(limit).budget().child(limit).budget()));
            assert_flat(|| parent.child(limit).cancel_in(Duration::from_secs(9)));
            assert_flat(|| drop(waiting_child(&parent.child(limit).budget(), true, &task)));
        }
        assert_eq!((timer.stats().waiting, task.wakers_held()), (0, 0));
    });
}

#[test]
fn a_block_whose_calls_and_shields_come_and_go_stays_flat() {
    in_own_process(|| {
        let (timer, task) = (ManualClock::new().timer(), Task::default());
        let body = async {
            loop {
                let work = shield(timer.timeout(None, conformance::yield_once()));
                interruptible(work).await.unwrap().unwrap();
            }
        };
        let mut block = Box::pin(timer.timeout(None, interruptible(body)));
        assert_flat(|| task.wait_on(&mut block));
    });
}

#[test]
fn a_block_that_has_cleaned_up_leaves_nothing_behind() {
    in_own_process(|| {
        let (clock, limit) = (ManualClock::new(), Duration::from_millis(1));
        let cleans_up = async || {
            let ending = interruptible(pending::<()>()).await.unwrap_err();
            ending
                .clean_up(limit, async { (budget(), pending::<()>().await) })
                .await
        };
        assert_flat(|| {
            assert!(
                clock
                    .block_on(clock.timer().timeout(limit, cleans_up()))
                    .is_err()
            )
        });
    });
}
