//! The traits of `tickwheel-traits`, each method as a call to the inherent one of its name.

use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use tickwheel_traits as traits;

use crate::{Alarm, Deadline, Sleep, Timeout, Timer, ticks};

/// Pass `&TIMER` to a library that works on any timer. Its time is that since tick zero.
impl<A: Alarm, const N: usize> traits::Timer for &'static Timer<A, N> {
    type Sleep = Sleep;
    type Deadline = Deadline;
    type Timeout<F: Future> = PortableTimeout<F>;

    fn now(&self) -> Duration {
        ticks::to_duration::<A>(Timer::now(self))
    }

    fn sleep(&self, duration: Duration) -> Sleep {
        Timer::sleep(self, duration)
    }

    fn sleep_until(&self, when: Duration) -> Sleep {
        Timer::sleep_until(self, self.ticks(when))
    }

    fn timeout<F: Future>(&self, limit: Duration, future: F) -> PortableTimeout<F> {
        let block = Timer::timeout(self, limit, future);
        PortableTimeout { block }
    }

    fn timeout_at<F: Future>(&self, when: Duration, future: F) -> PortableTimeout<F> {
        let block = Timer::timeout_at(self, self.ticks(when), future);
        PortableTimeout { block }
    }

    fn scope<F: Future>(
        &self,
        limit: Duration,
        body: impl FnOnce(Deadline) -> F,
    ) -> Result<PortableTimeout<F>, traits::Full> {
        let block = Timer::scope(self, limit, body).map_err(|_| traits::Full)?;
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

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().block.poll(cx).map_err(|_| traits::Elapsed)
    }
}
