//! Suites that put contenders through a pattern.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use cpu_time::{ProcessTime, ThreadTime};

use super::count::COUNTED_OPERATIONS;
use super::{Count, CountedSide, Side, Suite};
use crate::contenders::{BTREE, HEAP, LAZY_HEAP, NEXUS, TIMER_QUEUE, WHEEL};
use crate::rounds::{Plan, Rounds};
use crate::session::{Session, Tally};
use crate::{Clock, Entrant, Pace, Pattern, callgrind};

/// From this size the slowest peers are left out: each would take minutes. `workload` still runs them.
const LARGE: usize = 100_000;

/// A paced row in real time allows this for each visit, so that tokio can keep the pace.
const PACED_VISIT: Duration = Duration::from_nanos(200);

/// The window of a count in real time. Under callgrind a round takes longer than the usual window,
/// and every timer would expire. In this one none does.
const COUNTED_WINDOW: Duration = Duration::from_secs(600);

pub(super) fn wheels(pattern: Pattern, timers: usize, visits: Option<u32>) -> Suite {
    let is_small = timers < LARGE;
    let entrants: &[Entrant] = match pattern {
        _ if is_small => &[WHEEL, LAZY_HEAP, TIMER_QUEUE, NEXUS, BTREE, HEAP],
        Pattern::Expiry => &[WHEEL, LAZY_HEAP, TIMER_QUEUE, BTREE],
        // An eager peer takes half a minute for a million, and is well behind the lazy heap.
        Pattern::Heartbeats | Pattern::Requests if timers > LARGE => &[WHEEL, LAZY_HEAP],
        _ => &[WHEEL, LAZY_HEAP, TIMER_QUEUE],
    };
    // A lazy contender pays once in each window, so only whole windows are timed.
    let (window, rounds) = match pattern {
        Pattern::Expiry => (Duration::from_secs(60), 1),
        _ => (Plan::VIRTUAL_WINDOW, visits.unwrap_or(Plan::VIRTUAL_VISITS)),
    };
    let plan = plan(pattern, timers, window, visits);
    let count = Some(Count {
        is_extra: !is_small,
        ..count(entrants, plan, rounds.into())
    });
    let suite = suite("Wheel", entrants, plan, rounds.into());
    Suite { count, ..suite }
}

/// `entrants` are ours, the two best peers, and then slow peers.
pub(super) fn futures(
    kind: &str,
    entrants: &[Entrant],
    pattern: Pattern,
    timers: usize,
    visits: Option<u32>,
) -> Suite {
    let has_slow_peers = timers < LARGE && visits.is_none();
    let entrants = if has_slow_peers {
        entrants
    } else {
        &entrants[..entrants.len().min(3)]
    };
    let paced_window = PACED_VISIT * visits.unwrap_or(0) * timers as u32;
    let window = Plan::real_window(timers).max(paced_window);
    let plan = plan(pattern, timers, window, visits);
    let suite = suite(kind, entrants, plan, 1);
    let span = suite.span.max(2 * window);
    // In the other rows, much of the work is for timers that come due.
    let seldom_expires =
        visits.is_none() && matches!(pattern, Pattern::Heartbeats | Pattern::Requests);
    let plan = Plan {
        window: COUNTED_WINDOW,
        ..plan
    };
    let count = seldom_expires.then(|| count(entrants, plan, 1));
    Suite {
        span,
        count,
        ..suite
    }
}

fn plan(pattern: Pattern, timers: usize, window: Duration, visits: Option<u32>) -> Plan {
    Plan {
        pattern,
        timers,
        window,
        visits,
        seed: 1,
    }
}

/// An iteration is this many `rounds`.
fn suite(kind: &str, entrants: &[Entrant], plan: Plan, rounds: u64) -> Suite {
    let work = match plan.pattern {
        Pattern::Heartbeats => "move later",
        Pattern::Requests => "cancel and arm",
        Pattern::Retransmits => "move both ways",
        Pattern::Expiry => "arm and expire",
        Pattern::Mix(_) => "mixed",
    };
    let timers = indicatif::HumanCount(plan.timers as u64);
    let pace = match plan.visits {
        Some(visits) => format!(", {visits} moves a window"),
        None => String::new(),
    };
    let sides = entrants
        .iter()
        .map(|&entrant| side(entrant, plan, rounds))
        .collect();
    Suite {
        operations: rounds * plan.timers as u64,
        ..Suite::new(format!("{kind}: {work}, {timers} timers{pace}"), sides)
    }
}

fn side(entrant: Entrant, plan: Plan, rounds: u64) -> Side {
    let missed_pace = Rc::new(Cell::new(false));
    let flag = Rc::clone(&missed_pace);
    let side = Side::new(entrant.name, move || {
        let mut run = Run::armed(entrant, plan, flag.clone());
        run.pass_a_window();
        Box::new(move |iterations| run.time(iterations * rounds))
    });
    Side {
        missed_pace,
        ..side
    }
}

/// An iteration is this many `rounds`, and only whole iterations are counted.
fn count(entrants: &[Entrant], plan: Plan, rounds: u64) -> Count {
    let rounds = rounds * COUNTED_OPERATIONS.div_ceil(rounds * plan.timers as u64);
    Count::new(entrants.iter().map(|&entrant| {
        CountedSide::new(entrant.name, move || {
            let mut run = Run::armed(entrant, plan, Rc::default());
            match entrant.clock {
                Clock::Virtual => run.pass_a_window(),
                Clock::Real => run.rounds.run_one(&mut run.session),
            }
            Box::new(move || {
                callgrind::uncounted(|| run.time(rounds));
                run.session.harness.tally.ops
            })
        })
    }))
}

struct Run {
    name: &'static str,
    timers: u64,
    session: Session,
    rounds: Rounds,
    /// The pace at the end of the latest timed round.
    pace: Option<Pace>,
    missed_pace: Rc<Cell<bool>>,
}

impl Run {
    fn armed(entrant: Entrant, plan: Plan, missed_pace: Rc<Cell<bool>>) -> Run {
        let mut rounds = Rounds::new(entrant.clock, plan);
        let mut session = rounds.harness(entrant).start();
        rounds.arm_all(&mut session);
        Run {
            name: entrant.name,
            timers: plan.timers as u64,
            session,
            rounds,
            pace: None,
            missed_pace,
        }
    }

    /// From the first window's end, work that was put off comes back as fast as it is made.
    fn pass_a_window(&mut self) {
        while self.rounds.windows(&self.session) < 1.0 {
            self.rounds.run_one(&mut self.session);
        }
        self.rounds.count_from_now(&self.session);
    }

    fn time(&mut self, rounds: u64) -> Duration {
        let session = &mut self.session;
        session.harness.tally = Tally::default();
        let is_real = session.clock() == Clock::Real;
        let cpu = is_real.then(|| (ProcessTime::now(), ThreadTime::now()));
        (0..rounds).for_each(|_| self.rounds.run_one(session));
        let elsewhere = cpu.map_or(Duration::ZERO, |(process, thread)| {
            let here = thread.elapsed();
            process.elapsed().saturating_sub(here)
        });

        self.pace = Some(self.rounds.pace(session));
        let faults = std::mem::take(&mut session.harness.referee.faults);
        faults.judge(self.name).unwrap();
        // A visit to a timer that is being left to expire is no operation.
        let Tally { ops, busy, .. } = session.harness.tally;
        (busy + elsewhere).mul_f64((rounds * self.timers) as f64 / ops.max(1) as f64)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if let Some(Pace {
            missed: true,
            achieved,
            unit,
            ..
        }) = self.pace
        {
            eprintln!(
                "warning: {} missed the pace, at {achieved:.1} {unit}",
                self.name
            );
            self.missed_pace.set(true);
        }
    }
}
