use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use super::Idle;
use super::limits::Total;
use crate::block::Pace;
use crate::driver::{self, CoopYields, Patience, Registration, Timer};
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
/// - Progress in either direction counts for both, and each direction has its own waker.
/// - With no total, it reads no clock and takes no lock while operations are ready.
/// - After an idle error the operation may be tried again, with a new window. A total is final,
///   unless it is changed.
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
    total: Total,
    /// True once the total's expiry has been traced. Every later call fails too, but is no news.
    is_total_traced: AtomicBool,
    origin: Origin,
    /// By direction.
    sides: [Side; 2],
}

struct Side {
    wait: Option<Wait>,
    registration: Registration,
    waker: Option<Waker>,
    pace: Pace,
}

/// An operation that is pending.
#[derive(Clone, Copy)]
struct Wait {
    /// `None` until there is a window to measure.
    since: Option<Instant>,
    /// The operation is under `watch_wait`.
    is_quiet: bool,
    patience: Patience,
    coop: CoopYields,
}

impl Watchdog {
    pub(super) fn new(limits: &Idle) -> Watchdog {
        Watchdog {
            timer: limits.timer.local(),
            window: limits.window,
            total: limits.start_total(),
            is_total_traced: AtomicBool::new(false),
            origin: limits.origin,
            sides: [(); 2].map(|()| Side {
                wait: None,
                registration: Registration::new(),
                waker: None,
                pace: Pace::default(),
            }),
        }
    }

    /// Polls an operation that is progress whenever it is ready, such as a read or a write.
    ///
    /// If the total has been reached the operation isn't polled, so nothing that it gives is lost.
    #[inline]
    pub fn watch<T>(
        &mut self,
        direction: Direction,
        cx: &mut Context<'_>,
        operation: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<Result<T, Elapsed>> {
        if self.is_total_reached() {
            return self.poll_total_error(direction, cx).map(Err);
        }
        let had_coop_budget = self.sample_coop_budget(direction);
        let Poll::Ready(output) = operation(cx) else {
            return (self.poll_limits(direction, false, had_coop_budget, cx)).map(Err);
        };
        self.touch(direction);
        Poll::Ready(Ok(output))
    }

    /// Polls an operation that is progress only if it had to wait, such as a flush or a close.
    ///
    /// One that is ready succeeds even after the total, unless the caller [checks](Self::check_total).
    #[inline]
    pub fn watch_wait<T>(
        &mut self,
        direction: Direction,
        cx: &mut Context<'_>,
        operation: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<Result<T, Elapsed>> {
        let had_coop_budget = self.sample_coop_budget(direction);
        let Poll::Ready(output) = operation(cx) else {
            return (self.poll_limits(direction, true, had_coop_budget, cx)).map(Err);
        };
        if (self.sides[direction as usize].wait).is_some_and(|wait| wait.is_quiet) {
            self.touch(direction);
        }
        Poll::Ready(Ok(output))
    }

    /// Fails if the total has been reached. With no total it reads no clock.
    #[inline]
    pub fn check_total(&self) -> Result<(), Elapsed> {
        match self.is_total_reached() {
            true => Err(self.total_error()),
            false => Ok(()),
        }
    }

    /// Notes progress in `direction`.
    #[inline]
    pub fn touch(&mut self, direction: Direction) {
        if self.sides[0].wait.is_some() || self.sides[1].wait.is_some() {
            self.sides[direction as usize].wait = None;
            // The other direction reads the clock for itself, when it starts to wait again.
            self.wake_waiting();
            for side in &mut self.sides {
                (side.wait, side.pace) = (None, Pace::default());
            }
        }
    }

    /// The idle window.
    pub fn window(&self) -> Option<Duration> {
        self.window
    }

    /// Changes the idle window, also for a wait that has begun.
    pub fn set_window(&mut self, window: impl Into<Option<Duration>>) {
        self.window = window.into();
        self.wake_waiting();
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
        (self.total, self.is_total_traced) = (total, AtomicBool::new(false));
        self.wake_waiting();
    }

    /// Lets go of the wakers, when the source has ended.
    pub(super) fn stop(&mut self) {
        for side in &mut self.sides {
            (side.wait, side.waker) = (None, None);
            side.registration.cancel(&self.timer);
        }
    }

    fn wake_waiting(&self) {
        for side in &self.sides {
            if let (Some(_), Some(waker)) = (&side.wait, &side.waker) {
                waker.wake_by_ref();
            }
        }
    }

    /// Asks only if a `Pending` could be an expiry, so that a run of ready items doesn't pay.
    #[inline]
    fn sample_coop_budget(&self, direction: Direction) -> bool {
        let may_expire = self.sides[direction as usize].wait.is_some()
            || self.window == Some(Duration::ZERO)
            || self.total.when < NEVER;
        !may_expire || driver::has_coop_budget()
    }

    #[inline]
    fn is_total_reached(&self) -> bool {
        self.total.when < NEVER && self.timer.engine().has_come(self.total.when)
    }

    fn total_error(&self) -> Elapsed {
        let origin = self.origin.with_limit(self.total.limit);
        let elapsed = Elapsed::new(self.total.when, ElapsedKind::Total, origin);
        if !self.is_total_traced.swap(true, Relaxed) {
            elapsed.trace(|| self.timer.now());
        }
        elapsed
    }

    #[cold]
    fn poll_total_error(&mut self, direction: Direction, cx: &mut Context<'_>) -> Poll<Elapsed> {
        let pace = &mut self.sides[direction as usize].pace;
        ready!(pace.poll_report(Some(&self.timer), cx.waker()));
        Poll::Ready(self.total_error())
    }

    fn poll_limits(
        &mut self,
        direction: Direction,
        is_quiet: bool,
        had_coop_budget: bool,
        cx: &mut Context<'_>,
    ) -> Poll<Elapsed> {
        let is_total_reached = self.is_total_reached();
        let (timer, waker) = (&self.timer, cx.waker());
        let side = &mut self.sides[direction as usize];
        (side.waker.get_or_insert_with(|| waker.clone())).clone_from(waker);
        let wait = side.wait.get_or_insert(Wait {
            since: None,
            is_quiet,
            patience: Patience::BEGUN,
            coop: CoopYields::default(),
        });
        wait.is_quiet = is_quiet;

        let window = Limit::new(self.window);
        let has_begun = wait.since.is_some();
        let window_end = window.end(|| *wait.since.get_or_insert_with(|| timer.now()));
        let is_window_over = self.window == Some(Duration::ZERO)
            || (has_begun && wait.patience.is_due(Some(timer), window_end));
        if !is_window_over && !is_total_reached {
            (wait.coop, side.pace) = (CoopYields::default(), Pace::Waited);
            let when = window_end.min(self.total.when);
            side.registration.wait(timer, || when, waker);
            return Poll::Pending;
        }

        if wait.coop.should_yield(had_coop_budget, waker) {
            return Poll::Pending;
        }
        ready!(side.pace.poll_report(Some(timer), waker));
        side.wait = None;
        side.registration.cancel(timer);
        if !is_window_over || self.total.when <= window_end {
            return Poll::Ready(self.total_error());
        }
        let origin = self.origin.with_limit(window);
        let elapsed = Elapsed::new(window_end, ElapsedKind::Idle, origin);
        elapsed.trace(|| timer.now());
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
