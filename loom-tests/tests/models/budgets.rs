//! Children against the end of their parent.

use std::future::{Pending, pending, poll_fn};
use std::sync::mpsc::channel;
use std::task::Poll;

use tickwheel::{Budget, Elapsed, ElapsedKind, Run, Timeout, budget, shield};

use crate::rig::{Kind, Rig, THREE_THREADS, TWO_THREADS, Task, at, check_on};

/// An end reaches the children through no timer, so one kind of driver will do.
fn check(model: fn(Rig)) {
    check_on(&[Kind::Owner], TWO_THREADS, model);
}

type Parent = Task<Timeout<Pending<()>>>;

/// A parent that expires in its next poll, and its budget.
fn due_parent(rig: &Rig) -> (Parent, Budget) {
    let (parent, deadline) = rig.block(10);
    rig.set_clock(10);
    (parent, deadline.budget())
}

/// Races `other` against the expiry of `parent`, and gives the parent's error too.
fn against_end<T: Send + 'static>(
    rig: &Rig,
    parent: Parent,
    other: impl FnOnce(&Rig) -> T + Send + 'static,
) -> (Elapsed, T) {
    rig.race(|_| parent.polled().output().clone().unwrap_err(), other)
}

/// What the task ends with, if it is polled only when it has been woken.
fn outcome<F: Future<Output: Clone> + Unpin>(rig: &Rig, task: &mut Task<F>) -> F::Output {
    assert_eq!(rig.run(task), Some(10), "its wake-up was lost");
    assert!(!task.flag.is_held());
    task.output().clone()
}

/// A child that waits, and the budget that it took.
fn child_with_budget(
    rig: &Rig,
    parent: &Budget,
) -> (Task<Run<impl Future<Output = ()> + Unpin + use<>>>, Budget) {
    let (sender, taken) = channel();
    let mut sender = Some(sender);
    let child = rig.start(parent.run(poll_fn(move |_| {
        if let Some(sender) = sender.take() {
            sender.send(budget()).unwrap();
        }
        Poll::Pending
    })));
    (child, taken.try_recv().unwrap())
}

#[test]
fn a_child_that_registers_as_its_parent_expires_is_ended() {
    check(|rig| {
        let (parent, budget) = due_parent(&rig);
        let start = move |rig: &Rig| rig.start(budget.run(pending::<()>()));
        let (elapsed, mut child) = against_end(&rig, parent, start);
        assert_eq!(outcome(&rig, &mut child), Err(elapsed));
    });
}

#[test]
fn a_wait_that_begins_as_the_parent_is_dropped_is_ended() {
    check(|rig| {
        let (parent, budget) = due_parent(&rig);
        let wait = move |rig: &Rig| rig.start(budget.ended());
        let ((), mut wait) = rig.race(|_| drop(parent), wait);
        assert_eq!(outcome(&rig, &mut wait).kind(), ElapsedKind::Cancelled);
    });
}

#[test]
fn a_child_that_changes_its_waker_as_its_parent_expires_is_ended() {
    check(|rig| {
        let (parent, budget) = due_parent(&rig);
        let child = rig.start(budget.run(pending::<()>()));
        let old_flag = child.flag.clone();
        let (elapsed, mut child) = against_end(&rig, parent, |_| child.with_new_waker());
        assert_eq!(outcome(&rig, &mut child), Err(elapsed));
        assert!(!old_flag.is_held());
    });
}

#[test]
fn a_child_that_is_dropped_as_its_parent_expires_costs_its_sibling_nothing() {
    check(|rig| {
        let (parent, budget) = due_parent(&rig);
        let [child, mut sibling] = [(); 2].map(|()| rig.start(budget.run(pending::<()>())));
        let flag = child.flag.clone();
        let (elapsed, ()) = against_end(&rig, parent, |_| drop(child));
        assert!(!flag.is_held());
        assert_eq!(outcome(&rig, &mut sibling), Err(elapsed));
    });
}

#[test]
fn a_child_that_takes_the_place_of_another_as_the_parent_expires_is_ended() {
    check_on(&[Kind::Owner], THREE_THREADS, |rig| {
        let (parent, budget) = due_parent(&rig);
        let leaves = rig.start(budget.ended());
        let (_, (), mut comes) = rig.race_three(
            |_| parent.polled(),
            |_| drop(leaves),
            move |rig| rig.start(budget.ended()),
        );
        assert_eq!(outcome(&rig, &mut comes).when(), at(10));
    });
}

#[test]
fn a_budget_that_a_child_takes_as_its_parent_expires_has_the_parents_error() {
    check(|rig| {
        let (parent, budget) = due_parent(&rig);
        let beget = move |rig: &Rig| {
            let (child, taken) = child_with_budget(rig, &budget);
            (child, rig.start(taken.ended()))
        };
        let (elapsed, (_child, mut grandchild)) = against_end(&rig, parent, beget);
        assert_eq!(outcome(&rig, &mut grandchild), elapsed);
    });
}

#[test]
fn a_child_that_leaves_because_its_parent_expired_passes_on_the_parents_error() {
    check(|rig| {
        let (parent, budget) = due_parent(&rig);
        let (child, taken) = child_with_budget(&rig, &budget);
        let mut grandchild = rig.start(taken.ended());
        let leave_if_ended = move |_: &_| (!budget.has_ended()).then_some(child);
        let (elapsed, _child) = against_end(&rig, parent, leave_if_ended);
        assert_eq!(outcome(&rig, &mut grandchild), elapsed);
    });
}

#[test]
fn two_blocks_that_end_at_once_give_their_budget_one_error() {
    check(|rig| {
        let (parent, budget) = due_parent(&rig);
        let (child, taken) = child_with_budget(&rig, &budget);
        let mut early = rig.start(taken.ended());
        let drop_and_look = move |rig: &Rig| {
            drop(child);
            rig.start(taken.ended()).output().clone()
        };
        let (_, seen) = against_end(&rig, parent, drop_and_look);
        assert_eq!(outcome(&rig, &mut early), seen);
    });
}

/// A child whose body starts a shield, and hands it out if it did start. The body never ends.
fn child_that_shields(
    budget: &Budget,
) -> (
    Run<impl Future<Output = ()> + Unpin + use<>>,
    impl Fn() -> Option<Box<dyn Send>> + use<>,
) {
    let ((sender, held), (start, starts)) = (channel(), channel());
    let mut waiting = Some(shield(poll_fn(move |_| {
        start.send(()).unwrap();
        Poll::<()>::Pending
    })));
    let child = budget.run(poll_fn(move |cx| {
        if let Some(shield) = &mut waiting {
            assert!(std::pin::Pin::new(shield).poll(cx).is_pending());
        }
        if starts.try_recv().is_ok() {
            sender.send(Box::new(waiting.take()) as _).unwrap();
        }
        Poll::Pending
    }));
    (child, move || held.try_recv().ok())
}

#[test]
fn a_shield_taken_as_the_parent_expires_starts_and_holds_its_child() {
    check(|rig| {
        let (parent, budget) = due_parent(&rig);
        let (child, take_shield) = child_that_shields(&budget);
        let (elapsed, mut child) = against_end(&rig, parent, |rig| rig.start(child));
        assert_eq!(rig.run(&mut child), None, "the shield didn't hold");
        drop(take_shield().expect("the shield didn't start"));
        assert_eq!(outcome(&rig, &mut child), Err(elapsed));
    });
}

#[test]
fn a_shield_released_as_the_parent_expires_lets_its_child_end() {
    check(|rig| {
        let (parent, budget) = due_parent(&rig);
        let (child, take_shield) = child_that_shields(&budget);
        let (mut child, shield) = (rig.start(child), take_shield().unwrap());
        let expire = move |_: &_| {
            let elapsed = parent.polled().output().clone();
            child.poll_if_woken();
            (elapsed, child)
        };
        let ((elapsed, mut child), ()) = rig.race(expire, |_| drop(shield));
        assert_eq!(outcome(&rig, &mut child), elapsed);
    });
}
