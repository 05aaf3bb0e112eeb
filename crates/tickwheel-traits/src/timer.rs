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
/// - Its futures work with any waker, and dropping one cancels it.
///
/// If nested blocks are both due, the timer chooses which of them reports.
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

    /// Runs `future` for at most `limit`.
    #[must_use = "a block does nothing unless it is awaited"]
    fn timeout<F: Future>(&self, limit: Duration, future: F) -> Self::Timeout<F>;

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

/// A future that is ready once its deadline has passed, and stays so until it is rescheduled.
///
/// It can be awaited by `&mut` any number of times.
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
