//! Suites that put contenders through a pattern. An iteration visits every timer once.

use std::time::Duration;

use cpu_time::{ProcessTime, ThreadTime};

use super::{Side, Stopwatch, Suite};
use crate::contenders::{BTREE, HEAP, LAZY_HEAP, NEXUS, TIMER_QUEUE, WHEEL};
use crate::session::{Harness, Plan};
use crate::{Clock, Entrant, Pattern};

/// Above this the slowest peers are left out: each would take minutes. `workload` still runs them.
const MOST_FOR_SLOW_PEERS: usize = 100_000;

pub(super) fn wheels(pattern: Pattern, timers: usize, visits: Option<u32>) -> Suite {
    let window = match pattern {
        Pattern::Expiry => Duration::from_secs(60),
        _ => Plan::VIRTUAL_WINDOW,
    };
    let entrants = [WHEEL, LAZY_HEAP, TIMER_QUEUE, NEXUS, BTREE, HEAP];
    let is_quick = timers <= MOST_FOR_SLOW_PEERS || pattern == Pattern::Expiry;
    let plan = plan(pattern, timers, window, visits);
    let suite = suite("Wheel", &entrants[..if is_quick { 6 } else { 4 }], plan);
    let span = suite.span.max(Duration::from_micros(3 * timers as u64));
    Suite { span, ..suite }
}

/// `entrants` are ours, the two best peers, and then slow peers.
pub(super) fn futures(
    kind: &str,
    entrants: &[Entrant],
    pattern: Pattern,
    timers: usize,
    visits: Option<u32>,
) -> Suite {
    let is_quick = timers <= MOST_FOR_SLOW_PEERS;
    let entrants = if is_quick {
        entrants
    } else {
        &entrants[..entrants.len().min(3)]
    };
    let plan = plan(pattern, timers, Plan::real_window(timers), visits);
    let span = 3 * plan.window;
    Suite {
        span,
        ..suite(kind, entrants, plan)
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

fn suite(kind: &str, entrants: &[Entrant], plan: Plan) -> Suite {
    let work = match plan.pattern {
        Pattern::Heartbeats => "move later",
        Pattern::Requests => "cancel and arm",
        Pattern::Retransmits => "move both ways",
        Pattern::Expiry => "arm and expire",
    };
    let timers = indicatif::HumanCount(plan.timers as u64);
    let pace = (plan.visits).map_or(String::new(), |visits| format!(", {visits} moves a window"));
    let side = |&entrant: &Entrant| Side::new(entrant.name, move || stopwatch(entrant, plan));
    let sides = entrants.iter().map(side).collect();
    Suite {
        operations: plan.timers as u64,
        ..Suite::new(format!("{kind}: {work}, {timers} timers{pace}"), sides)
    }
}

fn stopwatch(entrant: Entrant, plan: Plan) -> Stopwatch {
    let mut session = Harness::new(entrant, plan).start();
    // From the first window's end, work that was put off comes back as fast as it is made.
    while session.harness.windows() < 1.0 {
        session.round();
    }
    Box::new(move |rounds| {
        let before = session.harness.tally;
        let cpu = (entrant.clock == Clock::Real).then(|| (ProcessTime::now(), ThreadTime::now()));
        (0..rounds).for_each(|_| session.round());
        let elsewhere = cpu.map_or(Duration::ZERO, |(process, thread)| {
            let here = thread.elapsed();
            process.elapsed().saturating_sub(here)
        });

        let after = session.harness.tally;
        let faults = std::mem::take(&mut session.harness.referee.faults);
        faults.judge(entrant.name).unwrap();
        // A visit to a timer that is being left to expire is no operation.
        let scale = (rounds * plan.timers as u64) as f64 / (after.ops - before.ops) as f64;
        (after.busy - before.busy + elsewhere).mul_f64(scale)
    })
}
