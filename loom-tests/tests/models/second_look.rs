//! With no adapter, a block that is due waits a moment more, so that its executor can look at its I/O.
//! These race that *second look* against the background thread's turns, moves and cancellations.

use std::future::{Pending, pending};
use std::time::Duration;

use tickwheel::ElapsedKind::Cancelled;
use tickwheel::RescheduleError::Expired;
use tickwheel::{Deadline, Timeout, timeout_at};

use crate::rig::{Kind, Rig, Task, at, check_on};

/// The length of the look, after a poll that came on time.
const LOOK: Duration = Duration::from_millis(1);

/// A look takes many polls, so a third preemption would cost minutes.
fn check(model: fn(Rig)) {
    check_on(&[Kind::Background], 2, model);
}

#[track_caller]
fn assert_one_look_since(rig: &Rig, second: u64) {
    let waited = rig.timer.now() - at(second);
    assert!((LOOK..2 * LOOK).contains(&waited), "{waited:?}");
}

/// A block that was due at 10, and has begun its look.
fn looking_block(rig: &Rig) -> (Task<Timeout<Pending<()>>>, Deadline) {
    let (mut block, deadline) = rig.waiting_block(10);
    rig.tick(10);
    while block.poll_if_woken() {}
    assert_eq!(block.ended_at(), None);
    (block, deadline)
}

#[test]
fn a_plain_timeout_that_is_polled_during_its_turn_takes_one_look() {
    check(|rig| {
        let block = rig.start(timeout_at(at(10), pending::<()>()));
        let ((), mut block) = rig.race(|rig| rig.tick(10), |_| block.with_new_waker());
        assert_eq!(rig.run(&mut block), Some(10));
        assert_one_look_since(&rig, 10);
    });
}

#[test]
fn a_later_move_as_the_look_begins_wins_and_has_a_look_of_its_own() {
    check(|rig| {
        let (block, deadline) = rig.waiting_block(10);
        let (mut block, moved) = rig.against_polls(10, block, move |_| deadline.reschedule(at(20)));
        assert_eq!((moved, rig.run(&mut block)), (Ok(()), Some(20)));
        assert_one_look_since(&rig, 20);
    });
}

#[test]
fn an_earlier_move_as_the_look_begins_loses_no_wake() {
    check(|rig| {
        let (block, deadline) = rig.waiting_block(10);
        let (mut block, moved) = rig.against_polls(10, block, move |_| deadline.reschedule(at(5)));
        assert_eq!((moved, rig.run(&mut block)), (Ok(()), Some(10)));
        assert_eq!(block.error().when(), at(5));
    });
}

#[test]
fn a_later_move_or_the_end_of_the_look_wins() {
    check(|rig| {
        let (block, deadline) = looking_block(&rig);
        let (mut block, moved) = rig.against_polls(11, block, move |_| deadline.reschedule(at(20)));
        if moved.is_ok() {
            assert_eq!(rig.run(&mut block), Some(20));
            assert_one_look_since(&rig, 20);
        } else {
            assert_eq!((moved, block.ended_at()), (Err(Expired), Some(11)));
        }
    });
}

#[test]
fn a_cancellation_as_the_look_begins_does_not_wait_for_it() {
    check(|rig| {
        let (block, deadline) = rig.waiting_block(10);
        let (mut block, ()) = rig.against_polls(10, block, move |_| deadline.cancel());
        while block.poll_if_woken() {}
        assert_eq!(block.error().kind(), Cancelled);
    });
}

#[test]
fn a_cancellation_or_the_end_of_the_look_wins() {
    check(|rig| {
        let (block, deadline) = looking_block(&rig);
        let handle = deadline.clone();
        let (mut block, ()) = rig.against_polls(11, block, move |_| handle.cancel());
        while block.poll_if_woken() {}
        assert_eq!(deadline.expired(), block.error().kind() != Cancelled);
        assert!(!block.flag.is_held());
    });
}
