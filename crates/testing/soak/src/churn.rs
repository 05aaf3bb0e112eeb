//! One soak: threads arm, move and cancel, while the runtime's tasks poll what is woken.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use fastrand::Rng;
use hdrhistogram::Histogram;
use tickwheel::Timer;

use crate::heap;
use crate::runtimes::Spawn;
use crate::slots::Slots;
use crate::tally::Tally;

const TASKS: usize = 4;
const POLLS_PER_YIELD: u8 = 8;
const BATCH: u32 = 128;
const MEMORY_SAMPLES: u32 = 10;

/// Wheels open and close pages as deadlines drift between them, so memory is not exactly level.
const MOST_GROWTH: f64 = 1.1;
const SLACK_BYTES: f64 = 1e6;

pub struct Load {
    pub timers: usize,
    pub duration: Duration,
    pub threads: usize,
    pub rate: u32,
    pub grace: Duration,
    pub seed: u64,
}

pub struct Report {
    operations: u64,
    early: u64,
    lost: u64,
    doubled: u64,
    lateness: Histogram<u64>,
    /// Bytes, at even steps through the soak.
    memory: Vec<usize>,
}

pub fn run(load: &Load, timer: Timer, spawn: Spawn) -> Report {
    let heap_before = heap::in_use();
    let mut rng = Rng::with_seed(load.seed);
    let (sender, woken) = smol::channel::unbounded();
    let tally = Arc::new(Tally::new(sender));
    let longest_limit = load.duration / 3;
    let slots = Slots::new(load.timers, timer, longest_limit, load.grace, tally.clone());
    let slots = Arc::new(slots);
    for _ in 0..TASKS {
        let (slots, woken, mut rng) = (Arc::downgrade(&slots), woken.clone(), rng.fork());
        spawn(Box::pin(async move {
            while let (Ok(index), Some(slots)) = (woken.recv().await, slots.upgrade()) {
                slots.poll(index, &mut rng);
                // A slot that yields is queued again at once, so the channel may never be empty.
                if rng.u8(..POLLS_PER_YIELD) == 0 {
                    smol::future::yield_now().await;
                }
            }
        }));
    }
    (0..load.timers).for_each(|index| slots.replace(index, &mut rng));

    let (operations, memory) = thread::scope(|scope| {
        let start_thread = |_| {
            let (slots, rng) = (&slots, rng.fork());
            scope.spawn(move || churn(load, slots, rng))
        };
        let threads: Vec<_> = (0..load.threads).map(start_thread).collect();
        let sample = |_| {
            thread::sleep(load.duration / MEMORY_SAMPLES);
            heap::in_use().saturating_sub(heap_before)
        };
        let memory = (0..MEMORY_SAMPLES).map(sample).collect();
        let counts = threads.into_iter().map(|thread| thread.join().unwrap());
        (counts.sum(), memory)
    });
    slots.drain();
    woken.close();
    let lateness = tally.lateness.lock().clone();
    Report {
        operations,
        early: tally.early.load(SeqCst),
        lost: tally.lost.load(SeqCst),
        doubled: tally.doubled.load(SeqCst),
        lateness,
        memory,
    }
}

fn churn(load: &Load, slots: &Slots, mut rng: Rng) -> u64 {
    let start = Instant::now();
    let mut operations = 0;
    while start.elapsed() < load.duration {
        // A few slots get many operations, which then meet their own short deadlines.
        let busy = rng.usize(..load.timers);
        for _ in 0..BATCH {
            let index = match rng.u8(..4) {
                0 => (busy + rng.usize(..4)) % load.timers,
                _ => rng.usize(..load.timers),
            };
            match rng.u8(..4) {
                0 => slots.replace(index, &mut rng),
                _ => slots.reschedule(index, &mut rng),
            }
        }
        operations += u64::from(BATCH);
        let next_batch = (Duration::from_secs(operations) / load.rate).min(load.duration);
        thread::sleep(next_batch.saturating_sub(start.elapsed()));
    }
    operations
}

impl Report {
    /// The most memory in the first half of the soak, and in the second.
    fn peaks(&self) -> (f64, f64) {
        let (first, second) = self.memory.split_at(self.memory.len() / 2);
        let peak = |half: &[usize]| half.iter().copied().fold(1, usize::max) as f64;
        (peak(first), peak(second))
    }

    pub fn failure(&self) -> Option<&'static str> {
        let (first, second) = self.peaks();
        if self.early + self.lost + self.doubled > 0 {
            Some("deadlines were early, lost or doubled")
        } else if self.lateness.is_empty() {
            Some("no deadline expired, so nothing was checked")
        } else if second > first * MOST_GROWTH + SLACK_BYTES {
            Some("memory grew")
        } else {
            None
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (operations, expired) = (self.operations, self.lateness.len());
        writeln!(f, "  {operations} operations, {expired} expired")?;
        let (early, lost, doubled) = (self.early, self.lost, self.doubled);
        writeln!(f, "  early {early}, lost {lost}, doubled {doubled}")?;
        write!(f, "  lateness, ms:")?;
        for (name, quantile) in [("p50", 0.5), ("p99", 0.99), ("p99.9", 0.999), ("max", 1.0)] {
            let micros = self.lateness.value_at_quantile(quantile);
            write!(f, " {name} {:.2}", micros as f64 / 1e3)?;
        }
        write!(f, "\n  heap over time, MB:")?;
        for bytes in &self.memory {
            write!(f, " {:.1}", *bytes as f64 / 1e6)?;
        }
        let (first, second) = self.peaks();
        writeln!(f, " (second half {:.2}x the first)", second / first)
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use tickwheel::driver::{Clock, Driver, SystemClock};

    use super::*;
    use crate::runtimes::on_its_own_thread;

    fn soak_with_no_turns(clock: impl Clock) -> Report {
        let load = Load {
            timers: 200,
            duration: Duration::from_millis(60),
            threads: 1,
            rate: 1_000,
            grace: Duration::from_millis(10),
            seed: 1,
        };
        let driver = Driver::new(clock, Waker::noop().clone());
        run(&load, driver.timer(), &on_its_own_thread)
    }

    #[test]
    fn a_driver_that_is_never_turned_fails_as_lost() {
        let report = soak_with_no_turns(SystemClock);
        assert!(report.lost > 0 && report.failure().is_some());
    }

    #[test]
    fn a_clock_that_is_ahead_fails_as_early() {
        struct Ahead;
        impl Clock for Ahead {
            fn now(&self) -> tickwheel::Instant {
                SystemClock.now() + Duration::from_millis(5)
            }
        }
        assert!(soak_with_no_turns(Ahead).early > 0);
    }

    #[test]
    fn growing_memory_fails() {
        let mut lateness = Histogram::new(2).unwrap();
        lateness += 1;
        let report = |memory: [usize; 4]| Report {
            operations: 1,
            early: 0,
            lost: 0,
            doubled: 0,
            lateness: lateness.clone(),
            memory: memory.map(|megabytes| megabytes << 20).into(),
        };
        assert_eq!(report([90, 100, 101, 100]).failure(), None);
        assert_eq!(report([90, 100, 110, 120]).failure(), Some("memory grew"));
    }
}
