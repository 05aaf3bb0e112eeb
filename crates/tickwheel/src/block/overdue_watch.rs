//! Noticing that a block is due but that nothing polls it, so that its children needn't wait.
//!
//! A block that a budget was taken from has one watch, however many children it has. Like any waiter
//! it is left alone by a move to a later time, and looks again when the old time comes.
//!
//! It runs on the block's timer. A block that keeps its thread may keep that timer from turning, so once
//! a child waits under another timer the watch runs on the background one as well.

use std::sync::OnceLock;
use std::task::Waker;

use super::bounds::MOST_OVERDUE;
use crate::driver::{Registration, Timer, background};
use crate::sync::{AtomicU64, Mutex, Relaxed};
use crate::time::NEVER;

pub(super) struct OverdueWatch {
    /// The end that has been found past, and the tick since which it counts as overdue.
    overdue: Mutex<Option<(u64, u64)>>,
    /// When to look next. It is written under that lock, and read under the wheel's.
    next_look: AtomicU64,
    registration: Registration,
    /// The same two for the background timer.
    backup: OnceLock<(AtomicU64, Registration)>,
}

/// Why a watch looks at its block.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    Timer,
    /// The block's end may have become earlier.
    Change,
}

impl OverdueWatch {
    pub fn new() -> OverdueWatch {
        OverdueWatch {
            overdue: Mutex::new(None),
            next_look: AtomicU64::new(NEVER),
            registration: Registration::new(),
            backup: OnceLock::new(),
        }
    }

    /// Whether the block has been overdue for too long. If not, [`arm`](Self::arm) must follow.
    ///
    /// `end_after` is given the tick now, and says when the block should end.
    pub fn look(&self, timer: &Timer, occasion: Occasion, end_after: impl Fn(u64) -> u64) -> bool {
        let now = timer.now().as_nanos();
        // Real time is counted from now, since the whole process may have been stalled until now.
        let counts_from_end = occasion == Occasion::Timer && timer.engine().is_exact();
        let mut overdue = self.overdue.lock();
        let end = end_after(now);
        *overdue = match *overdue {
            _ if end > now => None,
            Some((known, since)) if known == end => Some((end, since)),
            _ => Some((end, if counts_from_end { end } else { now })),
        };
        let next_look = overdue.map_or(end, |(_, since)| since.saturating_add(MOST_OVERDUE));
        self.next_look.store(next_look, Relaxed);
        if let Some((on_background, _)) = self.backup.get() {
            on_background.store(Timer::translate(next_look, Some(timer), None), Relaxed);
        }
        next_look <= now
    }

    /// Any number of threads may call it at once: the last to take the wheel's lock arms the latest time.
    pub fn arm(&self, timer: &Timer, waker: impl Fn() -> Waker) {
        let arm = |timer: &Timer, next_look: &AtomicU64, registration: &Registration| {
            if next_look.load(Relaxed) < NEVER {
                registration.arm(timer, || next_look.load(Relaxed), waker());
            }
        };
        arm(timer, &self.next_look, &self.registration);
        if let Some((next_look, registration)) = self.backup.get() {
            arm(background::timer(), next_look, registration);
        }
    }

    /// The caller must then call [`look`](Self::look) and [`arm`](Self::arm).
    pub fn add_backup(&self) {
        self.backup
            .get_or_init(|| (AtomicU64::new(NEVER), Registration::new()));
    }

    pub fn disarm(&self, timer: &Timer) {
        drop(self.registration.remove(timer));
        if let Some((_, registration)) = self.backup.get() {
            drop(registration.remove(background::timer()));
        }
    }
}
