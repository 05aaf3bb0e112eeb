//! What a timer has done. Only turns write these figures, so a timeout that doesn't expire pays nothing.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::kept;
use super::timer::Timer;

impl Timer {
    /// How many futures wait on this timer, how many it has woken, and how late. It takes each of
    /// the timer's locks in turn, so call it for a report and not for each request.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let clock = tickwheel::ManualClock::new();
    /// clock.block_on(clock.timer().sleep(Duration::from_secs(1)));
    /// let stats = clock.timer().stats();
    /// assert_eq!((stats.waiting, stats.fired, stats.worst_lateness), (0, 1, Duration::ZERO));
    /// ```
    pub fn stats(&self) -> Stats {
        kept::forget(self.engine());
        self.engine().stats()
    }
}

/// A timer's figures at one moment, from [`Timer::stats`](crate::Timer::stats).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The futures that wait on it now. Each other thread's last timeout or sleep may still be among
    /// them, and so is each block with a deadline that a [`Budget`](crate::Budget) was taken from.
    pub waiting: usize,
    /// How many its turns have woken. A deadline that was moved later counts at its old time too.
    pub fired: u64,
    /// How long after their deadlines the latest of those were woken.
    pub last_lateness: Duration,
    /// The most that this has ever been. It grows when the runtime is starved.
    pub worst_lateness: Duration,
}

#[derive(Default)]
pub(super) struct Tally {
    fired: AtomicU64,
    last_lateness: AtomicU64,
    worst_lateness: AtomicU64,
}

impl Tally {
    pub fn note_wakes(&self, count: usize, nanos_late: u64) {
        if count > 0 {
            self.fired.fetch_add(count as u64, Relaxed);
            self.last_lateness.store(nanos_late, Relaxed);
            self.worst_lateness.fetch_max(nanos_late, Relaxed);
        }
    }

    pub fn stats(&self, waiting: usize) -> Stats {
        Stats {
            waiting,
            fired: self.fired.load(Relaxed),
            last_lateness: Duration::from_nanos(self.last_lateness.load(Relaxed)),
            worst_lateness: Duration::from_nanos(self.worst_lateness.load(Relaxed)),
        }
    }
}
