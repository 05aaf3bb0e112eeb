//! Wakers that call back into the driver. Loom reports a lock that is taken twice as a deadlock.

use std::sync::{Arc, Mutex};

use crate::rig::{Kind, Rig, THREE_THREADS, TWO_THREADS, at, check, check_on, waker_that};

const REENTRANT: &[Kind] = &[Kind::TurningOwner, Kind::WakingAlarm];

#[test]
fn a_driver_turned_by_its_own_waker_loses_no_deadline() {
    check_on(REENTRANT, THREE_THREADS, |rig| {
        let (mut block, deadline) = rig.waiting_block(30);
        rig.set_clock(10);
        let into_the_past = move |_: &_| deadline.reschedule(at(5));
        let (_, mut sleep) = rig.race(into_the_past, |rig| rig.sleep(20));
        assert_eq!(rig.run(&mut block), Some(10));
        assert_eq!(rig.run(&mut sleep), Some(20));
    });
}

#[test]
fn a_driver_turned_by_its_waker_and_its_loop_at_once_loses_no_deadline() {
    check_on(REENTRANT, THREE_THREADS, |rig| {
        let mut last = rig.sleep(30);
        let _due = rig.sleep(10);
        rig.serve();
        let ((), mut sleep) = rig.race(|rig| rig.tick(10), |rig| rig.sleep(5));
        assert!(
            rig.run(&mut sleep)
                .is_some_and(|end| (5..=10).contains(&end))
        );
        assert_eq!(rig.run(&mut last), Some(30));
    });
}

/// A sleep until 10 whose waker calls `action`.
fn at_ten(rig: &Rig, action: impl Fn() + Send + Sync + 'static) -> impl Sized + 'static {
    let mut sleep = rig.task(rig.timer.sleep_until(at(10)));
    sleep.poll_with(&waker_that(action));
    rig.serve();
    sleep
}

#[test]
fn a_waker_may_drop_and_move_deadlines_in_the_wheel_being_fired() {
    check(|rig| {
        let (mut block, deadline) = rig.waiting_block(40);
        let doomed = Mutex::new(Some(rig.sleep(10).future));
        let _trigger = at_ten(&rig, move || {
            let doomed = doomed.lock().unwrap().take();
            drop(doomed);
            deadline.reschedule(at(5)).unwrap();
        });
        let ((), mut sleep) = rig.race(|rig| rig.tick(10), |rig| rig.sleep(20));
        assert_eq!(rig.run(&mut block), Some(10));
        assert_eq!(rig.run(&mut sleep), Some(20));
    });
}

#[test]
fn a_displaced_waker_may_own_a_sleep_in_the_same_wheel() {
    check(|rig| {
        let owned = Arc::new(rig.sleep(30).future);
        let mut sleep = rig.task(rig.timer.sleep_until(at(10)));
        sleep.poll_with(&waker_that(move || assert!(owned.when().is_some())));
        rig.serve();
        // Whichever side takes the waker out of the wheel drops the sleep that it owns.
        let ((), mut sleep) = rig.race(|rig| rig.tick(10), |_| sleep.polled());
        assert_eq!(rig.run(&mut sleep), Some(10));
    });
}

#[test]
fn a_waker_may_retire_the_driver_that_wakes_it() {
    check_on(&[Kind::Alarm], TWO_THREADS, |rig| {
        let fallback = rig.fallback();
        let (retiring, for_waker) = (rig.clone(), fallback.clone());
        let _trigger = at_ten(&rig, move || retiring.retire_to(&for_waker));
        let ((), mut sleep) = rig.race(|rig| rig.tick(10), |rig| rig.sleep(20));
        assert_eq!(fallback.run(&mut sleep), Some(20));
    });
}
