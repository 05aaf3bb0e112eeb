use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::FusedFuture;

use crate::block::{Block, Deadline, Kind};
use crate::driver::Timer;
use crate::time::{Elapsed, Origin};

pin_project_lite::pin_project! {
    /// A *block*: a future under a deadline, from [`timeout`](crate::timeout),
    /// [`scope`](crate::scope) and their kin.
    ///
    /// - The body is polled first, and a ready body wins. A pending body whose deadline has passed
    ///   is dropped, and then the block returns [`Elapsed`]. Tasks that it spawned go on, unless they
    ///   run under its [`budget`](crate::budget).
    /// - Overload is not blamed on the body. A block that waits expires only after its runtime has
    ///   looked at its I/O, and not in a poll for which the task had no coop budget.
    /// - The outermost deadline wins. If a block and one around it are both due, the outer one
    ///   reports, and no code after the inner one runs.
    /// - Only a body that waits can be ended: see [`checkpoint`](crate::checkpoint).
    ///
    /// # Panics
    ///
    /// If it is polled after it has returned.
    ///
    /// # Cancel safety
    ///
    /// That of its body. Awaiting it by `&mut` loses nothing, and doesn't restart the limit.
    #[must_use = "a block does nothing unless it is awaited"]
    pub struct Timeout<F> {
        // Dropped first, so that the body's destructors see that the block has ended.
        block: Block,
        #[pin]
        body: Option<F>,
    }
}

impl<F> Timeout<F> {
    #[inline]
    pub(crate) fn new(block: Block, body: impl IntoFuture<IntoFuture = F>) -> Self {
        let body = Some(body.into_future());
        Timeout { block, body }
    }

    pub(crate) fn scope(
        timer: Timer,
        when: u64,
        origin: Origin,
        kind: Kind,
        body: impl FnOnce(Deadline) -> F,
    ) -> Self {
        let mut block = Block::shared(timer, when, origin, kind);
        let deadline = Deadline(block.share());
        let body = Some(block.enclose(|| body(deadline)));
        Timeout { block, body }
    }

    /// The live handle on this block's deadline. The first call allocates.
    pub fn deadline(&self) -> Deadline {
        Deadline(self.block.share())
    }
}

impl<F: Future> Future for Timeout<F> {
    type Output = Result<F::Output, Elapsed>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let block = this.block;
        let Some(body) = this.body.as_mut().as_pin_mut() else {
            panic!("a `Timeout` was polled after it had returned");
        };
        if block.admits_body() {
            if let Poll::Ready(output) = block.enclose(|| body.poll(cx)) {
                block.finish();
                this.body.set(None);
                return Poll::Ready(Ok(output));
            }
        }
        let elapsed = ready!(block.poll_expiry(cx.waker()));
        this.body.set(None);
        Poll::Ready(Err(elapsed))
    }
}

impl<F: Future> FusedFuture for Timeout<F> {
    fn is_terminated(&self) -> bool {
        self.body.is_none()
    }
}

impl<F> fmt::Debug for Timeout<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timeout")
            .field("deadline", &self.block)
            .finish_non_exhaustive()
    }
}
