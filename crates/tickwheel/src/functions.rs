//! The free functions. Each takes [`Timer::current`] when it is called.

use std::time::Duration;

use crate::entry::Target;
use crate::{Deadline, Idle, Instant, Interval, IntoDeadline, Sleep, Timeout, Timer};
use crate::{context, driver};

/// The time on the current timer's clock.
#[inline]
pub fn now() -> Instant {
    context::with_timer(Timer::now).unwrap_or_else(|| driver::installed().now())
}

/// Waits for `duration`, counted from this call. A duration too long to represent never ends.
#[inline]
pub fn sleep(duration: Duration) -> Sleep {
    let timer = Timer::current();
    Sleep::new(Target::after(&timer, Some(duration)), timer)
}

/// Waits until `when`; with `None`, until it is [rescheduled](Sleep::reschedule).
#[inline]
pub fn sleep_until(when: impl IntoDeadline) -> Sleep {
    Sleep::new(Target::at(when), Timer::current())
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
#[inline]
pub fn timeout<F: IntoFuture>(
    limit: impl Into<Option<Duration>>,
    future: F,
) -> Timeout<F::IntoFuture> {
    let timer = Timer::current();
    Timeout::new(Target::after(&timer, limit.into()), timer, future)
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
pub fn timeout_at<F: IntoFuture>(when: impl IntoDeadline, future: F) -> Timeout<F::IntoFuture> {
    Timeout::new(Target::at(when), Timer::current(), future)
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
pub fn scope<F: Future>(
    limit: impl Into<Option<Duration>>,
    body: impl FnOnce(Deadline) -> F,
) -> Timeout<F> {
    let timer = Timer::current();
    Timeout::scope(Target::after(&timer, limit.into()), timer, None, body)
}

/// A [`timeout_at`] whose body gets the live handle on its own deadline. `body` is called at once.
pub fn scope_at<F: Future>(
    when: impl IntoDeadline,
    body: impl FnOnce(Deadline) -> F,
) -> Timeout<F> {
    Timeout::scope(Target::at(when), Timer::current(), None, body)
}

/// Limits on silence, to put on a stream, a socket or a scope. `None` is no window. See [`Idle`].
pub fn idle(window: impl Into<Option<Duration>>) -> Idle {
    Idle::new(Timer::current(), window.into())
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
    Interval::new(sleep_until(start), period)
}
