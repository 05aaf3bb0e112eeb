//! A new deadline against the driver's plan.

use crate::rig::{Kind, TWO_THREADS, at, check, check_on, check_three, secs, waker_that};

#[test]
fn a_deadline_armed_as_the_driver_goes_to_sleep_fires() {
    check(|rig| {
        let mut first = rig.sleep(10);
        rig.serve();
        let ((), mut second) = rig.race(|rig| rig.tick(10), |rig| rig.sleep(20));
        assert_eq!(rig.run(&mut first), Some(10));
        assert_eq!(rig.run(&mut second), Some(20));
    });
}

#[test]
fn a_deadline_armed_as_it_comes_fires_at_once() {
    check(|rig| {
        let _others = [rig.sleep(5), rig.sleep(30)];
        rig.serve();
        let ((), mut sleep) = rig.race(|rig| rig.tick(10), |rig| rig.sleep(10));
        assert_eq!(rig.run(&mut sleep), Some(10));
    });
}

#[test]
fn a_deadline_armed_behind_a_cancelled_one_fires() {
    check(|rig| {
        let cancelled = rig.sleep(10);
        let sleep = rig.task(rig.timer.sleep_until(at(20)));
        rig.serve();
        let replace = |_: &_| {
            drop(cancelled);
            sleep.polled()
        };
        let ((), mut sleep) = rig.race(|rig| rig.tick(10), replace);
        assert_eq!(rig.run(&mut sleep), Some(20));
    });
}

#[test]
fn two_threads_arm_earlier_deadlines_on_two_wheels() {
    check(|rig| {
        let mut last = rig.sleep(30);
        rig.serve();
        let (mut first, mut second) = rig.race(|rig| rig.sleep(10), |rig| rig.sleep(20));
        assert_eq!(rig.run(&mut first), Some(10));
        assert_eq!(rig.run(&mut second), Some(20));
        assert_eq!(rig.run(&mut last), Some(30));
    });
}

#[test]
fn two_threads_arm_earlier_deadlines_on_one_wheel() {
    check(|rig| {
        let _last = rig.sleep(30);
        let [first, second] = [10, 20].map(|second| rig.task(rig.timer.sleep_until(at(second))));
        rig.serve();
        let (mut first, mut second) = rig.race(|_| first.polled(), |_| second.polled());
        assert_eq!(rig.run(&mut first), Some(10));
        assert_eq!(rig.run(&mut second), Some(20));
    });
}

#[test]
fn two_threads_arm_while_the_driver_turns() {
    check_three(|rig| {
        let _due = rig.sleep(5);
        rig.serve();
        let ((), mut first, mut second) =
            rig.race_three(|rig| rig.tick(5), |rig| rig.sleep(10), |rig| rig.sleep(20));
        assert_eq!(rig.run(&mut first), Some(10));
        assert_eq!(rig.run(&mut second), Some(20));
    });
}

#[test]
fn an_alarm_that_rings_while_it_is_being_set_is_heard() {
    check_on(&[Kind::Alarm], TWO_THREADS, |rig| {
        let mut last = rig.sleep(30);
        let ((), mut first) = rig.race(|rig| rig.tick(10), |rig| rig.sleep(10));
        assert_eq!(rig.run(&mut first), Some(10));
        assert_eq!(rig.run(&mut last), Some(30));
    });
}

#[test]
fn a_first_poll_as_an_overdue_driver_turns_ends_on_time() {
    check(|rig| {
        let _earlier = rig.sleep(5);
        let sleep = rig.task(rig.timer.sleep(secs(10)));
        rig.serve();
        rig.set_clock(10);
        let ((), mut sleep) = rig.race(|rig| rig.serve(), |_| sleep.polled());
        assert_eq!(rig.run(&mut sleep), Some(10));
    });
}

#[test]
fn a_waker_that_takes_the_drivers_park_token_loses_no_deadline() {
    check_on(&[Kind::Owner], TWO_THREADS, |rig| {
        let mut parks = rig.task(rig.timer.sleep_until(at(10)));
        let _last = rig.sleep(30);
        let for_waker = rig.clone();
        parks.poll_with(&waker_that(move || for_waker.take_park_token()));
        rig.serve();
        let (mut block, deadline) = rig.waiting_block(40);
        // Only a time before the driver's plan leaves a token.
        let (_, moved) = rig.race(|rig| rig.tick(10), move |_| deadline.reschedule(at(5)));
        assert_eq!((moved, rig.run(&mut block)), (Ok(()), Some(10)));
    });
}
