//! Puts a session through a pattern. A *round* visits every timer once, in one shuffled order.

use std::time::Duration;

use fastrand::Rng;

use crate::contenders::interface::{Action, Op};
use crate::mix::Fate;
use crate::session::{BATCH, Harness, Session};
use crate::{Clock, Entrant, Pace, Pattern};

/// What the rounds do.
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

/// A *place* is a position in the order of visits.
pub(crate) struct Rounds {
    pattern: Pattern,
    rng: Rng,
    /// The id of the timer at each place.
    order: Vec<u32>,
    /// By place, whether a mix has left the timer alone until it expires.
    is_left: Vec<bool>,
    /// `None` to run flat out.
    visits: Option<u32>,
    /// In the contender's unit, as are `due` and `start`.
    window: u64,
    /// The time of the next visit.
    due: f64,
    /// When the first round ended, and how many have ended since.
    start: u64,
    finished: u64,
}

impl Rounds {
    pub fn new(clock: Clock, plan: Plan) -> Rounds {
        let mut rng = Rng::with_seed(plan.seed);
        let mut order: Vec<u32> = (0..plan.timers as u32).collect();
        rng.shuffle(&mut order);
        let visits = match clock {
            _ if plan.pattern == Pattern::Expiry => None,
            Clock::Virtual => plan.visits.or(Some(Plan::VIRTUAL_VISITS)),
            Clock::Real => plan.visits,
        };
        Rounds {
            pattern: plan.pattern,
            rng,
            is_left: vec![false; order.len()],
            order,
            visits,
            window: clock.ticks(plan.window),
            due: 0.0,
            start: 0,
            finished: 0,
        }
    }

    pub fn harness(&self, entrant: Entrant) -> Harness {
        Harness::new(entrant, &self.order)
    }

    /// The first round, which goes by id. In the order of visits it would lay out a contender's
    /// entries so that every later round walked its memory from end to end.
    pub fn arm_all(&mut self, session: &mut Session) {
        self.visit_all(session, |session, id| session.harness.referee.place_of(id));
        self.count_from_now(session);
    }

    /// Restarts the count of windows and the pace, forgiving any delay so far.
    pub fn count_from_now(&mut self, session: &Session) {
        self.due = self.due.max(session.now() as f64);
        (self.start, self.finished) = (session.now(), 0);
    }

    /// Visits every timer once; under [`Pattern::Expiry`], also waits for them all to fire.
    pub fn run_one(&mut self, session: &mut Session) {
        let ops = session.harness.tally.ops;
        self.visit_all(session, |_, place| place);
        if self.pattern == Pattern::Expiry {
            session.drain();
        } else if session.clock() == Clock::Real && session.harness.tally.ops == ops {
            session.nap();
        }
        self.finished += 1;
    }

    /// The windows that have gone by.
    pub fn windows(&self, session: &Session) -> f64 {
        (session.now() - self.start) as f64 / self.window as f64
    }

    pub fn pace(&self, session: &Session) -> Pace {
        let achieved = self.finished as f64 / self.windows(session);
        Pace::new("visits a window", self.visits.map(f64::from), achieved)
    }

    fn visit_all(&mut self, session: &mut Session, place_of: impl Fn(&Session, usize) -> usize) {
        let timers = self.order.len();
        let visits_in_all = self.visits.map(|visits| f64::from(visits) * timers as f64);
        let step = visits_in_all.map_or(0.0, |visits| self.window as f64 / visits);
        let mut turn = 0;
        while turn < timers {
            session.wait_until(self.due as u64);
            let batch_time = session.now();
            while turn < timers && session.batch_len() < BATCH {
                let now = match session.clock() {
                    Clock::Virtual => batch_time.max(self.due as u64),
                    Clock::Real => batch_time,
                };
                self.visit(session, place_of(session, turn), now);
                self.due += step;
                turn += 1;
            }
            session.set_virtual_time(self.due as u64);
            if session.batch_len() > 0 || session.clock() == Clock::Virtual {
                session.run_batch();
            }
        }
    }

    #[inline]
    fn visit(&mut self, session: &mut Session, place: usize, now: u64) {
        let id = self.order[place];
        let deadline = session.harness.referee.deadline(place);
        let is_silent = id % 100 == 99;
        let (action, limit) = match (self.pattern, deadline) {
            (Pattern::Retransmits | Pattern::Expiry, None) => (Action::Arm, self.random_limit()),
            (_, None) => {
                self.is_left[place] = false;
                (Action::Arm, self.window)
            }
            (Pattern::Heartbeats, _) if !is_silent => (Action::Move, self.window),
            (Pattern::Requests, _) if !is_silent => (Action::Replace, self.window),
            (Pattern::Retransmits, _) => (Action::Move, self.random_limit()),
            (Pattern::Mix(mix), Some(deadline)) if !self.is_left[place] => {
                let time_left = deadline.saturating_sub(now);
                match mix.draw(&mut self.rng) {
                    Fate::Later => (Action::Move, self.window),
                    Fate::Cancel => (Action::Replace, self.window),
                    Fate::Earlier if time_left > 1 => {
                        (Action::Move, self.rng.u64(time_left / 2..time_left))
                    }
                    Fate::Earlier | Fate::Expire => {
                        self.is_left[place] = true;
                        return;
                    }
                }
            }
            _ => return,
        };
        session.push(place, Op::new(action, id, now + limit));
    }

    fn random_limit(&mut self) -> u64 {
        self.rng.u64(1..=self.window)
    }
}
