//! Dropping a sleep, and polling it again, against its firing.

use crate::rig::{at, check};

#[test]
fn a_drop_during_firing_frees_the_waker_and_spares_the_next_sleep() {
    check(|rig| {
        let dropped = rig.sleep(10);
        let flag = dropped.flag.clone();
        let next = rig.task(rig.timer.sleep_until(at(20)));
        rig.serve();
        // The next sleep may take the place in the wheel that the dropped one's key names.
        let replace = |_: &_| {
            let next = next.polled();
            drop(dropped);
            next
        };
        let ((), mut next) = rig.race(|rig| rig.tick(10), replace);
        assert!(flag.wakes() <= 1 && !flag.is_held());
        assert_eq!(rig.run(&mut next), Some(20));
    });
}

#[test]
fn a_new_waker_given_during_firing_is_woken() {
    check(|rig| {
        let sleep = rig.sleep(10);
        let old = sleep.flag.clone();
        rig.serve();
        let ((), mut sleep) = rig.race(|rig| rig.tick(10), |_| sleep.with_new_waker());
        assert_eq!(rig.run(&mut sleep), Some(10));
        // A sleep that was ready keeps the latest waker, in case it is rescheduled.
        drop(sleep.future);
        assert!(!old.is_held() && !sleep.flag.is_held());
    });
}

#[test]
fn a_new_waker_given_during_an_earlier_move_is_woken() {
    check(|rig| {
        let (block, deadline) = rig.waiting_block(30);
        let earlier = move |_: &_| deadline.reschedule(at(10));
        let (mut block, _) = rig.race(|_| block.with_new_waker(), earlier);
        assert_eq!(rig.run(&mut block), Some(10));
    });
}

/// The poll may find the same addresses in the waker, and take no lock.
#[test]
fn a_poll_with_the_same_waker_as_an_old_time_fires_leaves_it_armed() {
    check(|rig| {
        let mut sleep = rig.sleep(10);
        sleep.future.reschedule(at(20));
        rig.serve();
        let poll = |_: &_| {
            sleep.flag.take();
            sleep.polled()
        };
        let ((), mut sleep) = rig.race(|rig| rig.tick(10), poll);
        assert_eq!(rig.run(&mut sleep), Some(20));
    });
}
