//! Native timers that wake early or panic, and who is woken while one is being set.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use futures::executor::block_on;
use tickwheel::driver::{Alarm, Driver, SystemClock};

use crate::alarms::{AlarmFn, with_alarm};
use crate::event_loop::{EventLoop, START, YEAR};
use crate::probe::{Probe, ms};

#[test]
fn an_alarm_that_also_wakes_early_from_inside_does_not_keep_the_thread() {
    let mut calls = 0;
    let event_loop = with_alarm(move |machine, when, cx| {
        calls += 1;
        assert!(calls < 10, "the driver spins");
        cx.waker().wake_by_ref();
        machine.poll_until(when, cx)
    });
    let mut probe = Probe::at(&event_loop.timer, START + YEAR / 2);
    assert_eq!(probe.wakes(), []);
    event_loop.run(YEAR);
    probe.assert_fired(ms(0));
}

#[test]
fn an_alarm_that_only_ever_wakes_early_loses_nothing() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let alarm = AlarmFn(move |_, cx: &mut Context<'_>| {
        counter.fetch_add(1, SeqCst);
        cx.waker().wake_by_ref();
        Poll::Pending
    });
    let driver = Driver::with_alarm(SystemClock, alarm);
    let (timer, limit) = (driver.timer(), Duration::from_millis(50));
    let start = timer.now();
    block_on(timer.sleep(limit));
    assert!(timer.now() >= start + limit && calls.load(SeqCst) < 20);
}

#[test]
fn after_an_alarm_has_panicked_every_other_waiter_tries_afresh() {
    let is_faulty = Arc::new(AtomicBool::new(false));
    let fault = is_faulty.clone();
    let event_loop = with_alarm(move |machine, when, cx| {
        if fault.swap(false, SeqCst) {
            machine.state().wait = None;
            std::panic::resume_unwind(Box::new("a fault"));
        }
        machine.poll_until(when, cx)
    });
    let mut other = event_loop.probe(20);
    is_faulty.store(true, SeqCst);
    assert!(catch_unwind(AssertUnwindSafe(|| event_loop.probe(10))).is_err());
    assert!(!other.is_ready());
    event_loop.run(YEAR);
    assert_eq!(other.wakes(), [START, START + ms(20)]);
}

#[test]
fn a_move_into_the_past_wakes_its_own_waiter_and_no_bystander() {
    for past in [5, 10, 15, 20] {
        let event_loop = EventLoop::with_alarm();
        let [mut overdue, mut moved] = [10, 30].map(|millis| event_loop.probe(millis));
        event_loop.machine.state().reading += ms(20);
        moved.sleep.reschedule(START + ms(past));
        assert_eq!((overdue.wakes().len(), moved.wakes().len()), (0, 1));
        event_loop.run(YEAR);
        overdue.assert_fired(ms(20));
    }
}

#[test]
fn an_alarm_whose_time_passes_as_it_is_set_wakes_no_bystander() {
    let jump = Arc::new(Mutex::new(Duration::ZERO));
    let jump_once = jump.clone();
    let event_loop = with_alarm(move |machine, when, cx| {
        let jump = std::mem::take(&mut *jump_once.lock().unwrap());
        machine.state().reading += jump;
        if when <= tickwheel::driver::Clock::now(machine) {
            Poll::Ready(())
        } else {
            machine.poll_until(when, cx)
        }
    });
    let mut bystander = event_loop.probe(20);
    *jump.lock().unwrap() = ms(30);
    let own = event_loop.probe(10);
    assert_eq!((own.wakes().len(), bystander.wakes().len()), (1, 0));
    event_loop.run(YEAR);
    bystander.assert_fired(ms(11));
}
