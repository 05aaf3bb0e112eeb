//! The idle window of a scope.

use std::sync::atomic::AtomicBool;

use crate::driver::Timer;
use crate::sync::{AcqRel, Acquire, AtomicU64, Relaxed};
use crate::time::{Instant, Limit};

pub(crate) struct Window {
    /// The tick at which it last started. It only rises, so of two racing touches the later counts.
    started: AtomicU64,
    limit: AtomicU64,
    /// True if it is to start again when the block next waits. Only the block's poll writes it.
    is_touched: AtomicBool,
}

impl Window {
    pub fn start(timer: &Timer, limit: Limit) -> Window {
        Window {
            started: AtomicU64::new(timer.now().as_nanos()),
            limit: AtomicU64::new(limit.nanos),
            is_touched: AtomicBool::new(false),
        }
    }

    pub(super) fn limit(&self) -> Limit {
        let nanos = self.limit.load(Relaxed);
        Limit { nanos }
    }

    /// The tick at which it runs out.
    #[inline]
    pub(super) fn end(&self) -> u64 {
        let started = self.started.load(Acquire);
        self.limit().end(|| Instant::from_nanos(started))
    }

    /// [`end`](Self::end), read so that whoever changes it next sees what the caller has written.
    pub(super) fn end_for_sure(&self) -> u64 {
        self.started.fetch_max(0, AcqRel);
        self.end()
    }

    pub(super) fn set_limit(&self, limit: Limit) {
        self.limit.store(limit.nanos, Relaxed);
        // Puts this in order with `end_for_sure`.
        self.started.fetch_max(0, AcqRel);
    }

    #[inline]
    pub(super) fn restart(&self, timer: &Timer) {
        self.started.fetch_max(timer.now().as_nanos(), AcqRel);
    }

    #[inline]
    pub(super) fn is_touched(&self) -> bool {
        self.is_touched.load(Relaxed)
    }

    #[inline]
    pub(super) fn set_touched(&self, is_touched: bool) {
        self.is_touched.store(is_touched, Relaxed);
    }
}
