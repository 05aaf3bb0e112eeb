//! Virtual time with no runtime.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use conformance::{Task, count_polls, yield_once};
use futures::{FutureExt, StreamExt};
use tickwheel::{DelayQueue, ManualClock, MissedTickBehavior, now, sleep, timeout};

use crate::{HOUR, ms, wait_with, waker_from};

const NANOSECOND: Duration = Duration::from_nanos(1);

#[test]
fn it_is_exact_to_the_nanosecond() {
    for limit in [1, 999, 1_000_001, 86_400_000_000_007].map(Duration::from_nanos) {
        let (clock, task) = (ManualClock::new(), Task::default());
        let mut nap = clock.timer().sleep(limit);
        task.wait_on(&mut nap);
        clock.advance(limit - NANOSECOND);
        task.wait_on(&mut nap);
        assert_eq!(task.wakes(), 0);
        clock.advance(NANOSECOND);
        assert!(task.wakes() == 1 && task.poll(&mut nap).is_ready());

        let start = clock.timer().now();
        assert_eq!(
            clock.block_on(async { sleep(limit).map(|()| now()).await }),
            start + limit
        );
    }
}

#[test]
fn advance_wakes_what_is_due_in_order_before_it_returns() {
    let (clock, woken) = (ManualClock::new(), Arc::new(Mutex::new(Vec::new())));
    let arm = |limit| {
        let (mut nap, woken) = (clock.timer().sleep(ms(limit)), woken.clone());
        wait_with(
            &waker_from(move || woken.lock().unwrap().push(limit)),
            &mut nap,
        );
        nap
    };
    let _naps: Vec<_> = (0..1_000).map(|n| arm(1 + n * 77 % 1_000)).collect();
    clock.advance(ms(900));
    assert_eq!(*woken.lock().unwrap(), Vec::from_iter(1..=900));
}

#[test]
fn a_sleep_moved_into_the_past_is_woken_without_an_advance() {
    let (timer, task) = (ManualClock::new().timer(), Task::default());
    let mut nap = timer.sleep(HOUR);
    task.wait_on(&mut nap);
    nap.reschedule(timer.now());
    assert_eq!(task.wakes(), 1);
}

#[test]
fn clones_share_the_time_and_other_clocks_do_not() {
    let (clock, other) = (ManualClock::new(), ManualClock::default());
    clock.clone().advance(HOUR);
    assert_eq!(clock.timer().now() - other.timer().now(), HOUR);
}

#[test]
fn block_on_jumps_from_deadline_to_deadline() {
    let (clock, day) = (ManualClock::new(), 24 * HOUR);
    let start = clock.timer().now();
    let hourly = async { tickwheel::interval(HOUR).for_each(async |_| ()).await };
    let (outcome, polls) = clock.block_on(async { count_polls(timeout(day, hourly)).await });
    assert_eq!(outcome.unwrap_err().when(), start + day);
    assert_eq!((clock.timer().now(), polls), (start + day, 25));
}

#[test]
fn block_on_lets_no_time_pass_while_the_future_can_run() {
    let busy = futures::stream::iter(0..1_000).for_each(|_| yield_once());
    let outcome = ManualClock::new().block_on(async { timeout(NANOSECOND, busy).await });
    assert_eq!(outcome, Ok(()));
}

#[test]
fn block_on_waits_for_another_thread_and_ignores_cancelled_deadlines() {
    let (send, receive) = futures::channel::oneshot::channel();
    let waited = ManualClock::new().block_on(async {
        let start = now();
        timeout(HOUR, yield_once()).await.unwrap();
        std::thread::spawn(|| {
            std::thread::sleep(ms(20));
            send.send(())
        });
        receive.await.unwrap();
        now() - start
    });
    assert_eq!(waited, Duration::ZERO);
}

#[test]
fn block_on_notices_a_deadline_that_another_thread_sets() {
    let clock = ManualClock::new();
    let block = clock.timer().timeout(None, pending::<()>());
    let (deadline, when) = (block.deadline(), clock.timer().now() + HOUR);
    std::thread::spawn(move || {
        std::thread::sleep(ms(20));
        deadline.reschedule(when)
    });
    assert_eq!(clock.block_on(block).unwrap_err().when(), when);
}

#[test]
fn a_queue_that_was_idle_for_years_fires_on_time() {
    let clock = ManualClock::new();
    clock.block_on(async {
        let mut queue = DelayQueue::new();
        for idle_years in [3, 300] {
            assert!(futures::poll!(queue.next()).is_pending());
            clock.advance(idle_years * 365 * 24 * HOUR);
            let start = now();
            queue.insert(ms(10_000), ());
            assert_eq!(queue.next().await.unwrap().when, start + ms(10_000));
            sleep(ms(10_000)).await;
            assert_eq!(now() - start, ms(20_000));
        }
    });
}

#[test]
fn advancing_to_the_end_of_time_fires_all_but_what_never_comes() {
    let (clock, task) = (ManualClock::new(), Task::default());
    let [mut finite, mut never] = [HOUR, Duration::MAX].map(|limit| clock.timer().sleep(limit));
    task.wait_on(&mut finite);
    task.wait_on(&mut never);
    clock.advance(Duration::MAX);
    clock.advance(Duration::MAX);
    assert!(task.wakes() == 1 && task.poll(&mut finite).is_ready());
    task.wait_on(&mut never);
    assert!(
        task.poll(&mut clock.timer().sleep(Duration::ZERO))
            .is_ready()
    );
}

#[test]
fn a_tick_that_is_only_a_little_late_keeps_the_schedule() {
    for (late, next) in [(ms(5), ms(100)), (ms(5) + NANOSECOND, ms(105) + NANOSECOND)] {
        let clock = ManualClock::new();
        let mut ticks = clock.timer().interval(ms(100));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        clock.advance(late);
        let first = ticks.tick().now_or_never().unwrap();
        assert_eq!(ticks.when(), Some(first + next));
    }
}

#[test]
fn advance_to_next_steps_through_chained_sleeps() {
    let (clock, task) = (ManualClock::new(), Task::default());
    let start = clock.timer().now();
    let mut naps = Box::pin(clock.timer().with_current(async {
        for limit in [ms(10), NANOSECOND, HOUR] {
            sleep(limit).await;
        }
    }));
    let mut steps = Vec::new();
    while task.poll(&mut naps).is_pending() {
        steps.push(clock.advance_to_next().unwrap() - start);
        assert_eq!(task.wakes(), steps.len());
    }
    let end = ms(10) + NANOSECOND + HOUR;
    assert_eq!(steps, [ms(10), ms(10) + NANOSECOND, end]);
    assert_eq!(
        (clock.advance_to_next(), clock.timer().now()),
        (None, start + end)
    );
}

#[test]
fn advance_to_next_stops_only_at_deadlines_that_are_waited_for() {
    let (clock, task) = (ManualClock::new(), Task::default());
    let (timer, mut rng) = (clock.timer(), fastrand::Rng::with_seed(1));
    let mut naps = Vec::from_iter((0..500).map(|_| timer.sleep(HOUR + ms(rng.u64(0..300)))));
    naps.iter_mut().for_each(|nap| task.wait_on(nap));
    naps.retain(|_| rng.u8(0..10) == 0);
    let (_never_polled, mut never_due) = (timer.sleep(ms(1)), timer.sleep_until(None));
    task.wait_on(&mut never_due);

    let deadlines = BTreeSet::from_iter(naps.iter().map(|nap| nap.when().unwrap()));
    let steps = Vec::from_iter(std::iter::from_fn(|| clock.advance_to_next()));
    assert_eq!(steps, Vec::from_iter(deadlines));
    assert_eq!(task.wakes(), naps.len());
}

#[test]
fn advance_to_next_stays_put_when_every_deadline_was_cancelled() {
    let clock = ManualClock::new();
    let start = clock.timer().now();
    Task::default().wait_on(&mut clock.timer().sleep(HOUR));
    assert_eq!(
        (clock.advance_to_next(), clock.timer().now()),
        (None, start)
    );
}

#[test]
fn a_held_clock_lets_another_thread_finish_under_a_timeout() {
    // The answer and the release race with `block_on`, so the quick rounds are many.
    for pause in [ms(20)].into_iter().chain([Duration::ZERO; 300]) {
        let (clock, (send, receive)) = (ManualClock::new(), futures::channel::oneshot::channel());
        let (start, hold) = (clock.timer().now(), clock.hold());
        std::thread::spawn(move || {
            std::thread::sleep(pause);
            send.send(7).unwrap();
            drop(hold);
        });
        assert_eq!(
            clock.block_on(clock.timer().timeout(HOUR, receive)),
            Ok(Ok(7))
        );
        assert_eq!(clock.timer().now(), start);
    }
}

#[test]
fn block_on_jumps_again_when_the_last_hold_is_dropped() {
    let clock = ManualClock::new();
    let (start, holds) = (clock.timer().now(), [clock.hold(), clock.clone().hold()]);
    std::thread::scope(|threads| {
        threads.spawn(|| clock.block_on(clock.timer().sleep_until(start + HOUR)));
        for hold in holds {
            std::thread::sleep(ms(20));
            assert_eq!(clock.timer().now(), start);
            drop(hold);
        }
    });
    assert_eq!(clock.timer().now(), start + HOUR);
}

#[test]
fn a_held_clock_can_still_be_advanced() {
    let clock = ManualClock::new();
    let (_hold, nap) = (clock.hold(), clock.timer().sleep(HOUR));
    std::thread::scope(|threads| {
        threads.spawn(|| clock.block_on(nap));
        while clock.advance_to_next().is_none() {
            std::thread::yield_now();
        }
    });
}
