//! Shields, held and parked, against expiry and moves.

use std::future::{Pending, Ready, pending, ready};

use tickwheel::{Activity, Shield, shield};

use crate::rig::{Block, Inside, Rig, Task, at, check, secs};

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

    /// A second shield that has given way once at 10, and that its next poll would park.
    fn latecomer(&mut self, rig: &Rig) -> Task<Shield<Ready<()>>> {
        rig.tick(10);
        // Until the block has been held past its deadline, any shield may start.
        while self.block.poll_if_woken() {}
        let late = self
            .inside
            .poll(&mut self.block, rig.task(shield(ready(()))));
        assert_eq!(late.ended_at(), None);
        late
    }
}

/// Races the poll that would park a second shield against `other`, which must let it start.
fn park_against(rig: &Rig, mut held: Held, other: impl FnOnce(&Rig) + Send + 'static) {
    let late = held.latecomer(rig);
    // Any move unparks the block, so `other` has only the shield's own parking to go by.
    let deadline = held.block.future.deadline();
    deadline.reschedule(deadline.when()).unwrap();
    let park = |_: &_| (held.inside.poll(&mut held.block, late), held);
    let ((mut late, mut held), ()) = rig.race(park, other);
    if late.ended_at().is_none() {
        assert!(late.flag.take(), "the shield is still parked");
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
    check(|rig| {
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
fn a_shield_that_parks_as_the_deadline_moves_starts() {
    check(|rig| {
        let held = Held::deadline(&rig);
        let deadline = held.block.future.deadline();
        park_against(&rig, held, move |_| deadline.reschedule(at(20)).unwrap());
    });
}

#[test]
fn a_shield_that_parks_as_the_scope_is_touched_starts() {
    check(|rig| {
        let (held, activity) = Held::window(&rig);
        park_against(&rig, held, move |_| activity.touch());
    });
}

#[test]
fn a_parked_shield_is_woken_by_a_touch_from_inside_the_scope() {
    check(|rig| {
        let (mut held, activity) = Held::window(&rig);
        let late = held.latecomer(&rig);
        let late = held.inside.poll(&mut held.block, late);
        assert!(!late.flag.take(), "the shield should have parked");
        held.inside.run(&mut held.block, move || activity.touch());
        assert!(late.flag.take(), "the shield is still parked");
    });
}

#[test]
fn a_shield_that_parks_as_the_last_hold_goes_never_starts() {
    check(|rig| {
        let mut held = Held::deadline(&rig);
        let late = held.latecomer(&rig);
        let (mut block, inside) = (held.block, held.inside);
        let park = move |_: &_| (inside.poll(&mut block, late), block);
        let ((late, mut block), ()) = rig.race(park, |_| drop(held.shield));
        assert!(late.ended_at().is_none() && late.flag.take());
        assert_eq!(rig.run(&mut block), Some(10));
    });
}
