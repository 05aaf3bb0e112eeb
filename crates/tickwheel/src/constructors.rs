//! What a [`Timer`] makes, and which one is current.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_core::FusedFuture;

use crate::block::{Block, Kind, current_timer};
use crate::deadline::Deadline;
use crate::delay_queue::DelayQueue;
use crate::driver::Timer;
use crate::idle::Idle;
use crate::interval::Interval;
use crate::sleep::Sleep;
use crate::time::{IntoDeadline, Limit, Origin, ticks};
use crate::timeout::Timeout;

impl Timer {
    /// The timer that the free functions use. It is the first of these that exists:
    ///
    /// 1. that of the innermost [`with_current`](Self::with_current), [`enter`](Self::enter), or block
    ///    that was given one;
    /// 2. this thread's [`driver::local`](crate::driver::local);
    /// 3. tokio's, if `tickwheel-tokio` is installed and this thread is in a runtime;
    /// 4. that of the first other adapter installed;
    /// 5. the [background](Self::background) one.
    #[inline]
    pub fn current() -> Timer {
        current_timer::for_scope().0
    }

    /// Makes this the current timer whenever `future` is polled.
    ///
    /// ```
    /// let timer = tickwheel::ManualClock::new().timer();
    /// let seen = futures::executor::block_on(timer.with_current(async { tickwheel::now() }));
    /// assert_eq!(seen, timer.now());
    /// ```
    pub fn with_current<F: IntoFuture>(&self, future: F) -> WithCurrent<F::IntoFuture> {
        WithCurrent {
            future: self.enter(|| future.into_future()),
            timer: Some(self.local()),
        }
    }

    /// Makes this the current timer while `f` runs.
    ///
    /// ```
    /// let timer = tickwheel::ManualClock::new().timer();
    /// assert_eq!(timer.enter(tickwheel::now), timer.now());
    /// ```
    pub fn enter<R>(&self, f: impl FnOnce() -> R) -> R {
        current_timer::enter(&mut Some(self.local()), f)
    }

    /// [`sleep`](crate::sleep) on this timer.
    #[inline]
    pub fn sleep(&self, duration: Duration) -> Sleep {
        Sleep::after(Limit::new(duration), Some(self.local()))
    }

    /// [`sleep_until`](crate::sleep_until) on this timer.
    #[inline]
    pub fn sleep_until(&self, when: impl IntoDeadline) -> Sleep {
        Sleep::until(ticks(when), Some(self.local()))
    }

    /// [`timeout`](crate::timeout) on this timer.
    #[inline]
    #[track_caller]
    pub fn timeout<F: IntoFuture>(
        &self,
        limit: impl Into<Option<Duration>>,
        future: F,
    ) -> Timeout<F::IntoFuture> {
        let limit = Limit::new(limit);
        let (when, origin) = (limit.end(|| self.now()), Origin::caller(limit));
        Timeout::new(Block::new(Some(self.local()), when, origin), future)
    }

    /// [`timeout_at`](crate::timeout_at) on this timer.
    #[inline]
    #[track_caller]
    pub fn timeout_at<F: IntoFuture>(
        &self,
        when: impl IntoDeadline,
        future: F,
    ) -> Timeout<F::IntoFuture> {
        let origin = Origin::caller(Limit::NONE);
        Timeout::new(Block::new(Some(self.local()), ticks(when), origin), future)
    }

    /// [`scope`](crate::scope) on this timer.
    #[track_caller]
    pub fn scope<F: Future>(
        &self,
        limit: impl Into<Option<Duration>>,
        body: impl FnOnce(Deadline) -> F,
    ) -> Timeout<F> {
        let limit = Limit::new(limit);
        let when = limit.end(|| self.now());
        Timeout::scope(
            (self.local(), true),
            when,
            Origin::caller(limit),
            Kind::Timeout,
            body,
        )
    }

    /// [`scope_at`](crate::scope_at) on this timer.
    #[track_caller]
    pub fn scope_at<F: Future>(
        &self,
        when: impl IntoDeadline,
        body: impl FnOnce(Deadline) -> F,
    ) -> Timeout<F> {
        let origin = Origin::caller(Limit::NONE);
        Timeout::scope(
            (self.local(), true),
            ticks(when),
            origin,
            Kind::Timeout,
            body,
        )
    }

    /// [`idle`](crate::idle) on this timer.
    #[track_caller]
    pub fn idle(&self, window: impl Into<Option<Duration>>) -> Idle {
        Idle::new((self.clone(), true), window.into())
    }

    /// [`interval`](crate::interval) on this timer.
    ///
    /// # Panics
    ///
    /// If `period` is zero.
    #[track_caller]
    pub fn interval(&self, period: Duration) -> Interval {
        self.interval_at(self.now(), period)
    }

    /// [`interval_at`](crate::interval_at) on this timer.
    ///
    /// # Panics
    ///
    /// If `period` is zero.
    #[track_caller]
    pub fn interval_at(&self, start: impl IntoDeadline, period: Duration) -> Interval {
        Interval::new(self.sleep_until(start), period)
    }

    /// An empty [`DelayQueue`] on this timer.
    pub fn delay_queue<T>(&self) -> DelayQueue<T> {
        DelayQueue::on(self)
    }
}

pin_project_lite::pin_project! {
    /// The future from [`Timer::with_current`].
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct WithCurrent<F> {
        #[pin]
        future: F,
        // `None` while it is lent to the stack.
        timer: Option<Timer>,
    }
}

impl<F: Future> Future for WithCurrent<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        current_timer::enter(this.timer, || this.future.poll(cx))
    }
}

impl<F: FusedFuture> FusedFuture for WithCurrent<F> {
    fn is_terminated(&self) -> bool {
        self.future.is_terminated()
    }
}

impl<F> fmt::Debug for WithCurrent<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WithCurrent").finish_non_exhaustive()
    }
}
