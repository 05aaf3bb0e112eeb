//! A handle against the end of its block.

use std::future::poll_fn;
use std::task::Poll;

use tickwheel::RescheduleError::{self, Finished};
use tickwheel::{Deadline, Instant};

use crate::rig::{Rig, at, check};

/// Races a move from 30 to 10 against `end`, which must finish the block.
fn move_against_finish(rig: &Rig, deadline: &Deadline, end: impl FnOnce(&Rig) + Send + 'static) {
    let handle = deadline.clone();
    let move_and_read = move |_: &_| (handle.reschedule(at(10)), handle.when());
    let ((), (moved, seen)) = rig.race(end, move_and_read);
    assert_eq!(seen, last_deadline(moved));
    assert_eq!(deadline.when(), seen);
    assert_eq!(deadline.reschedule(None), Err(Finished));
    assert!(!deadline.expired());
}

fn last_deadline(moved: Result<(), RescheduleError>) -> Option<Instant> {
    assert!(matches!(moved, Ok(()) | Err(Finished)));
    Some(at(if moved.is_ok() { 10 } else { 30 }))
}

#[test]
fn a_move_as_the_block_is_dropped_leaves_nothing_armed() {
    check(|rig| {
        let (block, deadline) = rig.waiting_block(30);
        let flag = block.flag.clone();
        move_against_finish(&rig, &deadline, |_| drop(block));
        assert!(!flag.is_held());
    });
}

#[test]
fn a_move_as_the_body_completes_leaves_nothing_armed() {
    check(|rig| {
        let mut polls = [Poll::Pending, Poll::Ready(())].into_iter();
        let body = poll_fn(move |_| polls.next().unwrap());
        let block = rig.start(rig.timer.timeout_at(at(30), body));
        // Taken after the first poll, the handle has to take over the place in the wheel.
        let (deadline, flag) = (block.future.deadline(), block.flag.clone());
        let complete = |_: &_| assert_eq!(block.polled().output(), &Ok(()));
        move_against_finish(&rig, &deadline, complete);
        assert!(!flag.is_held());
    });
}

#[test]
fn a_handle_reads_the_last_deadline_throughout_an_expiry() {
    check(|rig| {
        let (block, deadline) = rig.waiting_block(10);
        let read = move |_: &_| (deadline.expired(), deadline.when(), deadline.expired());
        let (mut block, (before, when, after)) = rig.against_expiry(10, block, read);
        assert_eq!(when, Some(at(10)));
        assert!(after || !before);
        assert_eq!(rig.run(&mut block), Some(10));
    });
}
