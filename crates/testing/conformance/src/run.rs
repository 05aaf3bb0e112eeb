//! What a scenario is given: its times, its assertions on them, and its executor's services.

use std::fmt::Debug;
use std::panic::Location;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use tickwheel::{Elapsed, Instant, Timer};

use crate::Executor;
use crate::executor::Host;
use crate::stalls::LongestStall;

/// Starts the message of a failure that no stall can explain.
pub(crate) const EARLY: &str = "fired early";

/// How late a figure may be on a real clock, in a scenario's milliseconds.
const LATENESS_ALLOWED: u64 = 400;

/// One run of a scenario on one executor.
///
/// A `u64` here is a number of milliseconds, which a run on a real clock may stretch. A scenario
/// must keep its outcome if any one step comes up to 100 of them late.
#[derive(Clone, Debug)]
pub struct Run {
    host: Host,
    start: Instant,
    scale: u32,
    stall: LongestStall,
}

impl Run {
    pub(crate) fn start(host: Host, scale: u32, stall: LongestStall) -> Run {
        let start = host.timer.now();
        Run {
            host,
            start,
            scale,
            stall,
        }
    }

    /// The executor's timer, which is also the current one.
    pub fn timer(&self) -> &Timer {
        &self.host.timer
    }

    /// Whether figures are exact.
    pub fn is_virtual(&self) -> bool {
        !Executor::REAL.contains(&self.host.executor)
    }

    /// A limit.
    pub fn ms(&self, ms: u64) -> Duration {
        Duration::from_millis(ms) * self.scale
    }

    /// The instant this long after the start.
    pub fn at(&self, ms: u64) -> Instant {
        self.start + self.ms(ms)
    }

    /// Waits, counting from this call.
    pub fn work(&self, ms: u64) -> BoxFuture<'static, ()> {
        self.checked_sleep(tickwheel::now() + self.ms(ms))
    }

    /// Waits until this long after the start, so that lateness doesn't add up over many steps.
    pub fn until(&self, ms: u64) -> BoxFuture<'static, ()> {
        self.checked_sleep(self.at(ms))
    }

    fn checked_sleep(&self, when: Instant) -> BoxFuture<'static, ()> {
        let run = self.clone();
        let check = move |()| run.assert_has_come(when);
        tickwheel::sleep_until(when).map(check).boxed()
    }

    /// Lets time pass without yielding, as a computation would.
    pub fn burn(&self, ms: u64) {
        self.host.burn(self.ms(ms));
    }

    /// The numbers from 1 to `count`; the nth comes n gaps after the start.
    pub fn chunks(&self, count: u64, gap: u64) -> BoxStream<'static, u64> {
        let run = self.clone();
        let arrive = move |n| run.until(n * gap).map(move |()| n);
        stream::iter(1..=count).then(arrive).boxed()
    }

    /// Starts a task, which has a waker of its own. Dropping the handle cancels it.
    pub fn spawn<F>(&self, task: F) -> BoxFuture<'static, F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let (task, handle) = task.remote_handle();
        self.host.spawn(task.boxed());
        handle.boxed()
    }

    /// Makes a quick call on a new thread, which is in no runtime.
    pub fn on_another_thread<T: Send>(&self, call: impl FnOnce() -> T + Send) -> T {
        // The thread is gone before the kernel could be asked how long it waited for a core.
        let spawned = std::time::Instant::now();
        let timed = || (spawned.elapsed(), call(), std::time::Instant::now());
        let joined = std::thread::scope(|threads| threads.spawn(timed).join());
        let (to_start, output, returned) = joined.unwrap();
        self.stall.note(to_start + returned.elapsed());
        output
    }

    /// Asserts that `ms` have passed since the start.
    #[track_caller]
    pub fn assert_now(&self, ms: u64) {
        self.assert_instant(self.host.reference_now().into(), ms);
    }

    /// Asserts that `instant` is `ms` after the start; on a real clock it may be later.
    #[track_caller]
    pub fn assert_instant(&self, instant: Instant, ms: u64) {
        let lateness = if self.is_virtual() {
            0
        } else {
            LATENESS_ALLOWED
        };
        assert!(
            (self.at(ms)..=self.at(ms + lateness)).contains(&instant),
            "{}: expected {:?} after the start, but it was {:?}",
            Location::caller(),
            self.ms(ms),
            instant - self.start,
        );
    }

    /// Asserts that `outcome` is an expiry, due and reported `ms` after the start.
    #[track_caller]
    pub fn assert_expired<T: Debug>(&self, outcome: Result<T, Elapsed>, ms: u64) -> Elapsed {
        let Err(elapsed) = outcome else {
            panic!("{}: expected an expiry: {outcome:?}", Location::caller());
        };
        self.assert_has_come(elapsed.when());
        self.assert_instant(elapsed.when(), ms);
        self.assert_now(ms);
        elapsed
    }

    /// Asserts that nothing fired before `when`. No stall excuses a failure of this.
    #[track_caller]
    pub fn assert_has_come(&self, when: Instant) {
        let early = when - Instant::from(self.host.reference_now());
        assert!(early.is_zero(), "{EARLY} by {early:?}");
    }
}
