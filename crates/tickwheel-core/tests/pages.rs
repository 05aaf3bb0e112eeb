//! One test, because the allocator's counts belong to the whole process.

use std::alloc::System;

use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use tickwheel_core::{Key, Wheel};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const BURST: usize = 200_000;

/// As large as a waker.
type Value = [usize; 2];

fn held() -> usize {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated - stats.bytes_deallocated
}

fn allocations_in(work: impl FnOnce()) -> usize {
    let count = || ALLOCATOR.stats().allocations + ALLOCATOR.stats().reallocations;
    let before = count();
    work();
    count() - before
}

/// Arms `timers`, and removes all but every `one_in`th.
fn burst(wheel: &mut Wheel<Value>, keys: &mut Vec<Key>, timers: usize, one_in: usize) {
    keys.extend((0..timers).map(|n| wheel.insert(n as u64 * 7_919 % 60_000, [n; 2])));
    for (n, key) in keys.drain(..).enumerate() {
        if (n + 1) % one_in != 0 {
            assert_eq!(wheel.remove(key), Some([n; 2]));
        }
    }
}

fn swing(wheel: &mut Wheel<Value>, keys: &mut Vec<Key>, timers: usize) {
    burst(wheel, keys, timers, usize::MAX);
}

fn a_burst_leaves_only_what_its_survivors_need(keys: &mut Vec<Key>) {
    for one_in in [10, 100, 1_000, BURST, usize::MAX] {
        let (before, mut wheel) = (held(), Wheel::new());
        burst(&mut wheel, keys, BURST, one_in);
        let (bytes, survivors) = (held() - before, BURST / one_in);
        assert!(bytes < 100_000 + 100 * survivors, "{bytes} for {survivors}");
        let expired = std::iter::from_fn(|| wheel.pop_expired(u64::MAX));
        assert_eq!(expired.count(), survivors);
    }
}

fn no_insert_allocates_more_than_a_few_pages() {
    let mut wheel = Wheel::new();
    for n in 0..BURST {
        let before = held();
        wheel.insert(n as u64, [n; 2]);
        assert!(held().saturating_sub(before) < 300_000);
    }
}

fn a_load_that_swings_allocates_nothing(keys: &mut Vec<Key>) {
    for timers in [1, 2_049, 8_000] {
        let mut wheel = Wheel::new();
        for one_in in [usize::MAX, 1_000] {
            burst(&mut wheel, keys, BURST / 4, one_in);
            swing(&mut wheel, keys, timers);
            let again = || (0..5).for_each(|_| swing(&mut wheel, keys, timers));
            assert_eq!(allocations_in(again), 0, "{timers} timers");
        }
    }
}

fn reserve_holds_among_the_survivors_of_a_burst(keys: &mut Vec<Key>) {
    let mut wheel = Wheel::new();
    burst(&mut wheel, keys, BURST, 100);
    wheel.reserve(20_000);
    let total = wheel.len() + 20_000;
    let allocations = allocations_in(|| {
        swing(&mut wheel, keys, 20_000);
        while wheel.pop_expired(u64::MAX).is_some() {}
        swing(&mut wheel, keys, total);
    });
    assert_eq!(allocations, 0);
}

fn a_clone_has_the_room_that_was_reserved(keys: &mut Vec<Key>) {
    for timers in [1_000, 20_000] {
        let mut clone = Wheel::with_capacity(timers).clone();
        assert_eq!(allocations_in(|| swing(&mut clone, keys, timers)), 0);
    }
}

fn clear_keeps_memory_until_shrink_to_fit(keys: &mut Vec<Key>) {
    let (before, mut wheel) = (held(), Wheel::new());
    burst(&mut wheel, keys, BURST, 1);
    wheel.clear();
    let refill = || (0..2).for_each(|_| swing(&mut wheel, keys, BURST));
    assert_eq!(allocations_in(refill), 0);
    wheel.shrink_to_fit();
    assert!(held() < before + 1_000);
}

fn take_all_leaves_the_freeing_to_its_iterator(keys: &mut Vec<Key>) {
    let (before, mut wheel) = (held(), Wheel::new());
    burst(&mut wheel, keys, BURST, 1);
    let full = held();
    let values = wheel.take_all();
    assert!(held() > full - 20_000);
    assert_eq!(values.count(), BURST);
    assert!(held() < before + 1_000);
}

#[test]
fn memory_follows_the_live_timers() {
    let keys = &mut Vec::with_capacity(BURST);
    a_burst_leaves_only_what_its_survivors_need(keys);
    no_insert_allocates_more_than_a_few_pages();
    a_load_that_swings_allocates_nothing(keys);
    reserve_holds_among_the_survivors_of_a_burst(keys);
    a_clone_has_the_room_that_was_reserved(keys);
    clear_keeps_memory_until_shrink_to_fit(keys);
    take_all_leaves_the_freeing_to_its_iterator(keys);
}
