use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use crate::Elapsed;
use crate::ticks::NEVER;
use crate::waiter::Waiter;

pin_project_lite::pin_project! {
    /// A block: a future under a deadline.
    ///
    /// The body is polled first, and a ready body wins. A pending body whose deadline has passed
    /// is dropped, and then the block returns [`Elapsed`].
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
        waiter: Waiter,
        #[pin]
        body: Option<F>,
    }
}

impl<F> Timeout<F> {
    pub(crate) fn new(waiter: Waiter, body: F) -> Self {
        let body = Some(body);
        Self { waiter, body }
    }
}

impl<F: Future> Future for Timeout<F> {
    type Output = Result<F::Output, Elapsed>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let Some(body) = this.body.as_mut().as_pin_mut() else {
            panic!("a `Timeout` was polled after it had returned");
        };
        let result = match body.poll(cx) {
            Poll::Ready(output) => {
                this.waiter.finish();
                Ok(output)
            }
            // No deadline, and no handle that could set one.
            Poll::Pending if this.waiter.key.is_none() && this.waiter.when == NEVER => {
                return Poll::Pending;
            }
            Poll::Pending => Err(ready!(this.waiter.poll(cx))),
        };
        this.body.set(None);
        Poll::Ready(result)
    }
}

impl<F> fmt::Debug for Timeout<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timeout").finish_non_exhaustive()
    }
}
