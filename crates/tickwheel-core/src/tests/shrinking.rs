//! A growing wheel's memory, with the tiny pages and chunks that unit tests have.

use std::vec::Vec;

use super::invariants;
use crate::{Key, Wheel};

const BURST: u64 = 4_000;

/// The slots and the places that there is memory for.
fn room(wheel: &Wheel<u64>) -> (usize, usize) {
    invariants::check(&wheel.hierarchy, wheel.len());
    wheel.hierarchy.storage.audit_room()
}

/// Timers whose values are their deadlines, all in one bucket and in no order.
fn burst(wheel: &mut Wheel<u64>) -> Vec<(Key, u64)> {
    let deadlines = (0..BURST).map(|n| (1 << 30) + n * 1_237 % BURST);
    Vec::from_iter(deadlines.map(|when| (wheel.insert(when, when), when)))
}

fn assert_room_follows_the_timers(wheel: &Wheel<u64>) {
    let (slots, places) = room(wheel);
    let len = wheel.len();
    assert!(slots <= 4 * len + 64, "{slots} slots for {len}");
    assert!(places <= 4 * len + 64, "{places} places for {len}");
}

#[test]
fn room_follows_the_timers_in_whatever_order_they_are_removed() {
    let orders: [fn(Key, u64) -> u64; 4] = [
        |key, _| key.index.into(),
        |key, _| (!key.index).into(),
        |key, _| key.index.reverse_bits().into(),
        |_, when| when,
    ];
    for order in orders {
        let mut wheel = Wheel::new();
        let mut timers = burst(&mut wheel);
        timers.sort_by_key(|&(key, when)| order(key, when));
        for batch in timers.chunks(100) {
            for &(key, when) in batch {
                assert_eq!(wheel.remove(key), Some(when));
            }
            assert_room_follows_the_timers(&wheel);
        }
    }
}

#[test]
fn survivors_keep_their_keys_through_bursts_that_reuse_their_pages() {
    let (mut wheel, mut survivors) = (Wheel::new(), Vec::new());
    for one_in in [100, 7, 31] {
        for (key, when) in burst(&mut wheel) {
            match when % one_in {
                0 => survivors.push((key, when)),
                _ => assert_eq!(wheel.remove(key), Some(when)),
            }
        }
        assert_room_follows_the_timers(&wheel);
    }
    for &(key, when) in &survivors {
        wheel.reschedule(key, when / 2).unwrap();
    }
    let mut expired = Vec::new();
    while let Some(timer) = wheel.pop_expired(u64::MAX) {
        assert_eq!(timer.when, timer.value / 2);
        expired.push((timer.key, timer.value));
    }
    assert!(expired.is_sorted_by_key(|&(_, when)| when / 2));
    expired.sort_by_key(|(key, _)| key.stamp);
    assert_eq!(expired, survivors);
    assert_room_follows_the_timers(&wheel);
}

#[test]
fn no_single_call_frees_or_takes_more_than_a_few_pages() {
    let mut wheel = Wheel::new();
    let mut last = (0, 0);
    let mut assert_small_step = |wheel: &Wheel<u64>| {
        let now = wheel.hierarchy.storage.audit_room();
        assert!(now.0.abs_diff(last.0) <= 16 && now.1.abs_diff(last.1) <= 32);
        last = now;
    };
    for n in 0..600 {
        wheel.insert(n * 37 % 600, n);
        assert_small_step(&wheel);
    }
    while wheel.pop_expired(600).is_some() {
        assert_small_step(&wheel);
    }
}

#[test]
fn retain_sees_each_timer_once_while_pages_are_packed_under_it() {
    let mut wheel = Wheel::new();
    let mut timers = burst(&mut wheel);
    for one_in in [5, 10, 100] {
        let mut seen = Vec::new();
        wheel.retain(|key, &mut when| {
            seen.push((key, when));
            when % one_in == 0
        });
        seen.sort_by_key(|(key, _)| key.stamp);
        assert_eq!(seen, timers);
        timers.retain(|(_, when)| when % one_in == 0);
        assert_eq!(wheel.iter_mut().count(), timers.len());
        assert_room_follows_the_timers(&wheel);
    }
}

#[test]
fn take_all_hands_over_packed_timers_too() {
    let mut wheel = Wheel::new();
    for (key, when) in burst(&mut wheel) {
        if when % 50 != 0 {
            wheel.remove(key);
        }
    }
    let mut values = Vec::from_iter(wheel.take_all());
    values.sort_unstable();
    let expected = ((1 << 30)..(1 << 30) + BURST).filter(|when| when % 50 == 0);
    assert_eq!(values, Vec::from_iter(expected));
    assert_eq!(room(&wheel), (0, 0));
}

#[test]
fn a_value_that_panics_in_clear_leaves_an_empty_wheel() {
    struct Bomb(bool);

    impl Drop for Bomb {
        fn drop(&mut self) {
            assert!(!self.0, "dropped");
        }
    }

    let mut wheel = Wheel::new();
    (0..100).for_each(|n| _ = wheel.insert(n, Bomb(n == 40)));
    let clear = std::panic::AssertUnwindSafe(|| wheel.clear());
    assert!(std::panic::catch_unwind(clear).is_err());
    assert_eq!((wheel.len(), wheel.next_wake()), (0, None));
    let key = wheel.insert(5, Bomb(false));
    assert_eq!(wheel.pop_expired(5).unwrap().key, key);
}
