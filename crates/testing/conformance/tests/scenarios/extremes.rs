//! Limits and deadlines of every size. None may panic, hang or disturb another.

use std::future::pending;
use std::time::Duration;

use conformance::{Run, on_every_executor};
use futures::future::{BoxFuture, select_all};
use futures::{FutureExt, StreamExt, poll, stream};
use tickwheel::{DelayQueue, Instant, MissedTickBehavior};
use tickwheel::{idle, interval_at, now, scope, sleep, sleep_until, timeout, timeout_at};

on_every_executor![
    a_huge_sleep_does_not_disturb_a_short_one,
    a_time_too_far_to_represent_means_never,
    no_huge_limit_expires,
    every_tiny_limit_expires,
    no_deadline_near_the_end_of_time_expires,
    every_deadline_near_the_origin_expires,
    an_interval_may_have_any_period_and_start,
];

const YEAR: u64 = 365 * 86_400;

const HUGE: [Duration; 9] = [
    Duration::from_millis(1 << 36),
    Duration::from_secs(30 * YEAR),
    Duration::from_secs(u32::MAX as u64),
    Duration::from_nanos(i64::MAX as u64),
    Duration::from_nanos(u64::MAX),
    Duration::from_millis(u64::MAX),
    Duration::from_secs(u64::MAX / 10),
    Duration::from_secs(i64::MAX as u64),
    Duration::MAX,
];

type Wait = BoxFuture<'static, ()>;

fn wait(future: impl Future + Send + 'static) -> Wait {
    future.map(drop).boxed()
}

fn first_of(stream: impl futures::Stream + Send + Unpin + 'static) -> Wait {
    wait(stream.into_future())
}

/// Every way to wait for a limit.
fn waits_for(limit: Duration) -> Vec<Wait> {
    let mut moved = sleep_until(None);
    moved.reschedule_in(limit);
    let mut queue = DelayQueue::with_capacity(usize::MAX);
    let key = queue.insert(limit, ());
    queue.reschedule_in(key, limit).unwrap();
    let mut changed = idle(None).stream(stream::pending::<()>());
    changed.watchdog_mut().set_window(limit);
    changed.watchdog_mut().set_total(limit);
    vec![
        wait(sleep(limit)),
        wait(moved),
        wait(timeout(limit, pending::<()>())),
        wait(scope(None, async move |deadline| {
            deadline.reschedule_in(limit).unwrap();
            drop(deadline.suspend());
            pending::<()>().await
        })),
        wait(idle(limit).scope(async |activity| {
            activity.touch();
            pending::<()>().await
        })),
        wait(idle(None).total(limit).scope(|_| pending::<()>())),
        first_of(idle(limit).total(limit).stream(stream::pending::<()>())),
        first_of(changed),
        first_of(queue),
    ]
}

/// Every way to wait for a deadline.
fn waits_until(when: Instant) -> Vec<Wait> {
    let mut queue = DelayQueue::new();
    queue.insert_at(when, ());
    let moved = timeout(None, pending::<()>());
    moved.deadline().reschedule(when).unwrap();
    vec![
        wait(sleep_until(when)),
        wait(sleep_until(std::time::Instant::from(when))),
        wait(timeout_at(when, pending::<()>())),
        wait(moved),
        wait(idle(None).total_at(when).scope(|_| pending::<()>())),
        first_of(idle(None).total_at(when).stream(stream::pending::<()>())),
        first_of(interval_at(when, Duration::MAX)),
        first_of(queue),
    ]
}

async fn assert_none_ends(t: &Run, waits: impl Iterator<Item = Wait>) {
    let any = select_all(waits).map(|(_, which, _)| which);
    t.assert_expired(timeout_at(t.at(50), any).await, 50);
}

async fn a_huge_sleep_does_not_disturb_a_short_one(t: &Run) {
    let mut huge = [Duration::MAX, Duration::from_secs(u64::MAX / 10)].map(sleep);
    assert!(poll!(select_all(&mut huge)).is_pending());
    t.work(50).await;
    t.assert_now(50);
    assert!(poll!(select_all(&mut huge)).is_pending());
}

async fn a_time_too_far_to_represent_means_never(_: &Run) {
    assert_eq!(sleep(Duration::MAX).when(), None);
    assert_eq!(sleep_until(now() + Duration::MAX).when(), None);
    let block = scope(Duration::MAX, async |deadline| {
        let current = tickwheel::current_deadline();
        (deadline.when(), deadline.remaining(), current)
    });
    assert_eq!(block.await, Ok((None, None, None)));
}

async fn no_huge_limit_expires(t: &Run) {
    assert_none_ends(t, HUGE.into_iter().flat_map(waits_for)).await;
}

async fn every_tiny_limit_expires(t: &Run) {
    let limits = [0, 1, 999_999].map(Duration::from_nanos);
    futures::future::join_all(limits.into_iter().flat_map(waits_for)).await;
    t.assert_has_come(t.at(0) + limits[2]);
}

async fn no_deadline_near_the_end_of_time_expires(t: &Run) {
    let ends = (0..8).map(|n| Instant::from_nanos(u64::MAX - n));
    assert_none_ends(t, ends.flat_map(waits_until)).await;
}

async fn every_deadline_near_the_origin_expires(_: &Run) {
    let origins = [0, 1, 64].map(Instant::from_nanos);
    for (which, wait) in origins.into_iter().flat_map(waits_until).enumerate() {
        assert_eq!(wait.now_or_never(), Some(()), "wait {which}");
    }
}

async fn an_interval_may_have_any_period_and_start(_: &Run) {
    use MissedTickBehavior::{Burst, Delay, Skip};
    let origin = Instant::from_nanos(0);
    for period in HUGE.into_iter().chain([Duration::from_nanos(1)]) {
        for behavior in [Burst, Delay, Skip] {
            let (before, mut interval) = (now(), interval_at(origin, period));
            interval.set_missed_tick_behavior(behavior);
            assert_eq!(interval.tick().await, origin);
            let earliest = if behavior == Burst { origin } else { before };
            assert!(interval.when().is_none_or(|next| next > earliest));
        }
    }
}
