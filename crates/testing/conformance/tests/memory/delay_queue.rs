//! What a `DelayQueue` holds once a burst of values is over.

use std::time::Duration;

use conformance::in_own_process;
use futures::StreamExt;
use tickwheel::{DelayQueue, ManualClock};

use crate::{ALLOCATOR, heap};

const BURST: u32 = 100_000;
const SECOND: Duration = Duration::from_secs(1);

type Queue = DelayQueue<u32>;

fn on_one_instant(queue: &mut Queue) {
    queue.extend((0..BURST).map(|value| (SECOND, value)));
}

/// The peek takes the queue's wheel to a time after all the new deadlines.
fn after_a_peek(queue: &mut Queue) {
    queue.peek();
    queue.extend((0..BURST).map(|value| (SECOND + SECOND * value / BURST, value)));
}

fn expire(clock: &ManualClock, queue: &mut Queue) {
    for value in 0..BURST {
        assert_eq!(clock.block_on(queue.next()).unwrap().value, value);
    }
}

fn cancel(_: &ManualClock, queue: &mut Queue) {
    queue.peek();
    queue.retain(|_, value| *value == BURST);
}

fn clear(_: &ManualClock, queue: &mut Queue) {
    queue.peek();
    queue.clear();
}

#[test]
fn a_burst_leaves_little_memory_however_it_came_and_went() {
    in_own_process(|| {
        for fill in [on_one_instant, after_a_peek] {
            for empty in [expire, cancel, clear] {
                let clock = ManualClock::new();
                let mut queue = clock.timer().delay_queue();
                let survivor = queue.insert(3_600 * SECOND, BURST);
                let before = heap();
                fill(&mut queue);
                empty(&clock, &mut queue);
                // At its peak the queue took 7 MB.
                let held = heap().saturating_sub(before);
                assert!(held < 500_000, "{held} bytes");
                let first = queue.peek().map(|(key, _)| key);
                assert_eq!(first, queue.contains(survivor).then_some(survivor));
            }
        }
    });
}

#[test]
fn a_steady_load_of_equal_deadlines_allocates_nothing() {
    in_own_process(|| {
        let timer = ManualClock::new().timer();
        let mut queue = timer.delay_queue();
        let mut keys = Vec::from_iter((0..10_000).map(|value| queue.insert(SECOND, value)));
        let mut allocations_in_three_rounds = || {
            let before = ALLOCATOR.stats();
            for _ in 0..3 {
                for key in &mut keys {
                    let value = queue.remove(*key).unwrap();
                    *key = queue.insert(SECOND, value);
                }
                queue.peek();
            }
            let change = ALLOCATOR.stats() - before;
            change.allocations + change.reallocations
        };
        allocations_in_three_rounds();
        assert_eq!(allocations_in_three_rounds(), 0);
    });
}
