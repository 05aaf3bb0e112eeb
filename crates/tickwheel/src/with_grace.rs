use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::FusedFuture;

use crate::block::{Block, BlockState, Kind, grace, stack};
use crate::time::{Elapsed, Limit, NEVER, Origin};
use crate::timeout::Timeout;

/// Runs `work`, and is the first to hear that an enclosing block is ending by a deadline or a
/// cancellation. It then drops `work` and returns that block's error, and the block gives its body
/// `grace` more, in which to clean up.
///
/// - Work that is ready wins. So does a body that completes in its grace; otherwise the block returns
///   the error of its original deadline.
/// - The grace starts once no [`shield`](crate::shield) holds the block. The block's budgets end then,
///   so its children clean up meanwhile. The block enforces the bound, even if nothing polls this call.
/// - A cancellation ends the block's children first. If `work` awaits one, it may be ready with that
///   child's error, and the block then gives the grace all the same.
/// - During it [`current_deadline`](crate::current_deadline) is its end, and inner blocks and shields
///   work. The blocks around the call wait for it.
/// - Every call that was waiting hears of the end, and the longest grace applies. Of nested calls the
///   innermost hears first, and the next one when that grace is over.
/// - A call that starts during a grace, or with no block around it, only runs its work. So
///   don't retry on its error: the next try would get no clean-up.
///
/// A block that is dropped, as by `select!` or an aborted task, gives no grace.
///
/// ```
/// use std::{future::pending, time::Duration};
/// use tickwheel::{Elapsed, sleep, timeout, with_grace};
///
/// # tickwheel::ManualClock::new().block_on(async {
/// let second = Duration::from_secs(1);
/// let mut rolled_back = false;
/// let transaction = async {
///     if let Err(elapsed) = with_grace(2 * second, pending::<()>()).await {
///         sleep(second).await; // the rollback
///         rolled_back = true;
///         return Err(elapsed);
///     }
///     Ok(())
/// };
/// let outcome: Result<Result<(), Elapsed>, Elapsed> = timeout(10 * second, transaction).await;
/// assert!(outcome.unwrap().is_err() && rolled_back);
/// # });
/// ```
pub fn with_grace<F: IntoFuture>(grace: Duration, work: F) -> WithGrace<F::IntoFuture> {
    let block = Block::new(None, NEVER, Origin::caller(Limit::NONE));
    WithGrace {
        work: Timeout::new(block, work),
        grace: Limit::new(grace),
        call: None,
    }
}

pin_project_lite::pin_project! {
    /// The future from [`with_grace`].
    ///
    /// # Panics
    ///
    /// If it is polled after it has returned.
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct WithGrace<F> {
        #[pin]
        work: Timeout<F>,
        grace: Limit,
        // It is made at the first poll, where the current timer is that of the enclosing block.
        call: Option<Call>,
    }
}

/// Takes the call out of its blocks' lists when it is dropped.
struct Call(Arc<BlockState>);

impl Drop for Call {
    fn drop(&mut self) {
        grace::unlist(&self.0);
    }
}

impl<F: Future> Future for WithGrace<F> {
    type Output = Result<F::Output, Elapsed>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let call = this.call.get_or_insert_with(|| {
            let (origin, kind) = (Origin::caller(Limit::NONE), Kind::Call(*this.grace));
            let block = this.work.as_mut().block_mut();
            *block = Block::shared(Some(stack::timer()), false, NEVER, origin, kind);
            Call(block.share())
        });
        let outcome = this.work.poll(cx);
        match outcome {
            Poll::Pending => grace::list(&call.0),
            Poll::Ready(Ok(_)) => grace::keep_claim_if_ending(&call.0),
            Poll::Ready(Err(_)) => {}
        }
        let outcome = ready!(outcome);
        *this.call = None;
        Poll::Ready(outcome)
    }
}

impl<F: Future> FusedFuture for WithGrace<F> {
    fn is_terminated(&self) -> bool {
        self.work.is_terminated()
    }
}

impl<F> fmt::Debug for WithGrace<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WithGrace")
            .field("grace", &self.grace)
            .finish_non_exhaustive()
    }
}
