use core::pin::pin;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};
use core::task::{Context, Poll, Waker};
use core::time::Duration;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Wake;

use crate::ticks::NEVER;
use crate::{Alarm, Timer};

/// An [`Alarm`] in virtual time, for tests on a host. Its clock starts at zero, and moves only when
/// it is told to. Give each test a timer of its own, as tests run in parallel.
///
/// ```
/// use core::{future::pending, time::Duration};
/// use tickwheel_embedded::{ManualAlarm, Timer};
///
/// static TIMER: Timer<ManualAlarm<1_000>, 4> = Timer::new(ManualAlarm::new());
///
/// let silence = TIMER.timeout(Duration::from_secs(3_600), pending::<()>());
/// assert!(TIMER.block_on(silence).is_err());
/// assert_eq!((TIMER.now(), TIMER.alarm().interrupts()), (3_600_001, 1));
/// ```
///
/// Its feature brings in `std`, and `critical-section`'s implementation for it, so turn it on under
/// `[dev-dependencies]`.
#[derive(Debug, Default)]
pub struct ManualAlarm<const TICK_HZ: u64>(Mutex<Registers>);

#[derive(Debug, Default)]
struct Registers {
    now: u64,
    alarm_at: Option<u64>,
    interrupts: u64,
}

impl<const TICK_HZ: u64> ManualAlarm<TICK_HZ> {
    /// A clock at tick zero.
    pub const fn new() -> Self {
        Self(Mutex::new(Registers {
            now: 0,
            alarm_at: None,
            interrupts: 0,
        }))
    }

    /// The tick for which the alarm is set.
    pub fn when(&self) -> Option<u64> {
        self.registers().alarm_at
    }

    /// How many interrupts the timer has taken.
    pub fn interrupts(&self) -> u64 {
        self.registers().interrupts
    }

    /// Sets the clock, forward or back, as if interrupts were masked. One that comes due is taken
    /// when the timer next [advances](Timer::advance_to).
    pub fn set_now(&self, tick: u64) {
        self.registers().now = tick;
    }

    /// If the alarm is set for `tick` or earlier, moves the clock to it and returns true.
    fn raise_interrupt_by(&self, tick: u64) -> bool {
        let mut registers = self.registers();
        let Some(at) = registers.alarm_at.take_if(|at| *at <= tick) else {
            return false;
        };
        registers.now = registers.now.max(at);
        registers.interrupts += 1;
        true
    }

    fn registers(&self) -> MutexGuard<'_, Registers> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<const TICK_HZ: u64> Alarm for ManualAlarm<TICK_HZ> {
    const TICK_HZ: u64 = TICK_HZ;

    fn now(&self) -> u64 {
        self.registers().now
    }

    fn set(&self, at: Option<u64>) {
        self.registers().alarm_at = at;
    }
}

impl<const TICK_HZ: u64, const N: usize> Timer<ManualAlarm<TICK_HZ>, N> {
    /// [Advances](Self::advance_to) by `duration`, rounded up to ticks. A limit of the same length
    /// needs one tick more.
    pub fn advance(&self, duration: Duration) {
        self.advance_to(self.now().saturating_add(self.ticks(duration)));
    }

    /// Moves the clock forward to `tick`, and takes each interrupt on the way. That wakes tasks, but
    /// polls none. A tick in the past counts as the current one.
    pub fn advance_to(&self, tick: u64) {
        // The last tick stands for no deadline, so the clock stops short of it.
        let tick = tick.max(self.now()).min(NEVER - 1);
        while self.alarm().raise_interrupt_by(tick) {
            self.on_alarm();
        }
        let mut registers = self.alarm().registers();
        registers.now = registers.now.max(tick);
    }

    /// Runs `future` to its end. Whenever it waits, the clock jumps to the alarm. While it keeps
    /// waking itself the clock stands still, unless that is because `N` is too small.
    ///
    /// # Panics
    ///
    /// If the future waits while no deadline is set, since nothing here would ever wake it.
    #[track_caller]
    pub fn block_on<F: IntoFuture>(&self, future: F) -> F::Output {
        let woken = Arc::new(Woken(AtomicBool::new(false)));
        let waker = Waker::from(woken.clone());
        let mut future = pin!(future.into_future());
        let mut polls_without_a_slot = 0;
        loop {
            let overflows = self.overflows();
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return output;
            }
            if woken.0.load(SeqCst) && self.overflows() > overflows {
                polls_without_a_slot += 1;
            } else {
                polls_without_a_slot = 0;
            }
            if polls_without_a_slot > POLLS_TO_FIND_A_SLOT {
                self.advance_to(self.now() + 1);
            }
            while !woken.0.swap(false, SeqCst) {
                let Some(at) = self.alarm().when() else {
                    panic!("`block_on` would hang: its future waits, and no deadline is set");
                };
                self.advance_to(at);
            }
        }
    }
}

/// If this many polls in a row overflow, the future's parts are taking slots from each other. They
/// stop only when a deadline passes, so the clock must move.
const POLLS_TO_FIND_A_SLOT: u64 = 8;

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}
