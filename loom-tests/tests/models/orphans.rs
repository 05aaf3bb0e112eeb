//! The watch that ends the children of a block that is due but unpolled, against moves of that block
//! and against its end.

use std::future::{Pending, pending};

use tickwheel::{Deadline, Ended, Timeout};

use crate::rig::{Kind, Rig, Task, assert_same, at, check_on, secs};

/// The watch runs inside a turn, so a third preemption would cost minutes.
fn check(model: fn(Rig)) {
    check_on(&[Kind::Owner, Kind::Adapter], 2, model);
}

/// A block that has been due since 10, and a child that the turn at 11 will end.
fn overdue_parent(rig: &Rig) -> (Task<Timeout<Pending<()>>>, Deadline, Task<Ended>) {
    let (parent, deadline) = rig.block(10);
    let child = rig.start(deadline.budget().ended());
    rig.tick(10);
    (parent, deadline, child)
}

#[test]
fn a_later_move_or_the_watch_wins() {
    check(|rig| {
        let (mut parent, deadline, mut child) = overdue_parent(&rig);
        rig.race(
            |rig| rig.tick(11),
            move |_| deadline.reschedule(at(20)).unwrap(),
        );
        // The watch leaves a deadline alone once that has been moved later.
        let by_watch = rig.run(&mut child);
        parent.poll();
        assert_eq!(rig.run(&mut parent), Some(20));
        let end = (by_watch, rig.run(&mut child), child.output().when());
        assert!([(Some(11), Some(11), at(10)), (None, Some(20), at(20))].contains(&end));
    });
}

#[test]
fn a_budget_taken_after_a_move_is_not_ended_by_the_old_deadline() {
    check(|rig| {
        let (parent, deadline, _child) = overdue_parent(&rig);
        let move_and_take = move |_: &_| {
            deadline.reschedule(at(20)).unwrap();
            deadline.budget()
        };
        let ((), budget) = rig.race(|rig| rig.tick(11), move_and_take);
        let mut child = rig.start(budget.run(pending::<()>()));
        assert_eq!(rig.run(&mut child), None);
        assert_eq!(rig.run(&mut parent.polled()), Some(20));
        assert_eq!(rig.run(&mut child), Some(20));
    });
}

#[test]
fn a_cancellation_for_later_as_the_watch_looks_takes_effect() {
    check(|rig| {
        let (_parent, deadline) = rig.block(10);
        let mut child = rig.start(deadline.budget().ended());
        deadline.reschedule(at(30)).unwrap();
        rig.serve();
        rig.set_clock(10);
        rig.race(|rig| rig.serve(), move |_| deadline.cancel_in(secs(10)));
        assert_eq!(rig.run(&mut child), Some(20));
    });
}

#[test]
fn an_earlier_move_as_the_watch_is_made_takes_effect() {
    check(|rig| {
        let (_parent, deadline) = rig.block(30);
        let handle = deadline.clone();
        let (budget, ()) = rig.race(
            move |_| handle.budget(),
            move |_| deadline.reschedule(at(10)).unwrap(),
        );
        assert_eq!(rig.run(&mut rig.start(budget.ended())), Some(10));
    });
}

#[test]
fn the_watch_and_the_expiry_give_the_same_error() {
    check(|rig| {
        let (parent, _, mut child) = overdue_parent(&rig);
        let ((), mut parent) = rig.race(|rig| rig.tick(11), |_| parent.polled());
        assert!(matches!(rig.run(&mut parent), Some(10 | 11)));
        assert_eq!(rig.run(&mut child), Some(11));
        assert_same(child.output(), parent.error());
        assert_eq!(rig.timer.stats().waiting, 0);
    });
}

#[test]
fn a_block_that_is_dropped_as_its_watch_arms_again_leaves_nothing_armed() {
    check(|rig| {
        let (parent, deadline) = rig.block(10);
        let mut child = rig.start(deadline.budget().ended());
        rig.race(|rig| rig.tick(10), |_| drop(parent));
        assert_eq!(rig.timer.stats().waiting, 0);
        assert_eq!(rig.run(&mut child), Some(10));
    });
}
