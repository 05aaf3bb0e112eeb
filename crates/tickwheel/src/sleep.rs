use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use futures_core::FusedFuture;

use crate::block::expiry::{Gate, Proof, Question, WakeAt};
use crate::driver::{Registration, Timer};
use crate::time::{Instant, IntoDeadline, Limit, ticks};

/// A future that is ready at a deadline, from [`sleep`](crate::sleep) or
/// [`sleep_until`](crate::sleep_until).
///
/// Once it has begun to wait it is ready when its timer fires, as tokio's is, and not as soon as the
/// clock has passed. So after a stall, a `select!` sees the I/O that came in time.
///
/// It can be awaited again, and needs no further wait until it is rescheduled. But a task whose sleeps
/// are ready again and again is made to yield now and then.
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

/// The gate is in here, where it shares a word with the tag.
enum Phase {
    /// No poll has been ready since the deadline was set.
    Waiting(Registration, Gate),
    /// One has. The waker is the latest poll's, and is armed again by a reschedule.
    Ready(Waker, Gate),
}

impl Phase {
    #[inline]
    fn unpolled() -> Phase {
        Phase::Waiting(Registration::new(), Gate::new(true))
    }
}

impl Sleep {
    #[inline]
    pub(crate) fn new(when: u64, timer: Timer) -> Sleep {
        let phase = Phase::unpolled();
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
        let (timer, when) = (&self.timer, self.when);
        match &mut self.phase {
            Phase::Waiting(registration, gate) => {
                if registration.hasten(timer, || when) {
                    gate.restart();
                }
            }
            Phase::Ready(waker, _) => {
                let waker = waker.clone();
                self.phase = Phase::unpolled();
                if self.poll_deadline(&waker).is_ready() {
                    waker.wake();
                }
            }
        }
    }

    /// Whether it has been armed, and has not been ready since.
    pub(crate) fn is_waiting(&self) -> bool {
        matches!(&self.phase, Phase::Waiting(_, gate) if !gate.is_new())
    }

    /// The bare wait, for an interval or a queue. It keeps no waker once it is ready.
    #[inline]
    pub(crate) fn poll_deadline(&mut self, waker: &Waker) -> Poll<()> {
        let Phase::Waiting(registration, gate) = &mut self.phase else {
            return Poll::Ready(());
        };
        if registration.awaits_turn(&self.timer, waker) && gate.count_poll() {
            return Poll::Pending;
        }
        let (timer, when, proof) = (&self.timer, self.when, Proof::Turn);
        let question = Question {
            timer,
            when,
            proof,
            waker,
        };
        if let Err(WakeAt(tick)) = gate.poll_passed(question) {
            registration.wait(timer, || tick, waker);
            return Poll::Pending;
        }
        registration.cancel(timer);
        Poll::Ready(())
    }

    /// Is ready if a deadline that has come may be reported now, and doesn't call for a forced yield.
    #[inline]
    pub(crate) fn poll_report(&mut self, waker: &Waker) -> Poll<()> {
        let (Phase::Waiting(_, gate) | Phase::Ready(_, gate)) = &mut self.phase;
        gate.poll_report(&self.timer, waker)
    }

    /// Takes the waker out of the wheel.
    #[inline]
    pub(crate) fn disarm(&mut self) {
        if let Phase::Waiting(registration, gate) = &mut self.phase {
            registration.cancel(&self.timer);
            gate.restart();
        }
    }
}

impl Future for Sleep {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let (this, waker) = (self.get_mut(), cx.waker());
        ready!(this.poll_deadline(waker));
        if let Phase::Ready(last, _) = &mut this.phase {
            last.clone_from(waker);
        }
        ready!(this.poll_report(waker));
        if !this.is_terminated() {
            this.phase = Phase::Ready(waker.clone(), Gate::new(true));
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
