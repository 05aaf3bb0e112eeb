//! An alarm that is unset once nothing is armed, against a deadline that comes just then.

use crate::rig::{Kind, Rig, TWO_THREADS, at, check_on};

fn check(model: fn(Rig)) {
    check_on(&[Kind::DisarmingAlarm], TWO_THREADS, model);
}

#[test]
fn a_deadline_armed_on_another_wheel_as_the_last_is_cancelled_fires() {
    check(|rig| {
        let last = rig.sleep(10);
        let ((), mut sleep) = rig.race(|_| drop(last), |rig| rig.sleep(20));
        assert_eq!(rig.run(&mut sleep), Some(20));
    });
}

#[test]
fn a_deadline_armed_on_the_same_wheel_as_the_last_is_cancelled_fires() {
    check(|rig| {
        let last = rig.sleep(10);
        let sleep = rig.task(rig.timer.sleep_until(at(20)));
        let ((), mut sleep) = rig.race(|_| drop(last), |_| sleep.polled());
        assert_eq!(rig.run(&mut sleep), Some(20));
    });
}

#[test]
fn a_deadline_armed_as_the_last_one_fires_fires_too() {
    check(|rig| {
        let _last = rig.sleep(10);
        let ((), mut sleep) = rig.race(|rig| rig.tick(10), |rig| rig.sleep(20));
        assert_eq!(rig.run(&mut sleep), Some(20));
    });
}

#[test]
fn two_threads_that_arm_and_cancel_leave_the_alarm_unset() {
    check(|rig| {
        rig.race(|rig| drop(rig.sleep(10)), |rig| drop(rig.sleep(20)));
        assert!(!rig.expects_turn());
    });
}

#[test]
fn a_cancellation_as_the_other_deadline_fires_leaves_the_alarm_unset() {
    check(|rig| {
        let (_first, second) = (rig.sleep(10), rig.sleep(20));
        rig.race(|rig| rig.tick(10), |_| drop(second));
        assert!(!rig.expects_turn());
    });
}
