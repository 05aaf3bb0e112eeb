//! The rows of the scorecard: the headline suites, and what isn't a time for each operation.

mod bursts;
mod echo;
mod footprint;
mod lateness;
mod lock_wait;
mod overload;
mod polls;

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::suites::{self, Stopwatch, Suite};
use crate::{Adapter, Pattern};

/// One piece of work, measured for tickwheel and for what it is compared with. Less is better.
#[derive(Debug)]
pub struct Row {
    /// What is measured.
    pub name: String,
    /// To be selected before a sample is taken.
    pub adapter: Adapter,
    /// The unit of each figure that a sample gives. Most rows have one.
    pub units: &'static [&'static str],
    /// Whether it is part of a long sweep, which runs only on request.
    pub is_extra: bool,
    /// Ours first.
    pub probes: Vec<Probe>,
}

/// Takes one sample of one side of a row.
pub struct Probe {
    /// Ours start with "tickwheel". One in brackets is shown, but is no peer; a row with no
    /// peer gets no ratio.
    pub name: &'static str,
    /// The sample: a figure for each of the row's units.
    pub measure: Box<dyn Fn() -> Vec<f64>>,
    /// Whether any sample fell behind the pace that the row's name gives.
    pub missed_pace: Rc<Cell<bool>>,
}

impl Probe {
    fn new(name: &'static str, measure: impl Fn() -> f64 + 'static) -> Probe {
        Probe::with_figures(name, move || vec![measure()])
    }

    fn with_figures(name: &'static str, measure: impl Fn() -> Vec<f64> + 'static) -> Probe {
        Probe {
            name,
            measure: Box::new(measure),
            missed_pace: Rc::default(),
        }
    }
}

impl fmt::Debug for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// Every row.
pub fn all() -> Vec<Row> {
    let timed = suites::headline().into_iter().map(Row::from);
    let overload = Adapter::BOTH.into_iter().flat_map(overload::all);
    let polls = Adapter::BOTH.map(polls::in_one_set);
    let lateness = Adapter::BOTH.into_iter().flat_map(lateness::on_tokio);
    let others = [
        lateness::sleeps_on_smol(),
        footprint::bytes_per_sleep(10_000),
        footprint::bytes_per_sleep(1_000_000),
        footprint::bytes_per_sleep_at_worst(),
        footprint::bytes_in_a_wheel(Pattern::Heartbeats, "move later"),
        footprint::bytes_in_a_wheel(Pattern::Retransmits, "move both ways"),
        footprint::bytes_in_a_wheel(suites::MIXED, "mixed"),
        bursts::held_after_one(),
        bursts::held_after_one_on_each_thread(),
        bursts::longest_arming(),
        footprint::steady_allocations(),
        lock_wait::during_a_turn(),
        echo::server_cpu(),
    ];
    timed
        .chain(overload)
        .chain(polls)
        .chain(lateness)
        .chain(others)
        .collect()
}

impl From<Suite> for Row {
    fn from(suite: Suite) -> Row {
        let probe = |side: suites::Side| Probe {
            name: side.name,
            missed_pace: side.missed_pace,
            measure: Box::new(move || {
                vec![nanos_per_iteration((side.prepare)(), suite.span) / suite.operations as f64]
            }),
        };
        Row {
            name: suite.name,
            adapter: suite.adapter,
            units: &["ns"],
            is_extra: false,
            probes: suite.sides.into_iter().map(probe).collect(),
        }
    }
}

fn nanos_per_iteration(mut stopwatch: Stopwatch, span: Duration) -> f64 {
    let start = Instant::now();
    let (mut iterations, mut total) = (1, stopwatch(1));
    while let Some(left) = span.checked_sub(start.elapsed()) {
        // Doubling keeps the calls few. Aiming at the end keeps the span a whole number of windows.
        let share = left.div_duration_f64(start.elapsed()).min(1.0);
        let more = (iterations as f64 * share) as u64 + 1;
        total += stopwatch(more);
        iterations += more;
    }
    total.as_nanos() as f64 / iterations as f64
}
