//! A driver for one thread, made of its runtime's sleep function.
//!
//! That sleep needn't be `Send`, so a thread that arms a deadline can't set it. It wakes the driver's
//! task, which does. The turn is still made by the sleep's waker, just after the runtime has looked at
//! its I/O: by the time that the task runs, another may have stalled the thread.

use std::fmt;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};

use atomic_waker::AtomicWaker;

use super::alarm::{FIRST_BACKOFF, LONGEST_WAIT};
use super::clock::Clock;
use super::engine::{Engine, STALL, Turning};
use super::forced_yield;
use super::install::InstalledHere;
use super::lifecycle::Driver;
use super::timer::Timer;
use crate::time::{Instant, NEVER};

/// A timer that runs on a runtime's own sleep function, and the future to spawn for it on this thread.
///
/// From this call until that future is dropped, the timer is the current one on this thread, ahead of
/// whatever is installed. It has one wheel and starts no thread, so it suits a thread-per-core runtime,
/// and one whose wakers can't be woken from another thread.
///
/// `sleep_until` is given an instant on `clock`, at most a year away. What it returns needn't be `Send`
/// or `Unpin`, and is dropped when an earlier deadline is armed.
///
/// ```
/// use std::time::Duration;
/// use futures::{executor::LocalPool, task::LocalSpawnExt};
/// use tickwheel::driver::{self, SystemClock};
/// # let runtime_sleep_until = |when| tickwheel::Timer::background().sleep_until(when);
///
/// let mut runtime = LocalPool::new();
/// let (_timer, driver) = driver::local(SystemClock, runtime_sleep_until);
/// runtime.spawner().spawn_local(driver).unwrap();
///
/// runtime.run_until(tickwheel::sleep(Duration::from_millis(50)));
/// ```
pub fn local<S, F>(clock: impl Clock, sleep_until: S) -> (Timer, LocalDriver<S, F>)
where
    S: FnMut(Instant) -> F,
    F: Future,
{
    let task = Arc::new(Task::default());
    let driver = Driver::with_waker(clock, 1, Turning::Automatic, task.clone().into());
    let timer = driver.timer();
    let ringer = Ringer {
        engine: Arc::downgrade(driver.engine()),
        task: task.clone(),
    };
    let future = LocalDriver {
        installed: InstalledHere::new(timer.clone()),
        driver,
        task,
        ringer: Arc::new(ringer).into(),
        sleep_until,
        sleep: None,
        planned: Instant::ANCHOR,
    };
    (timer, future)
}

pin_project_lite::pin_project! {
    /// The future from [`local`]. It never completes, and isn't `Send`.
    ///
    /// Dropping it retires its timer, as dropping a [`Driver`] does.
    #[must_use = "the timer fires nothing unless this is spawned"]
    pub struct LocalDriver<S, F> {
        // Dropped first, so that what the retirement wakes finds another timer current.
        installed: InstalledHere,
        driver: Driver,
        task: Arc<Task>,
        ringer: Waker,
        sleep_until: S,
        #[pin]
        sleep: Option<F>,
        // The engine's plan when `sleep` was made.
        planned: Instant,
    }
}

impl<S: FnMut(Instant) -> F, F: Future> Future for LocalDriver<S, F> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut this = self.project();
        // This comes before the plan is read, so that no change of plan is missed.
        this.task.waker.register(cx.waker());
        let engine = this.driver.engine();
        let Some(planned) = engine.wake_at() else {
            this.sleep.set(None);
            return Poll::Pending;
        };
        let will_ring = |sleep: Pin<&mut Option<F>>| {
            let cx = &mut Context::from_waker(this.ringer);
            let sleep = sleep.as_pin_mut();
            sleep.is_some_and(|sleep| sleep.poll(cx).is_pending())
        };
        if *this.planned <= planned && will_ring(this.sleep.as_mut()) {
            return Poll::Pending;
        }
        *this.planned = planned;
        let when = end_of_sleep(engine, planned);
        this.task.sleeps_until.store(when.as_nanos(), Relaxed);
        this.sleep.set(Some((this.sleep_until)(when)));
        if !will_ring(this.sleep.as_mut()) {
            this.sleep.set(None);
            this.ringer.wake_by_ref();
        }
        Poll::Pending
    }
}

/// A plan whose time has passed is put a moment ahead, so that the runtime looks at its I/O first. But
/// virtual time may never get a moment further.
fn end_of_sleep(engine: &Engine, planned: Instant) -> Instant {
    let now = engine.now();
    let soonest = if engine.is_virtual() {
        now
    } else {
        now + FIRST_BACKOFF
    };
    planned.clamp(soonest, now + LONGEST_WAIT)
}

impl<S, F> fmt::Debug for LocalDriver<S, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalDriver").finish_non_exhaustive()
    }
}

/// Wakes the task that polled the driver last, once for each poll.
#[derive(Default)]
struct Task {
    waker: AtomicWaker,
    /// The tick that the runtime's sleep was last made for.
    sleeps_until: AtomicU64,
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.waker.wake();
    }
}

/// The waker that the runtime's sleep is given.
struct Ringer {
    engine: Weak<Engine>,
    task: Arc<Task>,
}

impl Wake for Ringer {
    fn wake(self: Arc<Self>) {
        if let Some(engine) = self.engine.upgrade() {
            forced_yield::end_run();
            // After a stall, the runtime's own overdue timers should go before our later deadlines.
            // A yield can't arrange that, as some of these runtimes run a task that yields at once.
            let latest = self.task.sleeps_until.load(Relaxed).saturating_add(STALL);
            engine.turn_until(if engine.is_virtual() { NEVER } else { latest });
            self.task.wake_by_ref();
        }
    }
}
