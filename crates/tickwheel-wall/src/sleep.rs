use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::SystemTime;

use futures_core::FusedFuture;

use crate::calendar::Calendar;
use crate::timers::Timers;

/// Waits until the wall clock shows `when`.
///
/// It is never early, also if the clock is set back. After a step forward or a resume it is at most
/// about a second late. A time more than about 500 years ahead never comes.
///
/// ```
/// use std::time::{Duration, SystemTime};
///
/// let when = SystemTime::now() + Duration::from_millis(5);
/// futures::executor::block_on(tickwheel_wall::sleep_until(when));
/// assert!(SystemTime::now() >= when);
/// ```
pub fn sleep_until(when: SystemTime) -> Sleep {
    let (calendar, timer) = Timers::calendar();
    Sleep {
        when,
        inner: timer.sleep_until(calendar.instant_of(when)),
        calendar,
    }
}

/// The future from [`sleep_until`].
///
/// # Cancel safety
///
/// It is `Unpin`, and can be awaited by `&mut` any number of times. Dropping it cancels it.
#[must_use = "a sleep does nothing unless it is awaited"]
pub struct Sleep {
    when: SystemTime,
    /// It is early if the wall clock has stepped back since it was set, and is never late.
    inner: tickwheel::Sleep,
    calendar: Calendar,
}

impl Sleep {
    /// The deadline, as it was given.
    pub fn when(&self) -> SystemTime {
        self.when
    }

    /// Moves the deadline. The task that polled the sleep last is woken at the new time.
    #[doc(alias = "reset")]
    pub fn reschedule(&mut self, when: SystemTime) {
        self.when = when;
        self.inner.reschedule(self.calendar.instant_of(when));
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            ready!(Pin::new(&mut self.inner).poll(cx));
            let instant = self.calendar.instant_of(self.when);
            if self.inner.when() == Some(instant) {
                return Poll::Ready(());
            }
            self.inner.reschedule(instant);
        }
    }
}

impl FusedFuture for Sleep {
    fn is_terminated(&self) -> bool {
        self.inner.is_terminated()
    }
}

impl fmt::Debug for Sleep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sleep").field("when", &self.when).finish()
    }
}
