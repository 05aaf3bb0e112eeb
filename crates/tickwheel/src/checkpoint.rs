use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::FusedFuture;

use crate::block::StandAside;

/// Stops if an enclosing block is due, so that a loop that never waits can still be ended.
///
/// It reads the clock once for each enclosing block that has a deadline, and that reading decides: the
/// block ends without waiting for its executor to look at I/O. Under [`Budget::run`](crate::Budget::run)
/// it also yields once if a block of the budget is due, so that a parent on the same thread can end.
///
/// If a [`shield`](crate::shield) in another branch holds the block, it yields once and goes on, as
/// that shield may need what comes next. It stops all the same once any shield has ended since the deadline,
/// or the block is [ending](crate::interruptible). A branch that has stopped keeps its locks and receivers, so
/// in a pipeline put a checkpoint only in the first stage: one in a consumer deadlocks a shielded sender.
///
/// ```
/// use std::time::Duration;
///
/// let busy = tickwheel::timeout(Duration::from_millis(5), async {
///     loop {
///         tickwheel::checkpoint().await;
///     }
/// });
/// assert!(futures::executor::block_on(busy).is_err());
/// ```
pub fn checkpoint() -> Checkpoint {
    Checkpoint(Some(StandAside::default()))
}

/// The future from [`checkpoint`].
#[must_use = "a checkpoint does nothing unless it is awaited"]
pub struct Checkpoint(Option<StandAside>);

impl Future for Checkpoint {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        ready!(self.0.get_or_insert_default().poll_checkpoint(cx.waker()));
        self.0 = None;
        Poll::Ready(())
    }
}

impl FusedFuture for Checkpoint {
    fn is_terminated(&self) -> bool {
        self.0.is_none()
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checkpoint").finish_non_exhaustive()
    }
}
