//! A simulated event loop. Its own time is apart from the driver's clock, which can misbehave.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tickwheel::driver::{Alarm, Clock, Driver};
use tickwheel::{Instant, Timer};

use crate::probe::{Probe, ms, waker};

pub const YEAR: Duration = Duration::from_secs(365 * 86_400);
pub const START: Instant = Instant::from_nanos(100 * YEAR.as_nanos() as u64);

pub struct State {
    pub reading: Instant,
    /// How often the loop has come back to the driver.
    pub rings: usize,
    /// The loop's own time until it does so again.
    pub wait: Option<Duration>,
    ringer: Option<Waker>,
}

/// The driver's clock, and the loop's one native timer.
#[derive(Clone)]
pub struct Machine(Arc<Mutex<State>>);

impl Machine {
    pub fn new() -> Machine {
        Machine(Arc::new(Mutex::new(State {
            reading: START,
            rings: 0,
            wait: None,
            ringer: None,
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }
}

impl Clock for Machine {
    fn now(&self) -> Instant {
        self.state().reading
    }
}

impl Alarm for Machine {
    fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let mut state = self.state();
        state.ringer = Some(cx.waker().clone());
        state.wait = Some(when - state.reading).filter(|wait| !wait.is_zero());
        state.wait.map_or(Poll::Ready(()), |_| Poll::Pending)
    }
}

pub struct EventLoop {
    pub machine: Machine,
    pub driver: Driver,
    pub timer: Timer,
}

impl EventLoop {
    pub fn new(machine: Machine, driver: Driver) -> EventLoop {
        EventLoop {
            timer: driver.timer(),
            machine,
            driver,
        }
    }

    pub fn turned_by_hand() -> EventLoop {
        let machine = Machine::new();
        let interrupted = machine.clone();
        let interrupt = waker(move || interrupted.state().wait = Some(Duration::ZERO));
        EventLoop::new(machine.clone(), Driver::new(machine, interrupt))
    }

    pub fn with_alarm() -> EventLoop {
        let machine = Machine::new();
        let driver = Driver::with_alarm(machine.clone(), machine.clone());
        EventLoop::new(machine, driver)
    }

    pub fn of_each_kind() -> [EventLoop; 2] {
        [EventLoop::turned_by_hand(), EventLoop::with_alarm()]
    }

    /// A probe that is due this many milliseconds after [`START`].
    pub fn probe(&self, millis: u64) -> Probe {
        Probe::at(&self.timer, START + ms(millis))
    }

    /// Lets time pass, with the clock keeping up.
    pub fn run(&self, duration: Duration) {
        self.pass(duration, |passed| passed);
    }

    /// Lets time pass, with the clock standing still.
    pub fn stall(&self, duration: Duration) {
        self.pass(duration, |_| Duration::ZERO);
    }

    fn pass(&self, mut left: Duration, on_the_clock: fn(Duration) -> Duration) {
        loop {
            let mut state = self.machine.state();
            let step = state.wait.map_or(left, |wait| wait.min(left));
            left -= step;
            state.reading += on_the_clock(step);
            state.wait = state.wait.map(|wait| wait - step);
            if state.wait.take_if(|wait| wait.is_zero()).is_none() {
                return;
            }
            state.rings += 1;
            assert!(state.rings < 10_000, "the driver spins");
            let ringer = state.ringer.take();
            drop(state);
            match ringer {
                Some(ringer) => ringer.wake(),
                None => {
                    let wait = self.driver.turn().map(|next| next - self.timer.now());
                    self.machine.state().wait = wait;
                }
            }
        }
    }
}
