use std::fmt;
use std::panic::RefUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use crate::driver::{Clock, Engine, Timer, Turner, streak};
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
    /// Counts what a waiting `block_on` should look at: wakes, and earlier deadlines.
    events: Mutex<u64>,
    event: Condvar,
}

// The lock guards one number.
impl RefUnwindSafe for VirtualTime {}

impl VirtualTime {
    fn signal(&self) {
        *self.events.lock() += 1;
        self.event.notify_all();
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
            events: Mutex::new(0),
            event: Condvar::new(),
        });
        let turner = |engine: &Weak<Engine>| {
            let (engine, time) = (engine.clone(), time.clone());
            Turner::ByHand(Arc::new(TurnAtOnce { engine, time }).into())
        };
        // With one wheel, wakes come in deadline order whichever threads armed them.
        let timer = Engine::start(VirtualClock(time.clone()), 1, turner)[0].clone();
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

    /// Runs `future` on this thread with this clock's timer as the current one. Whenever it waits,
    /// the time jumps to the next deadline; with none, it waits for a wake from another thread.
    ///
    /// So real I/O under a timeout expires at once, and a future that only yields lets no time pass.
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
            let events_seen = *self.time.events.lock();
            let next = self.time.fire_all_due(self.timer.engine());
            if task.woken.swap(false, AcqRel) {
                streak::end();
                if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker))
                {
                    return output;
                }
            } else if let Some(next) = next {
                self.time.nanos.fetch_max(next.as_nanos(), AcqRel);
            } else {
                let mut events = self.time.events.lock();
                (self.time.event).wait_while(&mut events, |events| *events == events_seen);
            }
        }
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
