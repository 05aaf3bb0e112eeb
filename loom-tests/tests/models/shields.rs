//! Shields, and checkpoints that are parked in a block that one holds, against expiry and moves.

use std::future::{Pending, pending};

use tickwheel::{Activity, Checkpoint, Shield, checkpoint, shield};

use crate::rig::{Block, Inside, Kind, Rig, TWO_THREADS, Task, at, check_on, secs};

/// A shield meets the driver only in whether its clock is exact, so one kind of each will do.
fn check(model: fn(Rig)) {
    check_on(&[Kind::Owner, Kind::Adapter], TWO_THREADS, model);
}

/// What is parked is woken through no timer. It takes many steps, so a third preemption is left out.
fn check_parking(model: fn(Rig)) {
    check_on(&[Kind::Owner], 2, model);
}

/// A block that is due at 10, and a shield that holds it until dropped.
struct Held {
    block: Block,
    inside: Inside,
    shield: Task<Shield<Pending<()>>>,
}

impl Held {
    fn new(rig: &Rig, inside: Inside, mut block: Block) -> Held {
        let shield = inside.poll(&mut block, rig.task(shield(pending())));
        rig.serve();
        Held {
            block,
            inside,
            shield,
        }
    }

    fn deadline(rig: &Rig) -> Held {
        let inside = Inside::default();
        let block = rig.task(rig.timer.timeout_at(at(10), inside.body()));
        Held::new(rig, inside, block)
    }

    fn window(rig: &Rig) -> (Held, Activity) {
        let (inside, mut handle) = (Inside::default(), None);
        let scope = rig.timer.idle(secs(10)).scope(|activity| {
            handle = Some(activity);
            inside.body()
        });
        (Held::new(rig, inside, rig.task(scope)), handle.unwrap())
    }

    /// A checkpoint that has yielded once at 10, and that its next poll would park.
    fn stopped_checkpoint(&mut self, rig: &Rig) -> Task<Checkpoint> {
        let Held { block, inside, .. } = self;
        rig.tick(10);
        while block.poll_if_woken() {}
        // Until a shield has ended past the deadline, a checkpoint in a held block goes on.
        drop(inside.poll(block, rig.task(shield(pending::<()>()))));
        let stopped = inside.poll(block, rig.task(checkpoint()));
        assert_eq!(stopped.ended_at(), None);
        stopped
    }
}

/// Races the poll that would park a checkpoint against `other`, which must let it go on.
fn park_against(rig: &Rig, mut held: Held, other: impl FnOnce(&Rig) + Send + 'static) {
    let late = held.stopped_checkpoint(rig);
    // Any move unparks the block, so `other` has only the checkpoint's own parking to go by.
    let deadline = held.block.future.deadline();
    deadline.reschedule(deadline.when()).unwrap();
    let park = |_: &_| (held.inside.poll(&mut held.block, late), held);
    let ((mut late, mut held), ()) = rig.race(park, other);
    if late.ended_at().is_none() {
        assert!(late.flag.take(), "the checkpoint is still parked");
        late = held.inside.poll(&mut held.block, late);
    }
    assert_eq!(late.ended_at(), Some(10));
    drop(held.shield);
    assert_eq!(rig.run(&mut held.block), Some(20));
}

#[test]
fn a_shield_released_as_the_deadline_comes_lets_the_block_expire() {
    check(|rig| {
        let Held { block, shield, .. } = Held::deadline(&rig);
        let (mut block, ()) = rig.against_expiry(10, block, |_| drop(shield));
        assert_eq!(rig.run(&mut block), Some(10));
    });
}

#[test]
fn a_shield_holds_though_another_is_released_as_the_deadline_comes() {
    check(|rig| {
        let mut held = Held::deadline(&rig);
        let last = held
            .inside
            .poll(&mut held.block, rig.task(shield(pending::<()>())));
        let (mut block, ()) = rig.against_expiry(10, held.block, |_| drop(held.shield));
        assert_eq!(rig.run(&mut block), None);
        drop(last);
        assert_eq!(rig.run(&mut block), Some(10));
    });
}

#[test]
fn a_move_and_a_release_that_race_both_reach_a_parked_block() {
    check_on(&[Kind::Owner, Kind::Adapter], 2, |rig| {
        let Held {
            mut block, shield, ..
        } = Held::deadline(&rig);
        let deadline = block.future.deadline();
        rig.tick(10);
        block.poll_if_woken();
        let release = |_: &_| {
            drop(shield);
            block.poll_if_woken();
            block
        };
        let (mut block, moved) = rig.race(release, move |_| deadline.reschedule(at(20)));
        let end = if moved.is_ok() { 20 } else { 10 };
        assert_eq!(rig.run(&mut block), Some(end));
    });
}

#[test]
fn a_checkpoint_that_parks_as_the_deadline_moves_goes_on() {
    check_parking(|rig| {
        let held = Held::deadline(&rig);
        let deadline = held.block.future.deadline();
        park_against(&rig, held, move |_| deadline.reschedule(at(20)).unwrap());
    });
}

#[test]
fn a_checkpoint_that_parks_as_the_scope_is_touched_goes_on() {
    check_parking(|rig| {
        let (held, activity) = Held::window(&rig);
        park_against(&rig, held, move |_| activity.touch());
    });
}

#[test]
fn a_parked_checkpoint_is_woken_by_a_touch_from_inside_the_scope() {
    check(|rig| {
        let (mut held, activity) = Held::window(&rig);
        let late = held.stopped_checkpoint(&rig);
        let late = held.inside.poll(&mut held.block, late);
        assert!(!late.flag.take(), "the checkpoint should have parked");
        held.inside.run(&mut held.block, move || activity.touch());
        assert!(late.flag.take(), "the checkpoint is still parked");
    });
}
