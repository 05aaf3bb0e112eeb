mod progress;
mod side;

use std::fmt;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use self::progress::Progress;
pub(super) use self::side::Step;
use self::side::{Side, Terms};
use super::Idle;
use super::limits::Total;
use super::rate::MinRate;
use crate::driver::Timer;
use crate::driver::gate::BodyPoll;
use crate::time::{Elapsed, ElapsedKind, Instant, IntoDeadline, Limit, NEVER, Origin};

/// Which half of a connection an operation belongs to. A source with one half is `Read`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Direction {
    /// Taking from the peer.
    Read,
    /// Giving to the peer.
    Write,
}

/// Applies [`Idle`] limits to `poll` functions. Every idle wrapper stands on it.
///
/// - A direction's window starts when an operation first has to wait, so a slow consumer is never
///   blamed on the peer. Dropping a pending read and starting another doesn't restart it.
/// - Progress in either direction counts for both, unless the window is for [one](Idle::reads_only).
///   Each direction has its own waker.
/// - With no total, it reads no clock and takes no lock while operations are ready and none waits.
/// - After an `Idle` or `Rate` error the operation may be tried again, with a new window. A total is
///   final, unless it is changed.
///
/// ```
/// use std::{future::poll_fn, time::Duration};
/// use futures::{StreamExt, channel::mpsc};
/// use tickwheel::{Direction, ElapsedKind};
///
/// # tickwheel::ManualClock::new().block_on(async {
/// let (_sender, mut receiver) = mpsc::unbounded::<u8>();
/// let mut watchdog = tickwheel::idle(Duration::from_secs(5)).watchdog();
///
/// let next = poll_fn(|cx| watchdog.watch(Direction::Read, cx, |cx| receiver.poll_next_unpin(cx)));
/// assert_eq!(next.await.unwrap_err().kind(), ElapsedKind::Idle);
/// # });
/// ```
pub struct Watchdog {
    timer: Timer,
    window: Option<Duration>,
    /// The direction that the window is for; `None` is both.
    only: Option<Direction>,
    /// Why no window may be set, if the wrapper never goes in that direction.
    refusal: Option<&'static str>,
    min_rate: Option<MinRate>,
    /// The nanoseconds by which the peer is behind `min_rate`, not counting a wait that is going on.
    lag: u64,
    total: Total,
    /// True once the total's expiry has been traced. Every later call fails too, but is no news.
    is_total_traced: bool,
    origin: Origin,
    /// By direction.
    sides: [Side; 2],
    /// True only if there is nothing to check before an operation, and nothing for progress to undo,
    /// so that a run of ready items tests this alone. False is always safe.
    can_skip_checks: bool,
}

impl Watchdog {
    pub(super) fn new(limits: &Idle) -> Watchdog {
        Watchdog {
            timer: limits.timer.local(),
            window: limits.window,
            only: limits.only,
            refusal: None,
            min_rate: limits.min_rate,
            lag: 0,
            total: limits.start_total(),
            is_total_traced: false,
            origin: limits.origin,
            sides: [Side::new(), Side::new()],
            can_skip_checks: false,
        }
    }

    /// Polls an operation that is progress whenever it is ready, such as taking an item. That starts
    /// the window again, whatever the [minimum rate](Idle::min_rate).
    ///
    /// If the total has been reached the operation isn't polled, so nothing that it gives is lost.
    #[inline]
    pub fn watch<T>(
        &mut self,
        direction: Direction,
        cx: &mut Context<'_>,
        operation: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<Result<T, Elapsed>> {
        self.watch_progress(direction, cx, operation, |_| Progress::Whole)
    }

    /// [`watch`](Self::watch) for a read or a write. `bytes` says how many its output stands for, and
    /// they count as for [`touch_bytes`](Self::touch_bytes).
    ///
    /// ```
    /// use std::{future::poll_fn, time::Duration};
    /// use futures::StreamExt;
    /// use tickwheel::{Direction, ElapsedKind};
    ///
    /// # tickwheel::ManualClock::new().block_on(async {
    /// let mut chunks = tickwheel::interval(Duration::from_secs(1)).map(|_| "tiny");
    /// let mut watchdog = tickwheel::idle(Duration::from_secs(5)).min_rate(100).watchdog();
    ///
    /// let mut next = async || {
    ///     let length = |chunk: &Option<&str>| chunk.map_or(0, str::len);
    ///     poll_fn(|cx| watchdog.watch_bytes(Direction::Read, cx, |cx| chunks.poll_next_unpin(cx), length)).await
    /// };
    /// let elapsed = loop {
    ///     if let Err(elapsed) = next().await {
    ///         break elapsed;
    ///     }
    /// };
    /// assert_eq!(elapsed.kind(), ElapsedKind::Rate);
    /// # });
    /// ```
    #[inline]
    pub fn watch_bytes<T>(
        &mut self,
        direction: Direction,
        cx: &mut Context<'_>,
        operation: impl FnOnce(&mut Context<'_>) -> Poll<T>,
        bytes: impl FnOnce(&T) -> usize,
    ) -> Poll<Result<T, Elapsed>> {
        self.watch_progress(direction, cx, operation, |it| Progress::Bytes(bytes(it)))
    }

    /// Polls an operation that is progress only if it had to wait, such as a flush or a close. Under
    /// a [minimum rate](Idle::min_rate) that wait is used up, and no bytes make up for it.
    ///
    /// One that is ready succeeds even after the total, unless the caller [checks](Self::poll_total).
    /// It ends the wait of any earlier call in that direction, so while a close waits, poll a flush
    /// without this method.
    ///
    /// A buffer drains only while it is polled. So in the `Write` direction, a wait that was left
    /// unpolled past its window starts a new one, once: see [`IdleSink`](crate::IdleSink).
    #[inline]
    pub fn watch_wait<T>(
        &mut self,
        direction: Direction,
        cx: &mut Context<'_>,
        operation: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<Result<T, Elapsed>> {
        self.watch_step(direction, Step::Flush, cx, operation)
    }

    /// [`watch_wait`](Self::watch_wait) for a close, whose wait a flush doesn't end. It is for
    /// `tickwheel-tokio`.
    #[doc(hidden)]
    #[inline]
    pub fn watch_close<T>(
        &mut self,
        cx: &mut Context<'_>,
        operation: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<Result<T, Elapsed>> {
        self.watch_step(Direction::Write, Step::Close, cx, operation)
    }

    /// Polls an operation that is progress only if this same step had to wait.
    #[inline]
    pub(super) fn watch_step<T>(
        &mut self,
        direction: Direction,
        step: Step,
        cx: &mut Context<'_>,
        operation: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<Result<T, Elapsed>> {
        let before = self.before_poll(direction);
        let Poll::Ready(output) = operation(cx) else {
            return self
                .poll_limits(direction, Some(step), before, cx.waker())
                .map(Err);
        };
        if self.is_waiting_for(direction, step) {
            self.note(direction, Progress::EndOfWait, Some(cx.waker()));
        }
        Poll::Ready(Ok(output))
    }

    #[inline]
    pub(super) fn is_waiting_for(&self, direction: Direction, step: Step) -> bool {
        let wait = self.sides[direction as usize].wait;
        wait.is_some_and(|wait| wait.pending_steps[step as usize])
    }

    /// Fails if the total has been reached. With no total it reads no clock.
    ///
    /// It is pending only to make a task yield that gets the error again and again, and has then woken it.
    #[inline]
    pub fn poll_total(
        &mut self,
        direction: Direction,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Elapsed>> {
        if self.is_total_reached() {
            return self.poll_total_error(direction, cx).map(Err);
        }
        Poll::Ready(Ok(()))
    }

    /// Notes progress in `direction`. The next wait has a whole window, whatever the minimum rate.
    #[inline]
    pub fn touch(&mut self, direction: Direction) {
        self.note(direction, Progress::Whole, None);
    }

    /// Notes that `bytes` moved in `direction`. Under a [minimum rate](Idle::min_rate) they give back
    /// their share of the window, and otherwise all of it.
    ///
    /// Zero stands for the end of a stream, or an error. Those can be had again and again from a dead
    /// peer, so only the first in a row counts for the other direction.
    #[inline]
    pub fn touch_bytes(&mut self, direction: Direction, bytes: usize) {
        self.note(direction, Progress::Bytes(bytes), None);
    }

    /// The idle window.
    pub fn window(&self) -> Option<Duration> {
        self.window
    }

    /// Changes the idle window, also for a wait that has begun. If there was none, a whole one starts.
    ///
    /// # Panics
    ///
    /// If the window could never act, as with [`writes_only`](Idle::writes_only) on a stream.
    #[track_caller]
    pub fn set_window(&mut self, window: impl Into<Option<Duration>>) {
        let window = window.into();
        self.check_window(window);
        if Limit::new(self.window) == Limit::NONE {
            self.lag = 0;
            self.sides.iter_mut().for_each(Side::forget_start);
        }
        self.window = window;
        self.apply_new_limits();
    }

    #[track_caller]
    pub(super) fn refuse_windows(&mut self, refusal: &'static str) {
        self.refusal = Some(refusal);
        self.check_window(self.window);
    }

    #[track_caller]
    fn check_window(&self, window: Option<Duration>) {
        if let Some(refusal) = self.refusal.filter(|_| window.is_some()) {
            panic!("{refusal}");
        }
    }

    /// When the total is reached.
    pub fn total_deadline(&self) -> Option<Instant> {
        Instant::finite(self.total.when)
    }

    /// Replaces the total with one of `limit` from now.
    pub fn set_total(&mut self, limit: impl Into<Option<Duration>>) {
        self.replace_total(Total::after(&self.timer, limit.into()));
    }

    /// Replaces the total with one that is reached at `when`.
    pub fn set_total_at(&mut self, when: impl IntoDeadline) {
        self.replace_total(Total::at(when));
    }

    fn replace_total(&mut self, total: Total) {
        (self.total, self.is_total_traced) = (total, false);
        self.apply_new_limits();
    }

    /// Forgets the waits, and lets go of their wakers. Call it when the source has ended, so that a
    /// wrapper that is kept neither holds its task nor wakes it.
    ///
    /// The limits remain, for any operation that is polled afterwards.
    pub fn stop(&mut self) {
        for side in &mut self.sides {
            side.stop(&self.timer);
        }
    }

    fn apply_new_limits(&mut self) {
        self.can_skip_checks = false;
        for side in &mut self.sides {
            side.wake(&self.timer);
        }
    }

    /// It is kept this small so that a run of ready items makes no further call.
    #[inline]
    fn watch_progress<T>(
        &mut self,
        direction: Direction,
        cx: &mut Context<'_>,
        operation: impl FnOnce(&mut Context<'_>) -> Poll<T>,
        progress: impl FnOnce(&T) -> Progress,
    ) -> Poll<Result<T, Elapsed>> {
        if !self.can_skip_checks {
            return self.watch_with_checks(direction, cx, operation, progress);
        }
        let Poll::Ready(output) = operation(cx) else {
            if self.begin_wait(direction, cx.waker()) {
                return Poll::Pending;
            }
            return self
                .poll_limits(direction, None, BodyPoll::default(), cx.waker())
                .map(Err);
        };
        if progress(&output) == Progress::Bytes(0) {
            self.note_end(direction);
        }
        Poll::Ready(Ok(output))
    }

    /// Starts a wait after a run of ready operations. Returns true if the previous wait's registration
    /// covers it, so that this poll has nothing more to do.
    #[inline(never)]
    fn begin_wait(&mut self, direction: Direction, waker: &Waker) -> bool {
        self.can_skip_checks = false;
        let window = self.window_for(direction);
        self.sides[direction as usize].begin_wait(&self.timer, window, waker)
    }

    #[inline(never)]
    fn watch_with_checks<T>(
        &mut self,
        direction: Direction,
        cx: &mut Context<'_>,
        operation: impl FnOnce(&mut Context<'_>) -> Poll<T>,
        progress: impl FnOnce(&T) -> Progress,
    ) -> Poll<Result<T, Elapsed>> {
        if self.is_total_reached() {
            return self.poll_total_error(direction, cx).map(Err);
        }
        let before = self.before_poll(direction);
        let Poll::Ready(output) = operation(cx) else {
            return self
                .poll_limits(direction, None, before, cx.waker())
                .map(Err);
        };
        self.note(direction, progress(&output), Some(cx.waker()));
        Poll::Ready(Ok(output))
    }

    /// Whether the window is for `direction`.
    #[inline]
    fn is_limited(&self, direction: Direction) -> bool {
        self.only.is_none_or(|only| only == direction)
    }

    #[inline]
    fn window_for(&self, direction: Direction) -> Limit {
        Limit::new(self.window.filter(|_| self.is_limited(direction)))
    }

    /// Whether the first `Pending` of an operation could be an expiry.
    #[inline]
    fn can_expire_at_once(&self) -> bool {
        self.total.when < NEVER || self.window == Some(Duration::ZERO)
    }

    #[inline]
    fn before_poll(&self, direction: Direction) -> BodyPoll {
        self.sides[direction as usize].before_poll()
    }

    #[inline]
    fn is_total_reached(&self) -> bool {
        self.total.when < NEVER && self.timer.engine().has_come(self.total.when)
    }

    fn total_error(&mut self) -> Elapsed {
        let origin = self.origin.with_limit(self.total.limit);
        let elapsed = Elapsed::new(self.total.when, ElapsedKind::Total, origin);
        if !std::mem::replace(&mut self.is_total_traced, true) {
            elapsed.trace(|| self.timer.now());
        }
        elapsed
    }

    #[cold]
    fn poll_total_error(&mut self, direction: Direction, cx: &mut Context<'_>) -> Poll<Elapsed> {
        let side = &mut self.sides[direction as usize];
        ready!(side.gate.poll_report(Some(&self.timer), cx.waker()));
        side.stop(&self.timer);
        Poll::Ready(self.total_error())
    }

    #[inline(never)]
    fn poll_limits(
        &mut self,
        direction: Direction,
        step: Option<Step>,
        operation: BodyPoll,
        waker: &Waker,
    ) -> Poll<Elapsed> {
        self.can_skip_checks = false;
        let window = self.window_for(direction);
        let terms = Terms {
            window,
            lag: self.lag,
            total: self.total.when,
            step,
            drains_buffer: direction == Direction::Write && step.is_some(),
            operation,
            is_other_side_waiting: self.only.is_none()
                && self.sides[1 - direction as usize].wait.is_some(),
        };
        let side = &mut self.sides[direction as usize];
        let (kind, when) = ready!(side.poll_wait(&self.timer, terms, waker));
        if kind == ElapsedKind::Total {
            return Poll::Ready(self.total_error());
        }
        self.lag = 0;
        let elapsed = Elapsed::new(when, kind, self.origin.with_limit(window));
        elapsed.trace(|| self.timer.now());
        Poll::Ready(elapsed)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.stop();
    }
}

impl fmt::Debug for Watchdog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watchdog")
            .field("window", &self.window)
            .field("total", &self.total_deadline())
            .finish_non_exhaustive()
    }
}
