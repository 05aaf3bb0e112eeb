//! The start of a grace against children, moves and cancellations.

use std::future::pending;
use std::sync::mpsc::{Receiver, channel};

use tickwheel::RescheduleError::Expired;
use tickwheel::{Deadline, Elapsed, with_grace};

use crate::rig::{Block, Kind, Rig, assert_same, at, check_on, secs};

/// The start of a grace takes many steps, so a third preemption would cost minutes.
fn check(model: fn(Rig)) {
    check_on(&[Kind::Owner, Kind::Adapter], 2, model);
}

/// A block that is due at 10. A call waits in it with a grace of 5, and its clean-up never ends.
fn block_with_call(rig: &Rig) -> (Block, Deadline, Receiver<Elapsed>) {
    let (sender, heard) = channel();
    let body: Box<dyn Future<Output = ()> + Unpin + Send> = Box::new(Box::pin(async move {
        let outcome = with_grace(secs(5), pending::<()>()).await;
        sender.send(outcome.unwrap_err()).unwrap();
        pending().await
    }));
    let block = rig.start(rig.timer.timeout_at(at(10), body));
    rig.serve();
    let deadline = block.future.deadline();
    (block, deadline, heard)
}

/// Races the start of the grace against the first poll of a child.
fn child_against_grace(rig: &Rig, take_budget_early: bool) {
    let (block, deadline, heard) = block_with_call(rig);
    let early = take_budget_early.then(|| deadline.budget());
    let register = move |rig: &Rig| {
        let budget = early.unwrap_or_else(|| deadline.budget());
        rig.start(budget.run(pending::<()>()))
    };
    let (mut block, mut child) = rig.against_expiry(10, block, register);
    // The child cleans up during the grace, and not after it.
    while block.poll_if_woken() || child.poll_if_woken() {}
    assert_eq!(child.ended_at(), Some(10));
    assert_eq!(rig.run(&mut block), Some(15));
    assert_same(child.error(), block.error());
    assert_same(&heard.try_recv().unwrap(), block.error());
    assert_eq!(rig.timer.stats().waiting, 0);
}

#[test]
fn a_child_that_registers_as_a_grace_starts_is_ended() {
    check(|rig| child_against_grace(&rig, true));
}

#[test]
fn a_budget_that_is_first_taken_as_a_grace_starts_is_ended() {
    check(|rig| child_against_grace(&rig, false));
}

#[test]
fn a_move_or_the_grace_wins() {
    check(|rig| {
        let (block, deadline, heard) = block_with_call(&rig);
        let handle = deadline.clone();
        let (mut block, moved) = rig.against_expiry(10, block, move |_| handle.reschedule(at(20)));
        assert!(matches!(moved, Ok(()) | Err(Expired)), "{moved:?}");
        let when = if moved.is_ok() { 20 } else { 10 };
        assert_eq!(rig.run(&mut block), Some(when + 5));
        assert_eq!(heard.try_recv().unwrap().when(), at(when));
        assert!(deadline.expired());
    });
}

#[test]
fn a_cancellation_as_a_grace_starts_leaves_one_error_and_the_whole_grace() {
    check(|rig| {
        let (block, deadline, heard) = block_with_call(&rig);
        let handle = deadline.clone();
        let (mut block, ()) = rig.against_expiry(10, block, move |_| handle.cancel());
        assert_eq!(rig.run(&mut block), Some(15));
        assert_same(&heard.try_recv().unwrap(), block.error());
        assert_same(&deadline.budget().check().unwrap_err(), block.error());
    });
}
