//! The enclosing blocks, as a deadline or as a handle that other tasks and threads can hold.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::FusedFuture;

use crate::block::{BlockState, BudgetNode, BudgetWait, current_timer, enclosing};
use crate::deadline::Deadline;
use crate::driver::Timer;
use crate::driver::gate::Gate;
use crate::time::{Elapsed, Instant, Limit, Origin};

/// The earliest deadline of the blocks that enclose the caller, on the current timer's clock.
///
/// It is a snapshot: it doesn't follow a later reschedule. It leaves out idle windows, which would
/// make a helper cut off a healthy stream, and blocks hidden by [`shield`](crate::shield) or
/// [`detach`](crate::detach). To put a spawned task under the same blocks, use [`budget`].
///
/// ```
/// use std::time::Duration;
/// use tickwheel::{current_deadline, now, timeout};
///
/// # tickwheel::ManualClock::new().block_on(async {
/// assert_eq!(current_deadline(), None);
/// let stage = timeout(Duration::from_secs(9), async { current_deadline() });
/// let seen = timeout(Duration::from_secs(2), stage).await;
/// assert_eq!(seen, Ok(Ok(Some(now() + Duration::from_secs(2)))));
/// # });
/// ```
pub fn current_deadline() -> Option<Instant> {
    Instant::finite(enclosing::deadline())
}

/// The blocks that enclose the caller, to put another task or thread under. Inside
/// [`shield`](crate::shield) or [`detach`](crate::detach) there are none, and inside a
/// [clean-up](crate::Ending::clean_up) there is only its limit.
///
/// Under several blocks it allocates, so take it once to start many children.
///
/// ```
/// use std::{future::pending, time::Duration};
/// use tickwheel::{budget, timeout};
///
/// let mut thread = None;
/// let parent = timeout(Duration::from_millis(10), async {
///     let child = budget().run(pending::<()>());
///     thread = Some(std::thread::spawn(|| futures::executor::block_on(child)));
///     pending::<()>().await
/// });
/// let outcome = futures::executor::block_on(parent);
/// assert!(outcome.is_err());
/// assert_eq!(thread.unwrap().join().unwrap(), outcome);
/// ```
pub fn budget() -> Budget {
    Budget(enclosing::budget())
}

/// A live, read-only handle on some blocks, from [`budget`] or
/// [`Deadline::budget`](crate::Deadline::budget). It works from any thread.
///
/// It ends when the first of its blocks does: by expiry or cancellation, with that block's error; or by
/// completing or being dropped, with one of kind [`Cancelled`](crate::ElapsedKind::Cancelled). One with
/// no block, such as the default, never ends. A block that is moved later, suspended or shielded keeps
/// its children alive.
///
/// It also ends if one of its blocks is due and unshielded, and nothing polls that block for about
/// 100 ms. The same goes for the limit of a shield that holds the block. That leaves the block itself
/// alone: if it is given more time, new budgets of it work. An idle window doesn't count for this, nor does
/// a deadline that has ever been moved later, as such a block may well survive a stall of its thread.
///
/// Its list of children keeps its peak size until the last has gone.
///
/// An end reaches the budgets of a tree one after another, before any task is woken. So a thread that
/// sees an ancestor's end, and at once drops a descendant, may give that one's children `Cancelled` in
/// place of the ancestor's error.
#[derive(Clone, Default)]
pub struct Budget(pub(crate) Option<Arc<BudgetNode>>);

// Nothing can panic under a node's locks.
impl UnwindSafe for BudgetNode {}
impl RefUnwindSafe for BudgetNode {}

impl Budget {
    /// The earliest deadline of its blocks as they stand now, on the clock of the timer that was
    /// current where it was taken. Like [`current_deadline`], it leaves out idle windows.
    pub fn when(&self) -> Option<Instant> {
        let node = self.0.as_ref()?;
        Instant::finite(node.deadline_on(Some(&node.timer)))
    }

    /// The time until [`when`](Self::when); zero if that has passed, or the budget has ended.
    pub fn remaining(&self) -> Option<Duration> {
        if self.has_ended() {
            return Some(Duration::ZERO);
        }
        Some(self.when()? - self.0.as_ref()?.timer.now())
    }

    /// Whether it has ended. It takes no lock and reads no clock, so it needs a timer that is free to
    /// run. Code that blocks should call [`check`](Self::check).
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.0.as_ref().is_some_and(|node| node.end().is_some())
    }

    /// Fails if the budget has ended, or one of its blocks is due and no shield holds it.
    /// It reads the clock, so it is right even while the caller keeps that block from being polled.
    ///
    /// ```
    /// use std::time::Duration;
    /// use tickwheel::{Elapsed, budget, timeout};
    ///
    /// let search = timeout(Duration::from_millis(5), async {
    ///     let budget = budget();
    ///     loop {
    ///         budget.check()?; // between steps of a computation
    ///     }
    /// });
    /// let outcome: Result<Result<(), Elapsed>, _> = futures::executor::block_on(search);
    /// assert!(outcome.unwrap().is_err());
    /// ```
    pub fn check(&self) -> Result<(), Elapsed> {
        let error = self.0.as_ref().and_then(|node| node.overdue_error());
        error.map_or(Ok(()), Err)
    }

    /// Calls `f`, in which [`current_deadline`] and [`budget`] include this budget. It is
    /// [`run`](Self::run) for code that blocks, and can't interrupt `f`.
    ///
    /// ```
    /// use std::{future::pending, time::Duration};
    ///
    /// let block = tickwheel::timeout(Duration::from_secs(5), pending::<()>());
    /// let budget = block.deadline().budget();
    /// let worker = std::thread::spawn(move || budget.enter(tickwheel::current_deadline));
    /// assert_eq!(worker.join().unwrap(), block.deadline().when());
    /// ```
    pub fn enter<R>(&self, f: impl FnOnce() -> R) -> R {
        current_timer::enter(&mut self.timer_to_pass(), || {
            enclosing::enter(self.0.clone(), f)
        })
    }

    /// A block with no body under this budget, as a child `CancellationToken` is, or Go's `WithTimeout`.
    /// Put work under it with [`Deadline::budget`], which includes this budget and nothing around the caller.
    ///
    /// It ends when this budget does, when it is [cancelled](Deadline::cancel), or when `limit` has passed,
    /// with no need for anything to poll it. Dropping the handle doesn't end it. It is freed once it has
    /// no handle and no budget. `Budget::default().child(None)` makes a root.
    ///
    /// ```
    /// use std::{future::pending, time::Duration};
    /// use tickwheel::{Budget, ElapsedKind};
    ///
    /// # tickwheel::ManualClock::new().block_on(async {
    /// let root = Budget::default().child(None);
    /// let request = root.budget().child(Duration::from_secs(5)).budget();
    /// assert_eq!(request.run(pending::<()>()).await.unwrap_err().kind(), ElapsedKind::Deadline);
    ///
    /// let session = root.budget().child(None).budget();
    /// root.cancel();
    /// assert!(session.has_ended());
    /// # });
    /// ```
    #[doc(alias = "child_token")]
    #[track_caller]
    pub fn child(&self, limit: impl Into<Option<Duration>>) -> Deadline {
        let timer = self.timer_to_pass().unwrap_or_else(Timer::current);
        let origin = Origin::caller(Limit::new(limit));
        Deadline(BlockState::bodiless(timer, origin, self.0.clone()))
    }

    /// The timer for what runs under this budget, unless that can keep its own.
    #[inline]
    pub(crate) fn timer_to_pass(&self) -> Option<Timer> {
        let timer = &self.0.as_ref()?.timer;
        (!timer.engine().is_on_system_clock()).then(|| timer.local())
    }

    /// Waits for the budget to end, and gives its error.
    ///
    /// ```
    /// use tickwheel::{ElapsedKind, budget, timeout};
    ///
    /// # tickwheel::ManualClock::new().block_on(async {
    /// let budget = timeout(None, async { budget() }).await.unwrap();
    /// assert_eq!(budget.ended().await.kind(), ElapsedKind::Cancelled);
    /// # });
    /// ```
    pub fn ended(&self) -> Ended {
        Ended {
            wait: BudgetWait::new(self.0.clone()),
            gate: Gate::new(false),
            has_returned: false,
        }
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget")
            .field("when", &self.when())
            .field(
                "ended",
                &self.0.as_ref().and_then(|node| Some(&node.end()?.error)),
            )
            .finish()
    }
}

/// The future from [`Budget::ended`]. It can be awaited again, and gives the same error.
#[must_use = "futures do nothing unless they are awaited"]
pub struct Ended {
    wait: BudgetWait,
    gate: Gate,
    has_returned: bool,
}

impl Future for Ended {
    type Output = Elapsed;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Elapsed> {
        let this = self.get_mut();
        let Some(elapsed) = this.wait.poll(cx.waker()).cloned() else {
            this.gate.begin_to_wait();
            return Poll::Pending;
        };
        let timer = this.wait.node.as_ref().map(|node| &node.timer);
        ready!(this.gate.poll_report(timer, cx.waker()));
        this.has_returned = true;
        Poll::Ready(elapsed)
    }
}

impl FusedFuture for Ended {
    fn is_terminated(&self) -> bool {
        self.has_returned
    }
}

impl fmt::Debug for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ended").finish_non_exhaustive()
    }
}
