//! The traits of `tickwheel-traits`, each method as a call to the inherent one of its name.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tickwheel_traits as traits;

use crate::{Deadline, Sleep, Timeout, Timer};

/// Pass a `Timer` to a library that works on any timer. Its time is that since the origin of
/// [`Instant`](crate::Instant), and a scope is never `Full`.
impl traits::Timer for Timer {
    type Sleep = Sleep;
    type Deadline = Deadline;
    type Timeout<F: Future> = PortableTimeout<F>;

    #[inline]
    fn now(&self) -> Duration {
        Duration::from_nanos(Timer::now(self).as_nanos())
    }

    #[inline]
    fn sleep(&self, duration: Duration) -> Sleep {
        Timer::sleep(self, duration)
    }

    #[inline]
    fn sleep_until(&self, when: Duration) -> Sleep {
        // One reading of the clock, where the provided method takes two and adds the gap between.
        let now = Timer::now(self);
        let left = when.saturating_sub(Duration::from_nanos(now.as_nanos()));
        Timer::sleep_until(self, now + left)
    }

    #[inline]
    #[track_caller]
    fn timeout<F: Future>(&self, limit: Duration, future: F) -> PortableTimeout<F> {
        let block = Timer::timeout(self, limit, future);
        PortableTimeout { block }
    }

    #[track_caller]
    fn scope<F: Future>(
        &self,
        limit: Duration,
        body: impl FnOnce(Deadline) -> F,
    ) -> Result<PortableTimeout<F>, traits::Full> {
        let block = Timer::scope(self, limit, body);
        Ok(PortableTimeout { block })
    }
}

impl traits::Sleep for Sleep {
    #[inline]
    fn reschedule_in(&mut self, limit: Duration) {
        Sleep::reschedule_in(self, limit);
    }
}

impl traits::Deadline for Deadline {
    #[inline]
    fn reschedule_in(&self, limit: Duration) {
        _ = Deadline::reschedule_in(self, limit);
    }
}

pin_project_lite::pin_project! {
    /// A [`Timeout`] with the traits' error. Users name it through [`traits::Timer::Timeout`].
    #[derive(Debug)]
    pub struct PortableTimeout<F> {
        #[pin]
        block: Timeout<F>,
    }
}

impl<F: Future> Future for PortableTimeout<F> {
    type Output = Result<F::Output, traits::Elapsed>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().block.poll(cx).map_err(|_| traits::Elapsed)
    }
}
