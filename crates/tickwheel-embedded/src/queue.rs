//! The state that tasks and the interrupt share.
//!
//! It is touched only in a critical section, and no waker's code runs there: wakers are cloned on
//! the way in, and handed out to be woken or dropped.
//!
//! No wake-up is lost because of one rule. While a slot holds a waker, the wheel has the slot's
//! deadline, and either the alarm is set for `alarm_at`, in time for it, or `expire` is running and
//! will set it. A slot without a waker is owed a poll, which establishes the rule again.

use core::cell::{Cell, RefCell};
use core::ops::ControlFlow::{self, Break, Continue};
use core::task::{Poll, Waker};
use core::time::Duration;

use critical_section::Mutex;
use tickwheel_core::{FixedWheel, Key, OutOfBudget};

use crate::ticks::{self, NEVER, unless_never};
use crate::{Alarm, Elapsed, RescheduleError};

/// How many timers one critical section may move within the wheel.
const MOVES_PER_SECTION: usize = 4;

/// How many such sections one interrupt gets. It puts off the rest of its sorting, because one
/// bucket may hold every timer, and those that are due would wait for all the others.
const SORTING_SECTIONS: u32 = 4;

/// How many timers' sorting one critical section may put off.
const DEFERRALS_PER_SECTION: usize = 40;

/// A [`Queue`] without its type parameters, so that futures and handles need none.
pub(crate) trait AnyQueue: Sync {
    fn after(&self, limit: Option<Duration>) -> u64;

    /// Expires a timer, or has `waker` woken when it is due. Without a `key` the deadline is `when`,
    /// and a slot is taken if one is needed; with a `key` the slot knows the deadline.
    fn poll(&self, key: &mut Option<Key>, when: u64, waker: &Waker) -> Poll<Elapsed>;

    fn reschedule(&self, key: Key, when: u64) -> Result<(), RescheduleError>;

    /// The deadline, and how the block ended if it has.
    fn status(&self, key: Key) -> (u64, Option<RescheduleError>);

    fn add_holder(&self, key: Key);

    /// Frees the slot if this was its last holder.
    fn release(&self, key: Key, holder: Holder);
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Holder {
    /// Its going finishes the block.
    Future,
    Handle,
}

struct Slot {
    when: u64,
    waker: Option<Waker>,
    /// The future, until it ends, and each handle.
    holders: usize,
    /// The `Cell` hides the enum's spare values. The wheel would mark its vacant slots with one,
    /// and a `static` that isn't all zeros is stored in flash.
    ended: Cell<Option<RescheduleError>>,
}

struct State<const N: usize> {
    wheel: FixedWheel<Slot, N>,
    alarm_at: Option<u64>,
    overflows: u32,
    /// The task that stands in for the interrupt. It is woken when `alarm_at` moves earlier.
    #[cfg(feature = "driver-task")]
    driver: Option<Waker>,
}

/// Wakers on their way out of a critical section.
#[derive(Default)]
struct Outbox {
    due: Option<Waker>,
    #[cfg(feature = "driver-task")]
    driver: Option<Waker>,
}

impl Outbox {
    #[inline]
    fn wake(self) {
        #[cfg(feature = "driver-task")]
        if let Some(driver) = self.driver {
            driver.wake();
        }
        if let Some(due) = self.due {
            due.wake();
        }
    }
}

impl<const N: usize> State<N> {
    fn take_slot(&mut self, when: u64, holders: usize) -> Option<Key> {
        let slot = Slot {
            when,
            waker: None,
            holders,
            ended: Cell::new(None),
        };
        let key = self.wheel.try_insert(None, slot).ok();
        self.overflows = self.overflows.saturating_add(key.is_none().into());
        key
    }

    #[inline]
    fn slot(&mut self, key: Key) -> &mut Slot {
        match self.wheel.get_mut(key) {
            Some(slot) => slot,
            None => held_slot_is_gone(),
        }
    }

    fn file(&mut self, key: Key, when: u64) {
        if self.wheel.reschedule(key, unless_never(when)).is_err() {
            held_slot_is_gone();
        }
    }

    #[inline]
    fn alarm_is_after(&self, when: u64) -> bool {
        when < self.alarm_at.unwrap_or(NEVER)
    }

    /// Brings the alarm forward to `when`, the deadline of the slot at `key`.
    ///
    /// If the clock gets there first, that slot is woken now, and the alarm is set further and
    /// further ahead until it holds: the other timers depend on the same interrupt.
    fn advance_alarm(&mut self, alarm: &impl Alarm, key: Key, when: u64, outbox: &mut Outbox) {
        let (mut at, mut lead) = (when, 1);
        loop {
            alarm.set(Some(at));
            let now = alarm.now();
            if now < at {
                break;
            }
            at = now.saturating_add(lead);
            lead *= 2;
        }
        self.alarm_at = Some(at);
        if at != when {
            outbox.due = self.slot(key).waker.take();
        }
        #[cfg(feature = "driver-task")]
        {
            outbox.driver = self.driver.take();
        }
    }

    /// Does a bounded piece of the interrupt's work. The last piece sets the alarm.
    /// `sorting_sections` counts the pieces that only sorted.
    fn expire_step(
        &mut self,
        alarm: &impl Alarm,
        now: u64,
        sorting_sections: &mut u32,
    ) -> ControlFlow<Option<u64>, Option<Waker>> {
        // Code that preempts the interrupt between pieces must set the alarm itself.
        self.alarm_at = None;
        let has_sorted_enough = *sorting_sections >= SORTING_SECTIONS;
        if has_sorted_enough && self.wheel.defer_sorting(DEFERRALS_PER_SECTION) > 0 {
            return Continue(None);
        }
        let mut budget = MOVES_PER_SECTION;
        match self.wheel.disarm_expired_within(now, &mut budget) {
            Ok(Some(key)) => Continue(self.slot(key).waker.take()),
            Err(OutOfBudget) => {
                *sorting_sections += 1;
                Continue(None)
            }
            Ok(None) => {
                self.alarm_at = self.wheel.next_wake();
                alarm.set(self.alarm_at);
                Break(self.alarm_at)
            }
        }
    }

    /// Returns the waker that the slot no longer needs.
    fn release(&mut self, key: Key, outcome: Option<RescheduleError>) -> Option<Waker> {
        let slot = self.slot(key);
        slot.holders -= 1;
        if slot.holders == 0 {
            return self.wheel.remove(key)?.waker;
        }
        slot.ended.set(Some(outcome?));
        let waker = slot.waker.take();
        self.file(key, NEVER);
        waker
    }
}

#[cold]
fn held_slot_is_gone() -> ! {
    panic!("a slot was freed while it had holders")
}

pub(crate) struct Queue<A, const N: usize> {
    pub alarm: A,
    state: Mutex<RefCell<State<N>>>,
}

impl<A: Alarm, const N: usize> Queue<A, N> {
    pub const fn new(alarm: A) -> Self {
        Self {
            alarm,
            state: Mutex::new(RefCell::new(State {
                wheel: FixedWheel::new(),
                alarm_at: None,
                overflows: 0,
                #[cfg(feature = "driver-task")]
                driver: None,
            })),
        }
    }

    #[inline(always)]
    fn lock<R>(&self, f: impl FnOnce(&mut State<N>) -> R) -> R {
        critical_section::with(|section| f(&mut self.state.borrow_ref_mut(section)))
    }

    pub fn slots_in_use(&self) -> usize {
        self.lock(|state| state.wheel.len())
    }

    pub fn overflows(&self) -> u32 {
        self.lock(|state| state.overflows)
    }

    /// Takes a slot for a scope's future and its first handle.
    pub fn open_scope(&self, when: u64) -> Option<Key> {
        self.lock(|state| state.take_slot(when, 2))
    }

    /// Wakes what is due and sets the alarm for the rest. Returns the time that it was set to.
    pub fn expire(&self) -> Option<u64> {
        let (mut now, mut sorting_sections) = (self.alarm.now(), 0);
        loop {
            match self.lock(|state| state.expire_step(&self.alarm, now, &mut sorting_sections)) {
                Continue(Some(due)) => due.wake(),
                Continue(None) => {}
                Break(alarm_at) => {
                    let at = alarm_at?;
                    now = self.alarm.now();
                    if now < at {
                        return alarm_at;
                    }
                }
            }
        }
    }

    /// [`expire`](Self::expire) for the task that stands in for the interrupt. It also has `waker`
    /// woken, once, when the alarm next moves earlier.
    #[cfg(feature = "driver-task")]
    pub fn expire_from_task(&self, waker: &Waker) -> Option<u64> {
        // The waker goes in first, or a deadline set just after `expire` would go unseen.
        let waker = waker.clone();
        drop(self.lock(|state| state.driver.replace(waker)));
        self.expire()
    }

    #[cfg(feature = "driver-task")]
    pub fn wake_driver(&self) {
        if let Some(driver) = self.lock(|state| state.driver.take()) {
            driver.wake();
        }
    }
}

impl<A: Alarm, const N: usize> AnyQueue for Queue<A, N> {
    fn after(&self, limit: Option<Duration>) -> u64 {
        ticks::after(&self.alarm, limit)
    }

    fn poll(&self, held: &mut Option<Key>, when: u64, waker: &Waker) -> Poll<Elapsed> {
        let now = self.alarm.now();
        if held.is_none() && when <= now {
            return Poll::Ready(Elapsed { when });
        }
        let mut spare = Some(waker.clone());
        let mut outbox = Outbox::default();
        let mut released = None;
        let poll = self.lock(|state| {
            let Some(key) = held.or_else(|| state.take_slot(when, 1)) else {
                // With nowhere to wait, the task watches the clock itself.
                outbox.due = spare.take();
                return Poll::Pending;
            };
            let slot = state.slot(key);
            let when = slot.when;
            if when <= now {
                *held = None;
                released = state.release(key, Some(RescheduleError::Expired));
                return Poll::Ready(Elapsed { when });
            }
            *held = Some(key);
            core::mem::swap(&mut slot.waker, &mut spare);
            if spare.is_none() {
                state.file(key, when);
                if state.alarm_is_after(when) {
                    state.advance_alarm(&self.alarm, key, when, &mut outbox);
                }
            }
            Poll::Pending
        });
        outbox.wake();
        drop(released);
        poll
    }

    fn reschedule(&self, key: Key, when: u64) -> Result<(), RescheduleError> {
        let mut outbox = Outbox::default();
        let result = self.lock(|state| {
            let slot = state.slot(key);
            if let Some(outcome) = slot.ended.get() {
                return Err(outcome);
            }
            slot.when = when;
            if slot.waker.is_none() {
                return Ok(());
            }
            state.file(key, when);
            if state.alarm_is_after(when) {
                if when <= self.alarm.now() {
                    outbox.due = state.slot(key).waker.take();
                } else {
                    state.advance_alarm(&self.alarm, key, when, &mut outbox);
                }
            }
            Ok(())
        });
        outbox.wake();
        result
    }

    fn status(&self, key: Key) -> (u64, Option<RescheduleError>) {
        self.lock(|state| {
            let slot = state.slot(key);
            (slot.when, slot.ended.get())
        })
    }

    fn add_holder(&self, key: Key) {
        self.lock(|state| state.slot(key).holders += 1);
    }

    fn release(&self, key: Key, holder: Holder) {
        let outcome = (holder == Holder::Future).then_some(RescheduleError::Finished);
        drop(self.lock(|state| state.release(key, outcome)));
    }
}
