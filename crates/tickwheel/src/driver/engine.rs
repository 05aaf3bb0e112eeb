//! The wheels behind a timer, and the agreement that keeps a wake-up from being lost.
//!
//! Who may touch what:
//!
//! - A wheel: any thread, under its lock. No waker is woken, cloned or dropped there.
//! - `due[i]`: written only under the lock of wheel `i`, and never later than a deadline in it. A
//!   cancellation leaves it early, so that the next arming has nothing to report.
//! - `plan.wake_at`: under the plan lock; the time by which the turner has been asked to turn.
//! - `reached`: a time that has come. Anyone may raise it, and a turn does before it fires anything.
//!
//! Whoever lowers `due[i]` then takes the plan lock, and a turn ends by reading every `due` under
//! that lock. So either the turn sees the new deadline, or the armer sees the turn's plan and tells
//! the turner if it is too late. No thread holds two of these locks at once.

use std::any::TypeId;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::task::Waker;

use tickwheel_core::Wheel;

use super::alarm::AlarmSlot;
use super::retirement::{Afterlife, HeirAlarm};
use super::{Alarm, Clock, SystemClock};
use crate::instant::NEVER;
use crate::sync::{AtomicU64, Mutex, OnceLock, Relaxed, thread_number};
use crate::{Instant, Timer};

/// The most entries that a turn touches before it lets go of a wheel's lock.
const BATCH: usize = 64;

pub(crate) struct Engine {
    /// `None` is the system clock, which is read without a virtual call.
    clock: Option<Box<dyn Clock>>,
    afterlife: OnceLock<Afterlife>,
    due: Box<[AtomicU64]>,
    lanes: OnceLock<Box<[Weak<Lane>]>>,
    reached: AtomicU64,
    plan: Mutex<Plan>,
    pub(super) alarm: AlarmSlot,
}

struct Plan {
    wake_at: u64,
    /// Whom to tell when `wake_at` is lowered; without one, the alarm is set.
    owner: Option<Arc<Waker>>,
}

/// Who turns an engine.
pub(crate) enum Turner {
    Owner(Waker),
    Alarm(Box<dyn Alarm>),
}

/// What a [`Timer`] points to: one of an engine's wheels. It is aligned so that two threads share no
/// cache line, for a lock or for a reference count.
#[repr(align(128))]
pub(crate) struct Lane {
    pub engine: Arc<Engine>,
    index: usize,
    /// The engine's lanes, less one.
    mask: usize,
    wheel: Mutex<Wheel<Waker>>,
}

impl Lane {
    /// The calling thread's lane, if that is another one and still exists.
    #[inline]
    pub fn of_this_thread(&self) -> Option<Arc<Lane>> {
        let index = thread_number() & self.mask;
        if index == self.index {
            return None;
        }
        self.engine.lane(index)
    }

    /// Whether it is the calling thread's, and holding on to it holds on to no runtime.
    #[inline]
    pub fn is_worth_keeping(&self) -> bool {
        let engine = &self.engine;
        self.index == thread_number() & self.mask && engine.clock.is_none() && !engine.is_retired()
    }

    /// Whether the driver is to visit this wheel at or before `when` as things stand.
    #[inline]
    pub fn is_visited_by(&self, when: u64) -> bool {
        self.engine.due[self.index].load(Relaxed) <= when
    }

    /// Changes the wheel under its lock. `change` returns the deadline that it armed, or `NEVER`,
    /// and a waker that it took out.
    #[inline]
    pub fn change(&self, change: impl FnOnce(&mut Wheel<Waker>) -> (u64, Option<Waker>)) {
        let mut wheel = self.wheel.lock();
        let (armed, displaced) = change(&mut wheel);
        let due = &self.engine.due[self.index];
        let is_earliest = armed < NEVER && armed < due.load(Relaxed);
        if is_earliest {
            due.store(armed, Relaxed);
        }
        drop(wheel);
        if is_earliest {
            self.engine.request_turn(armed);
        }
        drop(displaced);
    }
}

impl Engine {
    /// A new engine, as one timer for each of its `shards` wheels (a power of two).
    pub fn start<C: Clock>(
        clock: C,
        shards: usize,
        turner: impl FnOnce(&Weak<Engine>) -> Turner,
    ) -> Box<[Timer]> {
        let is_custom = TypeId::of::<C>() != TypeId::of::<SystemClock>();
        let engine = Arc::new_cyclic(|engine| {
            let (owner, alarm) = match turner(engine) {
                Turner::Owner(waker) => (Some(Arc::new(waker)), None),
                Turner::Alarm(alarm) => (None, Some(alarm)),
            };
            let wake_at = NEVER;
            Engine {
                clock: is_custom.then(|| Box::new(clock) as _),
                afterlife: OnceLock::new(),
                due: (0..shards).map(|_| AtomicU64::new(NEVER)).collect(),
                lanes: OnceLock::new(),
                reached: AtomicU64::new(0),
                plan: Mutex::new(Plan { wake_at, owner }),
                alarm: AlarmSlot::new(engine.clone(), alarm),
            }
        });
        let lane = |index| {
            Timer(Arc::new(Lane {
                engine: engine.clone(),
                index,
                mask: shards - 1,
                wheel: Mutex::new(Wheel::new()),
            }))
        };
        let lanes: Box<[Timer]> = (0..shards).map(lane).collect();
        let weak_lanes = || lanes.iter().map(|lane| Arc::downgrade(&lane.0)).collect();
        engine.lanes.get_or_init(weak_lanes);
        lanes
    }

    /// `None` once the driver and every timer on that lane are gone, and with them all that waited.
    fn lane(&self, index: usize) -> Option<Arc<Lane>> {
        self.lanes.get()?[index].upgrade()
    }

    #[inline]
    pub fn now(&self) -> Instant {
        match &self.clock {
            None => Instant::system_now(),
            Some(clock) => self.read_custom(&**clock),
        }
    }

    fn read_custom(&self, clock: &dyn Clock) -> Instant {
        let reading = match self.afterlife.get() {
            None => clock.now(),
            Some(afterlife) => afterlife.now(),
        };
        // The wheels never go back, so a timer behind them would be fired and re-armed in a loop.
        Instant::from_nanos(reading.as_nanos().clamp(self.reached(), NEVER - 1))
    }

    /// Whether instants mean the same on both engines.
    pub fn shares_clock_with(&self, other: &Engine) -> bool {
        std::ptr::eq(self, other) || (self.clock.is_none() && other.clock.is_none())
    }

    /// Whether the clock says that `when` has come. If so, this thread's later polls will agree.
    pub fn has_come(&self, when: u64) -> bool {
        let has_come = when < NEVER && when <= self.now().as_nanos();
        if has_come {
            self.reached.fetch_max(when, Relaxed);
        }
        has_come
    }

    /// A time that has come. Short of retirement, nothing armed after it has been fired.
    #[inline]
    pub fn reached(&self) -> u64 {
        self.reached.load(Relaxed)
    }

    #[inline]
    pub fn is_retired(&self) -> bool {
        self.afterlife.get().is_some()
    }

    pub(super) fn wake_at(&self) -> Option<Instant> {
        Instant::finite(self.plan.lock().wake_at)
    }

    #[cold]
    fn request_turn(&self, when: u64) {
        let mut plan = self.plan.lock();
        if when >= plan.wake_at {
            return;
        }
        plan.wake_at = when;
        let owner = plan.owner.clone();
        drop(plan);
        match owner {
            Some(owner) => owner.wake_by_ref(),
            None => self.alarm.set(self),
        }
    }

    /// Wakes what is due, and returns when to turn next.
    pub fn turn(&self) -> Option<Instant> {
        let now = self.now().as_nanos();
        self.reached.fetch_max(now, Relaxed);
        let mut earliest = NEVER;
        for (index, due) in self.due.iter().enumerate() {
            // A wheel that would set the next wake is visited too: it may have been emptied.
            let due = due.load(Relaxed);
            if due <= now || due < earliest {
                earliest = earliest.min(self.fire(index, now));
            }
        }
        let mut plan = self.plan.lock();
        let dues = self.due.iter().map(|due| due.load(Relaxed));
        plan.wake_at = dues.fold(NEVER, u64::min);
        Instant::finite(plan.wake_at)
    }

    /// Wakes what is due in one wheel, and returns that wheel's next wake.
    fn fire(&self, index: usize, now: u64) -> u64 {
        let Some(lane) = self.lane(index) else {
            self.due[index].store(NEVER, Relaxed);
            return NEVER;
        };
        let mut wakers = [const { None }; BATCH];
        loop {
            let mut wheel = lane.wheel.lock();
            let mut budget = BATCH;
            for slot in &mut wakers {
                match wheel.pop_expired_within(now, &mut budget) {
                    Ok(Some(expired)) => *slot = Some(expired.value),
                    Ok(None) | Err(_) => break,
                }
            }
            let due = wheel.next_wake().unwrap_or(NEVER);
            self.due[index].store(due, Relaxed);
            drop(wheel);
            wake_all(wakers.iter_mut().map_while(Option::take));
            if budget > 0 {
                return due;
            }
        }
    }

    /// Hands the engine over to `heir`, or to the background thread.
    ///
    /// Waiters are woken rather than moved. Most belong to a runtime's tasks, which are about to be
    /// dropped, and only one that waits again should start a thread.
    pub(super) fn retire(&self, heir: Option<Timer>) {
        let last_reading = self.clock.as_ref().map(|_| self.now());
        let afterlife = Afterlife::new(last_reading, heir);
        self.afterlife.get_or_init(|| afterlife.clone());
        self.alarm.replace(Box::new(HeirAlarm::new(afterlife)));

        let mut plan = self.plan.lock();
        plan.wake_at = NEVER;
        let owner = plan.owner.take();
        drop(plan);
        drop(owner);

        for lane in (0..self.due.len()).filter_map(|index| self.lane(index)) {
            let mut wheel = lane.wheel.lock();
            let wakers = wheel.take_all();
            self.due[lane.index].store(NEVER, Relaxed);
            drop(wheel);
            wake_all(wakers);
        }
    }
}

/// One waker's panic must not cost the others their wake-up. The panic hook has reported it.
pub(crate) fn wake_all(wakers: impl IntoIterator<Item = Waker>) {
    for waker in wakers {
        let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
    }
}
