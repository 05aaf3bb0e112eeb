//! What a poll, a move and a drop do to a sleep's place in the wheel.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Poll, Waker};

use tickwheel::driver::{Clock, Driver, SystemClock};
use tickwheel::{Instant, ManualClock, Timer, checkpoint, current_deadline};

use crate::event_loop::{EventLoop, START, YEAR};
use crate::probe::{armed, ms, poll, waker};

#[test]
fn moving_later_costs_one_extra_wake_at_the_old_time() {
    for event_loop in EventLoop::of_each_kind() {
        let mut probe = event_loop.probe(10);
        (11..=50).for_each(|millis| probe.sleep.reschedule(START + ms(millis)));
        event_loop.run(ms(10));
        assert!(!probe.is_ready());
        event_loop.run(YEAR);
        assert_eq!(probe.wakes(), [START + ms(10), START + ms(50)]);
    }
}

#[test]
fn moving_earlier_needs_no_poll() {
    for event_loop in EventLoop::of_each_kind() {
        let mut probe = event_loop.probe(30);
        for millis in [20, 50, 10] {
            probe.sleep.reschedule(START + ms(millis));
        }
        event_loop.run(YEAR);
        probe.assert_fired(ms(0));
    }
}

#[test]
fn only_the_latest_waker_is_kept_and_woken() {
    let event_loop = EventLoop::with_alarm();
    let mut probe = event_loop.probe(10);
    let token = Arc::new(());
    let held = token.clone();
    let replaced = waker(move || drop(held.clone()));
    assert!(poll(&mut probe.sleep, &replaced).is_pending());
    drop(replaced);
    assert_eq!(Arc::strong_count(&token), 2);

    assert!(!probe.is_ready());
    assert_eq!(Arc::strong_count(&token), 1);
    event_loop.run(YEAR);
    probe.assert_fired(ms(0));
}

#[test]
fn a_dropped_sleep_is_not_woken() {
    let event_loop = EventLoop::with_alarm();
    let mut probe = event_loop.probe(10);
    probe.sleep = event_loop.timer.sleep_until(None);
    event_loop.run(YEAR);
    assert_eq!(probe.wakes(), []);
}

#[test]
fn a_poll_sees_a_deadline_that_the_driver_has_yet_to_reach() {
    let event_loop = EventLoop::turned_by_hand();
    let mut short = event_loop.timer.sleep(ms(10));
    let mut long = event_loop.timer.sleep(ms(5_000));
    event_loop.machine.state().reading += ms(5_000);
    assert!(poll(&mut long, Waker::noop()).is_ready());

    let _overdue = event_loop.probe(1);
    assert!(poll(&mut short, Waker::noop()).is_ready());
}

#[test]
fn the_first_poll_of_a_long_sleep_sees_the_clock_though_the_driver_is_overdue() {
    let event_loop = EventLoop::turned_by_hand();
    let _earlier = event_loop.probe(1);
    let mut sleep = event_loop.timer.sleep(ms(5_000));
    event_loop.machine.state().reading += ms(5_000);
    assert!(poll(&mut sleep, Waker::noop()).is_ready());
}

#[test]
fn a_sleep_that_fired_waits_again_when_it_is_rescheduled() {
    let event_loop = EventLoop::with_alarm();
    let mut probe = event_loop.probe(10);
    event_loop.run(ms(10));
    probe.assert_fired(ms(0));
    probe.sleep.reschedule_in(ms(10));
    assert!(!probe.is_ready());
    event_loop.run(YEAR);
    assert_eq!(probe.wakes(), [START + ms(10), START + ms(20)]);
}

#[test]
fn a_waker_may_drop_the_last_handle_on_another_sleep() {
    let event_loop = EventLoop::with_alarm();
    let owned = event_loop.probe(20);
    let owner = waker(move || assert_eq!(owned.wakes(), []));
    let _sleep = armed(&event_loop.timer, START + ms(10), &owner);
    drop(owner);
    event_loop.run(ms(10));
    assert_eq!(event_loop.driver.turn(), None);
}

#[test]
fn a_checkpoint_yields_from_the_deadline_on() {
    let event_loop = EventLoop::turned_by_hand();
    let _overdue = event_loop.probe(1);
    let mut passed = 0;
    let mut block = Box::pin(event_loop.timer.timeout(ms(3_000), async {
        for _ in 0..10 {
            checkpoint().await;
            passed += 1;
            event_loop.machine.state().reading += ms(1_000);
        }
        pending::<()>().await;
    }));
    assert!(matches!(
        poll(&mut block, Waker::noop()),
        Poll::Ready(Err(_))
    ));
    drop(block);
    assert_eq!(passed, 3);
}

#[test]
fn a_deadline_is_translated_only_between_different_clocks() {
    let (outer, inner) = (EventLoop::turned_by_hand(), ManualClock::new().timer());
    for (current, expected) in [(&inner, inner.now()), (&outer.timer, START)] {
        let seen = current.with_current(async { current_deadline() });
        let mut block = Box::pin(outer.timer.timeout(ms(10), seen));
        let outcome = poll(&mut block, Waker::noop());
        assert_eq!(outcome, Poll::Ready(Ok(Some(expected + ms(10)))));
    }
}

/// Later at every reading, so that a translation between two readings shows.
struct Ticking(AtomicU64);

impl Clock for Ticking {
    fn now(&self) -> Instant {
        Instant::from_nanos(self.0.fetch_add(1, Relaxed))
    }
}

fn seen_from(current: &Timer, outer: &Timer, when: Instant) -> Instant {
    let seen = current.with_current(async { current_deadline() });
    match poll(&mut Box::pin(outer.timeout_at(when, seen)), Waker::noop()) {
        Poll::Ready(Ok(Some(seen))) => seen,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_deadline_is_exact_on_one_clock_however_fast_that_runs() {
    let ticking = Driver::new(Ticking(AtomicU64::new(1)), Waker::noop().clone());
    assert_eq!(seen_from(&ticking.timer(), &ticking.timer(), START), START);

    let system = Driver::new(SystemClock, Waker::noop().clone());
    let when = system.timer().now() + YEAR;
    assert_eq!(seen_from(&Timer::background(), &system.timer(), when), when);
    let translated = seen_from(&ticking.timer(), &system.timer(), when);
    assert!(translated <= ticking.timer().now() + YEAR);
}
