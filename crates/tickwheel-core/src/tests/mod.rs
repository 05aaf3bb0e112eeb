//! Tests that need to see inside the wheel.

mod invariants;
mod model;
mod shrinking;

use crate::Wheel;

#[test]
fn stamps_wrap_without_repeating_a_recent_one() {
    let mut wheel = Wheel::new();
    wheel.hierarchy.inserts = u32::MAX - 2;
    let stamps = [(); 4].map(|()| {
        let key = wheel.insert(1, ());
        wheel.remove(key);
        key.stamp.get()
    });
    assert_eq!(stamps, [u32::MAX - 1, u32::MAX, 1, 2]);
}

#[test]
fn inserts_are_counted_exactly_across_a_wrap_of_the_stamps() {
    let mut wheel = Wheel::new();
    wheel.hierarchy.inserts = u32::MAX - 2;
    let keys = [(); 4].map(|()| wheel.insert(1, ()));
    assert_eq!(keys.map(|key| key.inserts_since(keys[0])), [0, 1, 2, 3]);
    assert_eq!(keys.map(|key| key.inserts_since(keys[2])), [-2, -1, 0, 1]);
}

#[test]
fn a_key_is_refused_two_to_the_31_inserts_later() {
    let mut wheel = Wheel::new();
    let old = wheel.insert(1, ());
    wheel.remove(old);
    wheel.hierarchy.inserts += (1 << 31) - 1;
    let new = wheel.insert(1, ());
    assert_eq!(new.index, old.index);
    assert!(!wheel.contains(old));
}
