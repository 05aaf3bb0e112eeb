//! One test, because the allocator's counts belong to the whole process.

use std::alloc::System;

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tickwheel_core::Wheel;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const TIMERS: u64 = 20_000;

/// Gathers every timer in one bucket, a different one each round, then moves and expires them.
fn burst(wheel: &mut Wheel<u64>, round: u64) {
    let start = round << 30;
    for n in 0..TIMERS {
        let key = wheel.insert(start + (1 << (round % 29)), n);
        wheel.reschedule(key, start + n * (round % 7)).unwrap();
    }
    while wheel.pop_expired(start + (1 << 29)).is_some() {}
    assert!(wheel.is_empty());
}

#[test]
fn memory_follows_the_peak_number_of_timers() {
    let region = Region::new(ALLOCATOR);
    let held = || region.change().bytes_allocated - region.change().bytes_deallocated;
    // The test harness may allocate a little on its own thread.
    let noise = 4_096;

    let mut wheel = Wheel::new();
    (1..100).for_each(|round| burst(&mut wheel, round));
    assert!(held() < 56 * TIMERS as usize, "{} bytes", held());

    wheel.insert(u64::MAX, 0);
    wheel.clear();
    wheel.insert(u64::MAX, 0);
    wheel.shrink_to_fit();
    assert!(held() < 12_000 + noise, "{} bytes", held());

    let mut wheel = Wheel::with_capacity(TIMERS as usize);
    let before = region.change();
    (1..30).for_each(|round| burst(&mut wheel, round));
    assert_eq!(region.change(), before, "a reserved wheel allocated");
    drop(wheel);

    // One timer in every bucket, where each wastes the most room, and the rest together.
    let many = 5 * TIMERS as usize;
    let mut wheel = Wheel::with_capacity(many);
    assert!(held() < 40 * many, "{} bytes", held());
    let before = region.change();
    let apart = (0..10).flat_map(|level| (1..64).map(move |slot| slot << (6 * level)));
    let deadlines = apart.chain(std::iter::repeat(u64::MAX)).take(many);
    deadlines.for_each(|when| _ = wheel.insert(when, 0u64));
    assert_eq!(region.change(), before, "a reserved wheel allocated");
}
