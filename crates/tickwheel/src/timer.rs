use std::borrow::Cow;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::context::{self, Frame};
use crate::driver::{self, Engine, Lane};
use crate::entry::Target;
use crate::{Deadline, DelayQueue, Idle, Instant, Interval, IntoDeadline, Sleep, Timeout, spare};

/// A clock, and the wheels that hold deadlines on it. Clones are cheap and share them.
///
/// Most code uses the free functions, which take [`Timer::current`]. Hold a `Timer` to be explicit,
/// or to skip that look-up. What it returns doesn't borrow it.
///
/// ```
/// use std::time::Duration;
///
/// let timer = tickwheel::Timer::background();
/// let start = timer.now();
/// futures::executor::block_on(timer.sleep(Duration::from_millis(5)));
/// assert!(timer.now() - start >= Duration::from_millis(5));
/// ```
#[derive(Clone)]
pub struct Timer(pub(crate) Arc<Lane>);

// No foreign code runs under a wheel's lock, so a panic can't leave one half changed.
impl UnwindSafe for Timer {}
impl RefUnwindSafe for Timer {}

impl Timer {
    /// The timer that the free functions use. It is the first of these that exists:
    ///
    /// 1. that of the innermost [`with_current`](Self::with_current), [`enter`](Self::enter) or block;
    /// 2. tokio's, if `tickwheel-tokio` is installed and this thread is in a runtime;
    /// 3. that of the first other adapter installed;
    /// 4. the [background](Self::background) one.
    #[inline]
    pub fn current() -> Timer {
        context::with_timer(Timer::local).unwrap_or_else(|| match driver::installed() {
            Cow::Borrowed(timer) => timer.local(),
            Cow::Owned(timer) => timer.0.of_this_thread().map_or(timer, Timer),
        })
    }

    /// The timer that works on any executor. Its one thread starts when something first waits.
    pub fn background() -> Timer {
        driver::background().local()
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
            frame: Frame::Timer(self.local()),
        }
    }

    /// Makes this the current timer while `f` runs.
    ///
    /// ```
    /// let timer = tickwheel::ManualClock::new().timer();
    /// assert_eq!(timer.enter(tickwheel::now), timer.now());
    /// ```
    pub fn enter<R>(&self, f: impl FnOnce() -> R) -> R {
        context::within(&mut Frame::Timer(self.local()), f)
    }

    /// The time on this timer's clock.
    #[inline]
    pub fn now(&self) -> Instant {
        self.engine().now()
    }

    /// [`sleep`](crate::sleep) on this timer.
    #[inline]
    pub fn sleep(&self, duration: Duration) -> Sleep {
        Sleep::new(Target::after(self, Some(duration)), self.local())
    }

    /// [`sleep_until`](crate::sleep_until) on this timer.
    #[inline]
    pub fn sleep_until(&self, when: impl IntoDeadline) -> Sleep {
        Sleep::new(Target::at(when), self.local())
    }

    /// [`timeout`](crate::timeout) on this timer.
    #[inline]
    pub fn timeout<F: IntoFuture>(
        &self,
        limit: impl Into<Option<Duration>>,
        future: F,
    ) -> Timeout<F::IntoFuture> {
        Timeout::new(Target::after(self, limit.into()), self.local(), future)
    }

    /// [`timeout_at`](crate::timeout_at) on this timer.
    #[inline]
    pub fn timeout_at<F: IntoFuture>(
        &self,
        when: impl IntoDeadline,
        future: F,
    ) -> Timeout<F::IntoFuture> {
        Timeout::new(Target::at(when), self.local(), future)
    }

    /// [`scope`](crate::scope) on this timer.
    pub fn scope<F: Future>(
        &self,
        limit: impl Into<Option<Duration>>,
        body: impl FnOnce(Deadline) -> F,
    ) -> Timeout<F> {
        Timeout::scope(Target::after(self, limit.into()), self.local(), None, body)
    }

    /// [`scope_at`](crate::scope_at) on this timer.
    pub fn scope_at<F: Future>(
        &self,
        when: impl IntoDeadline,
        body: impl FnOnce(Deadline) -> F,
    ) -> Timeout<F> {
        Timeout::scope(Target::at(when), self.local(), None, body)
    }

    /// [`idle`](crate::idle) on this timer.
    pub fn idle(&self, window: impl Into<Option<Duration>>) -> Idle {
        Idle::new(self.clone(), window.into())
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

    #[inline]
    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    /// A clone that arms on the calling thread's wheel.
    #[inline]
    pub(crate) fn local(&self) -> Timer {
        spare::take(|spare| Arc::ptr_eq(&spare.0.engine, &self.0.engine))
            .unwrap_or_else(|| Timer(self.0.of_this_thread().unwrap_or_else(|| self.0.clone())))
    }

    /// The deadline on this timer that leaves as much time as `when` does on `other`.
    pub(crate) fn translate(&self, when: Instant, other: &Timer) -> Option<Instant> {
        if self.engine().shares_clock_with(other.engine()) {
            return Some(when);
        }
        // Our own clock is read first, so that the time between the readings is not granted.
        let now = self.now();
        Instant::finite(when.rebase(other.now(), now).as_nanos())
    }
}

impl fmt::Debug for Timer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timer").finish_non_exhaustive()
    }
}

pin_project_lite::pin_project! {
    /// The future from [`Timer::with_current`].
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct WithCurrent<F> {
        #[pin]
        future: F,
        frame: Frame,
    }
}

impl<F: Future> Future for WithCurrent<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        context::within(this.frame, || this.future.poll(cx))
    }
}

impl<F> fmt::Debug for WithCurrent<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WithCurrent").finish_non_exhaustive()
    }
}

#[cfg(all(test, not(tickwheel_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_timer_that_is_sent_to_another_thread_arms_on_that_thread_s_wheel() {
        let here = Timer::background();
        let sent = here.clone();
        let there = std::thread::spawn(move || sent.local()).join().unwrap();
        assert!(!Arc::ptr_eq(&here.0, &there.0));
        assert!(Arc::ptr_eq(&here.0, &there.local().0));
    }
}
