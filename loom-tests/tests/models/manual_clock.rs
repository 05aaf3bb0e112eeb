//! `ManualClock`, shared between threads.

use std::future::pending;

use tickwheel::ManualClock;

use crate::rig::{Task, explore, secs};

/// Each thread here turns the driver several times, so one more would take minutes.
const PREEMPTIONS: usize = 1;

#[test]
fn a_sleep_armed_during_an_advance_is_woken_without_another() {
    explore(PREEMPTIONS + 1, |order| {
        let clock = ManualClock::new();
        let sleep = Task::new(clock.timer().sleep(secs(10)), &clock.timer());
        let (mut sleep, ()) = order.race(|| sleep.polled(), move || clock.advance(secs(10)));
        sleep.poll_if_woken();
        assert!(sleep.ended_at().is_some());
    });
}

/// Loom reports a `block_on` that waits for ever as a deadlock.
#[test]
fn block_on_sees_a_deadline_set_elsewhere_while_a_third_thread_advances() {
    explore(PREEMPTIONS, |order| {
        let clock = ManualClock::new();
        let block = clock.timer().timeout(None, pending::<()>());
        let (deadline, other) = (block.deadline(), clock.clone());
        let set = move || deadline.reschedule_in(secs(10)).unwrap();
        let elsewhere = move || order.race(set, move || other.advance(secs(1)));
        let (outcome, _) = order.race(move || clock.block_on(block), elsewhere);
        assert!(outcome.is_err());
    });
}

#[test]
fn an_answer_given_under_a_hold_comes_before_time_jumps() {
    explore(PREEMPTIONS + 1, |order| {
        let clock = ManualClock::new();
        let (timer, hold) = (clock.timer(), clock.hold());
        let (start, answer) = (timer.now(), timer.timeout(None, pending::<()>()));
        let deadline = answer.deadline();
        let give_answer = move || {
            deadline.reschedule(start).unwrap();
            drop(hold);
        };
        let limited = timer.timeout(secs(10), answer);
        let (outcome, ()) = order.race(move || clock.block_on(limited), give_answer);
        assert!(outcome.is_ok());
        assert_eq!(timer.now(), start);
    });
}

#[test]
fn time_jumps_once_another_thread_drops_the_hold() {
    explore(PREEMPTIONS + 1, |order| {
        let clock = ManualClock::new();
        let (timer, hold) = (clock.timer(), clock.hold());
        let (start, sleep) = (timer.now(), timer.sleep(secs(10)));
        order.race(move || clock.block_on(sleep), move || drop(hold));
        assert_eq!(timer.now(), start + secs(10));
    });
}
