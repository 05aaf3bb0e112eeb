use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use crate::IntoDeadline;
use crate::into_deadline::tick;
use crate::ticks::{NEVER, unless_never};
use crate::waiter::Waiter;

/// A future that completes once its deadline has passed.
///
/// While it waits for a deadline it uses one of the timer's slots, which its task's other futures
/// [can share](crate::Timer#choosing-n). With no deadline it uses none.
///
/// One that is already due when it is awaited usually yields once first, so that a loop which has
/// fallen behind lets other tasks run. So a single poll is no test of the time: compare
/// [`when`](Self::when) with [`Timer::now`](crate::Timer::now).
///
/// # Cancel safety
///
/// It is `Unpin`, and can be awaited by `&mut` any number of times. Dropping it cancels it.
#[must_use = "a sleep does nothing unless it is awaited"]
pub struct Sleep {
    waiter: Waiter,
    /// The waker of the last poll, if that was pending and the sleep has no slot to keep it in.
    waker: Option<Waker>,
}

impl Sleep {
    #[inline]
    pub(crate) fn new(waiter: Waiter) -> Self {
        let waker = None;
        Self { waiter, waker }
    }

    /// The deadline in ticks, or `None` if there is none.
    pub fn when(&self) -> Option<u64> {
        unless_never(self.waiter.when)
    }

    /// Moves the deadline to a tick, or removes it. A waiting task need not poll again.
    #[doc(alias = "reset")]
    #[inline]
    pub fn reschedule(&mut self, when: impl IntoDeadline) {
        let waiter = &mut self.waiter;
        waiter.when = tick(when);
        match waiter.key {
            Some(key) if waiter.when != NEVER => {
                let moved = waiter.queue.reschedule(key, waiter.when);
                debug_assert!(moved.is_ok(), "a sleep gives up its slot when it ends");
            }
            _ => self.take_or_free_slot(),
        }
    }

    /// Moves the deadline to `limit` from now, or removes it.
    #[inline]
    pub fn reschedule_in(&mut self, limit: impl Into<Option<Duration>>) {
        self.reschedule(self.waiter.queue.after(limit.into()));
    }

    pub(crate) fn now(&self) -> u64 {
        self.waiter.queue.now()
    }

    /// Frees the slot of a sleep that has lost its deadline, or finds one for a sleep that was
    /// waiting without. Either way the waker moves with it.
    fn take_or_free_slot(&mut self) {
        if let Some(key) = self.waiter.key.take() {
            self.waker = self.waiter.queue.finish(key);
        } else if let Some(waker) = &self.waker {
            if self.waiter.poll(waker).is_ready() {
                waker.wake_by_ref();
            } else if self.waiter.key.is_some() {
                self.waker = None;
            }
        }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { waiter, waker } = self.get_mut();
        let has_waited = waker.take().is_some() || waiter.key.is_some();
        let is_due = waiter.poll(cx.waker()).is_ready();
        if is_due && (has_waited || !waiter.queue.force_yield(cx.waker())) {
            return Poll::Ready(());
        }
        if waiter.key.is_none() {
            *waker = Some(cx.waker().clone());
        }
        Poll::Pending
    }
}

impl fmt::Debug for Sleep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sleep").field("when", &self.when()).finish()
    }
}
