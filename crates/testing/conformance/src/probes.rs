//! Counting wakes, polls and clock reads.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tickwheel::Instant;
use tickwheel::driver::Clock;

/// A task that a test polls by hand. Its waker only counts.
#[derive(Debug, Default)]
pub struct Task(Arc<WakeCount>);

#[derive(Debug, Default)]
struct WakeCount(AtomicUsize);

impl Wake for WakeCount {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

impl Task {
    /// A clone of its waker.
    pub fn waker(&self) -> Waker {
        self.0.clone().into()
    }

    /// Polls `future` once.
    pub fn poll<F: Future + Unpin>(&self, future: &mut F) -> Poll<F::Output> {
        Pin::new(future).poll(&mut Context::from_waker(&self.waker()))
    }

    /// Polls `future` once, and asserts that it has to wait.
    #[track_caller]
    pub fn wait_on<F: Future + Unpin>(&self, future: &mut F) {
        assert!(self.poll(future).is_pending(), "it was ready");
    }

    /// How often it has been woken.
    pub fn wakes(&self) -> usize {
        self.0.0.load(SeqCst)
    }

    /// How many clones of its waker are held.
    pub fn wakers_held(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

/// A clock that moves when told to, tells no one, and counts its reads. It starts at the origin.
#[derive(Clone, Debug, Default)]
pub struct CountingClock {
    nanos: Arc<AtomicU64>,
    reads: Arc<AtomicUsize>,
}

impl CountingClock {
    /// Moves the time on.
    pub fn advance(&self, duration: Duration) {
        self.nanos.fetch_add(duration.as_nanos() as u64, SeqCst);
    }

    /// How often it was read while `f` ran.
    pub fn reads_in(&self, f: impl FnOnce()) -> usize {
        let before = self.reads.load(SeqCst);
        f();
        self.reads.load(SeqCst) - before
    }
}

impl Clock for CountingClock {
    fn now(&self) -> Instant {
        self.reads.fetch_add(1, SeqCst);
        Instant::from_nanos(self.nanos.load(SeqCst))
    }
}

/// The output of `future`, and the number of polls that it took.
pub async fn count_polls<F: Future>(future: F) -> (F::Output, usize) {
    let (mut future, mut polls) = (pin!(future), 0);
    let counted = poll_fn(|cx| {
        polls += 1;
        future.as_mut().poll(cx)
    });
    (counted.await, polls)
}

/// Is pending once, having woken itself.
pub async fn yield_once() {
    smol::future::yield_now().await;
}
