//! Knows every deadline, and checks what a contender reports against them.

use std::fmt;

use hdrhistogram::Histogram;

use crate::Clock;
use crate::contenders::is_ours;

/// The timers that a contender got wrong.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Faults {
    /// Fired before their deadline.
    pub early: u64,
    /// In virtual time, fired after a chance to fire had been missed.
    pub late: u64,
    /// Fired twice, or after being cancelled.
    pub unarmed: u64,
    /// Never fired.
    pub lost: u64,
}

impl Faults {
    /// Whether there were none.
    pub fn is_empty(&self) -> bool {
        *self == Faults::default()
    }

    /// A fault of tickwheel's is an error. A peer's is a warning, and must not cost the run.
    pub fn judge(&self, contender: &str) -> anyhow::Result<()> {
        if !self.is_empty() {
            let report = format!("{contender} fired the wrong timers: {self}");
            anyhow::ensure!(!is_ours(contender), report);
            eprintln!("warning: {report}");
        }
        Ok(())
    }

    pub(crate) fn add(&mut self, other: Faults) {
        self.early += other.early;
        self.late += other.late;
        self.unarmed += other.unarmed;
        self.lost += other.lost;
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} early, {} late, ", self.early, self.late)?;
        write!(f, "{} not armed, {} lost", self.unarmed, self.lost)
    }
}

/// Every deadline is at least one tick after time zero.
const UNARMED: u64 = 0;

pub(crate) struct Referee {
    clock: Clock,
    /// By place in the order of visits, so that a visit doesn't evict the contender from the cache.
    deadlines: Vec<u64>,
    places: Vec<u32>,
    last_judged: u64,
    pub armed: usize,
    pub fired: u64,
    pub faults: Faults,
    pub lateness: Histogram<u64>,
}

impl Referee {
    pub fn new(clock: Clock, order: &[u32]) -> Referee {
        let mut places = vec![0; order.len()];
        for (place, &id) in order.iter().enumerate() {
            places[id as usize] = place as u32;
        }
        Referee {
            clock,
            deadlines: vec![UNARMED; order.len()],
            places,
            last_judged: 0,
            armed: 0,
            fired: 0,
            faults: Faults::default(),
            lateness: histogram(),
        }
    }

    pub fn place_of(&self, id: usize) -> usize {
        self.places[id] as usize
    }

    #[inline]
    pub fn deadline(&self, place: usize) -> Option<u64> {
        Some(self.deadlines[place]).filter(|&when| when != UNARMED)
    }

    pub fn last_deadline(&self) -> u64 {
        self.deadlines.iter().copied().max().unwrap_or(UNARMED)
    }

    /// Records a timer's new deadline, or that it was cancelled, and returns its old deadline.
    #[inline]
    pub fn set(&mut self, place: usize, when: Option<u64>) -> Option<u64> {
        let old = self.deadline(place);
        self.armed = self.armed + usize::from(when.is_some()) - usize::from(old.is_some());
        self.deadlines[place] = when.unwrap_or(UNARMED);
        old
    }

    /// `now` is no earlier than the moment at which the contender reported.
    pub fn judge(&mut self, fired: &[usize], now: u64) {
        for &id in fired {
            let place = self.places.get(id).map(|&place| place as usize);
            let Some(when) = place.and_then(|place| self.set(place, None)) else {
                self.faults.unarmed += 1;
                continue;
            };
            self.fired += 1;
            match self.clock {
                _ if now < when => self.faults.early += 1,
                Clock::Virtual => self.faults.late += u64::from(when <= self.last_judged),
                Clock::Real => self.lateness.saturating_record(now - when),
            }
        }
        self.last_judged = now;
    }
}

/// For nanoseconds, up to an hour. It never allocates again.
pub(crate) fn histogram() -> Histogram<u64> {
    Histogram::new_with_max(3_600_000_000_000, 3).expect("valid bounds")
}
