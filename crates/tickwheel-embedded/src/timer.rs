use core::fmt;
use core::time::Duration;

use crate::into_deadline::tick;
use crate::queue::{AnyQueue, Queue};
use crate::ticks;
use crate::waiter::Waiter;
use crate::{Alarm, Deadline, Full, IntoDeadline, Sleep, Timeout};

/// Deadlines on one [`Alarm`], kept in `N` slots, from 1 to 65,000. Keep it in a `static`.
///
/// A deadline is a tick of the alarm's clock; `None` and `u64::MAX` mean never. A limit is a
/// `Duration` that starts at the call. Unless it is zero it is rounded up to whole ticks, plus one
/// for the tick under way, so it is never short.
///
/// Timers with equal deadlines are woken in no particular order.
///
/// # Choosing `N`
///
/// Allow one slot for each task that uses the timer, and one for each [`scope`](Self::scope) that
/// can be open at once. Three tasks, of which one opens a scope, need four.
///
/// A task may wait for any number of sleeps and timeouts. Each takes a slot of its own while one is
/// free, in O(1). After that it shares a slot in which its task already waits, or takes one from
/// another task, which is woken to look for another. That search is O(`N`) at each poll, with
/// interrupts enabled between slots. A combinator that gives each future its own waker, such as
/// `FuturesUnordered`, makes each count as a task.
///
/// If more tasks wait than there are slots, they keep taking slots from each other. The processor
/// can't sleep meanwhile, and tasks of lower priority may not run. [`overflows`](Self::overflows)
/// counts this.
pub struct Timer<A, const N: usize> {
    pub(crate) queue: Queue<A, N>,
}

impl<A: Alarm, const N: usize> Timer<A, N> {
    /// A timer with every slot free. It doesn't touch the alarm until it is used.
    pub const fn new(alarm: A) -> Self {
        const { assert!(A::TICK_HZ > 0, "an alarm's TICK_HZ can't be zero") };
        Self {
            queue: Queue::new(alarm),
        }
    }

    /// Wakes what is due and sets the alarm again. Call it from the alarm's interrupt, after
    /// clearing the interrupt's flag. An extra call, from anywhere, does no harm.
    pub fn on_alarm(&self) {
        self.queue.expire();
        // If a task drives this timer, it must run to sleep until the alarm's new time.
        #[cfg(feature = "driver-task")]
        self.queue.wake_driver();
    }

    /// Brings the alarm up to date, and returns the tick at which the timer next needs to run, or
    /// `None` if it needs no interrupt. It is for an idle hook that picks a sleep mode.
    ///
    /// A move to a later time leaves the alarm where it was, which costs an interrupt at the old
    /// time. Calling this before the processor sleeps saves that interrupt, unless a task drives the
    /// timer. It wakes nothing, so it can be called with interrupts masked, and its work is in
    /// proportion to the deadlines that have moved.
    ///
    /// The tick is never after the next deadline, and may have passed. It may be early with more than
    /// eight timers waiting, or if a task drives the timer. A [`CounterAlarm`](crate::CounterAlarm) also
    /// interrupts about twice in each lap of its counter, which must keep running whatever this returns.
    ///
    /// ```
    /// # use core::time::Duration;
    /// # use tickwheel_embedded::{Alarm, Timer};
    /// fn can_sleep_deeply(timer: &Timer<impl Alarm, 8>) -> bool {
    ///     let awake_again = timer.now() + timer.ticks(Duration::from_millis(2));
    ///     timer.next_wake().is_none_or(|tick| tick > awake_again)
    /// }
    /// ```
    pub fn next_wake(&self) -> Option<u64> {
        self.queue.next_wake()
    }

    /// The alarm that was given to [`new`](Self::new).
    pub fn alarm(&self) -> &A {
        &self.queue.alarm
    }

    /// The current tick.
    pub fn now(&self) -> u64 {
        self.queue.alarm.now()
    }

    /// A duration in ticks, rounded up, to add to a deadline. It saturates at `u64::MAX`.
    pub fn ticks(&self, duration: Duration) -> u64 {
        ticks::from_duration::<A>(duration)
    }

    /// Waits for at least `duration`.
    pub fn sleep(&'static self, duration: Duration) -> Sleep {
        self.sleep_until(self.queue.after(Some(duration)))
    }

    /// Waits until a tick.
    pub fn sleep_until(&'static self, when: impl IntoDeadline) -> Sleep {
        Sleep::new(self.waiter(when))
    }

    /// Runs `future` for at most `limit`. It takes a slot only if it has to wait.
    ///
    /// ```
    /// # use core::time::Duration;
    /// # use tickwheel_embedded::{Alarm, Timer};
    /// # async fn example(timer: &'static Timer<impl Alarm, 8>) {
    /// let slow = timer.sleep(Duration::from_secs(5));
    /// assert!(timer.timeout(Duration::from_secs(1), slow).await.is_err());
    /// # }
    /// ```
    pub fn timeout<F: IntoFuture>(
        &'static self,
        limit: impl Into<Option<Duration>>,
        future: F,
    ) -> Timeout<F::IntoFuture> {
        self.timeout_at(self.queue.after(limit.into()), future)
    }

    /// Runs `future` until a tick at the latest.
    pub fn timeout_at<F: IntoFuture>(
        &'static self,
        when: impl IntoDeadline,
        future: F,
    ) -> Timeout<F::IntoFuture> {
        Timeout::new(self.waiter(when), future.into_future())
    }

    /// Calls `body` at once with a [`Deadline`] that starts `limit` from now, and runs the future
    /// that it returns under that deadline, wherever it is moved.
    ///
    /// It takes a slot even with no limit, because that is where its handles keep the deadline.
    ///
    /// ```
    /// # use core::time::Duration;
    /// # use tickwheel_embedded::{Alarm, Full, Timer};
    /// # async fn example(timer: &'static Timer<impl Alarm, 8>) -> Result<(), Full> {
    /// let block = timer.scope(Duration::from_secs(1), async |deadline| {
    ///     deadline.reschedule_in(Duration::from_secs(9)).unwrap();
    ///     timer.sleep(Duration::from_secs(5)).await;
    /// })?;
    /// assert!(block.await.is_ok());
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Full`], without calling `body`, if `N - 1` scopes are open. The last slot is kept for sleeps
    /// and timeouts. A scope is open until its block has ended and every handle is dropped.
    pub fn scope<F: Future>(
        &'static self,
        limit: impl Into<Option<Duration>>,
        body: impl FnOnce(Deadline) -> F,
    ) -> Result<Timeout<F>, Full> {
        self.scope_at(self.queue.after(limit.into()), body)
    }

    /// A [`scope`](Self::scope) whose deadline starts at a tick.
    pub fn scope_at<F: Future>(
        &'static self,
        when: impl IntoDeadline,
        body: impl FnOnce(Deadline) -> F,
    ) -> Result<Timeout<F>, Full> {
        let mut waiter = self.waiter(when);
        let key = self.queue.open_scope(waiter.when)?;
        waiter.key = Some(key);
        let queue = waiter.queue;
        Ok(Timeout::new(waiter, body(Deadline { queue, key })))
    }

    /// How many of the `N` slots are free.
    pub fn available(&self) -> usize {
        N - self.queue.slots_in_use()
    }

    /// How often `N` has been too small, up to `u32::MAX`: a scope was refused, or there were more
    /// waiting tasks and scopes than slots. It stays zero with [enough slots](Self#choosing-n).
    pub fn overflows(&self) -> u32 {
        self.queue.overflows()
    }

    fn waiter(&'static self, when: impl IntoDeadline) -> Waiter {
        Waiter::new(&self.queue, tick(when))
    }
}

impl<A: Alarm, const N: usize> fmt::Debug for Timer<A, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timer")
            .field("slots", &N)
            .field("available", &self.available())
            .field("overflows", &self.overflows())
            .finish()
    }
}
