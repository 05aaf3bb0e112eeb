use std::fmt;
use std::panic::RefUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use crate::driver::{Clock, Engine, Timer, Turning, forced_yield};
use crate::sync::{AcqRel, Acquire, AtomicBool, AtomicU64, Condvar, Mutex};
use crate::time::Instant;

/// Virtual time, for tests. It moves only when told to, and is exact to the nanosecond.
///
/// Clones share the time. A timer that outlives them all stands still.
///
/// ```
/// use std::time::Duration;
/// use futures::FutureExt;
///
/// let clock = tickwheel::ManualClock::new();
/// let mut sleep = clock.timer().sleep(Duration::from_secs(60));
/// clock.advance(Duration::from_secs(59));
/// assert!((&mut sleep).now_or_never().is_none());
/// clock.advance(Duration::from_secs(1));
/// assert!(sleep.now_or_never().is_some());
/// ```
#[derive(Clone)]
pub struct ManualClock {
    time: Arc<VirtualTime>,
    timer: Timer,
}

struct VirtualTime {
    nanos: AtomicU64,
    signals: Mutex<Signals>,
    signalled: Condvar,
}

/// What a `block_on` waits on.
#[derive(Clone, Copy, Default)]
struct Signals {
    /// Counts what it should look at: wakes, and earlier deadlines.
    events: u64,
    /// The [`ClockHold`]s that are alive.
    holds: usize,
}

// The lock guards two numbers.
impl RefUnwindSafe for VirtualTime {}

impl VirtualTime {
    fn signal(&self) {
        self.signals.lock().events += 1;
        self.signalled.notify_all();
    }

    /// Returns the next wake, which is in the future.
    fn fire_all_due(&self, engine: &Engine) -> Option<Instant> {
        loop {
            let next = engine.turn()?;
            if next > engine.now() {
                // Any turn may be the only one to hear of a deadline that is being armed.
                self.signal();
                return Some(next);
            }
        }
    }
}

struct VirtualClock(Arc<VirtualTime>);

impl Clock for VirtualClock {
    fn now(&self) -> Instant {
        Instant::from_nanos(self.0.nanos.load(Acquire))
    }
}

impl ManualClock {
    /// A clock that stands still. Every one starts at the same instant.
    pub fn new() -> ManualClock {
        let time = Arc::new(VirtualTime {
            nanos: AtomicU64::new(Instant::ANCHOR.as_nanos()),
            signals: Mutex::new(Signals::default()),
            signalled: Condvar::new(),
        });
        let turner = |engine: &Weak<Engine>| {
            let (engine, time) = (engine.clone(), time.clone());
            Arc::new(Waker::from(Arc::new(TurnAtOnce { engine, time }))) as _
        };
        // With one wheel, wakes come in deadline order whichever threads armed them.
        let timer = Timer::start(VirtualClock(time.clone()), 1, Turning::ByHand, turner)[0].clone();
        ManualClock { time, timer }
    }

    /// The timer on this clock.
    pub fn timer(&self) -> Timer {
        self.timer.clone()
    }

    /// Moves the time on in one step, and wakes what is due, earliest first, before it returns.
    pub fn advance(&self, duration: Duration) {
        let later = |nanos| Some((Instant::from_nanos(nanos) + duration).as_nanos());
        let _ = self.time.nanos.fetch_update(AcqRel, Acquire, later);
        self.time.fire_all_due(self.timer.engine());
    }

    /// Moves the time to the next deadline that a task waits for, wakes what is due then, and returns
    /// that time. If none waits it returns `None`, and the time stays.
    ///
    /// It is for a test on an executor of its own: run the tasks until they all wait, and call this. A
    /// deadline that was moved later wakes its task at the old time too, which is a step of its own.
    ///
    /// ```
    /// use std::time::Duration;
    /// use futures::{executor::LocalPool, task::SpawnExt};
    ///
    /// let (clock, mut pool) = (tickwheel::ManualClock::new(), LocalPool::new());
    /// let start = clock.timer().now();
    /// let naps = clock.timer().with_current(async {
    ///     for _ in 0..3 {
    ///         tickwheel::sleep(Duration::from_secs(10)).await;
    ///     }
    /// });
    /// pool.spawner().spawn(naps).unwrap();
    ///
    /// pool.run_until_stalled();
    /// while clock.advance_to_next().is_some() {
    ///     pool.run_until_stalled();
    /// }
    /// assert_eq!(clock.timer().now() - start, Duration::from_secs(30));
    /// ```
    pub fn advance_to_next(&self) -> Option<Instant> {
        let fired_before = self.timer.stats().fired;
        // The wheel's next wake may be early, as after a cancellation, so step until one fires.
        loop {
            let next = self.time.fire_all_due(self.timer.engine());
            if self.timer.stats().fired != fired_before {
                return Some(self.timer.now());
            }
            self.time.nanos.fetch_max(next?.as_nanos(), AcqRel);
        }
    }

    /// While the guard lives, [`block_on`](Self::block_on) waits in place of jumping, so that real I/O
    /// or another thread can finish under a timeout. [`advance`](Self::advance) and
    /// [`advance_to_next`](Self::advance_to_next) still move the time.
    ///
    /// ```
    /// use std::{thread, time::Duration};
    ///
    /// let clock = tickwheel::ManualClock::new();
    /// let (send, receive) = futures::channel::oneshot::channel();
    /// let hold = clock.hold();
    /// thread::spawn(move || {
    ///     send.send("done").unwrap();
    ///     drop(hold);
    /// });
    /// let answer = clock.block_on(clock.timer().timeout(Duration::from_secs(1), receive));
    /// assert_eq!(answer, Ok(Ok("done")));
    /// ```
    pub fn hold(&self) -> ClockHold {
        self.time.signals.lock().holds += 1;
        ClockHold(self.time.clone())
    }

    /// Runs `future` on this thread with this clock's timer as the current one. Whenever it waits,
    /// the time jumps to the next deadline; with none, it waits for a wake from another thread.
    ///
    /// So real I/O under a timeout expires at once, unless the clock is [held](Self::hold), and a
    /// future that only yields lets no time pass.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let slept = tickwheel::ManualClock::new().block_on(async {
    ///     let start = tickwheel::now();
    ///     tickwheel::sleep(Duration::from_secs(3600)).await;
    ///     tickwheel::now() - start
    /// });
    /// assert_eq!(slept, Duration::from_secs(3600));
    /// ```
    pub fn block_on<F: IntoFuture>(&self, future: F) -> F::Output {
        let task = Arc::new(Task {
            woken: AtomicBool::new(true),
            time: self.time.clone(),
        });
        let waker = Waker::from(task.clone());
        let mut future = pin!(self.timer.with_current(future));
        loop {
            let seen = *self.time.signals.lock();
            let next = self.time.fire_all_due(self.timer.engine());
            if task.woken.swap(false, AcqRel) {
                forced_yield::end_run();
                if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker))
                {
                    return output;
                }
                continue;
            }
            let (mut signals, signalled) = (self.time.signals.lock(), &self.time.signalled);
            // If a hold has only just ended, look again: its owner may have woken the task first.
            if seen.holds > 0 || signals.holds > 0 {
                signalled.wait_while(&mut signals, |it| it.holds > 0 && !task.woken.load(Acquire));
            } else if let Some(next) = next {
                self.time.nanos.fetch_max(next.as_nanos(), AcqRel);
            } else {
                signalled.wait_while(&mut signals, |it| it.events == seen.events);
            }
        }
    }
}

/// The guard from [`ManualClock::hold`]. It can be dropped on any thread.
#[must_use = "the clock is held only until this is dropped"]
pub struct ClockHold(Arc<VirtualTime>);

impl Drop for ClockHold {
    fn drop(&mut self) {
        self.0.signals.lock().holds -= 1;
        self.0.signalled.notify_all();
    }
}

impl fmt::Debug for ClockHold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClockHold").finish_non_exhaustive()
    }
}

/// A deadline that is armed just as another thread advances past it must fire without a further
/// `advance`.
struct TurnAtOnce {
    engine: Weak<Engine>,
    time: Arc<VirtualTime>,
}

impl Wake for TurnAtOnce {
    fn wake(self: Arc<Self>) {
        if let Some(engine) = self.engine.upgrade() {
            self.time.fire_all_due(&engine);
        }
    }
}

struct Task {
    woken: AtomicBool,
    time: Arc<VirtualTime>,
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        if !self.woken.swap(true, AcqRel) {
            self.time.signal();
        }
    }
}

impl Default for ManualClock {
    fn default() -> ManualClock {
        ManualClock::new()
    }
}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let now = self.timer.now();
        f.debug_struct("ManualClock").field("now", &now).finish()
    }
}
