use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::FusedFuture;

use super::state::Block;
use super::{IdleLimits, Shared};
use crate::entry::{Entry, Target};
use crate::{Deadline, Elapsed, IntoDeadline, Timer};

pin_project_lite::pin_project! {
    /// A *block*: a future under a deadline, from [`timeout`](crate::timeout),
    /// [`scope`](crate::scope) and their kin.
    ///
    /// - The body is polled first, and a ready body wins. A pending body whose deadline has passed
    ///   is dropped, and then the block returns [`Elapsed`]. Tasks that it spawned go on.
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
    pub(crate) fn new(target: Target, timer: Timer, body: impl IntoFuture<IntoFuture = F>) -> Self {
        Timeout {
            body: Some(body.into_future()),
            block: Block::fixed(timer, target),
        }
    }

    pub(crate) fn scope(
        target: Target,
        timer: Timer,
        idle: Option<Box<IdleLimits>>,
        body: impl FnOnce(Deadline) -> F,
    ) -> Self {
        let shared = Shared::new(timer, Entry::new(target), idle);
        let mut block = Block::shared(shared.clone());
        let body = Some(block.enclose(|| body(Deadline(shared))));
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
        block.adopt_shared();
        // While the block gives way its deadline has passed, and the body must get no further.
        if !block.is_giving_way() {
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
            .field("deadline", &self.deadline())
            .finish_non_exhaustive()
    }
}

/// [`timeout`](crate::timeout) and [`timeout_at`](crate::timeout_at) as methods of any future.
///
/// ```
/// use std::time::Duration;
/// use tickwheel::TimeoutExt;
///
/// # tickwheel::ManualClock::new().block_on(async {
/// assert_eq!(async { 7 }.timeout(Duration::from_secs(1)).await, Ok(7));
/// # });
/// ```
pub trait TimeoutExt: IntoFuture + Sized {
    /// Runs this future for at most `limit`, counted from this call.
    #[inline]
    fn timeout(self, limit: impl Into<Option<Duration>>) -> Timeout<Self::IntoFuture> {
        crate::timeout(limit, self)
    }

    /// Runs this future until `when` at the latest.
    #[inline]
    fn timeout_at(self, when: impl IntoDeadline) -> Timeout<Self::IntoFuture> {
        crate::timeout_at(when, self)
    }
}

impl<F: IntoFuture> TimeoutExt for F {}
