use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::FusedFuture;

use crate::block::{Block, BudgetWait};
use crate::budget::Budget;
use crate::time::{Elapsed, Limit, NEVER, Origin};

impl Budget {
    /// Runs `future` as a block that is due once this budget has ended. Spawn it anywhere.
    ///
    /// Inside it, [`current_deadline`](crate::current_deadline) and [`budget`](crate::budget) include
    /// this budget's blocks, so trees of tasks nest to any depth. A [`shield`](crate::shield) in it
    /// holds off this block, but not the blocks of the budget in other tasks. It keeps the current timer of the task
    /// that polls it, unless the budget is in virtual time.
    ///
    /// As in any block, `future` is polled before it is dropped, and runs until it next waits. To keep a job
    /// from starting after a cancellation, await a [`checkpoint`](crate::checkpoint) before it.
    ///
    /// ```
    /// use std::{future::pending, time::Duration};
    ///
    /// # tickwheel::ManualClock::new().block_on(async {
    /// let parent = tickwheel::timeout(Duration::from_secs(1), pending::<()>());
    /// let child = parent.deadline().budget().run(pending::<()>());
    /// let (parent, child) = futures::join!(parent, child);
    /// assert_eq!(child, parent);
    /// # });
    /// ```
    #[inline]
    #[track_caller]
    pub fn run<F: IntoFuture>(&self, future: F) -> Run<F::IntoFuture> {
        Run {
            block: Block::new(self.timer_to_pass(), NEVER, Origin::caller(Limit::NONE)),
            wait: BudgetWait::new(self.0.clone()),
            body: Some(future.into_future()),
        }
    }
}

pin_project_lite::pin_project! {
    /// The future from [`Budget::run`]. It has the rules of a [`Timeout`](crate::Timeout): a ready body wins, and a
    /// pending one is dropped before the budget's error is returned.
    ///
    /// # Panics
    ///
    /// If it is polled after it has returned.
    #[must_use = "a block does nothing unless it is awaited"]
    pub struct Run<F> {
        // Dropped first, so that the body's destructors see that the block has ended.
        block: Block,
        wait: BudgetWait,
        #[pin]
        body: Option<F>,
    }
}

impl<F: Future> Future for Run<F> {
    type Output = Result<F::Output, Elapsed>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let outcome = ready!(this.block.poll(this.body, Some(this.wait), cx));
        *this.wait = BudgetWait::new(None);
        Poll::Ready(outcome)
    }
}

impl<F: Future> FusedFuture for Run<F> {
    fn is_terminated(&self) -> bool {
        self.block.has_returned()
    }
}

impl<F> fmt::Debug for Run<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").finish_non_exhaustive()
    }
}
