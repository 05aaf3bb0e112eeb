//! Stepping outside the enclosing blocks, with or without holding them off.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::FusedFuture;

use crate::block::{Seats, stack};

/// Keeps every block in which it has been polled from ending until `future` does.
///
/// - Inside it the outer deadlines are invisible, and inner ones work. Give it a limit of its own, as in
///   `shield(timeout(limit, ..))`. If nothing polls it any more, it then stops holding 100 ms after that.
/// - It always starts, even if a block is due, so what was received at the deadline can still be stored.
///   The block ends at the first moment when its body waits and no shield runs.
/// - So a loop of shields needs a [`checkpoint`](crate::checkpoint) at its head, or it may never end.
///   If many workers share a block, put each one's wait for a job in [`interruptible`](crate::interruptible)
///   instead. An idle worker has passed its checkpoint, and would take one more job.
/// - Without a limit it must not wait for another branch of the block, which may have stopped for good.
/// - It holds off deadlines and cancellations only. A `select!` or an aborted task still drops it.
///
/// ```
/// use std::time::Duration;
/// use tickwheel::{shield, sleep, timeout};
///
/// # tickwheel::ManualClock::new().block_on(async {
/// let second = Duration::from_secs(1);
/// let mut committed = false;
/// let outcome = timeout(second, async {
///     shield(sleep(5 * second)).await;
///     committed = true;
///     sleep(second).await;
/// });
/// assert!(outcome.await.is_err());
/// assert!(committed);
/// # });
/// ```
pub fn shield<F: IntoFuture>(future: F) -> Shield<F::IntoFuture> {
    Shield {
        future: stack::behind_barrier(|| future.into_future()),
        seats: Seats::default(),
    }
}

pin_project_lite::pin_project! {
    /// The future from [`shield`].
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct Shield<F> {
        #[pin]
        future: F,
        seats: Seats,
    }
}

impl<F: Future> Future for Shield<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let output = ready!(this.seats.shield(cx.waker(), || this.future.poll(cx)));
        *this.seats = Seats::default();
        Poll::Ready(output)
    }
}

impl<F: FusedFuture> FusedFuture for Shield<F> {
    fn is_terminated(&self) -> bool {
        self.future.is_terminated()
    }
}

impl<F> fmt::Debug for Shield<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shield").finish_non_exhaustive()
    }
}

/// Hides the enclosing blocks from `future`, without holding them off.
///
/// It is for work that runs inside a caller's block but isn't the caller's, such as a shared
/// connection that the caller happens to poll. The current timer stays the same.
///
/// No shield in `future` can hold those blocks, so `timeout(limit, detach(..))` is a hard limit.
///
/// ```
/// use std::time::Duration;
/// use tickwheel::{current_deadline, detach, timeout};
///
/// let block = timeout(Duration::from_secs(1), detach(async { current_deadline() }));
/// assert_eq!(futures::executor::block_on(block), Ok(None));
/// ```
pub fn detach<F: IntoFuture>(future: F) -> Detach<F::IntoFuture> {
    let future = stack::behind_barrier(|| future.into_future());
    Detach { future }
}

pin_project_lite::pin_project! {
    /// The future from [`detach`].
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct Detach<F> {
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for Detach<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        stack::behind_barrier(|| self.project().future.poll(cx))
    }
}

impl<F: FusedFuture> FusedFuture for Detach<F> {
    fn is_terminated(&self) -> bool {
        self.future.is_terminated()
    }
}

impl<F> fmt::Debug for Detach<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Detach").finish_non_exhaustive()
    }
}
