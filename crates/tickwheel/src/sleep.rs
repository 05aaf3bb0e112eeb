use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use futures_core::FusedFuture;

use crate::driver::gate::{BodyPoll, Gate, Proof, Question};
use crate::driver::{self, Registration, Timer, has_no_data, kept};
use crate::time::{Instant, IntoDeadline, Limit, ticks};

/// A future that is ready at a deadline, from [`sleep`](crate::sleep) or
/// [`sleep_until`](crate::sleep_until).
///
/// Once it has begun to wait it is ready when its timer fires, as tokio's is, and not as soon as the
/// clock has passed. So after a stall, a `select!` sees the I/O that came in time. A sleep for a duration
/// may take over the place of the thread's last timeout or sleep, and has then begun to wait at its first poll.
///
/// It can be awaited again, and needs no further wait until it is rescheduled. But a task whose sleeps
/// are ready again and again is made to yield, after at most 128 in a row.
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
    /// `None` stands for the installed timer, which is looked up only at the first wait.
    timer: Option<Timer>,
    when: u64,
    phase: Phase,
}

/// Each variant has the gate, as it fits beside the enum's tag and so keeps a `Sleep` small.
enum Phase {
    /// No poll has been ready since the deadline was set.
    Waiting(Registration, Gate),
    /// One has. The waker is the latest poll's, and is armed again by a reschedule.
    Ready(Waker, Gate),
}

impl Sleep {
    #[inline(always)]
    pub(crate) fn after(limit: Limit, timer: Option<Timer>) -> Sleep {
        let when = limit.end(|| Timer::now_on(timer.as_ref()));
        let phase = Phase::Waiting(Registration::new(), Gate::new(limit.nanos > 0));
        Sleep { timer, when, phase }
    }

    #[inline]
    pub(crate) fn until(when: u64, timer: Option<Timer>) -> Sleep {
        let phase = Phase::Waiting(Registration::new(), Gate::new(false));
        Sleep { timer, when, phase }
    }

    #[inline]
    pub(crate) fn now(&self) -> Instant {
        Timer::now_on(self.timer.as_ref())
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
        self.set(Limit::new(limit).end(|| self.now()));
    }

    #[inline]
    fn set(&mut self, when: u64) {
        self.when = when;
        match &self.phase {
            // One comparison: it is armed, and for no later than `when`.
            Phase::Waiting(registration, _) if registration.armed_at().wrapping_sub(1) < when => {}
            _ => self.arm_for_move(),
        }
    }

    #[inline(never)]
    fn arm_for_move(&mut self) {
        let when = self.when;
        match &mut self.phase {
            Phase::Waiting(registration, gate) => {
                let timer = self.timer.as_ref().filter(|_| registration.armed_at() != 0);
                if timer.is_none_or(|timer| registration.hasten(timer, || when)) {
                    gate.restart();
                }
            }
            Phase::Ready(waker, _) => {
                let waker = waker.clone();
                self.phase = Phase::Waiting(Registration::new(), Gate::new(false));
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
        let awaits_turn = |timer| registration.awaits_turn(timer, waker);
        if self.timer.as_ref().is_some_and(awaits_turn) && gate.count_poll() {
            return Poll::Pending;
        }
        if gate.is_new() && !has_no_data(waker) {
            // A deadline that was given as an instant may be past, or equal to another's. It is armed
            // afresh, so that equal ones wake in order.
            let covered_until = if gate.is_new_from_limit() {
                self.when
            } else {
                0
            };
            if kept::take_over(&mut self.timer, registration, covered_until, waker) {
                gate.begin_to_wait();
                return Poll::Pending;
            }
        }
        let timer = self.timer.get_or_insert_with(driver::choose_late);
        poll_gate(timer, registration, gate, self.when, waker)
    }

    /// Is ready if a deadline that has come may be reported now, and doesn't call for a forced yield.
    #[inline]
    pub(crate) fn poll_report(&mut self, waker: &Waker) -> Poll<()> {
        let (Phase::Waiting(_, gate) | Phase::Ready(_, gate)) = &mut self.phase;
        gate.poll_report(self.timer.as_ref(), waker)
    }

    /// Takes the waker out of the wheel.
    #[inline]
    pub(crate) fn disarm(&mut self) {
        if let (Phase::Waiting(registration, gate), Some(timer)) = (&mut self.phase, &self.timer) {
            registration.cancel(timer);
            gate.restart();
        }
    }
}

#[inline(never)]
fn poll_gate(
    timer: &Timer,
    registration: &Registration,
    gate: &mut Gate,
    when: u64,
    waker: &Waker,
) -> Poll<()> {
    let question = Question {
        timer,
        registration,
        when,
        proof: Proof::Turn,
        waker,
        body: BodyPoll::default(),
        has_unpolled_part: false,
    };
    ready!(gate.poll(&question, |tick| registration.wait(timer, || tick, waker)));
    registration.cancel(timer);
    Poll::Ready(())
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
            this.phase = Phase::Ready(waker.clone(), Gate::new(false));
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
        if let (Phase::Waiting(registration, _), Some(_)) = (&self.phase, &self.timer) {
            kept::keep_or_cancel(&mut self.timer, registration);
        }
    }
}

impl fmt::Debug for Sleep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sleep").field("when", &self.when()).finish()
    }
}
