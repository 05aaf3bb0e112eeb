//! What a ready operation does to the waits of both directions, and to the lag.

use std::task::Waker;

use super::{Direction, Watchdog};
use crate::driver::STALL;
use crate::time::Limit;

/// What a ready operation did.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Progress {
    /// Something that isn't measured, and so earns a whole window.
    Whole,
    /// It moved this many bytes. Zero is the end of a stream, or an error.
    Bytes(usize),
    /// It moved no bytes of its own, but had to wait for the peer, as a flush may.
    EndOfWait,
}

impl Watchdog {
    /// `waker` is that of the poll that made the progress, if it came from one.
    #[inline]
    pub(super) fn note(&mut self, direction: Direction, progress: Progress, waker: Option<&Waker>) {
        let [read, write] = &mut self.sides;
        let (own, other) = match direction {
            Direction::Read => (read, write),
            Direction::Write => (write, read),
        };
        // Most often one direction has waited, and there is nothing else to see to.
        let is_simple = progress != Progress::Bytes(0)
            && self.min_rate.is_none()
            && self.window.is_some()
            && self.only.is_none_or(|only| only == direction)
            && other.wait.is_none()
            && !(own.is_at_end | other.is_at_end);
        if is_simple {
            own.end_wait();
            self.can_skip_checks = !self.can_expire_at_once();
        } else {
            self.end_waits(direction, progress, waker);
        }
    }

    /// Notes an operation that moved no bytes, out of the way of those that do.
    #[cold]
    pub(super) fn note_end(&mut self, direction: Direction) {
        self.end_waits(direction, Progress::Bytes(0), None);
    }

    /// Ends the wait in `direction`, and starts the other one again if `progress` counts for it.
    fn end_waits(&mut self, direction: Direction, progress: Progress, waker: Option<&Waker>) {
        let (own, other) = (direction as usize, 1 - direction as usize);
        let was_at_end = self.sides[own].is_at_end;
        let is_at_end = match progress {
            Progress::EndOfWait => was_at_end,
            _ => progress == Progress::Bytes(0),
        };
        self.sides[own].is_at_end = is_at_end;
        let counts_for_both = !(was_at_end && is_at_end) && self.only.is_none();

        if let Some(rate) = self.min_rate.filter(|_| self.is_limited(direction)) {
            self.lag = match progress {
                Progress::Whole => 0,
                Progress::Bytes(bytes) => self
                    .lag_now(direction, counts_for_both)
                    .saturating_sub(rate.nanos_earned(bytes)),
                Progress::EndOfWait => self.lag_now(direction, counts_for_both),
            };
        }
        if self.window_for(direction) == Limit::NONE {
            // No window would ever make it let go of the waker.
            self.sides[own].stop(&self.timer);
        }
        self.sides[own].end_wait();
        let other = &mut self.sides[other];
        if other.wait.is_some() && counts_for_both {
            let is_touch = waker.is_none() && progress == Progress::Whole;
            if is_touch || other.may_be_polled_by(waker) {
                // This task may have dropped that operation, and then its next one is owed a whole
                // window. If it hasn't, the wake makes it poll the operation, which begins a new wait.
                other.wake(&self.timer);
                other.end_wait();
            } else {
                other.restart_wait(&self.timer, self.lag);
            }
        }
        self.can_skip_checks = !is_at_end
            && !other.is_at_end
            && other.wait.is_none()
            && self.lag == 0
            && !self.can_expire_at_once();
    }

    /// The lag with the wait in `direction` added, or with the longer of both. It is about a window at most.
    fn lag_now(&self, direction: Direction, of_both: bool) -> u64 {
        let sides = if of_both {
            &self.sides[..]
        } else {
            std::slice::from_ref(&self.sides[direction as usize])
        };
        let longest = sides.iter().filter_map(|side| side.lag(&self.timer)).max();
        let (lag, window) = (longest.unwrap_or(self.lag), Limit::new(self.window).nanos);
        // A running timer expires a wait a little late. If that were forgiven, a slow peer whose waits
        // are all short would never expire. More than a little is a stall of our own.
        let is_lateness = || lag - window <= STALL && !self.timer.engine().is_exact();
        if lag <= window || is_lateness() {
            lag
        } else {
            window
        }
    }
}
