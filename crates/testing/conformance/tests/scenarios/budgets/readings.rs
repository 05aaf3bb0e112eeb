//! What a child reads of its budget, and on which clock.

use std::thread;

use conformance::{Run, on_every_executor};
use tickwheel::{ManualClock, budget, current_deadline, now, timeout_at};

use super::{Place, block_until, parent_until};

with_both_kinds_of_child![a_child_sees_its_parents_deadline_as_it_stands,];

on_every_executor![
    a_thread_that_computes_sees_the_end,
    a_thread_that_its_parent_blocks_on_sees_no_time_remain,
    a_child_on_a_thread_is_in_virtual_time_if_its_budget_is,
    a_budget_is_read_on_the_clock_where_it_was_taken,
];

async fn a_thread_that_computes_sees_the_end(t: &Run) {
    let ((parent, budget), step) = (parent_until(t, 150), t.ms(1));
    let timer = t.timer().clone();
    let worker = thread::spawn(move || {
        while !budget.has_ended() {
            thread::sleep(step);
        }
        timer.now()
    });
    t.assert_expired(parent.await, 150);
    t.assert_instant(worker.join().unwrap(), 150);
}

async fn a_thread_that_its_parent_blocks_on_sees_no_time_remain(t: &Run) {
    let parent = timeout_at(t.at(200), async {
        let budget = budget();
        let read = || t.on_another_thread(|| budget.remaining().unwrap());
        let (before, after) = (t.at(200) - now(), read());
        assert!(t.at(200) - now() <= after && after <= before && !after.is_zero());
        t.burn(300);
        read()
    });
    assert_eq!(parent.await, Ok(t.ms(0)));
}

async fn a_child_sees_its_parents_deadline_as_it_stands(t: &Run, place: Place) {
    let (parent, root) = parent_until(t, 5_000);
    let (moved, has_moved) = futures::channel::oneshot::channel();
    let own_deadline = t.at(7_000);
    let child = root.run(async move {
        let (before, taken) = (current_deadline(), budget());
        has_moved.await.unwrap();
        let inner = timeout_at(own_deadline, async {
            (current_deadline(), budget().when())
        });
        let inner = inner.await.unwrap();
        [before, current_deadline(), taken.when(), inner.0, inner.1]
    });
    let child = place.start(t, child).await;
    parent.deadline().reschedule(t.at(9_000)).unwrap();
    moved.send(()).unwrap();
    let expected = [5_000, 9_000, 9_000, 7_000, 7_000].map(|ms| Some(t.at(ms)));
    assert_eq!(child.join().await, Ok(expected));
}

async fn a_child_on_a_thread_is_in_virtual_time_if_its_budget_is(t: &Run) {
    let (_parent, budget) = parent_until(t, 9_000_000);
    t.until(if t.is_virtual() { 3_600_000 } else { 0 }).await;
    let before = now();
    let seen = block_until(budget.run(async { now() })).unwrap();
    assert!(before <= seen && seen <= now());
}

async fn a_budget_is_read_on_the_clock_where_it_was_taken(t: &Run) {
    let clock = ManualClock::new();
    clock.advance(t.ms(3_600_000));
    let parent = timeout_at(t.at(9_000), async { clock.timer().enter(budget) });
    let mut parent = std::pin::pin!(parent);
    let deadline = parent.deadline();
    let budget = (&mut parent).await.unwrap();
    let most = deadline.remaining().unwrap();
    let left = budget.when().unwrap() - clock.timer().now();
    assert!(deadline.remaining().unwrap() <= left && left <= most);
}
