//! Suites that put contenders through a pattern.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use cpu_time::{ProcessTime, ThreadTime};

use super::{Side, Suite};
use crate::contenders::{BTREE, HEAP, LAZY_HEAP, NEXUS, TIMER_QUEUE, WHEEL};
use crate::rounds::{Plan, Rounds};
use crate::session::{Session, Tally};
use crate::{Clock, Entrant, Pace, Pattern};

/// From this size the slowest peers are left out: each would take minutes. `workload` still runs them.
const LARGE: usize = 100_000;

/// A paced row in real time allows this for each visit, so that tokio can keep the pace.
const PACED_VISIT: Duration = Duration::from_nanos(200);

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
    suite("Wheel", entrants, plan, rounds.into())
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
    let count = if has_slow_peers {
        entrants.len()
    } else {
        entrants.len().min(3)
    };
    let paced_window = PACED_VISIT * visits.unwrap_or(0) * timers as u32;
    let window = Plan::real_window(timers).max(paced_window);
    let plan = plan(pattern, timers, window, visits);
    let suite = suite(kind, &entrants[..count], plan, 1);
    let span = suite.span.max(2 * window);
    Suite { span, ..suite }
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
        let mut run = Run::warmed_up(entrant, plan, flag.clone());
        Box::new(move |iterations| run.time(iterations * rounds))
    });
    Side {
        missed_pace,
        ..side
    }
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
    fn warmed_up(entrant: Entrant, plan: Plan, missed_pace: Rc<Cell<bool>>) -> Run {
        let mut rounds = Rounds::new(entrant.clock, plan);
        let mut session = rounds.harness(entrant).start();
        rounds.arm_all(&mut session);
        // From the first window's end, work that was put off comes back as fast as it is made.
        while rounds.windows(&session) < 1.0 {
            rounds.run_one(&mut session);
        }
        rounds.count_from_now(&session);
        Run {
            name: entrant.name,
            timers: plan.timers as u64,
            session,
            rounds,
            pace: None,
            missed_pace,
        }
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
