use core::time::Duration;

use crate::{Elapsed, Full};

/// A handle on a clock and its deadlines. Clones are cheap and share them, and nothing that a
/// method returns borrows the handle.
///
/// Every timer keeps these rules:
///
/// - A limit starts at the call, not at the first poll, and never ends early by
///   [`now`](Self::now). It may be rounded up. Zero is due at once, and one too long to represent,
///   such as `Duration::MAX`, never is.
/// - A *block*, from [`timeout`](Self::timeout) or [`scope`](Self::scope), polls its body first,
///   and a ready body wins. A pending body whose deadline has passed is dropped, and then the block
///   returns [`Elapsed`].
/// - A task can't keep its thread by way of sleeps that are always ready: it yields after at most
///   128 of them. So a loop that has fallen behind lets other tasks run, and a block around it
///   expires.
/// - Its futures work with any waker, and dropping one cancels it.
///
/// The timer chooses which of two nested blocks reports if both are due, and the order in which
/// tasks with equal deadlines are woken.
pub trait Timer: Clone {
    /// The future of [`sleep`](Self::sleep).
    type Sleep: Sleep;

    /// The handle that a [`scope`](Self::scope) gives its body.
    type Deadline: Deadline;

    /// A block around the body `F`. It may panic if it is polled after it has returned.
    type Timeout<F: Future>: Future<Output = Result<F::Output, Elapsed>>;

    /// The time since an origin of the timer's choosing. It never goes back, so a later reading
    /// less an earlier one is the time between them.
    fn now(&self) -> Duration;

    /// Waits for at least `duration`.
    #[must_use = "a sleep does nothing unless it is awaited"]
    fn sleep(&self, duration: Duration) -> Self::Sleep;

    /// Waits until [`now`](Self::now) is at least `when`.
    ///
    /// ```
    /// # use core::time::Duration;
    /// /// Calls `work` once in each period, without drift.
    /// async fn every(timer: impl tickwheel_traits::Timer, period: Duration, mut work: impl FnMut()) {
    ///     let mut next = timer.now();
    ///     loop {
    ///         next += period;
    ///         timer.sleep_until(next).await;
    ///         work();
    ///     }
    /// }
    /// ```
    #[must_use = "a sleep does nothing unless it is awaited"]
    fn sleep_until(&self, when: Duration) -> Self::Sleep {
        self.sleep(when.saturating_sub(self.now()))
    }

    /// Runs `future` for at most `limit`.
    #[must_use = "a block does nothing unless it is awaited"]
    fn timeout<F: Future>(&self, limit: Duration, future: F) -> Self::Timeout<F>;

    /// Runs `future` until [`now`](Self::now) reaches `when`, at the latest. Use it to give several
    /// steps one deadline.
    ///
    /// ```
    /// # use core::time::Duration;
    /// # use tickwheel_traits::{Elapsed, Timer};
    /// /// Gives two steps one second between them.
    /// async fn both(timer: impl Timer, first: impl Future, second: impl Future) -> Result<(), Elapsed> {
    ///     let end = timer.now() + Duration::from_secs(1);
    ///     timer.timeout_at(end, first).await?;
    ///     timer.timeout_at(end, second).await?;
    ///     Ok(())
    /// }
    /// ```
    #[must_use = "a block does nothing unless it is awaited"]
    fn timeout_at<F: Future>(&self, when: Duration, future: F) -> Self::Timeout<F> {
        self.timeout(when.saturating_sub(self.now()), future)
    }

    /// Calls `body` at once with a deadline that starts `limit` from now, and runs the future that
    /// it returns under that deadline, wherever it is moved.
    ///
    /// # Errors
    ///
    /// [`Full`], without calling `body`, if the timer has a fixed size and no room.
    fn scope<F: Future>(
        &self,
        limit: Duration,
        body: impl FnOnce(Self::Deadline) -> F,
    ) -> Result<Self::Timeout<F>, Full>;
}

/// A future that completes once its deadline has passed.
///
/// It can be awaited by `&mut` any number of times. To make its task yield, one that is due may wake
/// the task and return `Pending`, so a single poll is no test of the time: use [`Timer::now`].
pub trait Sleep: Future<Output = ()> + Unpin {
    /// Moves the deadline, earlier or later, to `limit` from now.
    ///
    /// A task that is waiting need not poll again. If the last poll was ready, it must.
    #[doc(alias = "reset")]
    fn reschedule_in(&mut self, limit: Duration);
}

/// The live handle on a [scope](Timer::scope)'s deadline.
pub trait Deadline {
    /// Moves the deadline, earlier or later, to `limit` from now. Once the block has ended, it does
    /// nothing.
    #[doc(alias = "reset")]
    fn reschedule_in(&self, limit: Duration);
}
