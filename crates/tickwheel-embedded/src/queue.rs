//! Puts the [`State`] behind a critical section. Long work is split over several sections, and
//! wakers are cloned, woken and dropped between them.

use core::cell::RefCell;
use core::mem::ManuallyDrop;
use core::ops::ControlFlow::{Break, Continue};
use core::task::{Poll, Waker};
use core::time::Duration;

use critical_section::Mutex;
use tickwheel_core::Key;

use crate::state::{Claim, Outbox, State};
use crate::ticks::{self, NEVER, unless_never};
use crate::{Alarm, Full, RescheduleError};

/// A [`Queue`] without its type parameters, so that futures and handles need none.
pub(crate) trait AnyQueue: Sync {
    /// The first tick at which `limit` has surely passed.
    fn after(&self, limit: Option<Duration>) -> u64;

    /// Marks a timer as expired, or has `waker` woken when it is due.
    ///
    /// If `key` names a slot, `when` is read from that. If it is `None`, or its slot was evicted, the
    /// deadline is `when`, and `key` is set to the slot that is taken. A shared slot gives no key.
    fn poll(&self, key: &mut Option<Key>, when: &mut u64, waker: &Waker) -> Poll<()>;

    /// Counts a deadline that was already due at its first poll. Returns true, having woken the
    /// task, if it must yield.
    fn force_yield(&self, waker: &Waker) -> bool;

    /// How often [`force_yield`](Self::force_yield) has returned true. It wraps.
    fn yields(&self) -> u32;

    fn reschedule(&self, key: Key, when: u64) -> Result<(), RescheduleError>;

    /// The deadline, and how the block ended if it has. `None` if the slot was evicted.
    fn status(&self, key: Key) -> Option<(u64, Option<RescheduleError>)>;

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
    /// Only a `'static` timer is given wakers, so there is never anything to drop. Without
    /// `ManuallyDrop`, the code to drop them would take flash.
    state: ManuallyDrop<Mutex<RefCell<State<N>>>>,
}

impl<A: Alarm, const N: usize> Queue<A, N> {
    pub const fn new(alarm: A) -> Self {
        let state = ManuallyDrop::new(Mutex::new(RefCell::new(State::new())));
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
    pub fn open_scope(&self, when: u64) -> Result<Key, Full> {
        loop {
            let mut evicted = None;
            let key = self.lock(|state| state.open_scope(when, &mut evicted))?;
            if let Some(owner) = evicted {
                owner.wake();
            }
            if let Some(key) = key {
                return Ok(key);
            }
        }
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
        const { assert!(N > 0, "a timer needs at least one slot to wait in") };
        if held.is_none() && *when == NEVER {
            return Poll::Pending;
        }
        let (alarm, mut outbox) = (&self.alarm, Outbox::default());
        let (mut clone, mut evicted) = (Some(waker.clone()), None);
        // The first round takes only a free slot, and then looks for one to share. Each later round
        // tries to evict the next slot. Scopes leave one that can be evicted, so this ends.
        let mut claim = Claim::Ordinary;
        let poll = loop {
            let poll = self.lock(|state| {
                state.poll(
                    alarm,
                    held,
                    when,
                    claim,
                    &mut clone,
                    &mut evicted,
                    &mut outbox,
                )
            });
            if poll.is_ready() || held.is_some() {
                break poll;
            }
            let share = |position| {
                self.lock(|state| state.share_slot(alarm, position, *when, waker, &mut outbox))
            };
            if claim == Claim::Ordinary && (0..N).any(share) {
                break poll;
            }
            claim = Claim::NeededByTask;
        };
        if let Some(owner) = evicted {
            owner.wake();
        }
        outbox.wake();
        poll
    }

    fn force_yield(&self, waker: &Waker) -> bool {
        let must_yield = self.lock(|state| state.forced_yields.is_needed(waker));
        if must_yield {
            waker.wake_by_ref();
        }
        must_yield
    }

    fn yields(&self) -> u32 {
        self.lock(|state| state.forced_yields.count)
    }

    fn reschedule(&self, key: Key, when: u64) -> Result<(), RescheduleError> {
        let mut outbox = Outbox::default();
        let result = self.lock(|state| state.reschedule(&self.alarm, key, when, &mut outbox));
        outbox.wake();
        result
    }

    fn status(&self, key: Key) -> Option<(u64, Option<RescheduleError>)> {
        self.lock(|state| {
            let slot = state.wheel.get(key)?;
            Some((slot.when, slot.ended.get()))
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
