//! The free functions. Each takes [`Timer::current`] when it is called. But if that is an installed timer
//! on the system clock, a timeout or sleep looks for it only when it first has to wait.

use std::time::Duration;

use crate::block::{Block, Kind, current_timer};
use crate::deadline::Deadline;
use crate::driver::Timer;
use crate::idle::Idle;
use crate::interval::Interval;
use crate::sleep::Sleep;
use crate::time::{Instant, IntoDeadline, Limit, Origin, ticks};
use crate::timeout::Timeout;

/// The time on the current timer's clock.
#[inline]
pub fn now() -> Instant {
    Timer::now_on(current_timer::unless_installed().as_ref())
}

/// Waits for `duration`, counted from this call. A duration too long to represent never ends.
#[inline(always)]
pub fn sleep(duration: Duration) -> Sleep {
    Sleep::after(Limit::new(duration), current_timer::unless_installed())
}

/// Waits until `when`; with `None`, until it is [rescheduled](Sleep::reschedule).
#[inline]
pub fn sleep_until(when: impl IntoDeadline) -> Sleep {
    Sleep::until(ticks(when), current_timer::unless_installed())
}

/// Runs `future` for at most `limit`, counted from this call. `None` is no limit.
///
/// [`Timeout`] has the rules.
///
/// ```
/// use std::time::Duration;
/// use tickwheel::{sleep, timeout};
///
/// # tickwheel::ManualClock::new().block_on(async {
/// let second = Duration::from_secs(1);
/// assert_eq!(timeout(second, async { 7 }).await, Ok(7));
/// assert!(timeout(second, sleep(2 * second)).await.is_err());
/// # });
/// ```
#[inline(always)]
#[track_caller]
pub fn timeout<F: IntoFuture>(
    limit: impl Into<Option<Duration>>,
    future: F,
) -> Timeout<F::IntoFuture> {
    let (limit, timer) = (Limit::new(limit), current_timer::unless_installed());
    let when = limit.end(|| Timer::now_on(timer.as_ref()));
    Timeout::new(Block::new(timer, when, Origin::caller(limit)), future)
}

/// Runs `future` until `when` at the latest. `None` is no deadline.
///
/// ```
/// use std::{future::pending, time::Duration};
///
/// # tickwheel::ManualClock::new().block_on(async {
/// let when = tickwheel::now() + Duration::from_secs(1);
/// let elapsed = tickwheel::timeout_at(when, pending::<()>()).await.unwrap_err();
/// assert_eq!(elapsed.when(), when);
/// # });
/// ```
#[inline]
#[track_caller]
pub fn timeout_at<F: IntoFuture>(when: impl IntoDeadline, future: F) -> Timeout<F::IntoFuture> {
    let (timer, origin) = (
        current_timer::unless_installed(),
        Origin::caller(Limit::NONE),
    );
    Timeout::new(Block::new(timer, ticks(when), origin), future)
}

/// A [`timeout`] whose body gets the live handle on its own deadline. `body` is called at once.
///
/// ```
/// use std::time::Duration;
///
/// # tickwheel::ManualClock::new().block_on(async {
/// let second = Duration::from_secs(1);
/// let outcome = tickwheel::scope(2 * second, async |deadline| {
///     for _ in 0..10 {
///         tickwheel::sleep(second).await;
///         deadline.reschedule_in(2 * second).unwrap();
///     }
/// });
/// assert_eq!(outcome.await, Ok(()));
/// # });
/// ```
#[track_caller]
pub fn scope<F: Future>(
    limit: impl Into<Option<Duration>>,
    body: impl FnOnce(Deadline) -> F,
) -> Timeout<F> {
    let (limit, timer) = (Limit::new(limit), current_timer::for_scope());
    let when = limit.end(|| timer.0.now());
    Timeout::scope(timer, when, Origin::caller(limit), Kind::Timeout, body)
}

/// A [`timeout_at`] whose body gets the live handle on its own deadline. `body` is called at once.
#[track_caller]
pub fn scope_at<F: Future>(
    when: impl IntoDeadline,
    body: impl FnOnce(Deadline) -> F,
) -> Timeout<F> {
    let origin = Origin::caller(Limit::NONE);
    Timeout::scope(
        current_timer::for_scope(),
        ticks(when),
        origin,
        Kind::Timeout,
        body,
    )
}

/// Limits on silence, to put on a stream, a socket or a scope. `None` is no window. See [`Idle`].
#[track_caller]
pub fn idle(window: impl Into<Option<Duration>>) -> Idle {
    Idle::new(current_timer::for_scope(), window.into())
}

/// Ticks at once, and then every `period`. See [`Interval`].
///
/// # Panics
///
/// If `period` is zero.
#[track_caller]
pub fn interval(period: Duration) -> Interval {
    Timer::current().interval(period)
}

/// Ticks at `start`, and then every `period`. See [`Interval`].
///
/// # Panics
///
/// If `period` is zero.
#[track_caller]
pub fn interval_at(start: impl IntoDeadline, period: Duration) -> Interval {
    Timer::current().interval_at(start, period)
}

/// [`timeout`] and [`timeout_at`] as methods of any future.
///
/// ```
/// use std::time::Duration;
/// use tickwheel::TimeoutExt;
///
/// # tickwheel::ManualClock::new().block_on(async {
/// assert_eq!(async { 7 }.timeout(Duration::from_secs(1)).await, Ok(7));
/// # });
/// ```
pub trait TimeoutExt: IntoFuture + Sized {
    /// Runs this future for at most `limit`, counted from this call.
    #[inline]
    #[track_caller]
    fn timeout(self, limit: impl Into<Option<Duration>>) -> Timeout<Self::IntoFuture> {
        timeout(limit, self)
    }

    /// Runs this future until `when` at the latest.
    #[inline]
    #[track_caller]
    fn timeout_at(self, when: impl IntoDeadline) -> Timeout<Self::IntoFuture> {
        timeout_at(when, self)
    }
}

impl<F: IntoFuture> TimeoutExt for F {}
