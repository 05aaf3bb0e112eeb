//! Gives a trace's operations to a contender, at the times when they were recorded.

use std::time::Duration;

use cpu_time::ThreadTime;

use super::numbering::KEPT_MICROS;
use super::{Event, Trace};
use crate::checkpoints::Reading;
use crate::contenders::interface::{Action, Op};
use crate::outcome::{Outcome, Share};
use crate::session::{BATCH, Harness, Session};
use crate::{Clock, Entrant, Pace, memory};

/// In virtual time, the longest stretch of a trace that one batch covers. It is well under
/// `KEPT_MICROS`, so a timer has fired before its number is used again.
const BATCH_MILLIS: u64 = KEPT_MICROS / 1_000 / 10;

/// In real time, how long after the last row the replay still waits for timers to fire.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// A replay that ends no later than this has kept its pace. One long nap would fail a very short one.
const HARMLESS_DELAY: Duration = Duration::from_millis(2);

impl Trace {
    /// Replays it on this thread, under the referee, and calls `progress` now and then with the part
    /// done, from 0 to 1.
    ///
    /// In virtual time every timer is seen to its end. In real time, times and limits are divided by
    /// `speed`, and timers that aren't due within a second of the last row are then cancelled.
    ///
    /// # Panics
    ///
    /// If `speed` is zero.
    pub fn replay(&self, entrant: Entrant, speed: u32, progress: &dyn Fn(f64)) -> Outcome {
        assert!(speed > 0, "a speed must be more than zero");
        Session::warm_up(entrant);
        let harness = Harness::new(entrant, &Vec::from_iter(0..self.timers as u32)).with_latency();
        let empty = memory::live_bytes();
        let session = harness.start();

        let (start, cpu) = (Reading::now(), ThreadTime::now());
        let mut replay = Replay {
            origin: session.now(),
            session,
            speed: speed.into(),
        };
        let (mut events, mut most_bytes) = (&self.events[..], empty);
        while !events.is_empty() {
            events = replay.run_batch(events);
            most_bytes = most_bytes.max(memory::live_bytes());
            progress(1.0 - events.len() as f64 / self.events.len() as f64);
        }
        let elapsed = start.time.elapsed();
        let (window, allowed) = match entrant.clock {
            Clock::Virtual => (self.longest_limit, Duration::ZERO),
            Clock::Real => (self.longest_limit / speed, self.span() / speed),
        };
        let rate = |time: Duration| self.rows as f64 / time.as_secs_f64();
        let asked = (!allowed.is_zero()).then(|| rate(allowed));
        let mut pace = Pace::new("rows a second", asked, rate(elapsed));
        pace.missed &= elapsed > allowed + HARMLESS_DELAY;

        if entrant.clock == Clock::Real {
            replay.cancel_distant_timers(self.timers);
        }
        replay.session.drain();
        let (cpu, end) = (cpu.elapsed(), Reading::now());
        let harness = replay.session.harness;
        let share = Share {
            tally: harness.tally,
            lateness: harness.referee.lateness.clone(),
            harness,
            cpu,
            pace,
        };
        let bytes_per_timer = (most_bytes - empty) / self.timers as f64;
        Outcome::new(entrant, window, &[share], start..end, bytes_per_timer)
    }
}

struct Replay {
    session: Session,
    /// The session's time at the first row.
    origin: u64,
    speed: u64,
}

impl Replay {
    /// Microseconds of the trace in the contender's unit, rounded down.
    fn ticks(&self, micros: u64) -> u64 {
        match self.session.clock() {
            Clock::Virtual => micros / 1_000,
            Clock::Real => micros * 1_000 / self.speed,
        }
    }

    /// Runs as many of `events` as make a batch, and returns the rest.
    fn run_batch<'a>(&mut self, events: &'a [Event]) -> &'a [Event] {
        let first = self.origin + self.ticks(events[0].time);
        let lookahead = match self.session.clock() {
            Clock::Virtual => BATCH_MILLIS,
            Clock::Real => 0,
        };
        if first > self.session.now() + lookahead {
            self.session.wait_until(first);
        }
        let now = self.session.now();
        let len = events[..events.len().min(BATCH)]
            .partition_point(|event| self.origin + self.ticks(event.time) <= now + lookahead);
        let (batch, rest) = events.split_at(len);
        for event in batch {
            self.push(event, now);
        }
        self.session.run_batch();
        rest
    }

    fn push(&mut self, event: &Event, now: u64) {
        // Deadlines are rounded up and times down, so a timer that was moved in time never expires.
        let when = match self.session.clock() {
            Clock::Virtual => {
                self.session.set_virtual_time(self.ticks(event.time));
                let deadline = (event.time + event.limit).div_ceil(1_000);
                deadline.max(self.session.now() + 1)
            }
            Clock::Real => now + self.ticks(event.limit).max(1),
        };
        // A replay that has fallen behind, or a contender that is wrong, can disagree with the
        // trace about what is armed. The contender is still asked only what it can do.
        let place = event.timer as usize;
        let action = match (event.action, self.session.harness.referee.deadline(place)) {
            (Action::Cancel, None) => return,
            (Action::Move, None) => Action::Arm,
            (Action::Arm, Some(_)) => Action::Replace,
            (action, _) => action,
        };
        self.session.push(place, Op::new(action, event.timer, when));
    }

    /// These cancellations aren't the trace's, so they are left out of the tally.
    fn cancel_distant_timers(&mut self, timers: usize) {
        let session = &mut self.session;
        let (tally, latency) = (session.harness.tally, session.harness.latency.take());
        let horizon = session.now() + Clock::Real.ticks(LAST_WAIT);
        for place in 0..timers {
            if session.harness.referee.deadline(place) > Some(horizon) {
                session.push(place, Op::new(Action::Cancel, place as u32, 0));
            }
            if session.batch_len() == BATCH {
                session.run_batch();
            }
        }
        session.run_batch();
        (session.harness.tally, session.harness.latency) = (tally, latency);
    }
}
