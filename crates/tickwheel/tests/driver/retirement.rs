//! Timers that outlive their driver. These go on at real speed, so lateness is not asserted.

use std::sync::{Arc, mpsc};
use std::task::Waker;
use std::time::{Duration, Instant as StdInstant};

use tickwheel::Sleep;
use tickwheel::driver::{Driver, SystemClock, WeakTimer};

use crate::event_loop::{EventLoop, START, YEAR};
use crate::probe::{armed, ms, poll, waker};

/// A waker, and a wait for it that fails where a lost wake-up would hang.
fn waker_and_wait() -> (Waker, impl Fn()) {
    let (sender, wakes) = mpsc::channel();
    let patience = Duration::from_secs(30);
    let wait = move || wakes.recv_timeout(patience).expect("the wake-up was lost");
    (waker(move || _ = sender.send(())), wait)
}

fn wait_for(sleep: &mut Sleep) {
    let (waker, wait) = waker_and_wait();
    while poll(sleep, &waker).is_pending() {
        wait();
    }
}

#[test]
fn a_retired_timer_goes_on_from_its_last_reading() {
    for event_loop in EventLoop::of_each_kind() {
        let mut probe = event_loop.probe(20);
        let retired_at = StdInstant::now();
        drop(event_loop.driver);
        assert_eq!(probe.wakes().len(), 1, "woken, so that it waits again");
        event_loop.machine.state().reading += YEAR;

        wait_for(&mut probe.sleep);
        let passed = event_loop.timer.now() - START;
        assert!((ms(20)..=retired_at.elapsed()).contains(&passed));
    }
}

#[test]
fn a_sleep_that_waits_again_with_the_same_waker_is_armed_again() {
    let event_loop = EventLoop::with_alarm();
    let (waker, wait) = waker_and_wait();
    let mut sleep = armed(&event_loop.timer, START + YEAR, &waker);
    drop(event_loop.driver);
    wait();
    assert!(poll(&mut sleep, &waker).is_pending());
    sleep.reschedule_in(ms(1));
    wait();
    assert!(poll(&mut sleep, &waker).is_ready());
}

#[test]
fn a_retired_timer_on_the_system_clock_keeps_that_clock() {
    let timer = Driver::new(SystemClock, Waker::noop().clone()).timer();
    let before = StdInstant::now();
    wait_for(&mut timer.sleep(ms(5)));
    let reading = StdInstant::from(timer.now());
    assert!((before + ms(5)..=StdInstant::now()).contains(&reading));
}

#[test]
fn a_retired_driver_lets_go_of_its_owner_and_its_weak_handles() {
    let token = Arc::new(());
    let held = token.clone();
    let driver = Driver::new(SystemClock, waker(move || drop(held.clone())));
    let timer = driver.timer();
    let weak = WeakTimer::new(&timer);
    assert!(weak.upgrade().is_some());
    drop(driver);
    assert!(weak.upgrade().is_none());
    assert_eq!(Arc::strong_count(&token), 1);
}
