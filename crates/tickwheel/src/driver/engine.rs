//! The clock and the wheels behind a timer, and the protocol that keeps a wake-up from being lost.
//!
//! An engine has several *shards*, each one a wheel, so that threads seldom share a lock. A *turn*
//! wakes what is due in all of them. The *plan* is the time of the next turn, and the *turner* is the
//! alarm, thread or event loop that makes it.
//!
//! | State | Written | Meaning |
//! |---|---|---|
//! | `due[i]` | Under shard `i`'s lock | No later than any deadline in that shard |
//! | `plan.wake_at` | Under the plan's lock | When the turner has been asked to turn |
//! | `turned` | By a turn, before it wakes anything | What is armed after this is still in its wheel |
//!
//! A thread that lowers `due[i]` then takes the plan's lock, and a turn ends by reading every `due`
//! under that lock. If the turn has the lock second, it sees the new deadline. If it has it first,
//! the other thread sees a plan that is too late, and tells the turner. A cancellation leaves `due[i]`
//! early, so that the next arming has nothing to report. No thread holds two of these locks at once.
//!
//! If the turner wants to know when nothing is armed, a cancellation that empties a shard raises
//! `due[i]`, and then reads every `due` under the plan's lock, just as a turn does.

use std::any::TypeId;
use std::cell::Cell;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic as std_atomic;
use std::sync::{Arc, Weak};
use std::task::Waker;

use tickwheel_core::{Key, Wheel};

use super::clock::{Clock, SystemClock};
use super::stats::{Stats, Tally};
use super::waker_wheel::{DueEntry, WakerWheel};
use crate::sync::{AtomicBool, AtomicU64, Mutex, OnceLock, Relaxed, per_thread, thread_number};
use crate::time::{Instant, NEVER, system};

/// A thread that is kept from its executor for this many nanoseconds counts as stalled.
pub(crate) const STALL: u64 = 2_000_000;

/// The most scratch space that one turn leaves for the next, in entries. A burst's is freed.
const MOST_SCRATCH_KEPT: usize = 1 << 14;

per_thread!(static IS_BACKGROUND_THREAD: Cell<bool> = Cell::new(false));

/// Marks the calling thread as no executor's, so that its turns say nothing about anyone's I/O.
#[cfg_attr(all(feature = "web", target_family = "wasm"), allow(dead_code))]
pub(super) fn become_background_thread() {
    IS_BACKGROUND_THREAD.with(|flag| flag.set(true));
}

pub(crate) struct Engine {
    /// `None` is the system clock, which is read without a virtual call.
    clock: Option<Box<dyn Clock>>,
    /// Takes the place of `clock` once the driver is gone.
    retired_clock: OnceLock<Box<dyn Clock>>,
    turning: Turning,
    /// True once the wheels have been emptied. From then on no waiter can assume that it is armed.
    has_evicted: AtomicBool,
    turned: AtomicU64,
    /// A copy of `turned` for the fast path of a poll. It is `NEVER`, which disables that path, if the
    /// engine is turned by hand, is off the system clock, or has ever evicted.
    wakes_after: AtomicU64,
    /// The time of the latest turn that came a [`STALL`] late.
    stalled_until: std_atomic::AtomicU64,
    /// Whether the latest turn was the background thread's.
    pub(super) turns_in_background: std_atomic::AtomicBool,
    pub(super) keeps_last_timeouts: std_atomic::AtomicBool,
    /// Whether the turner wants to know when nothing is armed.
    pub(super) reports_unarmed: std_atomic::AtomicBool,
    due: Box<[AtomicU64]>,
    shards: OnceLock<Box<[Weak<Shard>]>>,
    plan: Mutex<Plan>,
    /// Where a turn sorts what it finds. It is kept so that a steady load allocates nothing.
    scratch: parking_lot::Mutex<Vec<DueEntry>>,
    tally: Tally,
}

struct Plan {
    wake_at: u64,
    turner: Arc<dyn Turner>,
}

pub(crate) trait Turner: Send + Sync {
    /// Called when the plan has been brought forward, or dropped. If the turner finds that the plan's
    /// time has already come, it may call `on_miss`.
    fn follow_plan(&self, engine: &Engine, on_miss: &dyn Fn());
}

impl Turner for Waker {
    fn follow_plan(&self, _: &Engine, _: &dyn Fn()) {
        self.wake_by_ref();
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Turning {
    /// A user's event loop or a test turns the engine, whenever it likes.
    ByHand,
    /// A turn follows each deadline with no help from the user.
    Automatic,
}

impl Engine {
    /// A new engine, as its shards (a power of two), which keep it alive.
    pub(super) fn start<C: Clock>(
        clock: C,
        shards: usize,
        turning: Turning,
        turner: impl FnOnce(&Weak<Engine>) -> Arc<dyn Turner>,
    ) -> Vec<Arc<Shard>> {
        let is_custom = TypeId::of::<C>() != TypeId::of::<SystemClock>();
        let has_fast_path = !is_custom && turning == Turning::Automatic;
        let engine = Arc::new_cyclic(|engine| Engine {
            clock: is_custom.then(|| Box::new(clock) as _),
            retired_clock: OnceLock::new(),
            turning,
            has_evicted: AtomicBool::new(false),
            turned: AtomicU64::new(0),
            wakes_after: AtomicU64::new(if has_fast_path { 0 } else { NEVER }),
            stalled_until: 0.into(),
            turns_in_background: false.into(),
            keeps_last_timeouts: false.into(),
            reports_unarmed: false.into(),
            due: (0..shards).map(|_| AtomicU64::new(NEVER)).collect(),
            shards: OnceLock::new(),
            plan: Mutex::new(Plan {
                wake_at: NEVER,
                turner: turner(engine),
            }),
            scratch: Default::default(),
            tally: Tally::default(),
        });
        let shard = |index| Shard {
            engine: engine.clone(),
            index,
            wheel: WakerWheel::new(),
        };
        let shards: Vec<_> = (0..shards).map(shard).map(Arc::new).collect();
        let downgraded = || shards.iter().map(Arc::downgrade).collect();
        engine.shards.get_or_init(downgraded);
        shards
    }

    /// `None` once the driver and every timer on that shard are gone, and with them all that waited.
    fn shard(&self, index: usize) -> Option<Arc<Shard>> {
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
        let reading = self.retired_clock.get().map_or(clock, Box::as_ref).now();
        // The wheels never go back, so a timer behind them would be fired and re-armed in a loop.
        Instant::from_nanos(reading.as_nanos().clamp(self.turned(), NEVER - 1))
    }

    /// Whether the clock says that the tick `when` has come.
    #[inline]
    pub fn has_come(&self, when: u64) -> bool {
        when <= self.turned() || (when < NEVER && when <= self.now().as_nanos())
    }

    #[inline]
    pub fn is_on_system_clock(&self) -> bool {
        self.clock.is_none()
    }

    pub fn is_virtual(&self) -> bool {
        let clock = self.retired_clock.get().or(self.clock.as_ref());
        clock.is_some_and(|clock| clock.is_virtual())
    }

    /// Whether the clock alone decides what is due, because a turn may never come.
    #[inline]
    pub fn is_exact(&self) -> bool {
        let is_by_hand = || self.turning == Turning::ByHand && !self.is_retired();
        self.wakes_after.load(Relaxed) == NEVER && (is_by_hand() || self.is_virtual())
    }

    /// The time of the latest turn.
    #[inline]
    pub fn turned(&self) -> u64 {
        self.turned.load(Relaxed)
    }

    pub fn turns_in_background(&self) -> bool {
        self.turns_in_background.load(Relaxed)
    }

    /// Whether a turn at or after the tick `when` came late, and so woke tasks that were due far apart.
    pub fn has_stalled_past(&self, when: u64) -> bool {
        when <= self.stalled_until.load(Relaxed)
    }

    /// Whether a waker that was armed for the tick `when` is sure to be in its wheel, or to be woken
    /// after this call.
    #[inline]
    pub(super) fn still_holds(&self, when: u64) -> bool {
        self.turned() < when && !self.has_evicted.load(Relaxed)
    }

    /// [`still_holds`](Self::still_holds), for an engine that turns by itself on the system clock.
    #[inline]
    pub(super) fn will_wake_at(&self, when: u64) -> bool {
        self.wakes_after.load(Relaxed) < when
    }

    #[inline]
    pub(super) fn is_retired(&self) -> bool {
        self.retired_clock.get().is_some()
    }

    pub(super) fn wake_at(&self) -> Option<Instant> {
        Instant::finite(self.plan.lock().wake_at)
    }

    pub(super) fn stats(&self) -> Stats {
        let waiting = self.shards().map(|shard| shard.wheel.0.lock().len());
        self.tally.stats(waiting.sum())
    }

    fn earliest_due(&self) -> u64 {
        let dues = self.due.iter().map(|due| due.load(Relaxed));
        dues.fold(NEVER, u64::min)
    }

    /// Makes sure that a turn comes by `when`. `on_miss` is as for [`Turner::follow_plan`].
    #[cold]
    pub fn request_turn(&self, when: u64, on_miss: &dyn Fn()) {
        let mut plan = self.plan.lock();
        if when < plan.wake_at {
            plan.wake_at = when;
            self.tell_turner(plan, on_miss);
        }
    }

    fn drop_plan_if_unarmed(&self) {
        let mut plan = self.plan.lock();
        if self.earliest_due() == NEVER {
            plan.wake_at = NEVER;
            self.tell_turner(plan, &|| ());
        }
    }

    fn tell_turner(&self, plan: impl Deref<Target = Plan>, on_miss: &dyn Fn()) {
        let turner = plan.turner.clone();
        drop(plan);
        self.evict_on_panic(|| turner.follow_plan(self, on_miss));
    }

    /// Wakes what is due, and returns when to turn next.
    pub fn turn(&self) -> Option<Instant> {
        self.turn_until(NEVER)
    }

    /// A [`turn`](Self::turn) that leaves what is due after the tick `latest` for the next.
    pub(super) fn turn_until(&self, latest: u64) -> Option<Instant> {
        let now = self.now().as_nanos().min(latest);
        let is_in_background = IS_BACKGROUND_THREAD.try_with(Cell::get).unwrap_or(false);
        self.turns_in_background.store(is_in_background, Relaxed);
        self.turned.fetch_max(now, Relaxed);
        self.wakes_after.fetch_max(now, Relaxed);

        let mut scratch = std::mem::take(&mut *self.scratch.lock());
        let mut earliest = NEVER;
        for (index, due) in self.due.iter().enumerate() {
            // A shard that would set the next wake is visited too: it may have been emptied.
            let next = due.load(Relaxed);
            if now.saturating_sub(next) > STALL {
                self.stalled_until.fetch_max(now, Relaxed);
            }
            if next <= now || next < earliest {
                match self.shard(index) {
                    Some(shard) => shard.wheel.fire(now, due, &self.tally, &mut scratch),
                    None => due.store(NEVER, Relaxed),
                }
                earliest = earliest.min(due.load(Relaxed));
            }
        }
        if scratch.capacity() <= MOST_SCRATCH_KEPT {
            *self.scratch.lock() = scratch;
        }
        let mut plan = self.plan.lock();
        plan.wake_at = self.earliest_due();
        Instant::finite(plan.wake_at)
    }

    /// Forgets the plan and wakes every waiter, for when the turn that they wait for may not come.
    /// Each arms again in its next poll, and so asks for a turn again.
    pub(super) fn evict(&self) {
        self.has_evicted.store(true, Relaxed);
        self.wakes_after.fetch_max(NEVER, Relaxed);
        self.plan.lock().wake_at = NEVER;
        for shard in self.shards() {
            shard.wheel.evict(shard.due());
        }
    }

    /// Calls the turner's foreign code. If that panics, other waiters must stop relying on the plan.
    pub(super) fn evict_on_panic<R>(&self, call: impl FnOnce() -> R) -> R {
        catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
            self.evict();
            resume_unwind(panic)
        })
    }

    /// Replaces the clock, when the driver goes. [`Self::hand_over`] must follow.
    pub(super) fn retire(&self, clock: Box<dyn Clock>) {
        self.retired_clock.get_or_init(|| clock);
    }

    /// Replaces the turner.
    ///
    /// Waiters are woken rather than moved. Most belong to a runtime's tasks, which are about to be
    /// dropped, and only one that waits again should start a thread.
    pub(super) fn hand_over(&self, turner: Arc<dyn Turner>) {
        let old = std::mem::replace(&mut self.plan.lock().turner, turner);
        drop(old);
        self.evict();
    }
}

/// It is aligned so that two threads share no cache line, for a lock or for a reference count.
#[repr(align(128))]
pub(super) struct Shard {
    pub engine: Arc<Engine>,
    index: usize,
    wheel: WakerWheel,
}

impl Shard {
    #[inline]
    fn due(&self) -> &AtomicU64 {
        &self.engine.due[self.index]
    }

    #[inline]
    fn index_for_this_thread(&self) -> usize {
        thread_number() & (self.engine.due.len() - 1)
    }

    #[inline]
    pub fn is_for_this_thread(&self) -> bool {
        self.index == self.index_for_this_thread()
    }

    /// The calling thread's shard, if that is another one and still exists.
    #[inline]
    pub fn other_for_this_thread(&self) -> Option<Arc<Shard>> {
        let index = self.index_for_this_thread();
        if index == self.index {
            return None;
        }
        self.engine.shard(index)
    }

    /// Changes the wheel under its lock. `change` returns the tick that it armed, or `NEVER`.
    ///
    /// Returns that tick if it is the wheel's earliest. The caller must then
    /// [ask for a turn](Engine::request_turn).
    #[inline]
    pub fn arm(&self, change: impl FnOnce(&mut Wheel<Waker>) -> u64) -> Option<u64> {
        let mut wheel = self.wheel.0.lock();
        let armed = change(&mut wheel);
        if armed >= NEVER || armed >= self.due().load(Relaxed) {
            return None;
        }
        self.due().store(armed, Relaxed);
        Some(armed)
    }

    /// Takes a waker out. `key` is called under the lock.
    #[inline]
    pub fn remove(&self, key: impl FnOnce() -> Option<Key>) -> Option<Waker> {
        let mut wheel = self.wheel.0.lock();
        let waker = wheel.remove(key()?);
        if self.engine.reports_unarmed.load(Relaxed) {
            self.report_if_unarmed(wheel);
        }
        waker
    }

    #[cold]
    fn report_if_unarmed(&self, wheel: impl Deref<Target = Wheel<Waker>>) {
        if wheel.next_wake().is_none() {
            self.due().store(NEVER, Relaxed);
            drop(wheel);
            self.engine.drop_plan_if_unarmed();
        }
    }
}
