//! A driver that retires while sleeps wait. Its fallback stands in for the background thread.

use crate::rig::{Kind, Rig, TWO_THREADS, at, check, check_on, check_three};

/// Races `other` against retirement, and returns the fallback too.
fn against_retirement<T: Send + 'static>(
    rig: &Rig,
    other: impl FnOnce(&Rig) -> T + Send + 'static,
) -> (Rig, T) {
    let fallback = rig.fallback();
    let retire = |rig: &Rig| {
        rig.retire_to(&fallback);
        fallback
    };
    rig.race(retire, other)
}

#[test]
fn a_sleep_armed_during_retirement_fires() {
    check(|rig| {
        let mut waiting = rig.sleep(20);
        let (fallback, mut sleep) = against_retirement(&rig, |rig| rig.sleep(10));
        // Its key is stale, and must not cancel the new sleep.
        waiting.poll_if_woken();
        assert_eq!(fallback.run(&mut sleep), Some(10));
        assert_eq!(fallback.run(&mut waiting), Some(20));
    });
}

#[test]
fn a_sleep_armed_behind_a_cancelled_one_during_retirement_fires() {
    check(|rig| {
        drop(rig.sleep(5));
        rig.serve();
        let (fallback, mut sleep) = against_retirement(&rig, |rig| rig.sleep(10));
        assert_eq!(fallback.run(&mut sleep), Some(10));
    });
}

#[test]
fn a_sleep_polled_again_during_retirement_fires() {
    check(|rig| {
        let sleep = rig.sleep(10);
        let (fallback, mut sleep) = against_retirement(&rig, |_| {
            sleep.flag.take();
            sleep.polled()
        });
        assert_eq!(fallback.run(&mut sleep), Some(10));
    });
}

#[test]
fn an_earlier_move_during_retirement_takes_effect() {
    check(|rig| {
        let (mut block, deadline) = rig.waiting_block(30);
        let (fallback, _) = against_retirement(&rig, move |_| deadline.reschedule(at(10)));
        assert_eq!(fallback.run(&mut block), Some(10));
    });
}

#[test]
fn an_alarm_that_rings_during_retirement_loses_no_sleep() {
    check_on(&[Kind::Alarm], TWO_THREADS, |rig| {
        let (mut due, mut later) = (rig.sleep(10), rig.sleep(20));
        rig.set_clock(10);
        let (fallback, ()) = against_retirement(&rig, Rig::serve);
        assert_eq!(fallback.run(&mut due), Some(10));
        assert_eq!(fallback.run(&mut later), Some(20));
    });
}

#[test]
fn two_threads_arm_during_retirement() {
    check_three(|rig| {
        let arm = |rig: &Rig| rig.race(|rig| rig.sleep(10), |rig| rig.sleep(20));
        let (fallback, (mut first, mut second)) = against_retirement(&rig, arm);
        assert_eq!(fallback.run(&mut first), Some(10));
        assert_eq!(fallback.run(&mut second), Some(20));
    });
}

#[test]
fn a_sleep_armed_as_the_fallback_turns_fires() {
    check(|rig| {
        let fallback = rig.fallback();
        rig.retire_to(&fallback);
        let mut first = rig.sleep(10);
        fallback.serve();
        let (turning, ten) = (fallback.clone(), fallback.second() + 10);
        let ((), mut second) = rig.race(move |_| turning.tick(ten), |rig| rig.sleep(20));
        assert_eq!(fallback.run(&mut first), Some(10));
        assert_eq!(fallback.run(&mut second), Some(20));
    });
}
