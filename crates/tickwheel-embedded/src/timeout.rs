use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, Waker, ready};

use crate::Elapsed;
use crate::waiter::Waiter;

pin_project_lite::pin_project! {
    /// A block: a future under a deadline.
    ///
    /// The body is polled first, and a ready body wins. A pending body whose deadline has passed
    /// is dropped, and then the block returns [`Elapsed`].
    ///
    /// If a [`Sleep`](crate::Sleep) in the body was due and only yielded, the body gets one more
    /// poll before it expires. A block that expires at its first poll may yield once before it
    /// returns, as a sleep does.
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
        stage: Stage,
        #[pin]
        body: Option<F>,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Unpolled,
    Waiting,
    /// The block is due, and its body has been given one more poll.
    LastChance,
    /// The block has expired, and is yielding before it says so.
    Expired,
}

impl<F> Timeout<F> {
    pub(crate) fn new(waiter: Waiter, body: F) -> Self {
        Self {
            waiter,
            stage: Stage::Unpolled,
            body: Some(body),
        }
    }
}

impl<F: Future> Future for Timeout<F> {
    type Output = Result<F::Output, Elapsed>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let Some(body) = this.body.as_mut().as_pin_mut() else {
            panic!("a `Timeout` was polled after it had returned");
        };
        let mut output = None;
        if *this.stage != Stage::Expired {
            let yields_before = this.waiter.queue.yields();
            if let Poll::Ready(ready) = body.poll(cx) {
                this.waiter.finish();
                output = Some(ready);
            } else {
                ready!(poll_expiry(
                    this.waiter,
                    this.stage,
                    yields_before,
                    cx.waker()
                ));
            }
        }
        this.body.set(None);
        let when = this.waiter.when;
        Poll::Ready(output.ok_or(Elapsed { when }))
    }
}

/// Decides whether a block whose body is pending has expired, and if so leaves the deadline in
/// `waiter.when`. `yields_before` is the timer's count of forced yields from before the body was polled.
///
/// It is not generic, so that all types of body share one copy in flash.
fn poll_expiry(
    waiter: &mut Waiter,
    stage: &mut Stage,
    yields_before: u32,
    waker: &Waker,
) -> Poll<()> {
    let before = core::mem::replace(stage, Stage::Waiting);
    let body_may_have_yielded = waiter.queue.yields() != yields_before;
    if body_may_have_yielded && before != Stage::LastChance && waiter.is_due() {
        *stage = Stage::LastChance;
        waker.wake_by_ref();
        return Poll::Pending;
    }
    ready!(waiter.poll(waker));
    if before == Stage::Unpolled && waiter.queue.force_yield(waker) {
        *stage = Stage::Expired;
        return Poll::Pending;
    }
    Poll::Ready(())
}

impl<F> fmt::Debug for Timeout<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timeout").finish_non_exhaustive()
    }
}
