//! One contender on one thread, given its operations a batch at a time.
//!
//! Only the contender's own calls are timed. Planning a batch and judging it are not.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;

use crate::contenders::interface::{Action, Batches, Op};
use crate::referee::{Referee, histogram};
use crate::{Clock, Entrant, Mix, Setup, Tasks, callgrind};

/// The most operations in a batch. Each batch ends with a call to the contender's `expire`.
pub(crate) const BATCH: usize = 256;

/// How long the thread sleeps on the real clock when there is nothing to do.
const NAP: Duration = Duration::from_micros(100);

/// How long after its deadline a timer on the real clock counts as lost, if nothing else fires.
const PATIENCE: Duration = Duration::from_secs(10);

/// What the contender has done, and the time that it took.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub ops: u64,
    /// How often a timer was moved, was cancelled or expired.
    pub mix: Mix,
    pub busy: Duration,
    pub longest_expire: Duration,
}

/// The lab's side of a session. It is made first, so that the contender's memory can be told apart.
pub(crate) struct Harness {
    entrant: Entrant,
    setup: Setup,
    virtual_now: u64,
    ops: Vec<Op>,
    fired: Vec<usize>,
    pub referee: Referee,
    pub tally: Tally,
    /// If present, one operation in each batch is timed alone.
    pub latency: Option<Histogram<u64>>,
}

pub(crate) struct Session {
    contender: Box<dyn Batches>,
    pub harness: Harness,
}

impl Harness {
    /// `order` has the id of the timer at each of the referee's places.
    pub fn new(entrant: Entrant, order: &[u32]) -> Harness {
        let timers = order.len();
        let wakers = match entrant.clock {
            Clock::Virtual => 0,
            Clock::Real => timers,
        };
        Harness {
            entrant,
            virtual_now: 0,
            ops: Vec::with_capacity(BATCH),
            fired: Vec::with_capacity(2 * timers),
            referee: Referee::new(entrant.clock, order),
            tally: Tally::default(),
            latency: None,
            setup: Setup {
                timers,
                tasks: Arc::new(Tasks::new(wakers)),
                epoch: Instant::now(),
            },
        }
    }

    pub fn with_latency(self) -> Harness {
        let latency = Some(histogram());
        Harness { latency, ..self }
    }

    /// Makes the contender. Its time starts at zero.
    pub fn start(mut self) -> Session {
        self.setup.epoch = Instant::now();
        Session {
            contender: (self.entrant.make)(self.setup.clone()),
            harness: self,
        }
    }
}

impl Session {
    /// Starts the contender's runtime and threads, which are not a cost of each timer.
    pub fn warm_up(entrant: Entrant) {
        let mut session = Harness::new(entrant, &[0]).start();
        let when = entrant.clock.ticks(Duration::from_millis(50));
        session.push(0, Op::new(Action::Arm, 0, when));
        session.run_batch();
    }

    pub fn clock(&self) -> Clock {
        self.harness.entrant.clock
    }

    /// The time, in the contender's unit.
    pub fn now(&self) -> u64 {
        match self.clock() {
            Clock::Virtual => self.harness.virtual_now,
            Clock::Real => self.harness.setup.epoch.elapsed().as_nanos() as u64,
        }
    }

    /// Moves virtual time on, without telling the contender. It has no effect on the real clock.
    pub fn set_virtual_time(&mut self, now: u64) {
        self.harness.virtual_now = self.harness.virtual_now.max(now);
    }

    /// The operations that wait for [`run_batch`](Self::run_batch).
    pub fn batch_len(&self) -> usize {
        self.harness.ops.len()
    }

    /// Adds an operation to the batch. `place` is where the referee keeps that timer.
    #[inline]
    pub fn push(&mut self, place: usize, op: Op) {
        let harness = &mut self.harness;
        let when = (op.action != Action::Cancel).then_some(op.when);
        let old = harness.referee.set(place, when);
        let mix = &mut harness.tally.mix;
        match op.action {
            Action::Arm => {}
            Action::Move if when < old => mix.earlier += 1,
            Action::Move => mix.later += 1,
            Action::Replace | Action::Cancel => mix.cancel += 1,
        }
        harness.ops.push(op);
    }

    /// Gives the contender the batch, asks it what has fired, and judges that.
    pub fn run_batch(&mut self) {
        let now = self.now();
        let Session { contender, harness } = self;
        harness.fired.clear();

        let start = Instant::now();
        if let Some(latency) = &mut harness.latency {
            let (first, rest) = harness.ops.split_at(harness.ops.len().min(1));
            contender.apply(first);
            let sampled = Instant::now();
            contender.apply(rest);
            let applied = Instant::now();
            contender.collect(now, &mut harness.fired);
            let end = Instant::now();
            harness.tally.busy += end - start;
            harness.tally.longest_expire = harness.tally.longest_expire.max(end - applied);
            if !first.is_empty() {
                latency.saturating_record((sampled - start).as_nanos() as u64);
            }
        } else {
            callgrind::counted(|| {
                contender.apply(&harness.ops);
                contender.collect(now, &mut harness.fired);
            });
            harness.tally.busy += start.elapsed();
        }

        harness.tally.ops += harness.ops.len() as u64;
        harness.tally.mix.expire += harness.fired.len() as u64;
        harness.ops.clear();
        let now = self.now();
        self.harness.referee.judge(&self.harness.fired, now);
    }

    /// Lets time pass until `time`, collecting what fires meanwhile.
    pub fn wait_until(&mut self, time: u64) {
        if self.now() >= time {
            return;
        }
        self.set_virtual_time(time);
        while self.now() < time {
            self.nap();
        }
        self.run_batch();
    }

    /// Sleeps for a moment on the real clock. A contender that wakes its tasks is called only if it
    /// has woken one, so it isn't charged for polls that no program would make.
    pub fn nap(&mut self) {
        std::thread::sleep(NAP);
        if !self.harness.entrant.wakes_tasks || self.harness.setup.tasks.has_woken() {
            self.run_batch();
        }
    }

    /// Lets time run on until nothing is armed, and counts what stays armed as lost.
    pub fn drain(&mut self) {
        let last_deadline = self.harness.referee.last_deadline();
        match self.clock() {
            Clock::Virtual => self.drain_virtual_time(last_deadline),
            Clock::Real => self.drain_real_time(last_deadline),
        }
        let referee = &mut self.harness.referee;
        referee.faults.lost = referee.armed as u64;
    }

    fn drain_virtual_time(&mut self, last_deadline: u64) {
        // About a batch's worth of deadlines come due in each step.
        let steps = (self.harness.referee.armed / BATCH).max(16) as u64;
        let step = (last_deadline.saturating_sub(self.now()) / steps).max(1);
        while self.harness.referee.armed > 0 && self.now() <= last_deadline {
            self.wait_until(self.now() + step);
        }
    }

    fn drain_real_time(&mut self, last_deadline: u64) {
        let patience = Clock::Real.ticks(PATIENCE);
        let mut give_up = last_deadline.max(self.now()) + patience;
        while self.harness.referee.armed > 0 && self.now() < give_up {
            let armed = self.harness.referee.armed;
            self.nap();
            if self.harness.referee.armed < armed {
                give_up = give_up.max(self.now() + patience);
            }
        }
    }
}
