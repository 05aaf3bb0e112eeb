use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use super::Budget;
use super::state::{BlockState, SUSPENDED};
use crate::driver::Timer;
use crate::sync::{AcqRel, Acquire};
use crate::time::{Instant, IntoDeadline, Limit, RescheduleError, ticks};

/// The live handle on one block's deadline, from [`scope`](crate::scope) or
/// [`Timeout::deadline`](crate::Timeout::deadline). It works from any thread, and may outlive the
/// block.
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

// Every change is one atomic step, or is made under a lock where nothing can panic.
impl UnwindSafe for BlockState {}
impl RefUnwindSafe for BlockState {}

impl Deadline {
    /// The deadline as it was given; `None` if there is none, or it is suspended. Once the block has
    /// ended, it is the last one that the block had.
    pub fn when(&self) -> Option<Instant> {
        self.0.when()
    }

    /// The time until the deadline, zero if it has passed; `None` if there is none.
    pub fn remaining(&self) -> Option<Duration> {
        Some(self.when()? - self.0.timer().now())
    }

    /// Moves the deadline, or removes it with `None`. `Ok` means that the old one won't expire.
    ///
    /// It fails only once the block has ended, so never inside the block. A later time takes no
    /// lock.
    #[doc(alias = "reset")]
    #[inline]
    pub fn reschedule(&self, when: impl IntoDeadline) -> Result<(), RescheduleError> {
        self.set(ticks(when))
    }

    /// [`reschedule`](Self::reschedule) to `limit` from now.
    #[inline]
    pub fn reschedule_in(&self, limit: impl Into<Option<Duration>>) -> Result<(), RescheduleError> {
        self.set(Limit::new(limit).end(|| self.0.timer().now()))
    }

    /// Whether this block's own deadline ended it. It reads no clock, and never changes back.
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
        let mut current = self.0.suspensions.lock();
        let old = self.0.swap(SUSPENDED)?;
        if old != SUSPENDED {
            // Read after the swap, or it could be older than the move that set `old`.
            let now = self.0.timer().now();
            *current = Suspensions {
                round: current.round + 1,
                guards: 0,
                left: Instant::finite(old).map(|when| when - now),
            };
        }
        current.guards += 1;
        let round = current.round;
        drop(current);
        self.0.moved(old, SUSPENDED);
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
        Budget::of_block(self.0.clone())
    }

    /// The block's timer, on whose clock [`when`](Self::when) is.
    pub fn timer(&self) -> Timer {
        self.0.timer().clone()
    }

    #[inline]
    fn set(&self, when: u64) -> Result<(), RescheduleError> {
        let old = self.0.swap(when)?;
        self.0.moved(old, when);
        Ok(())
    }
}

impl fmt::Debug for Deadline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deadline")
            .field("when", &self.when())
            .field("ended", &self.0.how_ended())
            .finish()
    }
}

/// The guards that took away one and the same deadline.
#[derive(Default)]
pub(super) struct Suspensions {
    round: u64,
    guards: usize,
    left: Option<Duration>,
}

/// The guard from [`Deadline::suspend`].
#[derive(Debug)]
#[must_use = "the deadline runs again as soon as this is dropped"]
pub struct Suspension {
    deadline: Deadline,
    round: u64,
}

impl Drop for Suspension {
    fn drop(&mut self) {
        let state = &self.deadline.0;
        let mut current = state.suspensions.lock();
        if current.round != self.round {
            return;
        }
        current.guards -= 1;
        // Read under the lock, or it could be from while another guard still held.
        let when = Limit::new(current.left).end(|| state.timer().now());
        let resume = || (state.when).compare_exchange(SUSPENDED, when, AcqRel, Acquire);
        if current.guards == 0 && resume().is_ok() {
            drop(current);
            state.moved(SUSPENDED, when);
        }
    }
}
