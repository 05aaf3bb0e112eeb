//! A full cache, which evicts the entry with the earliest deadline to make room for each new one.
//!
//! Nothing is near its deadline, so a wheel has sorted nothing yet. That is its worst case.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::{Duration, Instant};

use tickwheel::{DelayQueue, ManualClock};
use tickwheel_core::Wheel;

use super::{Side, Stopwatch, Suite};

/// Each entry lives for ten minutes, and they arrive evenly over one. Both are in milliseconds.
const LIFETIME: u64 = 600_000;
const TIME_TO_FILL: u64 = 60_000;

pub(super) fn eviction(timers: u64) -> Suite {
    let count = indicatif::HumanCount(timers);
    let sides = vec![
        Side::new("tickwheel-core", move || evict(Wheel::new(), timers)),
        Side::new("(DelayQueue::peek)", move || {
            let queue = ManualClock::new().timer().delay_queue();
            evict(queue, timers)
        }),
        Side::new("binary-heap", move || evict(BinaryHeap::new(), timers)),
    ];
    Suite::new(
        format!("Wheel: pop the earliest and arm, {count} timers"),
        sides,
    )
}

/// Each entry's value is its deadline.
trait Cache: 'static {
    fn add(&mut self, when: u64);
    fn take_earliest(&mut self) -> Option<u64>;
}

impl Cache for Wheel<u64> {
    fn add(&mut self, when: u64) {
        self.insert(when, when);
    }

    fn take_earliest(&mut self) -> Option<u64> {
        Some(self.pop_earliest()?.value)
    }
}

impl Cache for DelayQueue<u64> {
    fn add(&mut self, when: u64) {
        self.insert(Duration::from_millis(when), when);
    }

    fn take_earliest(&mut self) -> Option<u64> {
        let (key, _) = self.peek()?;
        self.remove(key).ok()
    }
}

impl Cache for BinaryHeap<Reverse<u64>> {
    fn add(&mut self, when: u64) {
        self.push(Reverse(when));
    }

    fn take_earliest(&mut self) -> Option<u64> {
        Some(self.pop()?.0)
    }
}

fn evict(mut cache: impl Cache, timers: u64) -> Stopwatch {
    let deadline = move |arrival: u64| LIFETIME + arrival * TIME_TO_FILL / timers;
    (0..timers).for_each(|arrival| cache.add(deadline(arrival)));
    let mut oldest = 0;
    let mut stopwatch = move |iterations| {
        let start = Instant::now();
        for _ in 0..iterations {
            assert_eq!(cache.take_earliest(), Some(deadline(oldest)));
            cache.add(deadline(oldest + timers));
            oldest += 1;
        }
        start.elapsed()
    };
    // The wheel's search is short until the timers that share the very first deadline are gone.
    stopwatch(timers / TIME_TO_FILL + 1);
    Box::new(stopwatch)
}
