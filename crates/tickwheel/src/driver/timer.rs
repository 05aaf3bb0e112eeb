//! The handle on a driver. What it makes is in `constructors.rs`, which may use every layer.

use std::borrow::Cow;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Weak};

use super::clock::Clock;
use super::engine::{Engine, Shard, Turner, Turning};
use crate::time::{Instant, NEVER, system, ticks};

/// A clock, and the wheels that hold deadlines on it. Clones are cheap and share them.
///
/// Most code uses the free functions, which take [`Timer::current`]. Hold a `Timer` to be explicit
/// about which one. What it returns doesn't borrow it.
///
/// ```
/// use std::time::Duration;
///
/// let timer = tickwheel::Timer::background();
/// let start = timer.now();
/// futures::executor::block_on(timer.sleep(Duration::from_millis(5)));
/// assert!(timer.now() - start >= Duration::from_millis(5));
/// ```
#[derive(Clone)]
pub struct Timer(Arc<Shard>);

// No foreign code runs under a wheel's lock, so a panic can't leave one half changed.
impl UnwindSafe for Timer {}
impl RefUnwindSafe for Timer {}

impl Timer {
    /// The time on this timer's clock.
    #[inline(always)]
    pub fn now(&self) -> Instant {
        self.engine().now()
    }

    /// Whether its clock is in virtual time at present: a [`ManualClock`](crate::ManualClock), paused
    /// tokio, or a [custom clock](crate::driver::Clock::is_virtual) that says so.
    pub fn is_virtual(&self) -> bool {
        self.engine().is_virtual()
    }

    /// A new engine, as one timer for each of its shards.
    pub(crate) fn start(
        clock: impl Clock,
        shards: usize,
        turning: Turning,
        turner: impl FnOnce(&Weak<Engine>) -> Arc<dyn Turner>,
    ) -> Box<[Timer]> {
        let shards = Engine::start(clock, shards, turning, turner);
        shards.into_iter().map(Timer).collect()
    }

    #[inline]
    pub(super) fn shard(&self) -> &Arc<Shard> {
        &self.0
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    #[inline]
    pub(crate) fn shares_driver_with(&self, other: &Timer) -> bool {
        std::ptr::eq(self.engine(), other.engine())
    }

    /// A clone that arms on the calling thread's shard.
    #[inline]
    pub(crate) fn local(&self) -> Timer {
        Timer::localize(Cow::Borrowed(self))
    }

    #[inline]
    pub(crate) fn localize(timer: Cow<'_, Timer>) -> Timer {
        match timer.0.other_for_this_thread() {
            Some(shard) => Timer(shard),
            None => timer.into_owned(),
        }
    }

    /// The time on `timer`, where `None` stands for the system clock.
    #[inline]
    pub(crate) fn now_on(timer: Option<&Timer>) -> Instant {
        match timer {
            Some(timer) => timer.now(),
            None => system::now(),
        }
    }

    /// Tells clocks apart: instants mean the same where this is equal. `None` is the system clock.
    pub(crate) fn clock_of(timer: Option<&Timer>) -> usize {
        let engine = timer.map(Timer::engine);
        let custom = engine.filter(|engine| !engine.is_on_system_clock());
        custom.map_or(0, |engine| std::ptr::from_ref(engine).addr())
    }

    /// The tick on `to` that leaves as much time as the tick `when` does on `from`.
    pub(crate) fn translate(when: u64, from: Option<&Timer>, to: Option<&Timer>) -> u64 {
        if when >= NEVER || Timer::clock_of(from) == Timer::clock_of(to) {
            return when.min(NEVER);
        }
        // This clock is read first, so that the time between the readings is not granted.
        let now = Timer::now_on(to);
        ticks(Instant::from_nanos(when).rebase(Timer::now_on(from), now))
    }
}

impl fmt::Debug for Timer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timer").finish_non_exhaustive()
    }
}

/// Gives a [`Driver`](crate::driver::Driver)'s timer for as long as the driver exists. An adapter can keep it
/// in a registry or a thread-local without keeping a dead runtime's wheels.
#[derive(Clone, Debug)]
pub struct WeakTimer {
    shard: Weak<Shard>,
    engine: Weak<Engine>,
}

impl WeakTimer {
    /// A weak handle on `timer`. It is quickest on the thread that made it.
    pub fn new(timer: &Timer) -> WeakTimer {
        WeakTimer {
            shard: Arc::downgrade(&timer.local().0),
            engine: Arc::downgrade(&timer.0.engine),
        }
    }

    /// The timer, unless its driver has retired.
    #[inline]
    pub fn upgrade(&self) -> Option<Timer> {
        let timer = Timer(self.shard.upgrade()?);
        (!timer.engine().is_retired()).then_some(timer)
    }

    /// Whether [`upgrade`](Self::upgrade) would give a timer of the same driver as `timer`. It
    /// changes no reference count.
    #[inline]
    pub fn is(&self, timer: &Timer) -> bool {
        std::ptr::eq(self.engine.as_ptr(), timer.engine()) && !timer.engine().is_retired()
    }
}

#[cfg(all(test, not(tickwheel_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_timer_that_is_sent_to_another_thread_arms_on_that_thread_s_wheel() {
        let here = Timer::background();
        let sent = here.clone();
        let there = std::thread::spawn(move || sent.local()).join().unwrap();
        assert!(!Arc::ptr_eq(&here.0, &there.0));
        assert!(Arc::ptr_eq(&here.0, &there.local().0));
    }
}
