//! A whole run of one contender, on any number of threads.

use std::sync::Barrier;
use std::time::{Duration, Instant};

use cpu_time::{ProcessTime, ThreadTime};
use hdrhistogram::Histogram;
use serde::Serialize;

use crate::referee::histogram;
use crate::session::{Harness, Plan, Tally};
use crate::{Clock, Entrant, Faults, Pattern, memory};

/// A run goes on for at least this many windows, so that work that was put off is paid for.
const LEAST_WINDOWS: f64 = 3.0;

/// What to run.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Workload {
    /// What is done to the timers.
    pub pattern: Pattern,
    /// The timers of all threads together; at least one each.
    pub timers: usize,
    /// Each has timers of its own. Futures share a runtime; bare wheels share nothing.
    pub threads: usize,
    /// The least time to run for.
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub duration: Duration,
    /// The visits to each timer in a window, if not the default.
    pub visits: Option<u32>,
    /// Decides the order of visits, and random limits.
    pub seed: u64,
}

fn seconds<S: serde::Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}

/// How one contender did. Times are in nanoseconds.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    /// Its name.
    pub contender: &'static str,
    /// Its clock.
    pub clock: Clock,
    /// The operations measured. A cancel and the arming that follows it are one.
    pub operations: u64,
    /// The time in its calls, plus the CPU time of threads of its own, over the operations.
    pub ns_per_operation: f64,
    /// What all threads together would do in a second at that cost.
    pub operations_per_second: f64,
    /// Of single operations, with one clock read included.
    pub latency_ns: Option<Percentiles>,
    /// The longest single call to `expire`.
    pub longest_expire_ns: u64,
    /// Heap in use, with keys or futures and without wakers, at the start or the end if larger.
    pub bytes_per_timer: f64,
    /// From a deadline until the lab knew of it; absent in virtual time.
    pub lateness_ns: Option<Percentiles>,
    /// The timers that fired.
    pub fired: u64,
    /// The timers that it got wrong.
    pub faults: Faults,
}

/// Three points of a histogram.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Percentiles {
    /// The median.
    pub p50: u64,
    /// The 99th.
    pub p99: u64,
    /// The 99.9th.
    pub p999: u64,
}

impl Percentiles {
    fn of<'a>(parts: impl Iterator<Item = &'a Histogram<u64>>) -> Option<Percentiles> {
        let mut all = histogram();
        parts.for_each(|part| all += part);
        let [p50, p99, p999] = [0.5, 0.99, 0.999].map(|quantile| all.value_at_quantile(quantile));
        (!all.is_empty()).then_some(Percentiles { p50, p99, p999 })
    }
}

/// Where every thread stops while the first reads the process's counters.
struct Checkpoints {
    barrier: Barrier,
    readings: parking_lot::Mutex<Vec<(f64, ProcessTime)>>,
}

impl Checkpoints {
    fn pass(&self) {
        if self.barrier.wait().is_leader() {
            let reading = (memory::live_bytes(), ProcessTime::now());
            self.readings.lock().push(reading);
        }
        self.barrier.wait();
    }
}

struct Share {
    harness: Harness,
    tally: Tally,
    cpu: Duration,
}

impl Workload {
    /// Runs `entrant`, and calls `progress` now and then with the part done, from 0 to 1.
    pub fn run(&self, entrant: Entrant, progress: &(dyn Fn(f64) + Sync)) -> Outcome {
        self.warm_up(entrant);
        let checkpoints = Checkpoints {
            barrier: Barrier::new(self.threads),
            readings: parking_lot::Mutex::new(Vec::with_capacity(3)),
        };
        let shares: Vec<Share> = std::thread::scope(|scope| {
            let checkpoints = &checkpoints;
            let spawn = |i| scope.spawn(move || self.run_share(entrant, i, checkpoints, progress));
            let threads: Vec<_> = (0..self.threads).map(spawn).collect();
            let joined = threads.into_iter().map(|thread| thread.join());
            joined.map(|share| share.expect("no panic")).collect()
        });
        let readings = checkpoints.readings.into_inner();
        let [(empty, _), (armed, start), (used, end)] = readings[..] else {
            unreachable!("there are three checkpoints");
        };

        let sum = |part: fn(&Share) -> Duration| shares.iter().map(part).sum::<Duration>();
        let elsewhere = (end.duration_since(start)).saturating_sub(sum(|share| share.cpu));
        let operations = shares.iter().map(|share| share.tally.ops).sum::<u64>();
        let cost = sum(|share| share.tally.busy) + elsewhere;
        let ns_per_operation = cost.as_nanos() as f64 / operations.max(1) as f64;
        let referees = || shares.iter().map(|share| &share.harness.referee);
        let mut faults = Faults::default();
        referees().for_each(|referee| faults.add(referee.faults));
        let longest_expire = shares.iter().map(|share| share.tally.longest_expire).max();
        Outcome {
            contender: entrant.name,
            clock: entrant.clock,
            operations,
            ns_per_operation,
            operations_per_second: self.threads as f64 * 1e9 / ns_per_operation,
            latency_ns: Percentiles::of(shares.iter().flat_map(|share| &share.harness.latency)),
            longest_expire_ns: longest_expire.unwrap_or_default().as_nanos() as u64,
            bytes_per_timer: (armed.max(used) - empty).max(0.0) / self.timers as f64,
            lateness_ns: Percentiles::of(referees().map(|referee| &referee.lateness)),
            fired: referees().map(|referee| referee.fired).sum(),
            faults,
        }
    }

    /// Starts the contender's runtime, which is not a cost of each timer.
    fn warm_up(&self, entrant: Entrant) {
        let plan = self.plan(entrant.clock, 0);
        Harness::new(entrant, Plan { timers: 1, ..plan }).start();
    }

    fn plan(&self, clock: Clock, thread: usize) -> Plan {
        Plan {
            pattern: self.pattern,
            timers: (self.timers + thread) / self.threads,
            window: match clock {
                Clock::Virtual => Plan::VIRTUAL_WINDOW,
                Clock::Real => Plan::real_window(self.timers),
            },
            visits: self.visits,
            seed: self.seed.wrapping_add(thread as u64),
        }
    }

    fn run_share(
        &self,
        entrant: Entrant,
        thread: usize,
        checkpoints: &Checkpoints,
        progress: &dyn Fn(f64),
    ) -> Share {
        let harness = Harness::new(entrant, self.plan(entrant.clock, thread)).with_latency();
        checkpoints.pass();
        let mut session = harness.start();
        checkpoints.pass();

        let (start, cpu) = (Instant::now(), ThreadTime::now());
        let mut done = 0.0;
        while done < 1.0 {
            session.round();
            let by_time = start.elapsed().div_duration_f64(self.duration);
            done = by_time.min(session.harness.windows() / LEAST_WINDOWS);
            if thread == 0 {
                progress(done.min(1.0));
            }
        }
        let (tally, cpu) = (session.harness.tally, cpu.elapsed());
        checkpoints.pass();

        session.drain();
        let harness = session.harness;
        Share {
            harness,
            tally,
            cpu,
        }
    }
}
