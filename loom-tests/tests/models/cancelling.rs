//! Cancellations against moves, shields, expiry and each other.

use std::future::pending;

use tickwheel::ElapsedKind::Cancelled;
use tickwheel::RescheduleError::Finished;
use tickwheel::{Deadline, Elapsed, Ended, shield};

use crate::rig::{Block, Inside, Kind, Rig, Task, assert_same, at, check_on, secs};

/// A cancellation takes many steps, so a third preemption would cost minutes.
fn check(model: fn(Rig)) {
    check_on(&[Kind::Owner, Kind::Adapter], 2, model);
}

/// A task that waits for the end of the block's budget.
fn child_of(rig: &Rig, deadline: &Deadline) -> Task<Ended> {
    let child = rig.start(deadline.budget().ended());
    rig.serve();
    child
}

/// Asserts that the block and its child both end in `second`, with one error, and returns that.
fn common_end<F>(rig: &Rig, mut block: Task<F>, mut child: Task<Ended>, second: u64) -> Elapsed
where
    F: Future<Output = Result<(), Elapsed>> + Unpin,
{
    assert_eq!(rig.run(&mut block), Some(second));
    assert!(child.flag.wakes() > 0 || child.ended_at().is_some());
    assert_eq!(rig.run(&mut child), Some(second));
    assert_same(child.output(), block.error());
    assert!(!block.flag.is_held() && !child.flag.is_held());
    block.error().clone()
}

#[test]
fn a_cancellation_is_not_undone_by_a_move_and_the_poll_after_it() {
    // It is slow, so it runs only on the kind of driver where a poll has a fast path.
    check_on(&[Kind::Adapter], 2, |rig| {
        let (block, deadline) = rig.waiting_block(30);
        let (child, handle) = (child_of(&rig, &deadline), deadline.clone());
        let move_and_poll = move |_: &_| {
            handle.reschedule(None).unwrap();
            block.with_new_waker()
        };
        let cancel = move |_: &_| {
            deadline.cancel();
            assert!(deadline.budget().has_ended());
            deadline
        };
        let (block, deadline) = rig.race(move_and_poll, cancel);
        assert_eq!(common_end(&rig, block, child, 0).kind(), Cancelled);
        assert_eq!(deadline.reschedule(at(40)), Err(Finished));
        assert!(!deadline.expired());
    });
}

/// Races a move from 30 against a cancellation at 20. Nothing polls the block after either.
fn move_against_cancel_in(rig: &Rig, to: u64) -> Elapsed {
    let (block, deadline) = rig.waiting_block(30);
    let (child, handle) = (child_of(rig, &deadline), deadline.clone());
    rig.race(
        move |_| handle.reschedule(at(to)).unwrap(),
        move |_| deadline.cancel_in(secs(20)),
    );
    common_end(rig, block, child, to.min(20))
}

#[test]
fn a_cancellation_for_later_stands_against_a_move_past_it() {
    check(|rig| assert_eq!(move_against_cancel_in(&rig, 25).kind(), Cancelled));
}

#[test]
fn a_move_below_a_cancellation_for_later_still_works() {
    check(|rig| assert_ne!(move_against_cancel_in(&rig, 10).kind(), Cancelled));
}

#[test]
fn a_cancellation_for_later_during_the_first_poll_takes_effect() {
    check(|rig| {
        let (block, deadline) = rig.block(30);
        let (mut block, ()) = rig.race(|_| block.polled(), move |_| deadline.cancel_in(secs(10)));
        assert_eq!(rig.run(&mut block), Some(10));
    });
}

#[test]
fn a_cancellation_or_the_expiry_gives_the_block_and_its_budget_one_error() {
    check(|rig| {
        let (block, deadline) = rig.waiting_block(10);
        let (child, handle) = (child_of(&rig, &deadline), deadline.clone());
        let budget = deadline.budget();
        let (block, ()) = rig.against_polls(10, block, move |_| {
            handle.cancel();
            assert!(budget.has_ended());
        });
        let elapsed = common_end(&rig, block, child, 10);
        assert_eq!(deadline.expired(), elapsed.kind() != Cancelled);
    });
}

#[test]
fn a_check_fails_at_every_step_of_an_expiry() {
    check(|rig| {
        let (block, deadline) = rig.waiting_block(10);
        let budget = deadline.budget();
        rig.set_clock(10);
        let (_block, checked) = rig.against_polls(10, block, move |_| budget.check());
        assert_eq!(checked.unwrap_err().when(), at(10));
    });
}

#[test]
fn two_cancellations_give_the_block_and_its_budget_one_error() {
    check(|rig| {
        let (block, deadline) = rig.waiting_block(30);
        let (child, handle) = (child_of(&rig, &deadline), deadline.clone());
        let cancel_later = move |rig: &Rig| {
            rig.set_clock(5);
            handle.cancel();
        };
        rig.race(move |_| deadline.cancel(), cancel_later);
        common_end(&rig, block, child, 5);
    });
}

#[test]
fn a_budget_that_is_first_taken_during_a_cancellation_ends() {
    check(|rig| {
        let (_unpolled, deadline) = rig.block(30);
        let handle = deadline.clone();
        let (budget, ()) = rig.race(move |_| handle.budget(), move |_| deadline.cancel());
        assert!(budget.has_ended());
    });
}

/// A block that is due at 30 and has yet to be polled, and a child that waits for its end.
fn parent_and_child(rig: &Rig, inside: &Inside) -> (Block, Deadline, Task<Ended>) {
    let block = rig.task(rig.timer.timeout_at(at(30), inside.body()));
    let deadline = block.future.deadline();
    let child = child_of(rig, &deadline);
    (block, deadline, child)
}

#[test]
fn a_shield_that_starts_during_a_cancellation_holds_the_block() {
    check(|rig| {
        let inside = Inside::default();
        let (mut block, deadline, child) = parent_and_child(&rig, &inside);
        let start = move |rig: &Rig| {
            let shield = inside.poll(&mut block, rig.task(shield(pending::<()>())));
            (block, shield)
        };
        let ((mut block, shield), ()) = rig.race(start, move |_| deadline.cancel());
        assert_eq!(rig.run(&mut block), None, "the shield didn't hold");
        let second = rig.second();
        drop(shield);
        assert_eq!(common_end(&rig, block, child, second).kind(), Cancelled);
    });
}

#[test]
fn a_shield_released_during_a_cancellation_lets_the_block_end() {
    check(|rig| {
        let inside = Inside::default();
        let (mut block, deadline, child) = parent_and_child(&rig, &inside);
        let shield = inside.poll(&mut block, rig.task(shield(pending::<()>())));
        let cancel_and_poll = move |_: &_| {
            deadline.cancel();
            block.poll_if_woken();
            block
        };
        let (block, ()) = rig.race(cancel_and_poll, |_| drop(shield));
        assert_eq!(common_end(&rig, block, child, 0).kind(), Cancelled);
    });
}

#[test]
fn a_shield_released_during_a_cancellation_lets_the_child_of_an_unpolled_block_end() {
    check(|rig| {
        let inside = Inside::default();
        let (mut block, deadline, mut child) = parent_and_child(&rig, &inside);
        let shield = inside.poll(&mut block, rig.task(shield(pending::<()>())));
        rig.race(move |_| deadline.cancel(), |_| drop(shield));
        assert_eq!(rig.run(&mut child), Some(0));
        assert_eq!(child.output().kind(), Cancelled);
    });
}
