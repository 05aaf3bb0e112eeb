//! A task, a clock and a driver that a test runs by hand. The conformance crate includes this file.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tickwheel::driver::{Clock, Driver};
use tickwheel::{Instant, Timer};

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

/// An event loop that the test turns.
#[derive(Debug)]
pub struct ByHand {
    /// The driver's clock.
    pub clock: CountingClock,
    /// Whom the driver asks for a turn.
    pub owner: Task,
    /// The driver, which has no alarm.
    pub driver: Driver,
    /// The driver's timer.
    pub timer: Timer,
}

impl ByHand {
    /// Its clock starts an hour after the origin.
    #[allow(clippy::new_without_default)]
    pub fn new() -> ByHand {
        let (clock, owner) = (CountingClock::default(), Task::default());
        clock.advance(Duration::from_secs(3_600));
        let driver = Driver::new(clock.clone(), owner.waker());
        let timer = driver.timer();
        ByHand {
            clock,
            owner,
            driver,
            timer,
        }
    }

    /// Moves the clock on, and turns the driver.
    pub fn pass(&self, duration: Duration) {
        self.clock.advance(duration);
        _ = self.driver.turn();
    }
}
