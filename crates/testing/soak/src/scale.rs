//! What one timer costs among many, and among ten times as many.
//!
//! It runs on a manual clock, which has the same wheels as every runtime's timer. So the cost of
//! expiry is measured without the waiting, and no constant clock read evens out the ratio.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures::FutureExt;
use tickwheel::{ManualClock, Sleep};

use crate::heap;

const RUNS: usize = 3;
const SPREAD_MS: u64 = 60_000;
const MOST_RATIO: f64 = 2.0;

/// For each timer.
struct Cost {
    timers: usize,
    bytes: f64,
    /// Nanoseconds to arm it, to move it, and to expire and drop it.
    phases: [f64; 3],
}

impl Cost {
    fn nanos(&self) -> f64 {
        self.phases.iter().sum()
    }
}

pub struct Comparison([Cost; 2]);

pub fn compare(timers: usize, seed: u64) -> Comparison {
    Comparison([timers, 10 * timers].map(|timers| {
        let runs = (0..RUNS).map(|_| measure(timers, Rng::with_seed(seed)));
        let fastest = runs.min_by(|a, b| a.nanos().total_cmp(&b.nanos()));
        fastest.expect("there is a run")
    }))
}

#[derive(Default)]
struct WakeCount(AtomicUsize);

impl Wake for WakeCount {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

fn measure(timers: usize, mut rng: Rng) -> Cost {
    let mut order: Vec<usize> = (0..timers).collect();
    rng.shuffle(&mut order);
    let mut limit = || Duration::from_nanos(rng.u64(1..=SPREAD_MS * 1_000_000));
    let wakes = Arc::new(WakeCount::default());
    let waker = Waker::from(wakes.clone());
    let heap_before = heap::in_use();
    let clock = ManualClock::new();
    let timer = clock.timer();

    let mut lap_start = Instant::now();
    let mut lap = || {
        let started = std::mem::replace(&mut lap_start, Instant::now());
        (lap_start - started).as_nanos() as f64 / timers as f64
    };
    let arm = |_| {
        let mut sleep = timer.sleep(limit());
        let poll = sleep.poll_unpin(&mut Context::from_waker(&waker));
        assert!(poll.is_pending(), "a sleep was ready early");
        sleep
    };
    let mut sleeps: Vec<Sleep> = (0..timers).map(arm).collect();
    let arming = lap();
    order
        .iter()
        .for_each(|&index| sleeps[index].reschedule_in(limit()));
    let moving = lap();
    let bytes = heap::in_use().saturating_sub(heap_before) as f64 / timers as f64;
    (0..SPREAD_MS).for_each(|_| clock.advance(Duration::from_millis(1)));
    drop(sleeps);
    let phases = [arming, moving, lap()];
    assert_eq!(wakes.0.load(Relaxed), timers, "each sleep is woken once");
    Cost {
        timers,
        bytes,
        phases,
    }
}

impl Comparison {
    fn ratio(&self, figure: fn(&Cost) -> f64) -> f64 {
        figure(&self.0[1]) / figure(&self.0[0])
    }

    /// Time is only reported, as it depends on what else the machine is doing.
    pub fn failure(&self) -> Option<&'static str> {
        let has_grown = self.ratio(|cost| cost.bytes) > MOST_RATIO;
        has_grown.then_some("the memory for each timer more than doubled at ten times as many")
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "for each timer, best of {RUNS}:")?;
        for cost in &self.0 {
            let (timers, bytes, nanos) = (cost.timers, cost.bytes, cost.nanos());
            let [arm, reschedule, expire] = cost.phases;
            writeln!(
                f,
                "  among {timers:>8}: {bytes:.0} bytes, {nanos:.0} ns \
                 (arm {arm:.0}, move {reschedule:.0}, expire {expire:.0})"
            )?;
        }
        let (memory, time) = (self.ratio(|cost| cost.bytes), self.ratio(Cost::nanos));
        write!(f, "  ratio: memory {memory:.2}x, time {time:.2}x")
    }
}
