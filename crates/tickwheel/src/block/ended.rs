//! One task's wait for the end of a budget.

use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker, ready};

use super::ending::Listener;
use super::{Budget, Pace};
use crate::driver::identity;
use crate::time::Elapsed;

const NOT_LISTENING: usize = usize::MAX;

/// A waker's place among a budget's listeners. Its owner cancels it before dropping it.
///
/// Only the owner uses the place. It is in atomics because a child's is in its shared state.
#[derive(Debug)]
pub(crate) struct BudgetWait {
    pub(super) budget: Budget,
    key: AtomicUsize,
    /// The identity of the waker that listens under `key`.
    waker: [AtomicUsize; 2],
}

impl BudgetWait {
    #[inline]
    pub fn new(budget: Budget) -> BudgetWait {
        BudgetWait {
            budget,
            key: AtomicUsize::new(NOT_LISTENING),
            waker: Default::default(),
        }
    }

    /// Gives the budget's error, or else makes sure that `waker` is woken when there is one.
    #[inline]
    pub(super) fn poll(&self, waker: &Waker) -> Option<&Elapsed> {
        let ending = self.budget.ending()?;
        let known = (self.waker[0].load(Relaxed), self.waker[1].load(Relaxed));
        if self.key.load(Relaxed) != NOT_LISTENING && known == identity(waker) {
            return ending.elapsed();
        }
        self.cancel();
        let waker = waker.clone();
        let (data, vtable) = identity(&waker);
        self.waker[0].store(data, Relaxed);
        self.waker[1].store(vtable, Relaxed);
        let key = ending.listen(Listener::Task(waker));
        key.map(|key| self.key.store(key, Relaxed)).err()
    }

    #[inline]
    pub(super) fn cancel(&self) {
        let key = self.key.load(Relaxed);
        if let Some(ending) = self.budget.ending().filter(|_| key != NOT_LISTENING) {
            self.key.store(NOT_LISTENING, Relaxed);
            ending.forget(key);
        }
    }
}

impl Budget {
    /// Waits for the budget to end, and gives its error.
    ///
    /// ```
    /// use tickwheel::{ElapsedKind, budget, timeout};
    ///
    /// # tickwheel::ManualClock::new().block_on(async {
    /// let budget = timeout(None, async { budget() }).await.unwrap();
    /// assert_eq!(budget.ended().await.kind(), ElapsedKind::Cancelled);
    /// # });
    /// ```
    pub fn ended(&self) -> Ended {
        Ended {
            wait: BudgetWait::new(self.clone()),
            pace: Pace::default(),
        }
    }
}

/// The future from [`Budget::ended`]. Once ready it stays ready.
#[derive(Debug)]
#[must_use = "futures do nothing unless they are awaited"]
pub struct Ended {
    wait: BudgetWait,
    pace: Pace,
}

impl Future for Ended {
    type Output = Elapsed;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Elapsed> {
        let Ended { wait, pace } = self.get_mut();
        let Some(elapsed) = wait.poll(cx.waker()) else {
            *pace = Pace::Waited;
            return Poll::Pending;
        };
        ready!(pace.poll_report(wait.budget.timer(), cx.waker()));
        Poll::Ready(elapsed.clone())
    }
}

impl Drop for Ended {
    fn drop(&mut self) {
        self.wait.cancel();
    }
}
