//! What a timer's shards share, and the agreement that keeps a wake-up from being lost.
//!
//! There are two parties. An *armer* puts a deadline in a shard. The *turner*, which is an alarm or
//! an event loop, calls [`Engine::turn`] to wake what is due.
//!
//! | State | Written by | Meaning |
//! |---|---|---|
//! | `due[i]` | Either, under shard `i`'s lock | No later than any deadline in that shard |
//! | `plan.wake_at` | Either, under the plan's lock | When the turner has been asked to turn |
//! | `turned` | The turner, before it wakes anything | What is armed after this is still in its wheel |
//!
//! An armer that lowers `due[i]` then takes the plan's lock, and a turn ends by reading every `due`
//! under that lock. If the turn has the lock second, it sees the new deadline. If it has it first,
//! the armer sees a plan that is too late, and tells the turner. A cancellation leaves `due[i]`
//! early, so that the next arming has nothing to report. No thread holds two of these locks at once.
//!
//! For an alarm that [asks to be disarmed](Alarm::disarm), a cancellation that leaves a shard with no
//! deadline raises `due[i]`, and then reads every `due` under the plan's lock, just as a turn does.

use std::any::TypeId;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Weak};
use std::task::Waker;

use super::alarm::AlarmSlot;
use super::retirement::{FallbackAlarm, RetiredClock};
use super::shard::{Found, Shard};
use super::stats::{Stats, Tally};
use super::{Alarm, Clock, SystemClock, Timer};
use crate::sync::{AtomicBool, AtomicU64, Mutex, OnceLock, Relaxed};
use crate::time::{Instant, NEVER, system};

/// The most room that one turn leaves for the next, in entries. More is a burst's, and is freed.
const MOST_ROOM_KEPT: usize = 1 << 14;

pub(crate) struct Engine {
    /// `None` is the system clock, which is read without a virtual call.
    clock: Option<Box<dyn Clock>>,
    /// True if time passes by itself and turns follow by themselves, so that one can wait for a turn.
    is_self_turning: bool,
    /// True once the wheels have been emptied. From then on no waiter can assume that it is armed.
    has_evicted: AtomicBool,
    turned: AtomicU64,
    /// `turned` while the engine turns promptly, and otherwise the end of time. It is the one word
    /// that a timeout reads when it is polled again.
    calm_after: AtomicU64,
    /// See [`Driver::keep_last_timeouts`](super::Driver::keep_last_timeouts).
    keeps_last_timeouts: std::sync::atomic::AtomicBool,
    pub(super) due: Box<[AtomicU64]>,
    shards: OnceLock<Box<[Weak<Shard>]>>,
    retired: OnceLock<RetiredClock>,
    plan: Mutex<Plan>,
    pub(super) alarm: AlarmSlot,
    /// Where a turn sorts what it finds, kept so that a steady load allocates nothing.
    room: parking_lot::Mutex<Vec<Found>>,
    pub(super) tally: Tally,
}

struct Plan {
    wake_at: u64,
    /// Whom to tell when `wake_at` is lowered; without one, the alarm is set.
    owner: Option<Arc<Waker>>,
}

/// Who turns an engine.
pub(crate) enum Turner {
    /// A user's event loop, or a test. The waker asks for a turn.
    ByHand(Waker),
    /// A thread or task that does nothing else. The waker tells it that the plan is earlier.
    Dedicated(Waker),
    Alarm(Box<dyn Alarm>),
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
            let turner = turner(engine);
            let is_self_turning = !is_custom && !matches!(turner, Turner::ByHand(_));
            let (owner, alarm) = match turner {
                Turner::ByHand(waker) | Turner::Dedicated(waker) => (Some(Arc::new(waker)), None),
                Turner::Alarm(alarm) => (None, Some(alarm)),
            };
            let wake_at = NEVER;
            Engine {
                clock: is_custom.then(|| Box::new(clock) as _),
                is_self_turning,
                has_evicted: AtomicBool::new(false),
                turned: AtomicU64::new(0),
                calm_after: AtomicU64::new(if is_self_turning { 0 } else { NEVER }),
                keeps_last_timeouts: false.into(),
                due: (0..shards).map(|_| AtomicU64::new(NEVER)).collect(),
                shards: OnceLock::new(),
                retired: OnceLock::new(),
                plan: Mutex::new(Plan { wake_at, owner }),
                alarm: AlarmSlot::new(engine.clone(), alarm),
                room: Default::default(),
                tally: Tally::default(),
            }
        });
        let timer = |index| Timer::on(Arc::new(Shard::new(engine.clone(), index)));
        let timers: Box<[Timer]> = (0..shards).map(timer).collect();
        let weak = |timer: &Timer| Arc::downgrade(timer.shard());
        (engine.shards).get_or_init(|| timers.iter().map(weak).collect());
        timers
    }

    /// `None` once the driver and every timer on that shard are gone, and with them all that waited.
    pub(super) fn shard(&self, index: usize) -> Option<Arc<Shard>> {
        self.shards.get()?[index].upgrade()
    }

    fn shards(&self) -> impl Iterator<Item = Arc<Shard>> {
        (0..self.due.len()).filter_map(|index| self.shard(index))
    }

    #[inline]
    pub fn now(&self) -> Instant {
        match &self.clock {
            None => system::now(),
            Some(clock) => self.read_custom(&**clock),
        }
    }

    fn read_custom(&self, clock: &dyn Clock) -> Instant {
        let reading = match self.retired.get() {
            None => clock.now(),
            Some(retired) => retired.now(),
        };
        // The wheels never go back, so a timer behind them would be fired and re-armed in a loop.
        Instant::from_nanos(reading.as_nanos().clamp(self.turned(), NEVER - 1))
    }

    /// Whether the clock says that the tick `when` has come.
    #[inline]
    pub fn has_come(&self, when: u64) -> bool {
        when <= self.turned()
            || match &self.clock {
                None => system::has_come(when),
                Some(clock) => when < NEVER && when <= self.read_custom(&**clock).as_nanos(),
            }
    }

    #[inline]
    pub fn is_on_system_clock(&self) -> bool {
        self.clock.is_none()
    }

    /// The time of the latest turn.
    #[inline]
    pub fn turned(&self) -> u64 {
        self.turned.load(Relaxed)
    }

    /// Whether a turn can be counted on to follow each deadline, with no help from its waiter.
    #[inline]
    pub fn turns_promptly(&self) -> bool {
        self.is_self_turning && !self.has_evicted()
    }

    /// Whether a waker that was armed for the tick `when` is sure to be in its wheel, or to be woken
    /// after this call.
    #[inline]
    pub(super) fn still_holds(&self, when: u64) -> bool {
        self.turned() < when && !self.has_evicted()
    }

    /// [`turns_promptly`](Self::turns_promptly) and [`still_holds`](Self::still_holds) at once.
    #[inline]
    pub(super) fn will_wake_at(&self, when: u64) -> bool {
        self.calm_after.load(Relaxed) < when
    }

    #[inline]
    fn has_evicted(&self) -> bool {
        self.has_evicted.load(Relaxed)
    }

    pub(super) fn keep_last_timeouts(&self) {
        (self.keeps_last_timeouts).store(self.is_self_turning, Relaxed);
    }

    #[inline]
    pub(super) fn keeps_last_timeouts(&self) -> bool {
        self.keeps_last_timeouts.load(Relaxed)
    }

    #[inline]
    pub(super) fn is_retired(&self) -> bool {
        self.retired.get().is_some()
    }

    pub(super) fn wake_at(&self) -> Option<Instant> {
        Instant::finite(self.plan.lock().wake_at)
    }

    pub(super) fn stats(&self) -> Stats {
        let waiting = self.shards().map(|shard| shard.len()).sum();
        self.tally.stats(waiting)
    }

    /// Sees to it that a turn comes by `when`. `on_miss` is as for [`AlarmSlot::set`].
    #[cold]
    pub(super) fn request_turn(&self, when: u64, on_miss: &dyn Fn()) {
        let mut plan = self.plan.lock();
        if when >= plan.wake_at {
            return;
        }
        plan.wake_at = when;
        let owner = plan.owner.clone();
        drop(plan);
        match owner {
            Some(owner) => self.evict_on_panic(|| owner.wake_by_ref()),
            None => self.alarm.set(self, on_miss),
        }
    }

    /// Disarms the alarm, unless some shard still has a deadline.
    pub(super) fn drop_plan_if_unarmed(&self) {
        let mut plan = self.plan.lock();
        if self.due.iter().all(|due| due.load(Relaxed) == NEVER) {
            plan.wake_at = NEVER;
            drop(plan);
            self.alarm.set(self, &|| ());
        }
    }

    /// Wakes what is due, and returns when to turn next.
    pub fn turn(&self) -> Option<Instant> {
        self.turn_until(NEVER)
    }

    /// A [`turn`](Self::turn) that leaves what is due after the tick `latest` for the next.
    pub(super) fn turn_until(&self, latest: u64) -> Option<Instant> {
        let reading = self.now().as_nanos();
        let now = reading.min(latest);
        self.turned.fetch_max(now, Relaxed);
        self.calm_after.fetch_max(now, Relaxed);
        let mut room = std::mem::take(&mut *self.room.lock());
        let mut earliest = NEVER;
        for (index, due) in self.due.iter().enumerate() {
            // A shard that would set the next wake is visited too: it may have been emptied.
            let next = due.load(Relaxed);
            if next <= now || next < earliest {
                match self.shard(index) {
                    Some(shard) => shard.fire(now, reading, &mut room),
                    None => due.store(NEVER, Relaxed),
                }
                earliest = earliest.min(due.load(Relaxed));
            }
        }
        if room.capacity() <= MOST_ROOM_KEPT {
            *self.room.lock() = room;
        }
        let mut plan = self.plan.lock();
        let dues = self.due.iter().map(|due| due.load(Relaxed));
        plan.wake_at = dues.fold(NEVER, u64::min);
        Instant::finite(plan.wake_at)
    }

    /// Forgets the plan and wakes every waiter, for when the turn that they wait for may not come.
    /// Each arms again in its next poll, and so asks afresh.
    pub(super) fn evict(&self) {
        self.has_evicted.store(true, Relaxed);
        self.calm_after.fetch_max(NEVER, Relaxed);
        self.plan.lock().wake_at = NEVER;
        self.shards().for_each(|shard| shard.evict());
    }

    /// Calls on the turner. If that panics, other waiters must not go on trusting in the plan.
    pub(super) fn evict_on_panic<R>(&self, call: impl FnOnce() -> R) -> R {
        catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
            self.evict();
            resume_unwind(panic)
        })
    }

    /// Hands the engine over to `fallback`, or to the background thread.
    ///
    /// Waiters are woken rather than moved. Most belong to a runtime's tasks, which are about to be
    /// dropped, and only one that waits again should start a thread.
    pub(super) fn retire(&self, fallback: Option<Timer>) {
        let last_reading = self.clock.as_ref().map(|_| self.now());
        let clock = RetiredClock::new(last_reading, fallback);
        self.retired.get_or_init(|| clock.clone());
        self.alarm.replace(Box::new(FallbackAlarm::new(clock)));
        let owner = self.plan.lock().owner.take();
        drop(owner);
        self.evict();
    }
}

/// One waker's panic must not cost the others their wake-up. The panic hook has reported it.
pub(crate) fn wake_all(wakers: impl IntoIterator<Item = Waker>) {
    for waker in wakers {
        let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
    }
}
