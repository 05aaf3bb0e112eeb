//! A plain timeout or sleep as it ships: on the system clock, with a timer that is chosen at its first
//! wait, and taking over its thread's last registration.

use std::future::{Pending, pending};
use std::sync::Arc;

use tickwheel::{Sleep, Timeout, sleep, sleep_until, timeout_at};

use crate::rig::{Flag, Kind, Rig, TWO_THREADS, Task, at, check_on, secs};

type Block = Task<Timeout<Pending<()>>>;

fn check(model: fn(Rig)) {
    check_on(&[Kind::Adapter, Kind::Background], TWO_THREADS, model);
}

fn block(rig: &Rig, second: u64) -> Block {
    rig.task(timeout_at(at(second), pending()))
}

/// A timeout until `kept` waits and ends. Then, in a poll of the same task, one until `next` waits.
fn one_after_another(rig: &Rig, kept: u64, next: u64) -> Block {
    let Task { future, flag, .. } = block(rig, kept).polled();
    drop(future);
    in_task(block(rig, next), flag)
}

/// A sleep until 10 waits and is dropped. Then, in a poll of the same task, `next` waits.
fn after_a_sleep(rig: &Rig, next: Sleep) -> Task<Sleep> {
    let Task { future, flag, .. } = rig.start(sleep_until(at(10)));
    drop(future);
    in_task(rig.task(next), flag)
}

fn in_task<F: Future + Unpin>(mut task: Task<F>, flag: Arc<Flag>) -> Task<F> {
    // An executor takes the wake before it polls, so a wake for the last timeout is used up.
    flag.take();
    task.flag = flag;
    task.polled()
}

#[test]
fn a_timeout_that_takes_over_as_the_last_one_is_fired_ends_at_its_own_time() {
    check(|rig| {
        let ((), mut next) = rig.race(|rig| rig.tick(10), |rig| one_after_another(rig, 10, 20));
        assert_eq!(rig.run(&mut next), Some(20));
    });
}

#[test]
fn a_timeout_that_is_earlier_than_the_last_one_ends_at_its_own_time() {
    check(|rig| {
        let _due = rig.sleep(5);
        let ((), mut next) = rig.race(|rig| rig.tick(5), |rig| one_after_another(rig, 30, 20));
        assert_eq!(rig.run(&mut next), Some(20));
    });
}

#[test]
fn a_timeout_of_another_task_is_woken_itself() {
    check(|rig| {
        let other_task = |rig: &Rig| {
            // Its waker lives on. Loom can't see that the allocator orders a reuse of its address.
            let Task {
                future,
                flag: _flag,
                ..
            } = block(rig, 10).polled();
            drop(future);
            block(rig, 20).polled()
        };
        let ((), mut next) = rig.race(|rig| rig.tick(10), other_task);
        assert_eq!(rig.run(&mut next), Some(20));
    });
}

#[test]
fn a_timeout_that_takes_over_as_the_driver_retires_ends_at_its_own_time() {
    check(|rig| {
        let fallback = rig.fallback();
        let retire = |rig: &Rig| {
            rig.retire_to(&fallback);
            fallback
        };
        let (fallback, mut next) = rig.race(retire, |rig| one_after_another(rig, 10, 20));
        assert_eq!(fallback.run(&mut next), Some(20));
    });
}

#[test]
fn a_timeout_that_is_polled_again_as_its_turn_comes_is_woken() {
    check(|rig| {
        let waiting = block(&rig, 10).polled();
        let poll_again = |_: &_| {
            let flag = waiting.flag.clone();
            in_task(waiting, flag)
        };
        let ((), mut waiting) = rig.race(|rig| rig.tick(10), poll_again);
        assert_eq!(rig.run(&mut waiting), Some(10));
    });
}

#[test]
fn a_handle_on_a_timeout_that_took_over_moves_it_earlier() {
    check(|rig| {
        let next = one_after_another(&rig, 10, 30);
        let deadline = next.future.deadline();
        let (mut next, moved) = rig.against_expiry(10, next, move |_| deadline.reschedule(at(20)));
        assert_eq!((moved, rig.run(&mut next)), (Ok(()), Some(20)));
    });
}

#[test]
fn a_timeout_that_waits_is_not_expired_by_the_clock_before_its_turn() {
    check(|rig| {
        let waiting = one_after_another(&rig, 10, 10);
        let ((), mut waiting) = rig.race(|rig| rig.set_clock(15), |_| waiting.polled());
        assert_eq!(waiting.ended_at(), None);
        assert_eq!(rig.run(&mut waiting), Some(15));
    });
}

#[test]
fn a_sleep_that_takes_over_as_the_last_one_is_fired_ends_at_its_own_time() {
    check(|rig| {
        // Only a sleep for a limit leaves the entry as it is.
        let next = sleep(secs(20));
        let ((), mut next) = rig.race(|rig| rig.tick(10), |rig| after_a_sleep(rig, next));
        assert_eq!(rig.run(&mut next), Some(20));
    });
}

#[test]
fn a_sleep_that_replaces_the_last_one_as_that_is_fired_ends_at_its_own_time() {
    check(|rig| {
        let next = sleep_until(at(20));
        let ((), mut next) = rig.race(|rig| rig.tick(10), |rig| after_a_sleep(rig, next));
        assert_eq!(rig.run(&mut next), Some(20));
    });
}
