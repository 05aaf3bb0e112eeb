//! The idle window of a scope.

use std::sync::atomic::{AtomicBool, Ordering::Release};

use crate::driver::Timer;
use crate::sync::{AcqRel, Acquire, AtomicU64};
use crate::time::{Instant, Limit, NEVER};

pub(crate) struct Window {
    /// The tick at which it last started. It only rises, so of two racing touches the later counts.
    started: AtomicU64,
    /// The same for touches by the block's own body. They race with nothing, so a mere store will do.
    started_by_body: AtomicU64,
    limit: AtomicU64,
    /// True if it is to start again when the block next waits or passes a checkpoint. Only the block's poll writes it.
    is_touched: AtomicBool,
    /// How many guards keep it from running.
    busy: AtomicU64,
}

impl Window {
    pub fn start(timer: &Timer, limit: Limit) -> Window {
        Window {
            started: AtomicU64::new(timer.now().as_nanos()),
            started_by_body: AtomicU64::new(0),
            limit: AtomicU64::new(limit.nanos),
            is_touched: AtomicBool::new(false),
            busy: AtomicU64::new(0),
        }
    }

    #[inline]
    pub(super) fn limit(&self) -> Limit {
        let nanos = self.limit.load(Acquire);
        Limit { nanos }
    }

    /// The tick at which it runs out; `NEVER` while it is busy, or a touch has yet to start it again.
    #[inline]
    pub(super) fn end_if_running(&self) -> u64 {
        if self.is_touched.load(Acquire) || self.busy.load(Acquire) > 0 {
            return NEVER;
        }
        // The limit is read first, so that a new one is never added to an older start.
        self.limit().end(|| {
            let by_body = self.started_by_body.load(Acquire);
            Instant::from_nanos(by_body.max(self.started.load(Acquire)))
        })
    }

    /// A write that changes nothing. Of two threads that make it, the second sees all that the first wrote.
    pub(super) fn synchronize(&self) {
        self.started.fetch_max(0, AcqRel);
    }

    pub fn begin_busy(&self) {
        self.busy.fetch_add(1, AcqRel);
        self.synchronize();
    }

    /// Returns whether the window runs again.
    pub fn end_busy(&self, timer: &Timer) -> bool {
        // This comes first, or the window could be seen running from its old start.
        self.restart(timer);
        self.busy.fetch_sub(1, AcqRel) == 1
    }

    pub fn set_limit(&self, timer: &Timer, limit: Limit) {
        // The time for which there was no window is not held against the new one.
        if self.limit() == Limit::NONE {
            self.restart(timer);
        }
        self.limit.store(limit.nanos, Release);
        self.synchronize();
    }

    #[inline]
    pub fn restart(&self, timer: &Timer) {
        self.started.fetch_max(timer.now().as_nanos(), AcqRel);
    }

    /// For a touch by the block's own body. The window starts again when the block next waits.
    #[inline]
    pub fn note_touch(&self) {
        self.is_touched.store(true, Release);
    }

    /// Starts it again now if the body has touched it, and gives its end. Only the block's poll calls it.
    #[inline(always)]
    pub(super) fn end_after_touch(&self, timer: &Timer) -> u64 {
        if self.is_touched.load(Acquire) {
            self.started_by_body.store(timer.now().as_nanos(), Release);
            self.is_touched.store(false, Release);
        }
        self.end_if_running()
    }
}
