//! What the lab needs of a timer under test, and how it calls one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::Tasks;

/// A timer under test. It holds up to [`Setup::timers`] deadlines, numbered from zero.
///
/// The lab arms only a timer that isn't armed, and moves or cancels only one that is. A timer is
/// armed until it is cancelled, or [`expire`](Self::expire) reports it.
pub trait Contender: 'static {
    /// The name on the command line and in tables.
    const NAME: &'static str;
    /// What its times mean.
    const CLOCK: Clock;
    /// Whether it wakes one of [`Setup::tasks`] whenever `expire` has work to do. On the real clock,
    /// one that doesn't is called about every 100 µs while the lab waits.
    const WAKES_TASKS: bool = false;

    /// One for each thread of a run, made on that thread.
    fn new(setup: Setup) -> Self;
    /// Starts a timer.
    fn arm(&mut self, id: usize, when: u64);
    /// Moves a timer, earlier or later.
    fn reschedule(&mut self, id: usize, when: u64);
    /// Stops a timer.
    fn cancel(&mut self, id: usize);
    /// Adds the timers that have fired to `fired`, and does any work that was put off.
    fn expire(&mut self, now: u64, fired: &mut Vec<usize>);
}

/// Where a contender's time comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Clock {
    /// The lab says what time it is, in milliseconds. Expiry must be exact.
    Virtual,
    /// Nanoseconds after [`Setup::epoch`]. Expiry may be late.
    Real,
}

impl Clock {
    /// A duration in this clock's unit, rounded up.
    pub(crate) fn ticks(self, duration: Duration) -> u64 {
        match self {
            Clock::Virtual => duration.as_nanos().div_ceil(1_000_000) as u64,
            Clock::Real => duration.as_nanos() as u64,
        }
    }
}

/// What a contender is made from.
#[derive(Clone, Debug)]
pub struct Setup {
    /// How many timers it must hold.
    pub timers: usize,
    /// Time zero.
    pub epoch: Instant,
    /// On the real clock, a waker for each timer. They don't count as the contender's memory.
    pub tasks: Arc<Tasks>,
}

/// A [`Contender`] type, as a value.
#[derive(Clone, Copy, Debug)]
pub struct Entrant {
    /// [`Contender::NAME`].
    pub name: &'static str,
    /// [`Contender::CLOCK`].
    pub clock: Clock,
    pub(crate) wakes_tasks: bool,
    pub(crate) make: fn(Setup) -> Box<dyn Batches>,
}

impl Entrant {
    /// The entrant for `C`.
    pub const fn of<C: Contender>() -> Entrant {
        Entrant {
            name: C::NAME,
            clock: C::CLOCK,
            wakes_tasks: C::WAKES_TASKS,
            make: |setup| Box::new(C::new(setup)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Arm,
    Move,
    Cancel,
    /// Cancel, and then arm.
    Replace,
}

/// One operation on one timer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Op {
    pub action: Action,
    pub id: u32,
    pub when: u64,
}

impl Op {
    pub fn new(action: Action, id: u32, when: u64) -> Op {
        Op { action, id, when }
    }
}

/// A contender behind one virtual call for each batch, so that single operations stay inlined.
pub(crate) trait Batches {
    fn apply(&mut self, ops: &[Op]);
    fn collect(&mut self, now: u64, fired: &mut Vec<usize>);
}

impl<C: Contender> Batches for C {
    fn apply(&mut self, ops: &[Op]) {
        for &Op { action, id, when } in ops {
            let id = id as usize;
            if action == Action::Move {
                self.reschedule(id, when);
                continue;
            }
            if action != Action::Arm {
                self.cancel(id);
            }
            if action != Action::Cancel {
                self.arm(id, when);
            }
        }
    }

    fn collect(&mut self, now: u64, fired: &mut Vec<usize>) {
        self.expire(now, fired);
    }
}
