use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::FusedFuture;

use crate::block::{Block, Kind};
use crate::deadline::Deadline;
use crate::driver::Timer;
use crate::time::{Elapsed, Origin};

pin_project_lite::pin_project! {
    /// A *block*: a future under a deadline, from [`timeout`](crate::timeout),
    /// [`scope`](crate::scope) and their kin.
    ///
    /// - The body is polled first, and a ready body wins. A pending body whose deadline has passed
    ///   is dropped, and then the block returns [`Elapsed`]. Tasks that it spawned go on, unless they
    ///   run under its [`budget`](crate::budget).
    /// - A stall is not blamed on the body. A block expires only once its executor has looked at its
    ///   I/O since the deadline, and the body has then been polled with coop budget. With no adapter
    ///   that takes a second wait: 1 ms, or up to 50 ms after a stall. A zero limit waits for no tick.
    /// - It sheds load. While overdue bodies take over a tenth of the thread's time, that second wait
    ///   and the extra polls are left out.
    /// - The outermost deadline wins. If a block and one around it are both due, the outer one
    ///   reports, and the code after the inner one doesn't run. That code does run if a nested
    ///   `block_on` keeps the outer one from being polled, or if a [shield](crate::shield) holds it and
    ///   a [`checkpoint`](crate::checkpoint) would still go on.
    /// - Only a body that waits can be ended: see [`checkpoint`](crate::checkpoint).
    ///
    /// # Panics
    ///
    /// If it is polled after it has returned.
    ///
    /// # Cancel safety
    ///
    /// That of its body. Awaiting it by `&mut` loses nothing, and doesn't restart the limit.
    ///
    /// A body that is only borrowed is still enclosed. So when `timeout(limit, &mut job)` or
    /// `timeout(limit, set.next())` expires, the [`interruptible`](crate::interruptible) calls and the
    /// [children](crate::budget) of that work end too. To only stop waiting, put the borrow in
    /// [`detach`](crate::detach), or race it against a sleep.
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
        timer: (Timer, bool),
        when: u64,
        origin: Origin,
        kind: Kind,
        body: impl FnOnce(Deadline) -> F,
    ) -> Self {
        let mut block = Block::shared(timer, when, origin, kind);
        let deadline = Deadline(block.share());
        let body = Some(block.enclose(None, || body(deadline)));
        Timeout { block, body }
    }

    /// The live handle on this block's deadline. The first call allocates.
    ///
    /// If the block has completed while there was no handle, its budget counts as ending at this call.
    pub fn deadline(&self) -> Deadline {
        Deadline(self.block.share())
    }
}

impl<F: Future> Future for Timeout<F> {
    type Output = Result<F::Output, Elapsed>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        this.block.poll(this.body, None, cx)
    }
}

impl<F: Future> FusedFuture for Timeout<F> {
    fn is_terminated(&self) -> bool {
        self.block.has_returned()
    }
}

impl<F> fmt::Debug for Timeout<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timeout")
            .field("deadline", &self.block)
            .finish_non_exhaustive()
    }
}
