//! A tickwheel timer behind hyper's timer traits.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use hyper::rt;
use tickwheel::{Sleep, Timer};

/// A [`Timer`] for the `timer` method of hyper's and hyper-util's builders.
///
/// hyper reads that timer's clock too. Its `reset` reschedules a sleep in place, so moving a
/// deadline later takes no lock and no allocation.
#[derive(Clone, Debug)]
pub struct HyperTimer(Timer);

impl HyperTimer {
    /// Puts hyper's deadlines on `timer`: an adapter's, or [`Timer::current`].
    pub fn new(timer: Timer) -> HyperTimer {
        HyperTimer(timer)
    }
}

impl rt::Timer for HyperTimer {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn rt::Sleep>> {
        Box::pin(HyperSleep(self.0.sleep(duration)))
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn rt::Sleep>> {
        Box::pin(HyperSleep(self.0.sleep_until(deadline)))
    }

    fn now(&self) -> Instant {
        self.0.now().into()
    }

    fn reset(&self, sleep: &mut Pin<Box<dyn rt::Sleep>>, deadline: Instant) {
        match sleep.as_mut().downcast_mut_pin::<HyperSleep>() {
            Some(mut ours) => ours.0.reschedule(deadline),
            None => *sleep = self.sleep_until(deadline),
        }
    }
}

struct HyperSleep(Sleep);

impl rt::Sleep for HyperSleep {}

impl Future for HyperSleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut self.0).poll(cx)
    }
}
