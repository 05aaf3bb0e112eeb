use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};

use crate::queue::Queue;
use crate::{Alarm, Timer};

impl<A: Alarm, const N: usize> Timer<A, N> {
    /// Drives this timer from another one, for ever.
    ///
    /// The task that awaits this takes the place of the interrupt, so [`Alarm::set`] has nothing to
    /// do. `sleep_until` is given a tick of [`Alarm::now`], and returns a future that waits for it.
    /// Early is harmless, as when the tick is beyond its range; late makes timers late by as much.
    /// The future is dropped when another tick is wanted.
    ///
    /// Await it in one task of its own. Sleeps and blocks are woken only when that task gets to run:
    /// give it the highest priority of those that use this timer.
    pub fn run_with<S, F>(&'static self, sleep_until: S) -> RunWith<S, F>
    where
        S: FnMut(u64) -> F,
        F: Future,
    {
        RunWith {
            queue: &self.queue,
            sleep_until,
            sleeping_until: None,
            sleep: None,
        }
    }
}

/// A [`Queue`] without its type parameters. A method of `AnyQueue` would take flash even if unused.
trait Driven: Sync {
    fn expire_from_task(&self, waker: &Waker) -> Option<u64>;
}

impl<A: Alarm, const N: usize> Driven for Queue<A, N> {
    fn expire_from_task(&self, waker: &Waker) -> Option<u64> {
        Queue::expire_from_task(self, waker)
    }
}

pin_project_lite::pin_project! {
    /// The future of [`Timer::run_with`]. It is never ready.
    #[must_use = "the timer wakes nothing unless this is awaited"]
    pub struct RunWith<S, F> {
        queue: &'static dyn Driven,
        sleep_until: S,
        sleeping_until: Option<u64>,
        #[pin]
        sleep: Option<F>,
    }
}

impl<S: FnMut(u64) -> F, F: Future> Future for RunWith<S, F> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut this = self.project();
        let next = this.queue.expire_from_task(cx.waker());
        if next != *this.sleeping_until {
            // Drop the old sleep before making the new one, in case both use one hardware alarm.
            this.sleep.set(None);
            this.sleep.set(next.map(this.sleep_until));
            *this.sleeping_until = next;
        }
        let sleep = this.sleep.as_mut().as_pin_mut();
        if sleep.is_some_and(|sleep| sleep.poll(cx).is_ready()) {
            this.sleep.set(None);
            *this.sleeping_until = None;
            // A loop here would keep the executor for as long as the sleeps end at once.
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

impl<S, F> fmt::Debug for RunWith<S, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunWith")
            .field("sleeping_until", &self.sleeping_until)
            .finish_non_exhaustive()
    }
}
