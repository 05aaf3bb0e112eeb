//! What a run of one contender measured.

use std::ops::Range;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::checkpoints::Reading;
use crate::referee::histogram;
use crate::session::{Harness, Tally};
use crate::{Clock, Entrant, Faults, Mix};

/// How one contender did. Times are in nanoseconds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Its name.
    pub contender: &'static str,
    /// Its clock.
    pub clock: Clock,
    /// The longest limit that its timers were given, by that clock.
    #[serde(rename = "window_seconds", serialize_with = "seconds")]
    pub window: Duration,
    /// The pace of its slowest thread.
    pub pace: Pace,
    /// The operations measured. A pattern's cancel and the arming that follows it are one.
    pub operations: u64,
    /// How often a timer was moved, was cancelled or expired while they were measured.
    pub mix: Mix,
    /// The time in its calls, plus the CPU time of threads of its own, over the operations.
    pub ns_per_operation: f64,
    /// The operations over the real time that the run took, with its waits and the lab's own work.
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

pub(crate) fn seconds<S: serde::Serializer>(
    duration: &Duration,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}

/// The rate that was asked for, and the one that was achieved.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Pace {
    /// The unit of both.
    pub unit: &'static str,
    /// `None` for a run that went as fast as it could.
    pub asked: Option<f64>,
    /// The average over the run.
    pub achieved: f64,
    /// Whether that fell more than 5% short.
    pub missed: bool,
}

impl Pace {
    pub(crate) fn new(unit: &'static str, asked: Option<f64>, achieved: f64) -> Pace {
        Pace {
            unit,
            asked,
            achieved,
            missed: asked.is_some_and(|asked| achieved < 0.95 * asked),
        }
    }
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

/// One thread's part of a run.
pub(crate) struct Share {
    pub harness: Harness,
    pub tally: Tally,
    /// The thread's CPU time while it was measured.
    pub cpu: Duration,
    pub pace: Pace,
    pub lateness: Histogram<u64>,
}

impl Outcome {
    pub(crate) fn new(
        entrant: Entrant,
        window: Duration,
        shares: &[Share],
        Range { start, end }: Range<Reading>,
        bytes_per_timer: f64,
    ) -> Outcome {
        let (mut operations, mut mix, mut faults) = (0, Mix::default(), Faults::default());
        let (mut busy, mut cpu_here) = (Duration::ZERO, Duration::ZERO);
        for share in shares {
            operations += share.tally.ops;
            mix.add(share.tally.mix);
            faults.add(share.harness.referee.faults);
            busy += share.tally.busy;
            cpu_here += share.cpu;
        }
        let cpu_elsewhere = end.cpu.duration_since(start.cpu).saturating_sub(cpu_here);
        let paces = shares.iter().map(|share| share.pace);
        let slowest = paces.min_by(|a, b| a.achieved.total_cmp(&b.achieved));
        let longest_expire = shares.iter().map(|share| share.tally.longest_expire).max();
        Outcome {
            contender: entrant.name,
            clock: entrant.clock,
            window,
            pace: slowest.expect("a run has a thread"),
            operations,
            mix,
            ns_per_operation: (busy + cpu_elsewhere).as_nanos() as f64 / operations.max(1) as f64,
            operations_per_second: operations as f64 / (end.time - start.time).as_secs_f64(),
            latency_ns: Percentiles::of(shares.iter().flat_map(|share| &share.harness.latency)),
            longest_expire_ns: longest_expire.unwrap_or_default().as_nanos() as u64,
            bytes_per_timer: bytes_per_timer.max(0.0),
            lateness_ns: Percentiles::of(shares.iter().map(|share| &share.lateness)),
            fired: shares.iter().map(|share| share.harness.referee.fired).sum(),
            faults,
        }
    }

    /// The sample with the median cost. It is given the faults of them all, and the pace of the
    /// slowest if that was missed, so that no bad sample is hidden.
    ///
    /// # Panics
    ///
    /// If there are no samples.
    pub fn median(samples: &[Outcome]) -> Outcome {
        let mut by_cost = Vec::from_iter(samples);
        by_cost.sort_by(|a, b| a.ns_per_operation.total_cmp(&b.ns_per_operation));
        let mut median = by_cost[samples.len() / 2].clone();
        median.faults = Faults::default();
        for sample in samples {
            median.faults.add(sample.faults);
            if sample.pace.missed && sample.pace.achieved < median.pace.achieved {
                median.pace = sample.pace;
            }
        }
        median
    }
}
