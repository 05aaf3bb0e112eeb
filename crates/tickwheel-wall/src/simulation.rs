use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tickwheel::{Instant, Timer};

use crate::machine::Machine;
use crate::timers::{SIMULATED, Timers};

/// A machine for tests, whose wall clock can be set and which can be suspended.
///
/// Until it is dropped, this crate's functions use it on this thread. What they return can go to any
/// thread. Deadlines notice a step or a resume as they do on a real machine, at the next of the checks
/// that are made each second. So to skip months, [`suspend`](Self::suspend) is quicker than a sleep.
///
/// ```
/// use std::time::{Duration, SystemTime};
/// use tickwheel_wall::Simulation;
///
/// let hour = Duration::from_secs(3_600);
/// tickwheel::ManualClock::new().block_on(async {
///     let machine = Simulation::start(SystemTime::UNIX_EPOCH);
///     let (start, job) = (tickwheel::now(), tickwheel_wall::sleep_until(tickwheel_wall::now() + 3 * hour));
///     machine.suspend(2 * hour);
///     job.await;
///     assert_eq!(tickwheel::now() - start, hour);
/// });
/// ```
#[must_use = "the simulation ends as soon as this is dropped"]
pub struct Simulation {
    machine: Arc<Simulated>,
    not_send: PhantomData<*const ()>,
}

impl Simulation {
    /// Starts with the wall clock at `wall`. Time passes with the [current timer](Timer::current),
    /// such as a [`ManualClock`](tickwheel::ManualClock)'s or that of paused tokio.
    ///
    /// # Panics
    ///
    /// If this thread already has a simulation.
    #[track_caller]
    pub fn start(wall: SystemTime) -> Simulation {
        assert!(
            SIMULATED.with_borrow(Option::is_none),
            "this thread already has a `Simulation`: drop that one first"
        );
        let monotonic = Timer::current();
        let state = Mutex::new(State {
            suspended: Duration::ZERO,
            wall_set_to: wall,
            wall_set_at: monotonic.now(),
        });
        let machine = Arc::new(Simulated { monotonic, state });
        SIMULATED.set(Some(Timers::new(machine.clone())));
        let not_send = PhantomData;
        Simulation { machine, not_send }
    }

    /// Steps the wall clock to `wall`, forward or back. No other clock changes.
    pub fn set(&self, wall: SystemTime) {
        let mut state = self.machine.state.lock();
        state.wall_set_at = self.machine.monotonic.now();
        state.wall_set_to = wall;
    }

    /// Suspends the machine for `duration`, and resumes it. That time passes for the wall clock and
    /// for [`timer`](crate::timer), and not for the timer that the simulation was started on.
    ///
    /// Like any [`Instant`], that timer's time ends after about 500 years. To visit a date that is
    /// further off, use [`set`](Self::set).
    ///
    /// # Panics
    ///
    /// If that takes the wall clock past the end of `SystemTime`.
    pub fn suspend(&self, duration: Duration) {
        let mut state = self.machine.state.lock();
        state.wall_set_to += duration;
        state.suspended += duration;
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        // The timers are dropped outside the borrow, as that wakes whatever waits on them.
        drop(SIMULATED.try_with(|timers| timers.take()));
    }
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let wall = self.machine.wall();
        f.debug_struct("Simulation").field("wall", &wall).finish()
    }
}

struct Simulated {
    monotonic: Timer,
    state: Mutex<State>,
}

struct State {
    suspended: Duration,
    wall_set_to: SystemTime,
    /// On the monotonic clock.
    wall_set_at: Instant,
}

impl Machine for Simulated {
    fn monotonic(&self) -> &Timer {
        &self.monotonic
    }

    fn continuous(&self) -> Instant {
        self.monotonic.now() + self.state.lock().suspended
    }

    fn wall(&self) -> SystemTime {
        let state = self.state.lock();
        state.wall_set_to + (self.monotonic.now() - state.wall_set_at)
    }
}
