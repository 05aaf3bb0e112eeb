use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::block::{AT_ONCE, BlockState, stack};
use crate::budget::Budget;
use crate::driver::Timer;
use crate::time::{Elapsed, Instant, IntoDeadline, Limit, NEVER, RescheduleError, ticks};

/// The live handle on one block's deadline, from [`scope`](crate::scope),
/// [`Timeout::deadline`](crate::Timeout::deadline) or [`Budget::child`]. It works from any thread, and
/// may outlive the block.
///
/// ```
/// use std::{future::pending, time::Duration};
/// use tickwheel::RescheduleError;
///
/// # tickwheel::ManualClock::new().block_on(async {
/// let block = tickwheel::timeout(None, pending::<()>());
/// let deadline = block.deadline();
/// deadline.reschedule_in(Duration::from_secs(3)).unwrap();
/// assert_eq!(deadline.remaining(), Some(Duration::from_secs(3)));
///
/// assert!(block.await.is_err());
/// assert!(deadline.expired());
/// assert_eq!(deadline.reschedule(None), Err(RescheduleError::Expired));
/// # });
/// ```
#[derive(Clone)]
pub struct Deadline(pub(crate) Arc<BlockState>);

impl Deadline {
    /// The deadline as it was given, or a cancellation if that is earlier. `None` if there is neither,
    /// or the deadline is suspended. Once the block has ended, it is the last one that the block had.
    pub fn when(&self) -> Option<Instant> {
        self.0.when()
    }

    /// The time until the deadline, zero if it has passed; `None` if there is none.
    pub fn remaining(&self) -> Option<Duration> {
        Some(self.when()? - self.0.timer().now())
    }

    /// Moves the deadline, or removes it with `None`. `Ok` means that the old one won't expire.
    ///
    /// It fails only once the block has ended, so never inside the block. While the block is
    /// [ending](crate::interruptible) it changes nothing, and fails only from outside. A later time takes
    /// no lock, unless the block is overdue and held.
    #[doc(alias = "reset")]
    #[inline]
    pub fn reschedule(&self, when: impl IntoDeadline) -> Result<(), RescheduleError> {
        self.set(ticks(when))
    }

    /// [`reschedule`](Self::reschedule) to `limit` from now.
    #[inline]
    pub fn reschedule_in(&self, limit: impl Into<Option<Duration>>) -> Result<(), RescheduleError> {
        self.set(self.0.deadline_after(Limit::new(limit)))
    }

    /// Ends the block when its body next waits, with an error of kind
    /// [`Cancelled`](crate::ElapsedKind::Cancelled). Nothing can undo it.
    ///
    /// The block's budgets have ended by the time that it returns, unless a [`shield`](crate::shield)
    /// holds the block. A ready body still wins, and an [`interruptible`](crate::interruptible) gets to
    /// clean up. On a block that is ending or has ended, it does nothing.
    ///
    /// ```
    /// use std::future::pending;
    ///
    /// # tickwheel::ManualClock::new().block_on(async {
    /// let block = tickwheel::timeout(None, pending::<()>());
    /// let budget = block.deadline().budget();
    /// block.deadline().cancel();
    /// assert!(budget.has_ended());
    /// assert_eq!(block.await.unwrap_err().to_string(), "cancelled");
    /// # });
    /// ```
    #[track_caller]
    pub fn cancel(&self) {
        self.cancel_in(Duration::ZERO);
    }

    /// [Cancels](Self::cancel) the block `limit` from now. No reschedule, suspension or touch can put
    /// that off, though they still work below it. Of several cancellations the earliest wins.
    ///
    /// ```
    /// use std::time::Duration;
    /// use tickwheel::{ElapsedKind, scope, sleep};
    ///
    /// # tickwheel::ManualClock::new().block_on(async {
    /// let second = Duration::from_secs(1);
    /// let session = scope(2 * second, async |deadline| loop {
    ///     sleep(second).await;
    ///     deadline.reschedule_in(2 * second).unwrap();
    /// });
    /// session.deadline().cancel_in(10 * second);
    /// assert_eq!(session.await.unwrap_err().kind(), ElapsedKind::Cancelled);
    /// # });
    /// ```
    #[track_caller]
    pub fn cancel_in(&self, limit: Duration) {
        let when = Limit::new(limit).end(|| self.0.timer().now());
        if when < NEVER {
            let at = if limit.is_zero() { AT_ONCE } else { when };
            self.state().cancel(at, Elapsed::from_cancel(when));
        }
    }

    /// Whether this block's own deadline ended it, or made it begin to end. It reads no clock, and never
    /// changes back.
    pub fn expired(&self) -> bool {
        self.0.how_ended() == Some(RescheduleError::Expired)
    }

    /// Removes the deadline until the guard is dropped, which gives back the time that was left,
    /// unless a deadline was set meanwhile. If guards overlap, the last to go gives it back.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// # tickwheel::ManualClock::new().block_on(async {
    /// let second = Duration::from_secs(1);
    /// let left = tickwheel::scope(second, async |deadline| {
    ///     let guard = deadline.suspend().unwrap();
    ///     tickwheel::sleep(60 * second).await;
    ///     drop(guard);
    ///     deadline.remaining()
    /// });
    /// assert_eq!(left.await, Ok(Some(second)));
    /// # });
    /// ```
    pub fn suspend(&self) -> Result<Suspension, RescheduleError> {
        let round = match self.state().suspend() {
            Ok(round) => Some(round),
            Err(error) => self.after_end(error).map(|()| None)?,
        };
        let deadline = self.clone();
        Ok(Suspension { deadline, round })
    }

    /// The budget of this block alone, whatever encloses it or the caller.
    ///
    /// ```
    /// # tickwheel::ManualClock::new().block_on(async {
    /// let root = tickwheel::timeout(None, async {});
    /// let budget = root.deadline().budget();
    /// assert!(!budget.has_ended());
    /// root.await.unwrap();
    /// assert!(budget.has_ended());
    /// # });
    /// ```
    pub fn budget(&self) -> Budget {
        Budget(Some(self.state().budget()))
    }

    /// The block's timer, on whose clock [`when`](Self::when) is.
    pub fn timer(&self) -> Timer {
        self.0.timer().clone()
    }

    #[inline]
    fn state(&self) -> &Arc<BlockState> {
        self.0.follow_parent();
        &self.0
    }

    #[inline]
    fn set(&self, when: u64) -> Result<(), RescheduleError> {
        self.state()
            .reschedule(when)
            .or_else(|error| self.after_end(error))
    }

    /// The result of a move that came too late. A body may unwrap it even while its block is ending.
    #[cold]
    fn after_end(&self, error: RescheduleError) -> Result<(), RescheduleError> {
        if stack::is_inside(&self.0) {
            Ok(())
        } else {
            Err(error)
        }
    }
}

impl fmt::Debug for Deadline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deadline")
            .field("when", &self.when())
            .field("ended", &self.state().how_ended())
            .finish()
    }
}

/// The guard from [`Deadline::suspend`].
#[derive(Debug)]
#[must_use = "the deadline runs again as soon as this is dropped"]
pub struct Suspension {
    deadline: Deadline,
    /// `None` for a guard that was taken while the block was ending, and so changed nothing.
    round: Option<u64>,
}

impl Drop for Suspension {
    fn drop(&mut self) {
        if let Some(round) = self.round {
            self.deadline.0.resume(round);
        }
    }
}
