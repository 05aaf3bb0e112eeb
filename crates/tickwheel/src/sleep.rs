use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::FusedFuture;

use crate::entry::{Entry, Target};
use crate::{Instant, IntoDeadline, Timer};

/// A future that is ready at a deadline, from [`sleep`](crate::sleep) or
/// [`sleep_until`](crate::sleep_until). Once ready it stays ready until it is rescheduled.
///
/// ```
/// use std::time::Duration;
///
/// # tickwheel::ManualClock::new().block_on(async {
/// let start = tickwheel::now();
/// let mut sleep = tickwheel::sleep(Duration::from_secs(1));
/// sleep.reschedule_in(Duration::from_secs(5));
/// (&mut sleep).await;
/// assert_eq!(tickwheel::now() - start, Duration::from_secs(5));
/// # });
/// ```
///
/// # Cancel safety
///
/// It is `Unpin`, and can be awaited by `&mut` any number of times. Dropping it cancels it.
#[must_use = "a sleep does nothing unless it is awaited"]
pub struct Sleep {
    timer: Timer,
    entry: Entry,
}

impl Sleep {
    #[inline]
    pub(crate) fn new(target: Target, timer: Timer) -> Sleep {
        let entry = Entry::new(target);
        Sleep { timer, entry }
    }

    #[inline]
    pub(crate) fn timer(&self) -> &Timer {
        &self.timer
    }

    /// The deadline; `None` if it never comes.
    #[inline]
    pub fn when(&self) -> Option<Instant> {
        self.entry.deadline()
    }

    /// Moves the deadline, or removes it with `None`. A task that is waiting needn't poll again.
    ///
    /// A later time takes no lock, and costs at most one extra poll when the old time comes.
    #[doc(alias = "reset")]
    #[inline]
    pub fn reschedule(&mut self, when: impl IntoDeadline) {
        self.set(Target::at(when));
    }

    /// Moves the deadline to `limit` from now, or removes it with `None`.
    #[inline]
    pub fn reschedule_in(&mut self, limit: impl Into<Option<Duration>>) {
        self.set(Target::after(self.timer(), limit.into()));
    }

    #[inline]
    pub(crate) fn set(&mut self, target: Target) {
        self.entry.done = false;
        self.entry.set(&self.timer, target);
    }
}

impl Future for Sleep {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if !self.entry.done {
            ready!(self.entry.poll(&self.timer, cx.waker()));
            self.entry.done = true;
            self.entry.disarm(&self.timer);
        }
        Poll::Ready(())
    }
}

impl FusedFuture for Sleep {
    fn is_terminated(&self) -> bool {
        self.entry.done
    }
}

impl Drop for Sleep {
    #[inline]
    fn drop(&mut self) {
        self.entry.disarm(&self.timer);
    }
}

impl fmt::Debug for Sleep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sleep").field("when", &self.when()).finish()
    }
}
