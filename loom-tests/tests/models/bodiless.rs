//! A block from `Budget::child`, which nothing polls. Its deadline, moves, a cancellation, its parent's
//! end, its first budget and its drop race each other.

use tickwheel::ElapsedKind::Cancelled;
use tickwheel::RescheduleError::{Expired, Finished};
use tickwheel::{Budget, Deadline, Elapsed, Ended};

use crate::rig::{Kind, Rig, Task, assert_same, at, check_on, secs};

/// It ends inside a turn, so a third preemption would cost minutes.
fn check(model: fn(Rig)) {
    check_on(&[Kind::Owner, Kind::Adapter], 2, model);
}

/// For a race in which no time passes, so that one kind of driver will do.
fn check_without_turn(model: fn(Rig)) {
    check_on(&[Kind::Owner], 2, model);
}

/// A root with no deadline, and a child of it that is due at 10.
#[derive(Clone)]
struct Family {
    parent: Deadline,
    child: Deadline,
}

impl Family {
    fn new(rig: &Rig) -> Family {
        let parent = rig.timer.enter(|| Budget::default().child(None));
        let child = parent.budget().child(secs(10));
        rig.serve();
        Family { parent, child }
    }

    fn listen(&self, rig: &Rig) -> Task<Ended> {
        rig.start(self.child.budget().ended())
    }

    fn race<A: Send + 'static, B: Send + 'static>(
        &self,
        rig: &Rig,
        a: fn(&Family, &Rig) -> A,
        b: fn(&Family, &Rig) -> B,
    ) -> (A, B) {
        let (for_a, for_b) = (self.clone(), self.clone());
        rig.race(move |rig| a(&for_a, rig), move |rig| b(&for_b, rig))
    }

    fn expire(&self, rig: &Rig) {
        rig.tick(10);
    }

    fn cancel(&self, _: &Rig) {
        self.child.cancel();
        assert!(self.child.budget().has_ended());
    }

    fn end_parent(&self, _: &Rig) {
        self.parent.cancel();
    }

    /// Asserts that the listener hears in `second`, that the handle agrees, and that nothing stays armed.
    #[track_caller]
    fn end(&self, rig: &Rig, mut listener: Task<Ended>, second: u64) -> Elapsed {
        assert_eq!(rig.run(&mut listener), Some(second));
        let error = listener.output().clone();
        assert_same(&self.child.budget().check().unwrap_err(), &error);
        let how = match error.kind() {
            Cancelled => Finished,
            _ => Expired,
        };
        assert_eq!(self.child.reschedule(None), Err(how));
        assert!(!listener.flag.is_held());
        assert_eq!(rig.timer.stats().waiting, 0);
        error
    }
}

#[test]
fn a_later_move_or_the_expiry_wins() {
    check(|rig| {
        let family = Family::new(&rig);
        let listener = family.listen(&rig);
        let ((), moved) = family.race(&rig, Family::expire, |it, _| it.child.reschedule(at(20)));
        let end = if moved.is_ok() { 20 } else { 10 };
        assert_eq!(family.end(&rig, listener, end).when(), at(end));
    });
}

#[test]
fn an_earlier_move_as_a_turn_arms_it_again_takes_effect() {
    check(|rig| {
        let family = Family::new(&rig);
        let listener = family.listen(&rig);
        family.child.reschedule(at(30)).unwrap();
        let earlier = |it: &Family, _: &_| it.child.reschedule(at(20)).unwrap();
        family.race(&rig, Family::expire, earlier);
        family.end(&rig, listener, 20);
    });
}

#[test]
fn of_two_moves_the_one_that_stands_is_armed() {
    check(|rig| {
        let family = Family::new(&rig);
        let listener = family.listen(&rig);
        family.race(
            &rig,
            |it, _| it.child.reschedule(at(3)).unwrap(),
            |it, _| it.child.reschedule(at(6)).unwrap(),
        );
        let end = family.child.remaining().unwrap().as_secs();
        family.end(&rig, listener, end);
    });
}

/// Races a move to 5 against `cancel`, which must win.
fn move_against(rig: &Rig, cancel: fn(&Family, &Rig)) {
    let family = Family::new(rig);
    let listener = family.listen(rig);
    let (moved, ()) = family.race(rig, |it, _| it.child.reschedule(at(5)), cancel);
    assert!(matches!(moved, Ok(()) | Err(Finished)));
    assert_eq!(family.end(rig, listener, 0).kind(), Cancelled);
}

#[test]
fn a_move_does_not_undo_a_cancellation() {
    check_without_turn(|rig| move_against(&rig, Family::cancel));
}

#[test]
fn a_move_does_not_undo_the_parents_end() {
    check_without_turn(|rig| move_against(&rig, Family::end_parent));
}

fn two_ends(rig: &Rig, a: fn(&Family, &Rig), b: fn(&Family, &Rig), second: u64) {
    let family = Family::new(rig);
    let listener = family.listen(rig);
    family.race(rig, a, b);
    family.end(rig, listener, second);
}

#[test]
fn a_cancellation_and_the_expiry_give_one_error() {
    check(|rig| two_ends(&rig, Family::cancel, Family::expire, 10));
}

#[test]
fn the_parents_end_and_the_expiry_give_one_error() {
    check(|rig| two_ends(&rig, Family::end_parent, Family::expire, 10));
}

#[test]
fn the_parents_end_and_a_cancellation_give_one_error() {
    check_without_turn(|rig| two_ends(&rig, Family::end_parent, Family::cancel, 0));
}

fn first_budget_against(rig: &Rig, end: fn(&Family, &Rig), second: u64) {
    let family = Family::new(rig);
    let (listener, ()) = family.race(rig, Family::listen, end);
    family.end(rig, listener, second);
}

#[test]
fn a_budget_that_is_first_taken_as_it_expires_ends() {
    check(|rig| first_budget_against(&rig, Family::expire, 10));
}

#[test]
fn a_budget_that_is_first_taken_as_it_is_cancelled_ends() {
    check(|rig| first_budget_against(&rig, Family::cancel, 0));
}

#[test]
fn a_budget_that_is_first_taken_as_the_parent_ends_ends() {
    check(|rig| first_budget_against(&rig, Family::end_parent, 0));
}

#[test]
fn two_budgets_that_are_first_taken_at_once_both_end() {
    check(|rig| {
        let family = Family::new(&rig);
        let (first, second) = family.race(&rig, Family::listen, Family::listen);
        family.end(&rig, first, 10);
        family.end(&rig, second, 10);
    });
}

#[test]
fn a_budget_that_is_taken_as_the_last_one_is_dropped_follows_the_parent() {
    check(|rig| {
        let family = Family::new(&rig);
        let (last, other) = (family.child.budget(), family.clone());
        let ((), listener) = rig.race(|_| drop(last), move |rig| other.listen(rig));
        family.parent.cancel();
        family.end(&rig, listener, 0);
    });
}

/// Races the drop of all that refers to the child against `other`. Its sibling must still end.
fn drop_against(rig: &Rig, other: fn(&Deadline, &Rig)) {
    let Family { parent, child } = Family::new(rig);
    let mut sibling = rig.start(parent.budget().child(None).budget().ended());
    let (all, handle) = ((child.budget(), child), parent.clone());
    rig.race(|_| drop(all), move |rig| other(&handle, rig));
    assert_eq!(rig.timer.stats().waiting, 0);
    parent.cancel();
    assert_eq!(rig.run(&mut sibling), Some(rig.second()));
}

#[test]
fn a_drop_as_it_expires_leaves_nothing_armed() {
    check(|rig| drop_against(&rig, |_, rig| rig.tick(10)));
}

#[test]
fn a_drop_as_the_parent_ends_leaves_nothing_armed() {
    check(|rig| drop_against(&rig, |parent, _| parent.cancel()));
}
