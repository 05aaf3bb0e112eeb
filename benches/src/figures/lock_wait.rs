//! How long a thread waits for a wheel's lock while another fires a great many timers in that wheel.

use std::pin::Pin;
use std::thread;
use std::time::{Duration, Instant};

use super::footprint::arm;
use super::{Probe, Row};
use crate::referee::histogram;
use crate::{Adapter, Tasks};

const WAKES: usize = 2_000_000;
const MINUTE: Duration = Duration::from_secs(60);

/// Between two armings, so that the one who arms doesn't starve the turn.
const PAUSE: Duration = Duration::from_micros(20);

pub(super) fn during_a_turn() -> Row {
    Row {
        name: "Lock wait: an arming's 99th percentile, while 1,000,000 come due".into(),
        adapter: Adapter::Tokio,
        units: &["µs"],
        is_extra: false,
        probes: vec![
            Probe::new("tickwheel", || wait_micros(1_000_000)),
            Probe::new("(while 10,000 do)", || wait_micros(10_000)),
        ],
    }
}

fn wait_micros(timers: usize) -> f64 {
    // Its one wheel is shared by every thread.
    let clock = tickwheel::ManualClock::new();
    let (timer, tasks) = (clock.timer(), Tasks::new(1));
    let (mut rng, mut waits) = (fastrand::Rng::with_seed(1), histogram());
    for _ in 0..WAKES / timers {
        let mut sleeps: Vec<_> = (0..timers).map(|_| timer.sleep(60 * MINUTE)).collect();
        sleeps
            .iter_mut()
            .for_each(|sleep| arm(Pin::new(sleep), &tasks));
        // They then come out in an order that has nothing to do with their place in memory.
        rng.shuffle(&mut sleeps);
        sleeps
            .iter_mut()
            .for_each(|sleep| sleep.reschedule_in(MINUTE));

        thread::scope(|threads| {
            let turn = threads.spawn(|| clock.advance(MINUTE));
            while !turn.is_finished() {
                let mut sleep = timer.sleep(60 * MINUTE);
                let start = Instant::now();
                arm(Pin::new(&mut sleep), &tasks);
                waits.saturating_record(start.elapsed().as_nanos() as u64);
                while start.elapsed() < PAUSE {}
            }
        });
        let mut woken = Vec::new();
        tasks.take_woken(&mut woken);
        assert_eq!(woken.len(), timers);
    }
    waits.value_at_quantile(0.99) as f64 / 1e3
}
