//! Yielding, so that an enclosing block that is due can expire first.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use crate::context;

/// One yield may not reach the enclosing block, as `FuturesUnordered` polls a child twice for each
/// level of nesting. Under a nested `block_on` none does, so there has to be an end.
const MOST_YIELDS: u8 = 128;

#[derive(Debug, Default)]
pub(super) struct GiveWay {
    yields: u8,
}

impl GiveWay {
    /// Whether the caller should return `Pending`. If so, it has been woken.
    pub fn should_yield(&mut self, waker: &Waker) -> bool {
        let should_yield = self.yields < MOST_YIELDS && context::any_block_is_due();
        if should_yield {
            self.yields += 1;
            waker.wake_by_ref();
        }
        should_yield
    }

    #[inline]
    pub fn has_yielded(&self) -> bool {
        self.yields > 0
    }
}

/// Yields if an enclosing deadline is due, so that a loop that never waits can still be ended.
///
/// It reads the clock once for each enclosing block that has a deadline.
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
    Checkpoint(GiveWay::default())
}

/// The future from [`checkpoint`].
#[derive(Debug)]
#[must_use = "a checkpoint does nothing unless it is awaited"]
pub struct Checkpoint(GiveWay);

impl Future for Checkpoint {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        match self.0.should_yield(cx.waker()) {
            true => Poll::Pending,
            false => Poll::Ready(()),
        }
    }
}
