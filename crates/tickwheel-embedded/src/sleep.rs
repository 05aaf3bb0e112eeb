use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use crate::IntoDeadline;
use crate::into_deadline::tick;
use crate::ticks::unless_never;
use crate::waiter::Waiter;

/// A future that is ready once its deadline has passed, and stays so until it is rescheduled.
///
/// It holds one of the timer's slots from its first wait until it is ready or dropped.
///
/// # Cancel safety
///
/// It is `Unpin`, and can be awaited by `&mut` any number of times. Dropping it cancels it.
#[must_use = "a sleep does nothing unless it is awaited"]
pub struct Sleep {
    pub(crate) waiter: Waiter,
}

impl Sleep {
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
        if let Some(key) = waiter.key {
            let moved = waiter.queue.reschedule(key, waiter.when);
            debug_assert!(moved.is_ok(), "a sleep gives up its slot when it ends");
        }
    }

    /// Moves the deadline to `limit` from now, or removes it.
    #[inline]
    pub fn reschedule_in(&mut self, limit: impl Into<Option<Duration>>) {
        self.reschedule(self.waiter.queue.after(limit.into()));
    }
}

impl Future for Sleep {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.waiter.poll(cx).map(drop)
    }
}

impl fmt::Debug for Sleep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sleep").field("when", &self.when()).finish()
    }
}
