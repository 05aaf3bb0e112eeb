use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use super::limits::Total;
use crate::entry::Target;
use crate::into_deadline::ticks;
use crate::{Elapsed, ElapsedKind, Idle, Instant, IntoDeadline, Sleep, Timer};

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
#[derive(Debug)]
pub struct Watchdog {
    window: Option<Duration>,
    total: Total,
    /// By direction.
    waits: [Option<Wait>; 2],
    sleeps: [Sleep; 2],
    wakers: [Option<Waker>; 2],
}

#[derive(Clone, Copy, Debug)]
struct Wait {
    /// `None` until there is a window to measure.
    since: Option<Instant>,
    /// The operation that waits is under `watch_wait`.
    is_quiet: bool,
}

impl Watchdog {
    pub(super) fn new(limits: &Idle) -> Watchdog {
        Watchdog {
            window: limits.window,
            total: limits.start_total(),
            waits: [None; 2],
            sleeps: [(); 2].map(|()| limits.timer.sleep_until(None)),
            wakers: [None, None],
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
        self.check_total()?;
        let Poll::Ready(output) = operation(cx) else {
            return self.poll_limits(direction, false, cx).map(Err);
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
        let Poll::Ready(output) = operation(cx) else {
            return self.poll_limits(direction, true, cx).map(Err);
        };
        if self.waits[direction as usize].is_some_and(|wait| wait.is_quiet) {
            self.touch(direction);
        }
        Poll::Ready(Ok(output))
    }

    /// Fails if the total has been reached. With no total it reads no clock.
    #[inline]
    pub fn check_total(&self) -> Result<(), Elapsed> {
        match self.total.is_due(self.timer()) {
            true => Err(self.total.elapsed()),
            false => Ok(()),
        }
    }

    /// Notes progress in `direction`.
    #[inline]
    pub fn touch(&mut self, direction: Direction) {
        if self.waits[0].is_some() || self.waits[1].is_some() {
            self.waits[direction as usize] = None;
            // The other direction reads the clock for itself, when it starts to wait again.
            self.wake_waiting();
            self.waits = [None; 2];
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
        self.total = Total::after(self.timer(), limit.into());
        self.wake_waiting();
    }

    /// Replaces the total with one that is reached at `when`.
    pub fn set_total_at(&mut self, when: impl IntoDeadline) {
        self.total = Total::at(when);
        self.wake_waiting();
    }

    /// Lets go of the wakers, when the source has ended.
    pub(super) fn stop(&mut self) {
        self.waits = [None; 2];
        self.wakers = [None, None];
        self.sleeps = [(); 2].map(|()| self.timer().sleep_until(None));
    }

    #[inline]
    fn timer(&self) -> &Timer {
        self.sleeps[0].timer()
    }

    fn wake_waiting(&self) {
        for (wait, waker) in self.waits.iter().zip(&self.wakers) {
            if let (Some(_), Some(waker)) = (wait, waker) {
                waker.wake_by_ref();
            }
        }
    }

    fn poll_limits(
        &mut self,
        direction: Direction,
        is_quiet: bool,
        cx: &mut Context<'_>,
    ) -> Poll<Elapsed> {
        let side = direction as usize;
        let known_start = self.waits[side].and_then(|wait| wait.since);
        let since = known_start.or_else(|| self.window.map(|_| self.timer().now()));
        self.waits[side] = Some(Wait { since, is_quiet });
        (self.wakers[side].get_or_insert_with(|| cx.waker().clone())).clone_from(cx.waker());

        let window_end = ticks(since.zip(self.window).map(|(since, window)| since + window));
        let is_total = self.total.when <= window_end;
        self.sleeps[side].set(Target {
            when: window_end.min(self.total.when),
            far: known_start.is_none() && !is_total && Target::is_far(self.window),
        });
        ready!(Pin::new(&mut self.sleeps[side]).poll(cx));
        self.waits[side] = None;
        Poll::Ready(match is_total {
            true => self.total.elapsed(),
            false => Elapsed::new(window_end, ElapsedKind::Idle, self.window),
        })
    }
}
