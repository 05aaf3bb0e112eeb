use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::FusedFuture;

use crate::block::expiry::BodyPoll;
use crate::block::{Block, Kind};
use crate::deadline::Deadline;
use crate::driver::Timer;
use crate::sync::Relaxed;
use crate::time::{Elapsed, Origin};

pin_project_lite::pin_project! {
    /// A *block*: a future under a deadline, from [`timeout`](crate::timeout),
    /// [`scope`](crate::scope) and their kin.
    ///
    /// - The body is polled first, and a ready body wins. A pending body whose deadline has passed
    ///   is dropped, and then the block returns [`Elapsed`]. Tasks that it spawned go on, unless they
    ///   run under its [`budget`](crate::budget).
    /// - Overload is not blamed on the body. A block expires only once its executor has looked at its
    ///   I/O since the deadline, and the body has then been polled with coop budget. With no adapter
    ///   that takes a second wait: 1 ms, or up to 50 ms after a stall. A zero limit waits for no tick.
    /// - The outermost deadline wins. If a block and one around it are both due, the outer one
    ///   reports, and the code after the inner one doesn't run. That code does run if the outer one
    ///   can't end yet:
    ///   a [shield](crate::shield) holds it, it starts a [grace](crate::with_grace), or a nested
    ///   `block_on` keeps it from being polled.
    /// - Only a body that waits can be ended: see [`checkpoint`](crate::checkpoint).
    ///
    /// # Panics
    ///
    /// If it is polled after it has returned.
    ///
    /// # Cancel safety
    ///
    /// That of its body. Awaiting it by `&mut` loses nothing, and doesn't restart the limit. But
    /// once it is due and has given way to an outer block, it doesn't poll its body again.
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
        (timer, passes_timer): (Timer, bool),
        when: u64,
        origin: Origin,
        kind: Kind,
        body: impl FnOnce(Deadline) -> F,
    ) -> Self {
        let mut block = Block::shared(Some(timer), passes_timer, when, origin, kind);
        let deadline = Deadline(block.share());
        let body = Some(block.enclose(false, || body(deadline)));
        Timeout { block, body }
    }

    pub(crate) fn block_mut(self: Pin<&mut Self>) -> &mut Block {
        self.project().block
    }

    /// Makes the block expire in the first poll that finds its body pending and its deadline past by
    /// the clock. It is for `tickwheel-tower`, where the caller has gone by then.
    #[doc(hidden)]
    pub fn by_the_clock(self) -> Self {
        self.block.share().goes_by_clock.store(true, Relaxed);
        self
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
        let mut this = self.project();
        let block = this.block;
        let Some(body) = this.body.as_mut().as_pin_mut() else {
            panic!("a `Timeout` was polled after it had returned");
        };
        let body_poll = block.before_poll();
        if body_poll != BodyPoll::Skipped {
            if let Poll::Ready(output) = block.enclose(true, || body.poll(cx)) {
                block.finish();
                this.body.set(None);
                return Poll::Ready(Ok(output));
            }
        }
        let elapsed = ready!(block.poll_expiry(body_poll, cx.waker()));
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
