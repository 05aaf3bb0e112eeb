//! Puts the [`State`] behind a critical section. Long work is split over several sections, and
//! wakers are cloned, woken and dropped between them.

use core::cell::RefCell;
use core::ops::ControlFlow::{Break, Continue};
use core::task::{Poll, Waker};
use core::time::Duration;

use critical_section::Mutex;
use tickwheel_core::Key;

use crate::state::{Outbox, State};
use crate::ticks::{self, NEVER, unless_never};
use crate::{Alarm, RescheduleError, forced_yield};

/// A [`Queue`] without its type parameters, so that futures and handles need none.
pub(crate) trait AnyQueue: Sync {
    /// The first tick at which `limit` has surely passed.
    fn after(&self, limit: Option<Duration>) -> u64;

    /// Marks a timer as expired, or has `waker` woken when it is due. Without a `key` the deadline is `when`,
    /// and a slot is taken if one is needed; with a `key`, `when` is read from the slot.
    fn poll(&self, key: &mut Option<Key>, when: &mut u64, waker: &Waker) -> Poll<()>;

    /// Counts a deadline that was already due at its first poll. Returns true, having woken the
    /// task, if it must yield.
    fn force_yield(&self, waker: &Waker) -> bool;

    /// The count kept by [`force_yield`](Self::force_yield).
    fn due_at_once(&self) -> u32;

    fn reschedule(&self, key: Key, when: u64) -> Result<(), RescheduleError>;

    /// The deadline, and how the block ended if it has.
    fn status(&self, key: Key) -> (u64, Option<RescheduleError>);

    /// Ends a future's use of its slot. Returns the waker that was waiting there. If other futures
    /// shared the slot, it has been woken, so that they look for another.
    fn finish(&self, key: Key) -> Option<Waker>;

    fn add_holder(&self, key: Key);

    fn remove_holder(&self, key: Key);
}

impl dyn AnyQueue {
    #[inline]
    pub fn now(&self) -> u64 {
        self.after(Some(Duration::ZERO))
    }
}

pub(crate) struct Queue<A, const N: usize> {
    pub alarm: A,
    state: Mutex<RefCell<State<N>>>,
}

impl<A: Alarm, const N: usize> Queue<A, N> {
    pub const fn new(alarm: A) -> Self {
        let state = Mutex::new(RefCell::new(State::new()));
        Self { alarm, state }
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

    pub fn next_wake(&self) -> Option<u64> {
        // Bounded, because an interrupt may keep moving deadlines meanwhile.
        for _ in 0..N {
            if !self.lock(|state| state.wheel.complete_a_move()) {
                break;
            }
        }
        self.lock(|state| state.update_alarm(&self.alarm))
    }

    /// Wakes what is due and sets the alarm for the rest. Returns the time that it was set to.
    pub fn expire(&self) -> Option<u64> {
        self.lock(|state| state.read_clock(&self.alarm));
        let mut sorting_sections = 0;
        loop {
            match self.lock(|state| state.expire_step(&self.alarm, &mut sorting_sections)) {
                Continue(Some(due)) => due.wake(),
                Continue(None) => {}
                Break(alarm_at) => return unless_never(alarm_at),
            }
        }
    }

    /// [`expire`](Self::expire) for the task that stands in for the interrupt. It also has `waker`
    /// woken, once, when the alarm next moves earlier.
    #[cfg(feature = "driver-task")]
    pub fn expire_from_task(&self, waker: &Waker) -> Option<u64> {
        // Store the waker first, or a deadline set just after `expire` would not wake the task.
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

    fn poll(&self, held: &mut Option<Key>, when: &mut u64, waker: &Waker) -> Poll<()> {
        if held.is_none() && *when == NEVER {
            return Poll::Pending;
        }
        let (alarm, mut outbox) = (&self.alarm, Outbox::default());
        let mut clone = Some(waker.clone());
        let poll = self.lock(|state| state.poll(alarm, held, when, &mut clone, &mut outbox));
        if poll.is_pending() && held.is_none() {
            let share = |position| {
                self.lock(|state| state.share_slot(alarm, position, *when, waker, &mut outbox))
            };
            if !(0..N).any(share) {
                // With nowhere to leave its waker, the task has to keep checking the clock.
                waker.wake_by_ref();
            }
        }
        outbox.wake();
        poll
    }

    fn force_yield(&self, waker: &Waker) -> bool {
        let count = self.lock(|state| {
            state.due_at_once = state.due_at_once.wrapping_add(1);
            state.due_at_once
        });
        let must_yield = forced_yield::is_needed(count, waker);
        if must_yield {
            waker.wake_by_ref();
        }
        must_yield
    }

    fn due_at_once(&self) -> u32 {
        self.lock(|state| state.due_at_once)
    }

    fn reschedule(&self, key: Key, when: u64) -> Result<(), RescheduleError> {
        let mut outbox = Outbox::default();
        let result = self.lock(|state| state.reschedule(&self.alarm, key, when, &mut outbox));
        outbox.wake();
        result
    }

    fn status(&self, key: Key) -> (u64, Option<RescheduleError>) {
        self.lock(|state| {
            let slot = state.slot(key);
            (slot.when, slot.ended.get())
        })
    }

    fn finish(&self, key: Key) -> Option<Waker> {
        let (waker, was_shared) = self.lock(|state| state.finish(&self.alarm, key));
        if let Some(waker) = waker.as_ref().filter(|_| was_shared) {
            waker.wake_by_ref();
        }
        waker
    }

    fn add_holder(&self, key: Key) {
        self.lock(|state| state.slot(key).holders += 1);
    }

    fn remove_holder(&self, key: Key) {
        self.lock(|state| state.remove_holder(key));
    }
}
