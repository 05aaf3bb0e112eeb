use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::SystemTime;

use futures_core::FusedFuture;

use crate::calendar::{Calendar, Listener};
use crate::timers::Timers;

/// Waits until the wall clock shows `when`.
///
/// It is never early, also if the clock is set back. After a step forward or a resume it is at most
/// about a second late. That holds for any date, and for steps of any size.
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
        listener: None,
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
    /// A step of the wall clock may make its deadline wrong. The listener then wakes the task, and the
    /// next poll corrects it.
    inner: tickwheel::Sleep,
    calendar: Calendar,
    /// `None` until the first poll.
    listener: Option<Listener>,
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
        match &self.listener {
            Some(listener) => listener.set_waker(cx.waker().clone()),
            None => self.listener = Some(self.calendar.listen(cx.waker().clone())),
        }
        let mut instant = self.calendar.instant_of(self.when);
        loop {
            if self.inner.when() != Some(instant) {
                self.inner.reschedule(instant);
            }
            ready!(Pin::new(&mut self.inner).poll(cx));
            // The wall clock may have stepped back since it was read.
            instant = self.calendar.instant_of(self.when);
            if self.inner.when() == Some(instant) {
                return Poll::Ready(());
            }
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
