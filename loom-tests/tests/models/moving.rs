//! Rescheduling against expiry, arming and other moves.

use tickwheel::RescheduleError::Expired;

use crate::rig::{Kind, Rig, TWO_THREADS, at, check, check_on, check_three, secs};

/// Moves a block's deadline from 10 as that comes. Exactly one of the two must win.
fn move_against_expiry(rig: &Rig, to: Option<u64>, ends_if_moved: Option<u64>) {
    let (block, deadline) = rig.waiting_block(10);
    let handle = deadline.clone();
    let (mut block, moved) = rig.against_expiry(10, block, move |_| handle.reschedule(to.map(at)));
    let (when, end) = match moved {
        Ok(()) => (to, ends_if_moved),
        Err(error) => {
            assert_eq!(error, Expired);
            (Some(10), Some(10))
        }
    };
    assert_eq!(rig.run(&mut block), end);
    assert_eq!(deadline.when(), when.map(at));
    assert_eq!(deadline.expired(), end.is_some());
    if let Some(when) = when {
        assert_eq!(block.output().as_ref().unwrap_err().when(), at(when));
    }
}

#[test]
fn a_later_move_or_the_expiry_wins() {
    check(|rig| move_against_expiry(&rig, Some(20), Some(20)));
}

#[test]
fn an_earlier_move_or_the_expiry_wins() {
    // This is the longest of these races, and `Adapter` has an alarm too.
    check_on(&[Kind::Owner, Kind::Adapter], TWO_THREADS, |rig| {
        move_against_expiry(&rig, Some(5), Some(10))
    });
}

#[test]
fn a_move_to_none_or_the_expiry_wins() {
    check(|rig| move_against_expiry(&rig, None, None));
}

/// Moves a sleep as the driver fires what is due at 10. The move itself brings no poll.
fn move_sleep_against_firing(rig: &Rig, from: u64, to: Option<u64>) {
    let _due = rig.sleep(10);
    let mut sleep = rig.sleep(from);
    rig.serve();
    let reschedule = move |_: &_| {
        sleep.future.reschedule(to.map(at));
        sleep.poll_if_woken();
        sleep
    };
    let ((), mut sleep) = rig.race(|rig| rig.tick(10), reschedule);
    assert_eq!(rig.run(&mut sleep), to);
    assert!(sleep.flag.wakes() <= 2);
}

#[test]
fn a_sleep_moved_later_as_it_fires_ends_at_the_new_time() {
    check(|rig| move_sleep_against_firing(&rig, 10, Some(20)));
}

#[test]
fn a_sleep_moved_earlier_as_the_driver_turns_ends_at_the_new_time() {
    check(|rig| move_sleep_against_firing(&rig, 30, Some(20)));
}

#[test]
fn a_sleep_moved_to_none_as_it_fires_never_ends() {
    check(|rig| move_sleep_against_firing(&rig, 10, None));
}

#[test]
fn an_earlier_move_during_the_first_poll_takes_effect() {
    check(|rig| {
        let (block, deadline) = rig.block(30);
        let (mut block, _) = rig.race(|_| block.polled(), move |_| deadline.reschedule(at(10)));
        assert_eq!(rig.run(&mut block), Some(10));
    });
}

#[test]
fn an_earlier_move_while_the_block_arms_again_takes_effect() {
    check(|rig| {
        let (block, deadline) = rig.waiting_block(10);
        deadline.reschedule(None).unwrap();
        let (mut block, _) = rig.against_expiry(10, block, move |_| deadline.reschedule(at(20)));
        assert_eq!(rig.run(&mut block), Some(20));
    });
}

#[test]
fn of_two_racing_moves_the_one_that_stands_fires() {
    check_three(|rig| {
        let (block, deadline) = rig.block(30);
        let [first, second] = [10, 20].map(|second| {
            let deadline = deadline.clone();
            move |_: &_| deadline.reschedule(at(second)).unwrap()
        });
        let (mut block, (), ()) = rig.race_three(|_| block.polled(), first, second);
        let when = deadline.when();
        assert!(when == Some(at(10)) || when == Some(at(20)));
        assert_eq!(rig.run(&mut block).map(at), when);
    });
}

#[test]
fn a_past_deadline_fires_though_another_move_races_with_it() {
    check(|rig| {
        let (mut block, deadline) = rig.waiting_block(30);
        rig.set_clock(10);
        let (near, far) = (deadline.clone(), deadline.clone());
        let (_, _) = rig.race(
            move |_| near.reschedule(at(5)),
            move |_| far.reschedule_in(secs(10)),
        );
        block.poll();
        let end = if deadline.when() == Some(at(5)) {
            10
        } else {
            20
        };
        assert_eq!(rig.run(&mut block), Some(end));
    });
}
