//! The state that tasks and the interrupt share. Each method runs in one critical section, and does
//! a bounded amount of work.
//!
//! No waker's code runs here: wakers are cloned by the caller, and handed back to be woken or dropped.
//!
//! One rule keeps wake-ups from being lost. While a slot holds a waker, the wheel has the slot at or
//! before its deadline, and either the alarm is set for `alarm_at`, which is no later, or an expiry
//! is under way and will set it. A slot without a waker belongs to a task that has been woken, or has
//! yet to wait, and whose next poll puts one in. Until then the wheel doesn't count its deadline.

mod slots;

use core::ops::ControlFlow::{self, Break, Continue};
use core::task::{Poll, Waker};

use tickwheel_core::{FixedWheel, Key, OutOfBudget};

use crate::forced_yield::ForcedYields;
use crate::ticks::{NEVER, unless_never};
use crate::{Alarm, RescheduleError};

pub(crate) use slots::Claim;
use slots::Slot;

/// How many timers one critical section may sort: move from a coarse bucket of the wheel to a finer.
const MOVES_PER_SECTION: usize = 4;

/// How many such sections one interrupt gets. It puts off the rest of its sorting, because one
/// bucket may hold every timer, and those that are due would wait for all the others.
const SORTING_SECTIONS: u32 = 4;

/// How many timers' sorting one critical section may put off.
const DEFERRALS_PER_SECTION: usize = 40;

/// Wakers that were taken out in a critical section, to be woken after it.
#[derive(Default)]
pub(crate) struct Outbox {
    task: Option<Waker>,
    #[cfg(feature = "driver-task")]
    driver: Option<Waker>,
}

impl Outbox {
    #[inline]
    pub fn wake(self) {
        #[cfg(feature = "driver-task")]
        if let Some(driver) = self.driver {
            driver.wake();
        }
        if let Some(task) = self.task {
            task.wake();
        }
    }
}

/// The tick for which the alarm is set, or [`NEVER`]. It is stored inverted, so that a new timer is
/// all zeros. An `Option` would do that too, but takes more code to compare.
struct AlarmTime(u64);

impl AlarmTime {
    const UNSET: Self = Self::new(NEVER);

    const fn new(tick: u64) -> Self {
        Self(!tick)
    }

    fn get(&self) -> u64 {
        !self.0
    }
}

#[repr(C)] // keeps the small fields first, where a Cortex-M0 reaches them in less code
pub(crate) struct State<const N: usize> {
    /// The last reading of the clock.
    now: u64,
    alarm_at: AlarmTime,
    /// How many slots belong to scopes.
    scopes: usize,
    /// How many slots have the claim [`Claim::NeededByTask`].
    needed_by_tasks: usize,
    /// The position of the slot that was last evicted, or passed over.
    last_eviction: usize,
    pub overflows: u32,
    pub forced_yields: ForcedYields,
    /// The task that stands in for the interrupt. It is woken when `alarm_at` moves earlier.
    #[cfg(feature = "driver-task")]
    pub driver: Option<Waker>,
    pub wheel: FixedWheel<Slot, N>,
}

impl<const N: usize> State<N> {
    pub const fn new() -> Self {
        Self {
            wheel: FixedWheel::new(),
            now: 0,
            alarm_at: AlarmTime::UNSET,
            scopes: 0,
            needed_by_tasks: 0,
            last_eviction: 0,
            overflows: 0,
            forced_yields: ForcedYields::new(),
            #[cfg(feature = "driver-task")]
            driver: None,
        }
    }

    /// Reads the clock, and rewinds the wheel if it has stepped back. The wheel would otherwise
    /// report new timers as due, and their tasks would be woken and wait again without end.
    pub fn read_clock(&mut self, alarm: &impl Alarm) -> u64 {
        let now = alarm.now();
        if now < self.now {
            self.wheel.rewind();
            // Resetting a mock driver also discards the driving task's sleep. With no time recorded,
            // the next deadline wakes that task, which then sleeps until the earliest of them all.
            if self.is_driven_by_a_task() {
                self.alarm_at = AlarmTime::UNSET;
            }
        }
        self.now = now;
        now
    }

    /// The slot of a key that is known not to have been evicted.
    #[inline]
    pub fn slot(&mut self, key: Key) -> &mut Slot {
        match self.wheel.get_mut(key) {
            Some(slot) => slot,
            None => held_slot_is_gone(),
        }
    }

    /// Marks a timer as expired, or has its slot hold `waker`. A waker that is left in `waker`
    /// afterwards is for the caller to drop.
    ///
    /// With a slot, `when` is set to the slot's deadline. Without one the deadline is `when`, and
    /// this tries to take a slot with `claim`. If that fails, `held` is `None` afterwards.
    #[inline]
    #[expect(clippy::too_many_arguments)]
    pub fn poll(
        &mut self,
        alarm: &impl Alarm,
        held: &mut Option<Key>,
        when: &mut u64,
        claim: Claim,
        waker: &mut Option<Waker>,
        evicted: &mut Option<Waker>,
        outbox: &mut Outbox,
    ) -> Poll<()> {
        let now = self.read_clock(alarm);
        *held = held.filter(|&key| self.wheel.contains(key)); // it may have been evicted
        if held.is_none() {
            if *when <= now {
                return Poll::Ready(());
            }
            *held = self.take_slot(*when, claim, evicted);
        }
        let Some(key) = *held else {
            return Poll::Pending;
        };
        let Some(slot) = self.wheel.get_mut(key) else {
            held_slot_is_gone()
        };
        *when = slot.when;
        if *when <= now {
            slot.ended.set(Some(RescheduleError::Expired));
            return Poll::Ready(());
        }
        if slot.waker.is_none() {
            slot.waker = waker.take();
            slot.is_shared.set(false);
            self.schedule(alarm, key, *when, outbox);
        } else if !waker.as_ref().is_some_and(|new| slot.wakes(new)) {
            // The future has moved to another task. Guests of the old task must find another slot.
            let old = slot.take_waker(&mut self.needed_by_tasks);
            slot.waker = core::mem::replace(waker, old);
            if slot.is_shared.get() {
                outbox.task = waker.take();
            }
        }
        Poll::Pending
    }

    #[inline]
    pub fn reschedule(
        &mut self,
        alarm: &impl Alarm,
        key: Key,
        when: u64,
        outbox: &mut Outbox,
    ) -> Result<(), RescheduleError> {
        let Some(slot) = self.wheel.get_mut(key) else {
            return Ok(()); // it was evicted, so its task has been woken and will poll it
        };
        if let Some(outcome) = slot.ended.get() {
            return Err(outcome);
        }
        let is_later = when >= core::mem::replace(&mut slot.when, when);
        if slot.waker.is_none() {
            return Ok(());
        }
        if is_later && !slot.is_shared.get() {
            self.file(key, when);
        } else {
            self.schedule(alarm, key, when, outbox);
        }
        Ok(())
    }

    /// Has the slot's waker woken at `when`: files it in the wheel, and brings the alarm forward.
    fn schedule(&mut self, alarm: &impl Alarm, key: Key, when: u64, outbox: &mut Outbox) {
        if self.slot(key).is_shared.get()
            && matches!(self.wheel.when(key), Ok(Some(filed)) if filed <= when)
        {
            return;
        }
        self.file(key, when);
        if when >= self.alarm_at.get() {
            return;
        }
        let is_too_late = when <= alarm.now() || self.set_alarm(alarm, when) != when;
        if is_too_late {
            outbox.task = self.take_waker(key);
            // The task may never poll this future again. If the past deadline stayed in the wheel,
            // `next_wake` would go on reporting it.
            self.file(key, NEVER);
        }
        #[cfg(feature = "driver-task")]
        {
            outbox.driver = self.driver.take();
        }
    }

    fn file(&mut self, key: Key, when: u64) {
        if self.wheel.reschedule(key, unless_never(when)).is_err() {
            held_slot_is_gone();
        }
    }

    /// Sets the alarm for `at`. If the clock gets there first, the interrupt may never come, and
    /// other timers depend on it. So this tries further and further ahead, and returns the tick that
    /// it settled on.
    fn set_alarm(&mut self, alarm: &impl Alarm, mut at: u64) -> u64 {
        let mut lead = 1u32;
        loop {
            self.alarm_at = AlarmTime::new(at);
            alarm.set(unless_never(at));
            let now = alarm.now();
            if now < at {
                return at;
            }
            at = now + u64::from(lead);
            lead = lead.saturating_add(lead);
        }
    }

    /// Moves the alarm later, or withdraws it, if no timer needs it at its present time.
    ///
    /// A driving task is left alone. embassy can't withdraw its wake-up, and waking the task to
    /// change it costs as much as the wake-up would.
    fn postpone_alarm(&mut self, alarm: &impl Alarm) {
        if self.is_driven_by_a_task() {
            return;
        }
        let needed_at = self.next_wake();
        if self.alarm_at.get() < needed_at {
            self.set_alarm(alarm, needed_at);
        }
    }

    /// Postpones the alarm, and returns the tick at which the timer next runs.
    pub fn update_alarm(&mut self, alarm: &impl Alarm) -> Option<u64> {
        self.postpone_alarm(alarm);
        // The alarm has no time while an expiry is under way, and is late if its time was missed.
        unless_never(self.alarm_at.get().min(self.next_wake()))
    }

    #[inline(never)] // one copy, to save flash
    fn next_wake(&self) -> u64 {
        self.wheel.next_wake().unwrap_or(NEVER)
    }

    #[inline]
    fn is_driven_by_a_task(&self) -> bool {
        #[cfg(feature = "driver-task")]
        return self.driver.is_some();
        #[cfg(not(feature = "driver-task"))]
        false
    }

    /// Does a bounded piece of the interrupt's work, as of the last reading of the clock. A piece may
    /// give a waker to wake. The last one sets the alarm, and gives its time.
    ///
    /// `sorting_sections` counts the pieces that only sorted.
    pub fn expire_step(
        &mut self,
        alarm: &impl Alarm,
        sorting_sections: &mut u32,
    ) -> ControlFlow<u64, Option<Waker>> {
        // Code that preempts the interrupt between pieces must set the alarm itself.
        self.alarm_at = AlarmTime::UNSET;
        let has_sorted_enough = *sorting_sections >= SORTING_SECTIONS;
        if has_sorted_enough && self.wheel.defer_sorting(DEFERRALS_PER_SECTION) > 0 {
            return Continue(None);
        }
        let mut budget = MOVES_PER_SECTION;
        match self.wheel.disarm_expired_within(self.now, &mut budget) {
            Ok(Some(key)) => Continue(self.take_waker(key)),
            Err(OutOfBudget) => {
                *sorting_sections += 1;
                Continue(None)
            }
            Ok(None) => {
                let next = self.next_wake();
                self.alarm_at = AlarmTime::new(next);
                alarm.set(unless_never(next));
                if next != NEVER && next <= self.read_clock(alarm) {
                    return Continue(None);
                }
                Break(next)
            }
        }
    }

    /// Takes the slot's future out of the wheel, and gives up its hold on the slot. Returns the waker
    /// that was waiting, and whether other futures relied on it.
    pub fn finish(&mut self, alarm: &impl Alarm, key: Key) -> (Option<Waker>, bool) {
        let Some(slot) = self.wheel.get_mut(key) else {
            return (None, false); // it was evicted
        };
        let outcome = slot.ended.get().unwrap_or(RescheduleError::Finished);
        slot.ended.set(Some(outcome));
        let is_shared = slot.is_shared.get();
        let waker = slot.take_waker(&mut self.needed_by_tasks);
        if !self.remove_holder(key) {
            self.file(key, NEVER);
        }
        if waker.is_some() {
            self.postpone_alarm(alarm);
        }
        (waker, is_shared)
    }
}

#[cold]
pub(crate) fn held_slot_is_gone() -> ! {
    panic!("a slot was freed while it had holders")
}
