//! The enclosing blocks, as a deadline or as a handle that other tasks and threads can hold.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::FusedFuture;

use crate::block::{Block, BudgetNode, BudgetWait, Kind, stack};
use crate::driver::Timer;
use crate::driver::forced_yield::ForcedYield;
use crate::time::{Elapsed, Instant, Limit, NEVER, Origin};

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
    Instant::finite(stack::deadline())
}

/// The blocks that enclose the caller, to put another task or thread under. Inside
/// [`shield`](crate::shield) or [`detach`](crate::detach) there are none, and during a
/// [grace](crate::with_grace) it is a new budget that lasts as long as that does.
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
    Budget(stack::budget())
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
/// alone: if it is given more time, new budgets of it work.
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
        self.0.as_ref().is_some_and(|node| node.elapsed().is_some())
    }

    /// Fails if the budget has ended, or one of its blocks is due and no shield or grace holds it.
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
        self.block(Kind::Entered(self.0.clone())).enclose(false, f)
    }

    /// A block under this budget. It keeps the caller's current timer, unless the clocks differ.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn block(&self, kind: Kind) -> Block {
        let origin = Origin::caller(Limit::NONE);
        let (timer, passes_timer) = match &self.0 {
            None => (Some(stack::timer()), false),
            Some(node) if node.timer.engine().is_on_system_clock() => (None, false),
            Some(node) => (Some(Timer::local(&node.timer)), true),
        };
        Block::shared(timer, passes_timer, NEVER, origin, kind)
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
            forced_yield: ForcedYield::default(),
            has_returned: false,
        }
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget")
            .field("when", &self.when())
            .field("ended", &self.0.as_ref().and_then(|node| node.elapsed()))
            .finish()
    }
}

/// The future from [`Budget::ended`]. It can be awaited again, and gives the same error.
#[must_use = "futures do nothing unless they are awaited"]
pub struct Ended {
    wait: BudgetWait,
    forced_yield: ForcedYield,
    has_returned: bool,
}

impl Future for Ended {
    type Output = Elapsed;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Elapsed> {
        let this = self.get_mut();
        let Some((elapsed, node)) = this.wait.poll(cx.waker()).zip(this.wait.node()) else {
            this.forced_yield = ForcedYield::Exempt;
            return Poll::Pending;
        };
        ready!(this.forced_yield.poll(&node.timer, cx.waker()));
        this.has_returned = true;
        Poll::Ready(elapsed.clone())
    }
}

impl FusedFuture for Ended {
    fn is_terminated(&self) -> bool {
        self.has_returned
    }
}

impl Drop for Ended {
    fn drop(&mut self) {
        self.wait.cancel();
    }
}

impl fmt::Debug for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ended").finish_non_exhaustive()
    }
}
