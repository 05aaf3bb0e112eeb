//! What turns a driver: an event loop, or a native timer.

use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};

use loom::sync::Mutex;
use tickwheel::Instant;
use tickwheel::driver::{Alarm, Clock, Driver, SystemClock};

use super::{DriverSlot, Flag, ModelClock};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// `Driver::new`, with a waker that interrupts an event loop.
    Owner,
    /// The same, with a waker that first turns the driver itself.
    TurningOwner,
    /// `Driver::with_alarm`.
    Alarm,
    /// The same, as a runtime's adapter makes it: on the system clock, keeping last timeouts, and
    /// found by the free functions.
    Adapter,
    /// `Adapter`, but every turn counts as the background thread's, as when nothing is installed.
    Background,
    /// `Alarm`, with an alarm that reports a time already past by waking from inside `poll_until`.
    WakingAlarm,
    /// `Alarm`, with an alarm that asks to be told when nothing is armed, and then unsets itself.
    DisarmingAlarm,
}

impl Kind {
    /// Whether it is on the system clock, keeps last timeouts, and is found by the free functions.
    pub(super) fn is_installed(self) -> bool {
        matches!(self, Kind::Adapter | Kind::Background)
    }
}

#[derive(Clone)]
pub(super) enum Turner {
    Loop(Arc<EventLoop>),
    Native(Arc<Setting>),
}

impl Turner {
    pub fn start(kind: Kind, clock: &ModelClock, slot: &DriverSlot) -> (Turner, Driver) {
        if let Kind::Owner | Kind::TurningOwner = kind {
            let event_loop = Arc::new(EventLoop {
                driver: Arc::downgrade(slot),
                interrupt: Arc::default(),
                sleeps_until: Default::default(),
                turns_when_woken: kind == Kind::TurningOwner,
            });
            let driver = Driver::new(clock.clone(), event_loop.clone().into());
            return (Turner::Loop(event_loop), driver);
        }
        let setting = Arc::new(Mutex::new(None));
        let alarm = NativeTimer {
            clock: clock.clone(),
            setting: setting.clone(),
            wakes_when_past: kind == Kind::WakingAlarm,
            disarms: kind == Kind::DisarmingAlarm,
        };
        let driver = if kind.is_installed() {
            Driver::with_alarm(SystemClock, alarm).keep_last_timeouts()
        } else {
            Driver::with_alarm(clock.clone(), alarm)
        };
        (Turner::Native(setting), driver)
    }

    pub fn serve(&self, clock: &ModelClock) {
        match self {
            Turner::Loop(event_loop) => {
                let has_come = |when| when <= clock.now();
                while event_loop.interrupt.take() || self.next_turn().is_some_and(has_come) {
                    let next = event_loop.turn();
                    *event_loop.sleeps_until.lock().unwrap() = next;
                }
            }
            Turner::Native(setting) => {
                let take_due = || setting.lock().unwrap().take_if(|set| set.0 <= clock.now());
                while let Some((_, waker)) = take_due() {
                    waker.wake();
                }
            }
        }
    }

    pub fn next_turn(&self) -> Option<Instant> {
        match self {
            Turner::Loop(event_loop) => *event_loop.sleeps_until.lock().unwrap(),
            Turner::Native(setting) => setting.lock().unwrap().as_ref().map(|set| set.0),
        }
    }
}

/// Only one thread at a time may serve it.
pub(super) struct EventLoop {
    driver: Weak<std::sync::Mutex<Option<Arc<Driver>>>>,
    /// Like a thread's park token: any number of wakes leave one.
    pub interrupt: Arc<Flag>,
    sleeps_until: std::sync::Mutex<Option<Instant>>,
    turns_when_woken: bool,
}

impl EventLoop {
    fn turn(&self) -> Option<Instant> {
        let driver = self.driver.upgrade()?.lock().unwrap().clone()?;
        driver.turn()
    }
}

impl Wake for EventLoop {
    fn wake(self: Arc<Self>) {
        if self.turns_when_woken {
            self.turn();
        }
        self.interrupt.clone().wake();
    }
}

type Setting = Mutex<Option<(Instant, Waker)>>;

struct NativeTimer {
    clock: ModelClock,
    setting: Arc<Setting>,
    wakes_when_past: bool,
    disarms: bool,
}

impl Alarm for NativeTimer {
    fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let is_ahead = when > self.clock.now();
        *self.setting.lock().unwrap() = is_ahead.then(|| (when, cx.waker().clone()));
        match (is_ahead, self.wakes_when_past) {
            (true, _) => {}
            (false, true) => cx.waker().wake_by_ref(),
            (false, false) => return Poll::Ready(()),
        }
        Poll::Pending
    }

    fn disarm(&mut self) -> bool {
        if self.disarms {
            *self.setting.lock().unwrap() = None;
        }
        self.disarms
    }
}
