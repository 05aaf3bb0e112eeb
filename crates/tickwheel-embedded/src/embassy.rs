use core::pin::Pin;
use core::task::{Context, Poll};

use crate::{Alarm, Timer};

/// The firmware's embassy-time driver, as an [`Alarm`].
///
/// A task that awaits [`Timer::run`] takes the place of the interrupt. Ticks are those of
/// `embassy_time::Instant::as_ticks`.
#[derive(Clone, Copy, Debug, Default)]
pub struct EmbassyAlarm;

impl Alarm for EmbassyAlarm {
    const TICK_HZ: u64 = embassy_time_driver::TICK_HZ;

    #[inline]
    fn now(&self) -> u64 {
        embassy_time_driver::now()
    }

    /// Does nothing: [`Run`] tells the driver, outside the timer's critical section.
    #[inline]
    fn set(&self, _at: Option<u64>) {}
}

impl<const N: usize> Timer<EmbassyAlarm, N> {
    /// Drives this timer, for ever.
    ///
    /// Await it in one embassy task of its own. That task's waker is the only one that embassy's
    /// queue sees, so sleeps and blocks work with any waker. They are woken only when that task
    /// gets to run: put it on the executor of highest priority that uses this timer.
    ///
    /// # Panics
    ///
    /// embassy's integrated queue panics if this future is polled with a waker that isn't an
    /// embassy task's.
    pub fn run(&'static self) -> Run<N> {
        Run { timer: self }
    }
}

/// The future of [`Timer::run`]. It is never ready.
#[derive(Debug)]
#[must_use = "the timer wakes nothing unless this is awaited"]
pub struct Run<const N: usize> {
    timer: &'static Timer<EmbassyAlarm, N>,
}

impl<const N: usize> Future for Run<N> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(at) = self.timer.queue.expire_from_task(cx.waker()) {
            embassy_time_driver::schedule_wake(at, cx.waker());
        }
        Poll::Pending
    }
}
