//! `Deadline::suspend` and its guard against expiry, moves and other guards.

use tickwheel::RescheduleError::Expired;

use crate::rig::{Rig, at, check, secs};

#[test]
fn a_suspension_or_the_expiry_wins() {
    check(|rig| {
        let (block, deadline) = rig.waiting_block(10);
        let (mut block, guard) = rig.against_expiry(10, block, move |_| deadline.suspend());
        let Ok(guard) = guard else {
            assert_eq!((guard.err(), block.ended_at()), (Some(Expired), Some(10)));
            return;
        };
        assert_eq!(rig.run(&mut block), None);
        rig.set_clock(100);
        drop(guard);
        // It was suspended at 0 or at 10.
        assert!(matches!(rig.run(&mut block), Some(100 | 110)));
    });
}

#[test]
fn a_guard_dropped_as_the_old_time_fires_restores_the_deadline() {
    check(|rig| {
        let (block, deadline) = rig.waiting_block(10);
        let guard = deadline.suspend().unwrap();
        rig.set_clock(10);
        let (mut block, ()) = rig.against_expiry(10, block, |_| drop(guard));
        assert_eq!(rig.run(&mut block), Some(20));
    });
}

#[test]
fn a_guard_never_overwrites_a_racing_move() {
    check(|rig| {
        let (mut block, deadline) = rig.waiting_block(10);
        let guard = deadline.suspend().unwrap();
        let (_, moved) = rig.race(|_| drop(guard), move |_| deadline.reschedule(at(30)));
        assert_eq!((moved, rig.run(&mut block)), (Ok(()), Some(30)));
    });
}

#[test]
fn a_new_guard_holds_though_the_last_one_is_being_dropped() {
    check(|rig| {
        let (mut block, deadline) = rig.waiting_block(10);
        let old = deadline.suspend().unwrap();
        let ((), new) = rig.race(|_| drop(old), move |_| deadline.suspend());
        assert_eq!(rig.run(&mut block), None);
        rig.set_clock(100);
        drop(new);
        assert_eq!(rig.run(&mut block), Some(110));
    });
}

#[test]
fn the_time_left_runs_from_when_the_last_of_two_guards_went() {
    check(|rig| {
        let (mut block, deadline) = rig.waiting_block(10);
        let [first, second] = [(); 2].map(|()| deadline.suspend().unwrap());
        let drop_later = |rig: &Rig| {
            rig.set_clock(100);
            drop(second);
        };
        rig.race(|_| drop(first), drop_later);
        assert_eq!(rig.run(&mut block), Some(110));
    });
}

#[test]
fn a_suspension_that_races_a_move_gives_back_no_more_than_was_left() {
    check(|rig| {
        let (mut block, deadline) = rig.waiting_block(10);
        let handle = deadline.clone();
        let renew = move |rig: &Rig| {
            rig.set_clock(5);
            handle.reschedule_in(secs(10)).unwrap();
        };
        let (guard, ()) = rig.race(move |_| deadline.suspend(), renew);
        drop(guard);
        assert_eq!(rig.run(&mut block), Some(15));
    });
}
