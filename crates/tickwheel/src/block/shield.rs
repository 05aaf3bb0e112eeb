//! Stepping outside the enclosing blocks, with or without holding them off.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use super::give_way::{GiveWay, MOST_YIELDS};
use super::shields::Hold;
use super::stack::{self, Frame};

/// Keeps every enclosing block from expiring until `future` ends, from its first poll on.
///
/// It doesn't start while an enclosing deadline is due, so shields in a loop can't defeat one.
/// Inside it the outer deadlines are invisible, and inner ones work: give it a limit of its own if
/// it might hang. It can't prevent being dropped by anything else, such as a `select!`.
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
        future: detach(future),
        start: Some(Start::default()),
        holds: Vec::new(),
    }
}

pin_project_lite::pin_project! {
    /// The future from [`shield`].
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct Shield<F> {
        #[pin]
        future: Detach<F>,
        // `None` once it has started.
        start: Option<Start>,
        holds: Vec<Hold>,
    }
}

#[derive(Default)]
struct Start {
    give_way: GiveWay,
    deferrals_seen: Option<u64>,
}

impl Start {
    fn must_wait(&mut self, waker: &Waker) -> bool {
        let innermost_due = stack::with_blocks(|blocks| {
            let due = blocks.filter(|block| block.find_due());
            due.map(|block| block.state.get().cloned()).next()
        });
        let Some(state) = innermost_due else {
            return false;
        };
        // A block that isn't on the heap has never had a shield.
        if state.is_some_and(|state| state.park_new_shield(waker, &mut self.deferrals_seen)) {
            self.give_way = GiveWay::default();
            return true;
        }
        self.give_way.should_yield(MOST_YIELDS, waker)
    }
}

impl<F: Future> Future for Shield<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        if (this.start.as_mut()).is_some_and(|start| start.must_wait(cx.waker())) {
            return Poll::Pending;
        }
        *this.start = None;

        // Polled by `&mut`, it can be under different blocks each time.
        this.holds.retain(|hold| hold.block().how_ended().is_none());
        stack::with_blocks(|blocks| {
            for (depth, block) in blocks.map(Frame::share).enumerate() {
                let is_on_it = |hold: &Hold| Arc::ptr_eq(hold.block(), block);
                // They are nearly always the same blocks in the same order, which needs no search.
                if !this.holds.get(depth).is_some_and(is_on_it) && !this.holds.iter().any(is_on_it)
                {
                    this.holds.push(Hold::new(block));
                }
            }
        });
        let output = ready!(this.future.poll(cx));
        this.holds.clear();
        Poll::Ready(output)
    }
}

impl<F> fmt::Debug for Shield<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shield")
            .field("blocks_held", &self.holds.len())
            .finish_non_exhaustive()
    }
}

/// Hides the enclosing blocks from `future`, without holding them off.
///
/// It is for work that runs inside a caller's block but isn't the caller's, such as a shared
/// connection that the caller happens to poll. The current timer stays the same.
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

impl<F> fmt::Debug for Detach<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Detach").finish_non_exhaustive()
    }
}
