//! What the models share: a driver with its surroundings, tasks, and races.

mod inside;
mod installed;
mod race;
mod task;
mod turners;

use std::future::{Pending, pending};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use loom::sync::atomic::AtomicU64;
use tickwheel::driver::{Clock, Driver, SystemClock};
use tickwheel::{Deadline, Elapsed, Instant, Sleep, Timeout, Timer};

pub use inside::{Block, Inside};
pub use race::{Order, explore};
pub use task::{Flag, Task, waker_that};
pub use turners::Kind;
use turners::Turner;

/// How often loom may take the processor from a thread that could go on. Three threads cost far more
/// than two. `LOOM_MAX_PREEMPTIONS` overrides both.
pub const TWO_THREADS: usize = 3;
pub const THREE_THREADS: usize = 2;

/// Each poll after this many in a row takes `POLL_TIME`.
const FREE_POLLS: usize = 6;
const POLL_TIME: Duration = Duration::from_micros(10);

/// Checks a race of two threads on each main kind of driver.
pub fn check(model: fn(Rig)) {
    check_on(
        &[Kind::Owner, Kind::Alarm, Kind::Adapter],
        TWO_THREADS,
        model,
    );
}

/// Checks a race of three threads on both kinds of driver.
pub fn check_three(model: fn(Rig)) {
    check_on(&[Kind::Owner, Kind::Alarm], THREE_THREADS, model);
}

pub fn check_on(kinds: &[Kind], preemptions: usize, model: fn(Rig)) {
    for &kind in kinds {
        println!("{kind:?}");
        explore(preemptions, move |order| {
            let rig = Rig::new(kind, order);
            let _installed = kind.is_installed().then(|| installed::install(&rig.timer));
            model(rig);
        });
    }
}

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn at(second: u64) -> Instant {
    Instant::from_nanos(0) + secs(second)
}

/// Equality leaves out the place and the limit.
#[track_caller]
pub fn assert_same(seen: &Elapsed, expected: &Elapsed) {
    assert_eq!(format!("{seen:?}"), format!("{expected:?}"));
}

/// Like a real clock, it is never stale and orders no other memory.
#[derive(Clone)]
enum ModelClock {
    Own(Arc<AtomicU64>),
    /// What stands in for the system clock under loom.
    System,
}

impl ModelClock {
    fn advance_to(&self, when: Instant) {
        match self {
            ModelClock::Own(nanos) => _ = nanos.fetch_max(when.as_nanos(), Relaxed),
            ModelClock::System => SystemClock::advance_to(when),
        }
    }
}

impl Clock for ModelClock {
    fn now(&self) -> Instant {
        match self {
            // Unlike a load, this reads the latest value.
            ModelClock::Own(nanos) => Instant::from_nanos(nanos.fetch_add(0, Relaxed)),
            ModelClock::System => SystemClock.now(),
        }
    }
}

/// A driver, with its clock and whatever turns it.
#[derive(Clone)]
pub struct Rig {
    pub timer: Timer,
    kind: Kind,
    order: Order,
    clock: ModelClock,
    turner: Turner,
    driver: DriverSlot,
}

/// Empty after retirement. The lock is std's, so that loom sees no ordering in it.
type DriverSlot = Arc<Mutex<Option<Arc<Driver>>>>;

impl Rig {
    fn new(kind: Kind, order: Order) -> Rig {
        let clock = if kind.is_installed() {
            ModelClock::System
        } else {
            ModelClock::Own(Arc::new(AtomicU64::new(0)))
        };
        let slot = DriverSlot::default();
        let (turner, driver) = Turner::start(kind, &clock, &slot);
        let timer = driver.timer();
        *slot.lock().unwrap() = Some(Arc::new(driver));
        Rig {
            timer,
            kind,
            order,
            clock,
            turner,
            driver: slot,
        }
    }

    /// Another driver, on a clock that reads differently unless both are the system's.
    pub fn fallback(&self) -> Rig {
        if let ModelClock::System = self.clock {
            return Rig::new(Kind::Adapter, self.order);
        }
        let fallback = Rig::new(Kind::Owner, self.order);
        fallback.set_clock(1000);
        fallback
    }

    pub fn retire_to(&self, fallback: &Rig) {
        let driver = self.driver.lock().unwrap().take().and_then(Arc::into_inner);
        driver.unwrap().retire_to(fallback.timer.clone());
    }

    /// A task that has yet to be polled.
    pub fn task<F: Future + Unpin>(&self, future: F) -> Task<F> {
        Task::new(future, &self.timer)
    }

    /// A task that has been polled once.
    pub fn start<F: Future + Unpin>(&self, future: F) -> Task<F> {
        self.task(future).polled()
    }

    /// A sleep that has been polled once, on the calling thread's wheel.
    pub fn sleep(&self, second: u64) -> Task<Sleep> {
        self.start(self.timer.sleep_until(at(second)))
    }

    /// A block that only its deadline can end, yet to be polled.
    pub fn block(&self, second: u64) -> (Task<Timeout<Pending<()>>>, Deadline) {
        let block = self.timer.timeout_at(at(second), pending());
        let deadline = block.deadline();
        (self.task(block), deadline)
    }

    /// The same, polled once, with the driver asleep until its deadline.
    pub fn waiting_block(&self, second: u64) -> (Task<Timeout<Pending<()>>>, Deadline) {
        let (block, deadline) = self.block(second);
        let block = block.polled();
        self.serve();
        (block, deadline)
    }

    pub fn second(&self) -> u64 {
        (self.timer.now() - at(0)).as_secs()
    }

    /// Moves the clock, unnoticed by the driver.
    pub fn set_clock(&self, second: u64) {
        self.clock.advance_to(at(second));
    }

    /// The same, by less than a second.
    pub fn advance_clock(&self, by: Duration) {
        self.clock.advance_to(self.clock.now() + by);
    }

    /// Does what the driver has asked for by now, and no more.
    pub fn serve(&self) {
        if self.kind == Kind::Background {
            Driver::become_background_thread();
        }
        self.turner.serve(&self.clock);
    }

    /// Whether the driver has asked for a turn.
    pub fn expects_turn(&self) -> bool {
        self.turner.next_turn().is_some()
    }

    /// What a waker does to the driver's thread if it parks there.
    pub fn take_park_token(&self) {
        if let Turner::Loop(event_loop) = &self.turner {
            event_loop.interrupt.take();
        }
    }

    pub fn tick(&self, second: u64) {
        self.set_clock(second);
        self.serve();
    }

    /// Lets time pass until the task ends, and says in which second. `None` if it waits for ever.
    pub fn run<F: Future + Unpin>(&self, task: &mut Task<F>) -> Option<u64> {
        let mut polls_in_a_row = 0;
        loop {
            self.serve();
            if task.ended_at().is_some() {
                return task.ended_at();
            }
            if !task.poll_if_woken() {
                self.clock.advance_to(self.turner.next_turn()?);
                polls_in_a_row = 0;
                continue;
            }
            // A block that is past its deadline polls itself until the turn, and real polls take time.
            polls_in_a_row += 1;
            if polls_in_a_row > FREE_POLLS {
                self.advance_clock(POLL_TIME);
            }
        }
    }

    pub fn race<A: Send + 'static, B: Send + 'static>(
        &self,
        a: impl FnOnce(&Rig) -> A + Send + 'static,
        b: impl FnOnce(&Rig) -> B + Send + 'static,
    ) -> (A, B) {
        let (for_a, for_b) = (self.clone(), self.clone());
        self.order.race(move || a(&for_a), move || b(&for_b))
    }

    pub fn race_three<A: Send + 'static, B: Send + 'static, C: Send + 'static>(
        &self,
        a: impl FnOnce(&Rig) -> A + Send + 'static,
        b: impl FnOnce(&Rig) -> B + Send + 'static,
        c: impl FnOnce(&Rig) -> C + Send + 'static,
    ) -> (A, B, C) {
        let (a, (b, c)) = self.race(a, |rig| rig.race(b, c));
        (a, b, c)
    }

    /// Races `other` against the coming of `second`, and the polls that follow at once.
    pub fn against_polls<F: Future<Output: Send> + Unpin + Send + 'static, T: Send + 'static>(
        &self,
        second: u64,
        mut task: Task<F>,
        other: impl FnOnce(&Rig) -> T + Send + 'static,
    ) -> (Task<F>, T) {
        let expire = move |rig: &Rig| {
            rig.tick(second);
            _ = (0..FREE_POLLS).all(|_| task.poll_if_woken());
            task
        };
        self.race(expire, other)
    }

    /// Races `other` against the coming of `second`, and the poll that this may cause.
    pub fn against_expiry<F: Future<Output: Send> + Unpin + Send + 'static, T: Send + 'static>(
        &self,
        second: u64,
        mut task: Task<F>,
        other: impl FnOnce(&Rig) -> T + Send + 'static,
    ) -> (Task<F>, T) {
        let expire = move |rig: &Rig| {
            rig.tick(second);
            task.poll_if_woken();
            task
        };
        self.race(expire, other)
    }
}
