//! One direction of a watchdog: its pending operation, and when that runs out of time.

use std::task::{Poll, Waker, ready};

use crate::driver::gate::{BodyPoll, Gate, Proof, Question};
use crate::driver::{Registration, Timer, has_no_data, identity};
use crate::time::{ElapsedKind, Instant, Limit, NEVER};

/// How many nanoseconds after its time a wait may be polled by a task that never left it. A running
/// timer is as coarse as 16 ms on some systems, and paused tokio rounds up to a millisecond.
const USUAL_LATENESS: u64 = 20_000_000;
const USUAL_VIRTUAL_LATENESS: u64 = 1_000_000;

pub(super) struct Side {
    pub wait: Option<Wait>,
    /// True from an operation that moved no bytes, as at the end of a stream, until the next that
    /// moves some.
    pub is_at_end: bool,
    /// Whether the waker that was armed last has the same address as its clone.
    is_waker_comparable: bool,
    pub gate: Gate,
    /// It has the only copy of the waker. It stays armed when a wait ends, so that the next wait takes
    /// no lock, and lets go of the waker when it fires: within a window.
    registration: Registration,
}

/// An operation that is pending.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    /// `None` until there is a window to measure.
    since: Option<Instant>,
    /// The nanoseconds by which the peer was behind the minimum rate at `since`.
    lag: u64,
    /// For each [`Step`], whether it has been pending during this wait.
    pub pending_steps: [bool; 3],
    /// True from when the other direction restarts it without a wake, until its next poll.
    is_restart_unseen: bool,
    /// If it drains a buffer: the tick at which its last poll asked for the next. Otherwise `NEVER`.
    next_poll: u64,
    /// Whether it may still have a new window for being left unpolled.
    may_be_renewed: bool,
}

/// An operation that moves no data of its own. Callers poll several in a row at each wake, so one that is
/// ready says nothing of another that waits.
#[derive(Clone, Copy)]
pub(in crate::idle) enum Step {
    /// A sink's `poll_ready`.
    Ready,
    /// A flush, or anything else under `watch_wait`.
    Flush,
    Close,
}

/// What a poll that was pending is judged by.
pub(super) struct Terms {
    pub window: Limit,
    /// In nanoseconds. It comes off the window of a wait that begins in this poll.
    pub lag: u64,
    /// The tick of the total.
    pub total: u64,
    pub step: Option<Step>,
    /// Whether the operation sends a buffer on to the peer, which it can do only while it is polled.
    pub drains_buffer: bool,
    pub operation: BodyPoll,
    /// If so, it may have progress that its next poll will show.
    pub is_other_side_waiting: bool,
}

impl Side {
    pub fn new() -> Side {
        Side {
            wait: None,
            is_at_end: false,
            is_waker_comparable: false,
            gate: Gate::new(true),
            registration: Registration::new(),
        }
    }

    /// Begins a wait that has no lag and no total. Returns true if the last wait's registration will do
    /// for it; otherwise [`poll_wait`](Self::poll_wait) must follow.
    #[inline]
    pub fn begin_wait(&mut self, timer: &Timer, window: Limit, waker: &Waker) -> bool {
        let when = self.wait.insert(Wait::new(0)).end(window, timer);
        let is_armed = self.is_armed(timer, when, waker) && !has_no_data(waker);
        if is_armed {
            self.gate.begin_to_wait();
        }
        is_armed
    }

    #[inline]
    fn is_armed(&self, timer: &Timer, when: u64, waker: &Waker) -> bool {
        self.registration.armed_at() <= when && self.registration.awaits_turn(timer, waker)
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
        let wait = self.wait.get_or_insert(Wait::new(terms.lag));
        if let Some(step) = terms.step {
            wait.pending_steps[step as usize] = true;
        }
        if std::mem::take(&mut wait.is_restart_unseen)
            && self.registration.waker() != identity(waker)
        {
            // The operation that waited was dropped, and this is a new one in another task.
            wait.since = None;
        }
        if terms.drains_buffer && wait.renew_if_left_unpolled(window, timer) {
            self.gate.restart();
        }
        let window_end = wait.end(window, timer);
        if terms.drains_buffer && wait.next_poll == NEVER {
            wait.next_poll = window_end;
        }
        let (kind, when) = if total <= window_end {
            (ElapsedKind::Total, total)
        } else if wait.lag == 0 {
            (ElapsedKind::Idle, window_end)
        } else {
            (ElapsedKind::Rate, window_end)
        };
        if self.is_armed(timer, when, waker) && self.gate.count_poll() {
            return Poll::Pending;
        }
        ready!(self.poll_gate(timer, when, kind, &terms, waker));
        self.end_wait();
        self.registration.cancel(timer);
        Poll::Ready((kind, when))
    }

    fn poll_gate(
        &mut self,
        timer: &Timer,
        when: u64,
        kind: ElapsedKind,
        terms: &Terms,
        waker: &Waker,
    ) -> Poll<()> {
        let proof = match kind {
            ElapsedKind::Total => Proof::Clock,
            // The window was used up before this wait began.
            _ if self.wait.is_some_and(|it| it.lag > terms.window.nanos) => Proof::Clock,
            _ => Proof::for_limit(terms.window),
        };
        let question = Question {
            timer,
            registration: &self.registration,
            when,
            proof,
            waker,
            body: terms.operation,
            has_unpolled_part: terms.is_other_side_waiting,
        };
        let mut armed_for = None;
        let passed = self.gate.poll(&question, |tick| {
            self.registration.wait(timer, || tick, waker);
            self.is_waker_comparable = self.registration.waker() == identity(waker);
            armed_for = Some(tick);
        });
        if let Some(wait) = self.wait.as_mut().filter(|_| terms.drains_buffer) {
            match armed_for {
                Some(tick) => wait.next_poll = tick,
                // It is being polled past its window, so it hasn't been left.
                None => wait.may_be_renewed = false,
            }
        }
        ready!(passed);
        self.gate.poll_report(Some(timer), waker)
    }

    /// Call it just before the operation's poll.
    #[inline]
    pub fn before_poll(&self) -> BodyPoll {
        let is_due_by = |tick| self.wait.is_some() && self.registration.armed_at() <= tick;
        self.gate.before_poll(is_due_by)
    }

    /// The peer's lag with the wait so far added, in nanoseconds. With no wait it reads no clock.
    pub fn lag(&self, timer: &Timer) -> Option<u64> {
        let Wait { since, lag, .. } = self.wait?;
        let since = since?.as_nanos();
        Some(lag.saturating_add(timer.now().as_nanos().saturating_sub(since)))
    }

    #[inline]
    pub fn end_wait(&mut self) {
        (self.wait, self.gate) = (None, Gate::new(true));
    }

    /// Whether its wait may belong to the task that `waker` wakes. `None` is a call from outside a poll.
    ///
    /// Some wakers are made anew for each poll, and cloned to another address. Their addresses say
    /// nothing of their tasks, so if either waker is of that kind the answer is yes.
    pub fn may_be_polled_by(&self, waker: Option<&Waker>) -> bool {
        let may_be_the_same = |waker: &Waker| {
            self.registration.waker() == identity(waker) || !waker.will_wake(&waker.clone())
        };
        !self.is_waker_comparable || waker.is_some_and(may_be_the_same)
    }

    /// Starts the window of its wait again, without waking it. It finds out when the old time comes.
    pub fn restart_wait(&mut self, timer: &Timer, lag: u64) {
        if let Some(wait) = &mut self.wait {
            (wait.since, wait.lag) = (wait.since.map(|_| timer.now()), lag);
            wait.is_restart_unseen = true;
            self.gate.begin_to_wait();
        }
    }

    /// Makes the window of its wait start at the next poll.
    pub fn forget_start(&mut self) {
        if let Some(wait) = &mut self.wait {
            (wait.since, wait.lag) = (None, 0);
        }
    }

    /// Has the pending operation polled again, if there is one, and lets go of the waker.
    pub fn wake(&mut self, timer: &Timer) {
        self.gate.restart();
        match self.wait {
            Some(_) => self.registration.wake(timer),
            None => self.registration.cancel(timer),
        }
    }

    /// Ends any wait, and lets go of the waker.
    pub fn stop(&mut self, timer: &Timer) {
        self.end_wait();
        self.registration.cancel(timer);
    }
}

impl Wait {
    #[inline]
    fn new(lag: u64) -> Wait {
        Wait {
            since: None,
            lag,
            pending_steps: [false; 3],
            is_restart_unseen: false,
            next_poll: NEVER,
            may_be_renewed: true,
        }
    }

    /// Starts the window again, and returns true, if it ran out and no poll came then. The buffer stood
    /// still meanwhile, whatever the peer did. That is allowed once, so that a dead peer is still found.
    fn renew_if_left_unpolled(&mut self, window: Limit, timer: &Timer) -> bool {
        if !self.may_be_renewed || self.next_poll == NEVER {
            return false;
        }
        let usual = if timer.engine().is_exact() {
            USUAL_VIRTUAL_LATENESS
        } else {
            USUAL_LATENESS
        };
        let due = self.next_poll.max(self.end(window, timer));
        let was_left = timer.engine().has_come(due.saturating_add(usual));
        if was_left {
            (self.since, self.may_be_renewed) = (None, false);
        }
        was_left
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
