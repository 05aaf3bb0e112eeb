//! One direction of a watchdog: its pending operation, and when that runs out of time.

use std::task::{Poll, Waker, ready};

use crate::block::Pace;
use crate::driver::{CoopYields, Patience, Registration, Timer};
use crate::time::{ElapsedKind, Instant, Limit, NEVER};

pub(super) struct Side {
    pub wait: Option<Wait>,
    /// True from an operation that moved no bytes, as at the end of a stream, until the next that
    /// moves some.
    pub is_at_end: bool,
    pub pace: Pace,
    /// It stays armed when a wait ends, so that the next wait takes no lock.
    registration: Registration,
    waker: Option<Waker>,
}

/// An operation that is pending.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    /// `None` until there is a window to measure.
    since: Option<Instant>,
    /// The nanoseconds by which the peer was behind the minimum rate when it began.
    lag: u64,
    /// True if the operation is under `watch_wait`.
    pub is_quiet: bool,
    patience: Patience,
    coop: CoopYields,
}

/// What a poll that was pending is judged by.
pub(super) struct Terms {
    pub window: Limit,
    /// In nanoseconds. It comes off the window of a wait that begins in this poll.
    pub lag: u64,
    /// The tick of the total.
    pub total: u64,
    pub is_quiet: bool,
    /// As it was before the operation was polled.
    pub had_coop_budget: bool,
}

impl Side {
    pub fn new() -> Side {
        Side {
            wait: None,
            is_at_end: false,
            pace: Pace::default(),
            registration: Registration::new(),
            waker: None,
        }
    }

    /// A shorter way to what [`poll_wait`](Self::poll_wait) does when there is no wait yet, no lag and
    /// no total, and the window isn't zero.
    #[inline]
    pub fn begin_wait(&mut self, timer: &Timer, window: Limit, waker: &Waker) {
        self.keep_waker(waker);
        let when = self.wait.insert(Wait::new(0)).end(window, timer);
        self.pace = Pace::Waited;
        self.registration.wait(timer, || when, waker);
    }

    /// Begins a wait or goes on with it. Is ready with the limit that ended it, and that one's tick.
    #[inline]
    pub fn poll_wait(
        &mut self,
        timer: &Timer,
        terms: Terms,
        waker: &Waker,
    ) -> Poll<(ElapsedKind, u64)> {
        let Terms { window, total, .. } = terms;
        let is_total_reached = total < NEVER && timer.engine().has_come(total);
        self.keep_waker(waker);
        let wait = self.wait.get_or_insert_with(|| Wait::new(terms.lag));
        wait.is_quiet = terms.is_quiet;

        let has_begun = wait.since.is_some();
        let window_end = wait.end(window, timer);
        let is_window_over =
            window.nanos == 0 || (has_begun && wait.patience.is_due(Some(timer), window_end));
        if !is_window_over && !is_total_reached {
            (wait.coop, self.pace) = (CoopYields::default(), Pace::Waited);
            let when = window_end.min(total);
            self.registration.wait(timer, || when, waker);
            return Poll::Pending;
        }

        let due = window_end.min(total);
        if self.registration.yield_if_woken_early(timer, due, waker)
            || wait.coop.should_yield(terms.had_coop_budget, waker)
        {
            return Poll::Pending;
        }
        ready!(self.pace.poll_report(Some(timer), waker));
        let expiry = if !is_window_over || total <= window_end {
            (ElapsedKind::Total, total)
        } else if wait.lag == 0 {
            (ElapsedKind::Idle, window_end)
        } else {
            (ElapsedKind::Rate, window_end)
        };
        self.wait = None;
        self.registration.cancel(timer);
        Poll::Ready(expiry)
    }

    /// The peer's lag with the wait so far added, in nanoseconds. With no wait it reads no clock.
    pub fn lag(&self, timer: &Timer) -> Option<u64> {
        let Wait { since, lag, .. } = self.wait?;
        let since = since?.as_nanos();
        Some(lag.saturating_add(timer.now().as_nanos().saturating_sub(since)))
    }

    #[inline]
    pub fn end_wait(&mut self) {
        (self.wait, self.pace) = (None, Pace::default());
    }

    /// Has the pending operation polled again, if there is one.
    #[inline]
    pub fn wake(&self) {
        if let (Some(_), Some(waker)) = (&self.wait, &self.waker) {
            waker.wake_by_ref();
        }
    }

    /// Lets go of the waker.
    pub fn stop(&mut self, timer: &Timer) {
        (self.wait, self.waker) = (None, None);
        self.registration.cancel(timer);
    }

    #[inline]
    fn keep_waker(&mut self, waker: &Waker) {
        (self.waker.get_or_insert_with(|| waker.clone())).clone_from(waker);
    }
}

impl Wait {
    #[inline]
    fn new(lag: u64) -> Wait {
        Wait {
            since: None,
            lag,
            is_quiet: false,
            patience: Patience::BEGUN,
            coop: CoopYields::default(),
        }
    }

    /// The tick at which its window runs out. The first call with a window starts it.
    #[inline]
    fn end(&mut self, window: Limit, timer: &Timer) -> u64 {
        if window == Limit::NONE {
            return NEVER;
        }
        let nanos = window.nanos.saturating_sub(self.lag);
        Limit { nanos }.end(|| *self.since.get_or_insert_with(|| timer.now()))
    }
}
