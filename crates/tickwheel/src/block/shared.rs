//! The state of a block that handles, activities or shields can reach.
//!
//! Who may touch what:
//!
//! - `entry.when` is the block's whole state: a deadline, `NEVER`, or one of the marks below. Every
//!   change is a compare-and-swap, so of a reschedule and an expiry exactly one comes first.
//! - Only the block ends it, and it writes `last` first.
//! - An idle window only moves later. `touched` belongs to the thread that is polling the block.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::deadline::Suspensions;
use super::holds::Holds;
use crate::entry::{Entry, Target};
use crate::instant::NEVER;
use crate::sync::{AcqRel, Acquire, AtomicU64, Mutex, Relaxed};
use crate::{Elapsed, ElapsedKind, Instant, RescheduleError, Timer};

pub(super) const SUSPENDED: u64 = NEVER + 1;
const EXPIRED: u64 = NEVER + 2;
const FINISHED: u64 = NEVER + 3;

pub(crate) struct Shared {
    pub timer: Timer,
    pub entry: Entry,
    /// The deadline that the block had when it ended.
    last: AtomicU64,
    idle: Option<Box<IdleLimits>>,
    pub(super) holds: Holds,
    pub(super) suspensions: Mutex<Suspensions>,
}

/// What an idle scope has beside its deadline, which is its total.
pub(crate) struct IdleLimits {
    window: Entry,
    window_limit: Option<Duration>,
    /// The window starts again when the block next waits.
    touched: AtomicBool,
    /// The error for the total as it was first set.
    total: Elapsed,
}

impl IdleLimits {
    pub fn new(timer: &Timer, window_limit: Option<Duration>, total: Elapsed) -> Box<IdleLimits> {
        let first_window = Target::after(timer, window_limit);
        Box::new(IdleLimits {
            window: Entry::new(first_window),
            window_limit,
            touched: AtomicBool::new(false),
            total,
        })
    }

    fn restart_window(&self, timer: &Timer) {
        let target = Target::after(timer, self.window_limit);
        self.window.set_far(target.far);
        self.window.when.fetch_max(target.when, AcqRel);
    }
}

/// A deadline that has come, as it was read.
#[derive(Clone, Copy)]
pub(super) struct Due<'a> {
    entry: &'a Entry,
    when: u64,
}

impl Due<'_> {
    /// Puts `mark` in the deadline's place, unless it has been moved.
    fn swap_for(&self, mark: u64) -> bool {
        let state = &self.entry.when;
        (state.compare_exchange(self.when, mark, AcqRel, Acquire)).is_ok()
    }

    /// Whether it still stands. If so, whoever moves it next sees what the caller has written.
    pub fn confirm(&self) -> bool {
        self.swap_for(self.when)
    }
}

impl Shared {
    pub fn new(timer: Timer, entry: Entry, idle: Option<Box<IdleLimits>>) -> Arc<Shared> {
        Arc::new(Shared {
            timer,
            entry,
            last: AtomicU64::new(NEVER),
            idle,
            holds: Holds::new(),
            suspensions: Mutex::new(Suspensions::default()),
        })
    }

    pub fn when(&self) -> Option<Instant> {
        Instant::finite(match self.entry.when.load(Acquire) {
            EXPIRED | FINISHED => self.last.load(Relaxed),
            when => when,
        })
    }

    pub fn ending(&self) -> Option<RescheduleError> {
        ending(self.entry.when.load(Acquire))
    }

    /// Sets the deadline, and returns what it was. [`Self::moved`] must follow.
    #[inline]
    pub(super) fn swap(&self, when: u64) -> Result<u64, RescheduleError> {
        let mut old = self.entry.when.load(Acquire);
        loop {
            ending(old).map_or(Ok(()), Err)?;
            match (self.entry.when).compare_exchange(old, when, AcqRel, Acquire) {
                Ok(_) => return Ok(old),
                Err(changed) => old = changed,
            }
        }
    }

    /// Lets the wheel, and whatever is parked on the old deadline, know of a move.
    #[inline]
    pub(super) fn moved(&self, old: u64, new: u64) {
        if new < old {
            self.entry.refile(&self.timer);
        }
        self.holds.unpark();
    }

    /// Notes activity from inside the block's own poll.
    #[inline]
    pub fn touch_inside(&self) {
        if let Some(idle) = &self.idle {
            idle.touched.store(true, Relaxed);
        }
    }

    pub fn touch_outside(&self) {
        if let Some(idle) = &self.idle {
            idle.restart_window(&self.timer);
            self.holds.unpark();
        }
    }

    /// What is due by the clock, as seen from inside the block's poll.
    pub(super) fn due(&self) -> Option<Due<'_>> {
        let untouched = self.idle.iter().filter(|idle| !idle.touched.load(Relaxed));
        let windows = untouched.map(|idle| &idle.window);
        (std::iter::once(&self.entry).chain(windows))
            .map(|entry| (entry, entry.when.load(Acquire)))
            .find(|(_, when)| self.timer.engine().has_come(*when))
            .map(|(entry, when)| Due { entry, when })
    }

    /// Waits for the deadline and the idle window. If both have come, the earlier is returned.
    #[inline]
    pub(super) fn poll_due(&self, waker: &Waker) -> Option<Due<'_>> {
        let poll = |entry| match Entry::poll(entry, &self.timer, waker) {
            Poll::Ready(when) => Some(Due { entry, when }),
            Poll::Pending => None,
        };
        let Some(idle) = &self.idle else {
            return poll(&self.entry);
        };
        if idle.touched.load(Relaxed) {
            idle.touched.store(false, Relaxed);
            idle.restart_window(&self.timer);
            self.holds.unpark();
        }
        let both = [poll(&self.entry), poll(&idle.window)];
        both.into_iter().flatten().min_by_key(|due| due.when)
    }

    /// Ends the block as expired, unless the deadline has been moved.
    pub(super) fn try_expire(&self, due: Due<'_>) -> Option<Elapsed> {
        let elapsed = |kind, limit| Elapsed::new(due.when, kind, limit);
        match &self.idle {
            Some(idle) if std::ptr::eq(due.entry, &idle.window) => due.confirm().then(|| {
                self.end(RescheduleError::Expired);
                elapsed(ElapsedKind::Idle, idle.window_limit)
            }),
            idle => {
                self.last.store(due.when, Relaxed);
                due.swap_for(EXPIRED).then(|| match idle {
                    None => elapsed(ElapsedKind::Deadline, None),
                    Some(idle) if idle.total.when().as_nanos() == due.when => idle.total.clone(),
                    Some(_) => elapsed(ElapsedKind::Total, None),
                })
            }
        }
    }

    /// Ends a block that has not yet ended, whatever its deadline.
    pub(super) fn end(&self, how: RescheduleError) {
        let mark = match how {
            RescheduleError::Expired => EXPIRED,
            RescheduleError::Finished => FINISHED,
        };
        let _ = self.entry.when.fetch_update(AcqRel, Acquire, |when| {
            self.last.store(when, Relaxed);
            Some(mark)
        });
    }

    /// Lets go of every waker, once the block has ended.
    pub(super) fn disarm(&self) {
        self.entry.disarm(&self.timer);
        if let Some(idle) = &self.idle {
            idle.window.disarm(&self.timer);
        }
        self.holds.unpark();
    }
}

#[inline]
fn ending(state: u64) -> Option<RescheduleError> {
    match state {
        EXPIRED => Some(RescheduleError::Expired),
        FINISHED => Some(RescheduleError::Finished),
        _ => None,
    }
}
