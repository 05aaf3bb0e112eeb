//! Values with deadlines, by key.

use std::future::poll_fn;
use std::sync::{Arc, Mutex};

use conformance::{Run, on_every_executor};
use futures::stream::FusedStream;
use futures::{FutureExt, StreamExt};
use tickwheel::{DelayQueue, Key, StaleKey, timeout, timeout_at};

on_every_executor![
    values_come_out_in_deadline_order_each_at_its_time,
    a_value_can_be_moved_either_way_or_removed,
    an_empty_queue_waits_rather_than_ends,
    a_value_without_a_deadline_stays,
    an_insert_wakes_the_task_that_waits_on_an_empty_queue,
    a_move_into_the_past_wakes_the_task_that_waits,
    a_stale_key_is_an_error,
    a_cancelled_wait_loses_no_value,
    values_can_be_seen_and_changed_in_place,
    overdue_values_come_in_deadline_order_and_equal_ones_as_they_were_set,
    peek_follows_every_change_and_hastens_nothing,
    until_empty_ends_when_the_queue_is_or_becomes_empty,
];

async fn assert_next(t: &Run, queue: &mut DelayQueue<u64>, value: u64, ms: u64) -> Key {
    let expired = queue.next().await.unwrap();
    t.assert_has_come(expired.when);
    assert_eq!(expired.value, value);
    t.assert_instant(expired.when, ms);
    t.assert_now(ms);
    expired.key
}

async fn values_come_out_in_deadline_order_each_at_its_time(t: &Run) {
    let mut queue = DelayQueue::new();
    for ms in (0..200).map(|n| n * 77 % 200) {
        queue.insert_at(t.at(ms), ms);
    }
    for ms in 0..200 {
        assert_next(t, &mut queue, ms, ms).await;
    }
    assert!(queue.is_empty());
}

async fn a_value_can_be_moved_either_way_or_removed(t: &Run) {
    let mut queue = DelayQueue::new();
    let [later, removed, earlier] = [10, 20, 60_000].map(|ms| queue.insert(t.ms(ms), ms));
    queue.reschedule_in(later, t.ms(150)).unwrap();
    queue.reschedule(earlier, t.at(50)).unwrap();
    assert_eq!(queue.when(earlier), Ok(Some(t.at(50))));
    assert_eq!(queue.remove(removed), Ok(20));

    assert_eq!(assert_next(t, &mut queue, 60_000, 50).await, earlier);
    assert_eq!(assert_next(t, &mut queue, 10, 150).await, later);
}

async fn an_empty_queue_waits_rather_than_ends(t: &Run) {
    let mut queue = DelayQueue::default();
    t.assert_expired(timeout_at(t.at(30), queue.next()).await, 30);
    queue.insert(t.ms(30), 7);
    assert_next(t, &mut queue, 7, 60).await;
    t.assert_expired(timeout_at(t.at(90), queue.next()).await, 90);
    assert!(!queue.is_terminated());
}

async fn a_value_without_a_deadline_stays(t: &Run) {
    let mut queue = DelayQueue::new();
    let (kept, disarmed) = (queue.insert(None, 1), queue.insert(t.ms(10), 2));
    queue.reschedule(disarmed, None).unwrap();
    t.assert_expired(timeout_at(t.at(50), queue.next()).await, 50);
    assert_eq!((queue.len(), queue.when(kept)), (2, Ok(None)));
    queue.reschedule(kept, t.at(80)).unwrap();
    assert_next(t, &mut queue, 1, 80).await;
}

/// The first value to expire, where one task waits and another changes the queue at 50 ms.
async fn changed_meanwhile(
    t: &Run,
    queue: DelayQueue<u64>,
    change: impl FnOnce(&mut DelayQueue<u64>),
) -> u64 {
    let shared = Arc::new(Mutex::new(queue));
    let queue = shared.clone();
    let task = t.spawn(poll_fn(move |cx| queue.lock().unwrap().poll_expired(cx)));
    t.until(50).await;
    change(&mut shared.lock().unwrap());
    task.await.value
}

async fn an_insert_wakes_the_task_that_waits_on_an_empty_queue(t: &Run) {
    let insert = |queue: &mut DelayQueue<u64>| _ = queue.insert(t.ms(50), 7);
    assert_eq!(changed_meanwhile(t, DelayQueue::new(), insert).await, 7);
    t.assert_now(100);
}

async fn a_move_into_the_past_wakes_the_task_that_waits(t: &Run) {
    let mut queue = DelayQueue::new();
    let key = queue.insert(t.ms(3_600_000), 7);
    let hasten = |queue: &mut DelayQueue<u64>| queue.reschedule(key, t.at(0)).unwrap();
    assert_eq!(changed_meanwhile(t, queue, hasten).await, 7);
    t.assert_now(50);
}

async fn a_stale_key_is_an_error(t: &Run) {
    let mut queue = DelayQueue::new();
    let [expired, removed, cleared] = [0, 60_000, 60_000].map(|ms| queue.insert(t.ms(ms), ms));
    assert_next(t, &mut queue, 0, 0).await;
    queue.remove(removed).unwrap();
    queue.clear();
    let fresh = [1, 2, 3].map(|value| queue.insert(None, value));

    for key in [expired, removed, cleared] {
        assert_eq!(queue.reschedule(key, t.at(0)), Err(StaleKey));
        assert_eq!(queue.reschedule_in(key, None), Err(StaleKey));
        assert_eq!(
            (queue.remove(key), queue.when(key)),
            (Err(StaleKey), Err(StaleKey))
        );
        assert!(!queue.contains(key) && queue.get(key).is_none() && queue.get_mut(key).is_none());
    }
    assert_eq!(fresh.map(|key| queue.remove(key)), [1, 2, 3].map(Ok));
}

async fn a_cancelled_wait_loses_no_value(t: &Run) {
    let (mut queue, mut seen) = (DelayQueue::new(), Vec::new());
    for ms in [21, 42, 50] {
        queue.insert_at(t.at(ms), ms);
    }
    while !queue.is_empty() {
        let next = timeout(t.ms(7), queue.next()).await;
        seen.extend(next.ok().flatten().map(|expired| expired.value));
    }
    assert_eq!(seen, [21, 42, 50]);
}

async fn values_can_be_seen_and_changed_in_place(t: &Run) {
    let mut queue = DelayQueue::with_capacity(100);
    let key = queue.insert(t.ms(10), 6);
    *queue.get_mut(key).unwrap() += 1;
    queue.shrink_to_fit();
    assert_eq!(queue.iter().collect::<Vec<_>>(), [(key, &7)]);
    assert_eq!(queue.get(key), Some(&7));
    assert_next(t, &mut queue, 7, 10).await;
}

async fn overdue_values_come_in_deadline_order_and_equal_ones_as_they_were_set(t: &Run) {
    let mut queue = DelayQueue::new();
    t.until(50).await;
    assert!(queue.next().now_or_never().is_none());
    for overdue in [20, 40, 10, 30] {
        queue.insert_at(t.at(50 - overdue), overdue);
    }
    for value in 0..=5 {
        queue.insert_at(t.at(100), value);
    }
    let values: Vec<_> = queue.until_empty().map(|it| it.value).collect().await;
    assert_eq!(values, [40, 30, 20, 10, 0, 1, 2, 3, 4, 5]);
    t.assert_now(100);
}

async fn peek_follows_every_change_and_hastens_nothing(t: &Run) {
    let mut queue = DelayQueue::new();
    queue.insert(None, 0);
    assert_eq!(queue.peek(), None);
    let far = queue.insert_at(t.at(3_600_000), 1);
    assert_eq!(queue.peek(), Some((far, t.at(3_600_000))));
    let [near, next] = [50, 100].map(|ms| queue.insert_at(t.at(ms), ms));
    assert_eq!(queue.peek(), Some((near, t.at(50))));
    queue.reschedule(near, t.at(150)).unwrap();
    assert_eq!(queue.peek(), Some((next, t.at(100))));
    queue.remove(next).unwrap();
    assert_eq!(queue.peek(), Some((near, t.at(150))));
    assert_next(t, &mut queue, 50, 150).await;
}

async fn until_empty_ends_when_the_queue_is_or_becomes_empty(t: &Run) {
    let mut queue = DelayQueue::new();
    assert_eq!(queue.until_empty().next().now_or_never(), Some(None));

    queue.insert_at(t.at(50), 7);
    let mut values = queue.until_empty();
    assert!(!values.is_terminated());
    assert_eq!(values.next().await.unwrap().value, 7);
    assert!(values.is_terminated());
    assert_eq!(values.next().now_or_never(), Some(None));

    queue.insert(None, 8);
    t.assert_expired(timeout_at(t.at(100), queue.until_empty().next()).await, 100);
}
