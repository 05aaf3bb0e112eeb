//! Timed comparisons. criterion and the scorecard both run these.

mod added;
mod blocks;
mod budgets;
mod count;
mod earliest;
mod in_tasks;
mod moves;
mod programs;
mod spawned;
mod timer_sets;
mod wrappers;

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use crate::Pattern::{Expiry, Heartbeats, Requests, Retransmits};
use crate::contenders::{
    ASYNC_IO, FUTURES_TIMER, PINGORA, QUEUE, SLEEP, TOKIO, TOKIO_IDIOM, TOKIO_IDIOM_ONLY_LATER,
    TOKIO_UTIL,
};
use crate::runtimes::Scheduler::{self, OneThread, TwoWorkers};
use crate::{Adapter, Mix, Pattern};
use timer_sets::{futures, wheels};

pub use count::{Count, CountedSide, Work};

/// Runs this many iterations, and returns the time that counts.
pub type Stopwatch = Box<dyn FnMut(u64) -> Duration>;

/// One piece of work, done by tickwheel and by its peers.
#[derive(Debug)]
pub struct Suite {
    /// What the work is.
    pub name: String,
    /// To be selected before a side is prepared.
    pub adapter: Adapter,
    /// The operations in an iteration.
    pub operations: u64,
    /// The least time to measure for, so that several windows go by.
    pub span: Duration,
    /// Ours first.
    pub sides: Vec<Side>,
    /// How to count its instructions. `None` if they depend on how threads or real time interleave.
    pub count: Option<Count>,
}

/// One way of doing a suite's work.
pub struct Side {
    /// Ours start with "tickwheel". One in brackets is shown, but is no peer.
    pub name: &'static str,
    /// Sets it up, ready to be timed.
    pub prepare: Rc<dyn Fn() -> Stopwatch>,
    /// Set when a stopwatch is dropped, if it fell behind the pace that the suite's name gives.
    pub missed_pace: Rc<Cell<bool>>,
}

impl fmt::Debug for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl Side {
    fn new(name: &'static str, prepare: impl Fn() -> Stopwatch + 'static) -> Side {
        Side {
            name,
            prepare: Rc::new(prepare),
            missed_pace: Rc::default(),
        }
    }
}

impl Suite {
    /// For work whose iteration is one operation, and that leaves nothing for later.
    fn new(name: impl Into<String>, sides: Vec<Side>) -> Suite {
        Suite {
            name: name.into(),
            adapter: Adapter::Tokio,
            operations: 1,
            span: Duration::from_millis(200),
            sides,
            count: None,
        }
    }

    /// Lets it be counted, if it runs on one thread.
    fn counted_on(self, scheduler: Scheduler) -> Suite {
        match scheduler {
            OneThread => self.counted(),
            _ => self,
        }
    }
}

const THOUSAND: usize = 1_000;
const MILLION: usize = 1_000_000;

/// Most deadlines move later, but some move earlier, are cancelled or expire.
pub(crate) const MIXED: Pattern = Pattern::Mix(Mix {
    later: 60,
    earlier: 20,
    cancel: 19,
    expire: 1,
});

/// What programs do, then the patterns, with those where tickwheel is weakest. The suites with no
/// adapter come first, so that one process can run them all.
pub fn headline() -> Vec<Suite> {
    let mut suites = Vec::new();
    for adapter in Adapter::BOTH {
        suites.extend(programs::timeouts(adapter));
        suites.push(programs::sleep_in_a_select(adapter));
        suites.extend(blocks::all(adapter));
        suites.push(programs::moving_deadline(adapter));
    }
    suites.extend(moves::all());
    suites.extend([
        wheels(Heartbeats, THOUSAND, None),
        wheels(Heartbeats, 100_000, None),
        wheels(Heartbeats, MILLION, None),
        wheels(Heartbeats, THOUSAND, Some(2)),
        wheels(Requests, THOUSAND, None),
        wheels(Requests, MILLION, None),
        wheels(Retransmits, THOUSAND, None),
        wheels(Retransmits, 100_000, None),
        wheels(MIXED, THOUSAND, None),
        wheels(MIXED, 100_000, None),
        wheels(Expiry, THOUSAND, None),
        wheels(Expiry, MILLION, None),
        earliest::eviction(100_000),
        earliest::eviction(1_000_000),
        sleeps(Heartbeats, THOUSAND, None),
        sleeps(Heartbeats, 100_000, None),
        sleeps(Heartbeats, 100_000, Some(30)),
        sleeps(Heartbeats, 100_000, Some(2)),
        sleeps(Retransmits, THOUSAND, None),
        sleeps(Retransmits, 100_000, None),
        sleeps(Requests, THOUSAND, None),
        sleeps(Requests, 100_000, None),
        queues(Heartbeats, 100_000),
        wrappers::ready_item(),
        wrappers::awaited_item(),
        wrappers::ready_read(),
        wrappers::awaited_read(),
        budgets::child(OneThread),
        budgets::child(TwoWorkers),
        budgets::grandchild(),
        budgets::bodiless_child(),
        budgets::cancellation(100_000),
        budgets::move_of_a_parent(100_000),
        spawned::sleep_and_wake(100_000),
    ]);
    suites
}

/// The headline suites, and every pattern at every size from a hundred to a million timers.
pub fn all() -> Vec<Suite> {
    let mut suites = headline();
    for pattern in [Heartbeats, Requests, Retransmits, Expiry] {
        for timers in [100, THOUSAND, 10_000, 100_000, MILLION] {
            let (wheels, sleeps) = (wheels(pattern, timers, None), sleeps(pattern, timers, None));
            for suite in [wheels, sleeps, queues(pattern, timers)] {
                if suites.iter().all(|known| known.name != suite.name) {
                    suites.push(suite);
                }
            }
        }
    }
    suites
}

fn sleeps(pattern: Pattern, timers: usize, visits: Option<u32>) -> Suite {
    let idiom = match pattern {
        Heartbeats => TOKIO_IDIOM_ONLY_LATER,
        _ => TOKIO_IDIOM,
    };
    let entrants = [SLEEP, idiom, TOKIO, PINGORA, ASYNC_IO, FUTURES_TIMER];
    futures("Sleep", &entrants, pattern, timers, visits)
}

fn queues(pattern: Pattern, timers: usize) -> Suite {
    futures("DelayQueue", &[QUEUE, TOKIO_UTIL], pattern, timers, None)
}
