//! Yielding in place of going on, when something else should happen first.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use super::stack;

/// One yield may not reach the enclosing block, as `FuturesUnordered` polls a child twice for each
/// level of nesting. Under a nested `block_on` none does, so there has to be an end. It is well
/// above the 128 polls for which that block may put off its expiry for lack of coop budget.
pub(super) const MOST_YIELDS: u8 = 160;

/// A block that a shield holds can't expire. These few yields are for a shield that is about to end.
const MOST_YIELDS_IF_HELD: u8 = 2;

/// How often to yield for the sake of the enclosing blocks; zero if none is due.
pub(super) fn yields_owed() -> u8 {
    stack::with_blocks(|blocks| {
        let mut owed = 0;
        for block in blocks.filter(|block| block.find_due()) {
            if !(block.state.get()).is_some_and(|state| state.shields.are_holding()) {
                return MOST_YIELDS;
            }
            owed = MOST_YIELDS_IF_HELD;
        }
        owed
    })
}

#[derive(Debug, Default)]
pub(super) struct GiveWay {
    yields: u8,
}

impl GiveWay {
    pub const NEW: GiveWay = GiveWay { yields: 0 };

    /// Whether the caller, which is to yield `most` times in all, should return `Pending`. If so, it
    /// has been woken.
    pub fn should_yield(&mut self, most: u8, waker: &Waker) -> bool {
        let should_yield = self.yields < most;
        if should_yield {
            self.yields += 1;
            waker.wake_by_ref();
        }
        should_yield
    }
}

/// Yields if an enclosing deadline is due, so that a loop that never waits can still be ended.
///
/// It reads the clock once for each enclosing block that has a deadline. Under
/// [`Budget::run`](crate::Budget::run) it also yields if a deadline of the budget has passed, so that
/// a parent on the same thread gets to expire.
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
        let owed = match yields_owed() {
            0 => is_any_budget_overdue().into(),
            owed => owed,
        };
        match self.0.should_yield(owed, cx.waker()) {
            true => Poll::Pending,
            false => Poll::Ready(()),
        }
    }
}

fn is_any_budget_overdue() -> bool {
    stack::with_blocks(|blocks| {
        let mut budgets = blocks.filter_map(|block| block.state.get()?.budget());
        budgets.any(|budget| budget.is_overdue())
    })
}
