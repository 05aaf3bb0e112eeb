//! The traits of `tickwheel-traits`, each method as a call to the inherent one of its name.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tickwheel_traits as traits;

use crate::{Deadline, Instant, Sleep, Timeout, Timer};

/// Pass a `Timer` to a library that works on any timer. Its time is that since the origin of
/// [`Instant`], and a scope is never `Full`.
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
        Timer::sleep_until(self, instant_at(self, when))
    }

    #[inline]
    #[track_caller]
    fn timeout<F: Future>(&self, limit: Duration, future: F) -> PortableTimeout<F> {
        let block = Timer::timeout(self, limit, future);
        PortableTimeout { block }
    }

    #[inline]
    #[track_caller]
    fn timeout_at<F: Future>(&self, when: Duration, future: F) -> PortableTimeout<F> {
        let block = Timer::timeout_at(self, instant_at(self, when), future);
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

/// The instant of a time on the traits' clock, or the present if that has passed.
///
/// It reads the clock once. The traits' provided methods read it twice, and so end later by the
/// time between the readings.
#[inline]
fn instant_at(timer: &Timer, when: Duration) -> Instant {
    let now = timer.now();
    now + when.saturating_sub(Duration::from_nanos(now.as_nanos()))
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
