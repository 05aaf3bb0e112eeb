//! One contender on one thread, put through a pattern a batch at a time.
//!
//! Only the contender's own calls are timed. Planning a batch and judging it are not.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use hdrhistogram::Histogram;

use crate::contender::Batches;
use crate::pattern::Op;
use crate::referee::{Referee, histogram};
use crate::{Clock, Entrant, Pattern, Setup, Tasks};

const BATCH: usize = 256;

/// The rest taken on the real clock when there is nothing to do.
const NAP: Duration = Duration::from_micros(100);

/// How long after its deadline a timer on the real clock counts as lost, if nothing else fires.
const PATIENCE: Duration = Duration::from_secs(10);

/// What a session does.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub pattern: Pattern,
    pub timers: usize,
    pub window: Duration,
    /// The visits to each timer in a window. Without it, the real clock runs flat out and the
    /// virtual one allows [`Plan::VIRTUAL_VISITS`].
    pub visits: Option<u32>,
    pub seed: u64,
}

impl Plan {
    /// An idle timeout of 30 s, and a heartbeat every second.
    pub const VIRTUAL_WINDOW: Duration = Duration::from_secs(30);
    pub const VIRTUAL_VISITS: u32 = 30;

    /// Long enough for the slowest contender to visit every timer within it.
    pub fn real_window(timers: usize) -> Duration {
        Duration::from_micros(4 * timers as u64).max(Duration::from_millis(50))
    }
}

/// What the contender has done, and the time that it took.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub ops: u64,
    pub busy: Duration,
    pub longest_expire: Duration,
}

/// A session before its contender is made, so that the contender's memory can be told apart.
pub(crate) struct Harness {
    plan: Plan,
    entrant: Entrant,
    setup: Setup,
    rng: Rng,
    order: Vec<u32>,
    /// The next place in `order`.
    place: usize,
    /// The first round goes by number. In the order of visits, it would lay out a contender's
    /// entries so that every later round walked its memory from end to end.
    is_first_round: bool,
    /// In the contender's unit, as are `step` and `due`.
    window: u64,
    /// The time between two visits; zero to run flat out.
    step: f64,
    /// The time of the next visit, which is the virtual clock.
    due: f64,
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
    pub fn new(entrant: Entrant, plan: Plan) -> Harness {
        let mut rng = Rng::with_seed(plan.seed);
        let mut order: Vec<u32> = (0..plan.timers as u32).collect();
        rng.shuffle(&mut order);
        let (window, visits, wakers) = match entrant.clock {
            Clock::Virtual => {
                let visits = plan.visits.or(Some(Plan::VIRTUAL_VISITS));
                (plan.window.as_millis(), visits, 0)
            }
            Clock::Real => (plan.window.as_nanos(), plan.visits, plan.timers),
        };
        let step = |visits| window as f64 / (f64::from(visits) * plan.timers as f64);
        Harness {
            plan,
            entrant,
            rng,
            referee: Referee::new(entrant.clock, &order),
            order,
            place: 0,
            is_first_round: true,
            window: window as u64,
            step: visits.map_or(0.0, step),
            due: 0.0,
            ops: Vec::with_capacity(BATCH),
            fired: Vec::with_capacity(2 * plan.timers),
            tally: Tally::default(),
            latency: None,
            setup: Setup {
                timers: plan.timers,
                tasks: Arc::new(Tasks::new(wakers)),
                epoch: Instant::now(),
            },
        }
    }

    pub fn with_latency(self) -> Harness {
        let latency = Some(histogram());
        Harness { latency, ..self }
    }

    /// Makes the contender, and arms every timer.
    pub fn start(mut self) -> Session {
        self.setup.epoch = Instant::now();
        let mut session = Session {
            contender: (self.entrant.make)(self.setup.clone()),
            harness: self,
        };
        session.visit_all();
        session.harness.is_first_round = false;
        session
    }

    pub fn now(&self) -> u64 {
        match self.entrant.clock {
            Clock::Virtual => self.due as u64,
            Clock::Real => self.setup.epoch.elapsed().as_nanos() as u64,
        }
    }

    /// The windows that have gone by.
    pub fn windows(&self) -> f64 {
        self.now() as f64 / self.window as f64
    }

    fn plan_batch(&mut self) {
        self.ops.clear();
        let real_now = (self.entrant.clock == Clock::Real).then(|| self.now());
        let end = self.order.len().min(self.place + BATCH);
        let is_burst = self.plan.pattern == Pattern::Expiry;
        for turn in self.place..end {
            let place = match self.is_first_round {
                true => self.referee.place_of(turn),
                false => turn,
            };
            let (id, is_armed) = (self.order[place], self.referee.is_armed(place));
            let visit = (self.plan.pattern).visit(id, is_armed, self.window, &mut self.rng);
            if let Some((action, limit)) = visit {
                let when = real_now.unwrap_or(self.due as u64) + limit;
                self.referee.set(place, when);
                self.ops.push(Op { action, id, when });
            }
            self.due += if is_burst { 0.0 } else { self.step };
        }
        self.place = end % self.order.len();
    }

    /// Lets about a batch's worth of deadlines come due.
    fn pass_time(&mut self) {
        match self.entrant.clock {
            Clock::Real => std::thread::sleep(NAP),
            Clock::Virtual => {
                let share = (BATCH as f64 / self.order.len() as f64).min(1.0 / 16.0);
                self.due += (self.window as f64 * share).max(1.0);
            }
        }
    }
}

impl Session {
    /// Visits every timer once; under [`Pattern::Expiry`], also waits for them all to fire.
    pub fn round(&mut self) {
        self.visit_all();
        if self.harness.plan.pattern == Pattern::Expiry {
            self.drain();
        }
    }

    fn visit_all(&mut self) {
        loop {
            while self.harness.now() < self.harness.due as u64 {
                self.wait();
            }
            self.harness.plan_batch();
            self.run_batch();
            if self.harness.place == 0 {
                return;
            }
        }
    }

    /// Lets time run on until nothing is armed, and counts what stays armed as lost.
    pub fn drain(&mut self) {
        let patience = match self.harness.entrant.clock {
            Clock::Virtual => 1,
            Clock::Real => PATIENCE.as_nanos() as u64,
        };
        let mut give_up = self.harness.now() + self.harness.window + patience;
        while self.harness.referee.armed > 0 && self.harness.now() < give_up {
            self.wait();
            if !self.harness.fired.is_empty() {
                give_up = give_up.max(self.harness.now() + patience);
            }
        }
        let referee = &mut self.harness.referee;
        referee.faults.lost = referee.armed as u64;
    }

    fn wait(&mut self) {
        self.harness.pass_time();
        self.harness.ops.clear();
        self.run_batch();
    }

    fn run_batch(&mut self) {
        let Session { contender, harness } = self;
        let now = harness.now();
        let mut ops = &harness.ops[..];
        harness.fired.clear();

        let start = Instant::now();
        if let Some(latency) = &mut harness.latency {
            let (first, rest) = ops.split_at(ops.len().min(1));
            contender.apply(first);
            let sampled = Instant::now();
            ops = rest;
            contender.apply(ops);
            let applied = Instant::now();
            contender.collect(now, &mut harness.fired);
            let end = Instant::now();
            harness.tally.busy += end - start;
            harness.tally.longest_expire = harness.tally.longest_expire.max(end - applied);
            if !first.is_empty() {
                latency.saturating_record((sampled - start).as_nanos() as u64);
            }
        } else {
            contender.apply(ops);
            contender.collect(now, &mut harness.fired);
            harness.tally.busy += start.elapsed();
        }

        harness.tally.ops += harness.ops.len() as u64;
        let now = harness.now();
        harness.referee.judge(&harness.fired, now);
    }
}
