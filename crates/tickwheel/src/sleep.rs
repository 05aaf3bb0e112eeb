use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use futures_core::FusedFuture;

use crate::block::Pace;
use crate::driver::{Registration, Timer};
use crate::time::{Instant, IntoDeadline, Limit, ticks};

/// A future that is ready at a deadline, from [`sleep`](crate::sleep) or
/// [`sleep_until`](crate::sleep_until). Once ready it stays ready until it is rescheduled.
///
/// A task whose sleeps are ready again and again, with no wait, is made to yield now and then.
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
    when: u64,
    phase: Phase,
}

enum Phase {
    /// No poll has been ready since the deadline was set.
    Waiting(Registration, Pace),
    /// One has. The waker is the latest poll's, and is armed again by a reschedule.
    Ready(Waker, Pace),
}

impl Sleep {
    #[inline]
    pub(crate) fn new(when: u64, timer: Timer) -> Sleep {
        let phase = Phase::Waiting(Registration::new(), Pace::default());
        Sleep { timer, when, phase }
    }

    #[inline]
    pub(crate) fn timer(&self) -> &Timer {
        &self.timer
    }

    /// The deadline; `None` if it never comes.
    #[inline]
    pub fn when(&self) -> Option<Instant> {
        Instant::finite(self.when)
    }

    /// Moves the deadline, or removes it with `None`. The task that polled the sleep last is woken at
    /// the new time, even if that poll was ready, and needn't poll again before then.
    ///
    /// While the sleep waits, a later time takes no lock, and costs at most one extra poll when the
    /// old time comes.
    #[doc(alias = "reset")]
    #[inline]
    pub fn reschedule(&mut self, when: impl IntoDeadline) {
        self.set(ticks(when));
    }

    /// Moves the deadline to `limit` from now, or removes it with `None`.
    #[inline]
    pub fn reschedule_in(&mut self, limit: impl Into<Option<Duration>>) {
        self.set(Limit::new(limit).end(|| self.timer.now()));
    }

    #[inline]
    fn set(&mut self, when: u64) {
        self.when = when;
        match &self.phase {
            Phase::Waiting(registration, _) if when >= registration.armed_at() => {}
            _ => self.arm_for_move(),
        }
    }

    #[inline(never)]
    fn arm_for_move(&mut self) {
        let when = self.when;
        if let Phase::Waiting(registration, _) = &self.phase {
            return registration.hasten(&self.timer, || when, || ());
        }
        let waiting = Phase::Waiting(Registration::new(), Pace::default());
        if let (Phase::Ready(waker, _), Phase::Waiting(registration, _)) =
            (std::mem::replace(&mut self.phase, waiting), &self.phase)
        {
            match self.timer.engine().has_come(when) {
                true => waker.wake(),
                false => registration.arm(&self.timer, || when, waker),
            }
        }
    }

    /// The bare wait, for an interval or a queue. It keeps no waker once it is ready, and leaves the
    /// pace to its caller.
    #[inline]
    pub(crate) fn poll_deadline(&self, waker: &Waker) -> Poll<()> {
        match &self.phase {
            Phase::Waiting(registration, _) => {
                registration.poll_by_clock(&self.timer, self.when, waker)
            }
            Phase::Ready(..) => Poll::Ready(()),
        }
    }

    /// Takes the waker out of the wheel.
    #[inline]
    pub(crate) fn disarm(&self) {
        if let Phase::Waiting(registration, _) = &self.phase {
            registration.cancel(&self.timer);
        }
    }
}

impl Future for Sleep {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let (this, waker) = (self.get_mut(), cx.waker());
        let has_come = this.poll_deadline(waker).is_ready();
        if let Phase::Ready(last, _) = &mut this.phase {
            last.clone_from(waker);
        }
        let (Phase::Waiting(_, pace) | Phase::Ready(_, pace)) = &mut this.phase;
        if !has_come {
            *pace = Pace::Waited;
            return Poll::Pending;
        }
        ready!(pace.poll_report(Some(&this.timer), waker));
        if !this.is_terminated() {
            this.phase = Phase::Ready(waker.clone(), Pace::default());
        }
        Poll::Ready(())
    }
}

impl FusedFuture for Sleep {
    fn is_terminated(&self) -> bool {
        matches!(self.phase, Phase::Ready(..))
    }
}

impl Drop for Sleep {
    #[inline]
    fn drop(&mut self) {
        self.disarm();
    }
}

impl fmt::Debug for Sleep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sleep").field("when", &self.when()).finish()
    }
}
