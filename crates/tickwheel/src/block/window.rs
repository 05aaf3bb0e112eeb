//! The idle window of a scope.

use std::sync::atomic::{AtomicBool, Ordering::Release};

use crate::driver::Timer;
use crate::sync::{AcqRel, Acquire, AtomicU64};
use crate::time::{Instant, Limit, NEVER};

pub(crate) struct Window {
    /// The tick at which it last started. It only rises, so of two racing touches the later counts.
    started: AtomicU64,
    /// The same for touches by the block's own body. They race with nothing, so a plain store will do.
    started_by_body: AtomicU64,
    limit: AtomicU64,
    /// True if it is to start again when the block next waits or passes a checkpoint. Only the block's poll writes it.
    is_touched: AtomicBool,
}

impl Window {
    pub fn start(timer: &Timer, limit: Limit) -> Window {
        Window {
            started: AtomicU64::new(timer.now().as_nanos()),
            started_by_body: AtomicU64::new(0),
            limit: AtomicU64::new(limit.nanos),
            is_touched: AtomicBool::new(false),
        }
    }

    pub(super) fn limit(&self) -> Limit {
        let nanos = self.limit.load(Acquire);
        Limit { nanos }
    }

    /// `NEVER` while a touch has yet to start it again.
    #[inline]
    pub(super) fn end_if_untouched(&self) -> u64 {
        if self.is_touched() { NEVER } else { self.end() }
    }

    /// The tick at which it runs out.
    #[inline]
    fn end(&self) -> u64 {
        // The limit is read first, so that a new one is never added to an older start.
        self.limit().end(|| {
            let by_body = self.started_by_body.load(Acquire);
            Instant::from_nanos(by_body.max(self.started.load(Acquire)))
        })
    }

    /// [`end`](Self::end), read so that whoever changes it next sees what the caller has written.
    pub(super) fn end_for_sure(&self) -> u64 {
        self.started.fetch_max(0, AcqRel);
        self.end()
    }

    pub fn set_limit(&self, timer: &Timer, limit: Limit) {
        // The time for which there was no window is not held against the new one.
        if self.limit() == Limit::NONE {
            self.restart(timer);
        }
        self.limit.store(limit.nanos, Release);
        // A write that changes nothing, so that `end_for_sure` either sees the limit or comes first.
        self.started.fetch_max(0, AcqRel);
    }

    #[inline]
    pub fn restart(&self, timer: &Timer) {
        self.started.fetch_max(timer.now().as_nanos(), AcqRel);
    }

    #[inline]
    pub(super) fn is_touched(&self) -> bool {
        self.is_touched.load(Acquire)
    }

    /// For a touch by the block's own body. [`apply_touch`](Self::apply_touch) must follow before the block waits.
    #[inline]
    pub fn note_touch(&self) {
        self.is_touched.store(true, Release);
    }

    /// Starts it again now, in place of the touch that was noted.
    #[inline]
    pub(super) fn apply_touch(&self, timer: &Timer) {
        self.started_by_body.store(timer.now().as_nanos(), Release);
        self.is_touched.store(false, Release);
    }
}
