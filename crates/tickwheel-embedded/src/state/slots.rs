//! Which future gets a slot when there are more futures than slots.
//!
//! A future that must wait takes a free slot. If there is none, it *shares* a slot that holds its
//! own task's waker, as a guest that the slot doesn't record. If there is none of those either, it
//! *evicts* another future: it takes that slot, and wakes the owner's task. The owner has its own
//! copy of its deadline, so its next poll looks for a slot in the same three ways.
//!
//! A future that evicts has just found that its task waits in no other slot. So its slot is passed
//! over by later evictions, for as long as any other can be taken. With a slot for each task and
//! each scope there always is another, so the evictions stop.

use core::cell::Cell;
use core::task::Waker;

use tickwheel_core::Key;

use super::{Outbox, State, held_slot_is_gone};
use crate::{Alarm, Full, RescheduleError};

/// Its enums and flags are in `Cell`s to stop the compiler from using their spare values to mark
/// the wheel's vacant slots. Those would then not be all zeros, and a `static` timer would take flash.
pub(crate) struct Slot {
    pub when: u64,
    pub(super) waker: Option<Waker>,
    /// The future, until it ends, and each handle. The last one to go frees the slot.
    pub holders: usize,
    pub(super) claim: Cell<Claim>,
    /// Whether a guest relies on `waker` too. If so, the wheel's time for the slot may only move
    /// earlier, and the waker must be woken if it is taken out.
    pub(super) is_shared: Cell<bool>,
    pub ended: Cell<Option<RescheduleError>>,
}

impl Slot {
    pub(super) fn wakes(&self, waker: &Waker) -> bool {
        self.waker.as_ref().is_some_and(|own| own.will_wake(waker))
    }

    /// Takes the waker out. Its task then no longer waits here, so it doesn't need the slot.
    #[inline(always)]
    pub(super) fn take_waker(&mut self, needed_by_tasks: &mut usize) -> Option<Waker> {
        if self.claim.get() == Claim::NeededByTask {
            self.claim.set(Claim::Ordinary);
            *needed_by_tasks -= 1;
        }
        self.waker.take()
    }
}

/// How firmly a slot's owner holds it. All but `Ordinary` may evict to get a slot.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Claim {
    /// It can be evicted, since its task may have another slot to share.
    Ordinary,
    /// Its task had no slot to share. No two slots with this claim hold the same task's waker.
    NeededByTask,
    /// It is never evicted, because the scope's handles keep the deadline in it.
    Scope,
}

impl<const N: usize> State<N> {
    /// Tries to take a slot for a scope. `Ok(None)` means that the caller should try again.
    ///
    /// Scopes must leave one slot, or a sleep could find nothing to evict.
    pub fn open_scope(
        &mut self,
        when: u64,
        evicted: &mut Option<Waker>,
    ) -> Result<Option<Key>, Full> {
        if self.scopes + 1 >= N {
            self.overflows = self.overflows.saturating_add(1);
            return Err(Full);
        }
        Ok(self.take_slot(when, Claim::Scope, evicted))
    }

    /// Takes a free slot. If there is none and `claim` allows, it tries to evict one slot's owner,
    /// whose waker it leaves in `evicted`.
    ///
    /// Both happen in one critical section, or an owner of higher priority would take the slot back.
    pub(super) fn take_slot(
        &mut self,
        when: u64,
        claim: Claim,
        evicted: &mut Option<Waker>,
    ) -> Option<Key> {
        let is_scope = claim == Claim::Scope;
        if claim != Claim::Ordinary && self.wheel.len() == N {
            *evicted = self.evict_next();
        }
        let slot = Slot {
            when,
            waker: None,
            holders: 1 + usize::from(is_scope), // a scope starts with one handle
            claim: Cell::new(claim),
            is_shared: Cell::new(false),
            ended: Cell::new(None),
        };
        let key = self.wheel.try_insert(None, slot).ok()?;
        self.needed_by_tasks += usize::from(claim == Claim::NeededByTask);
        self.scopes += usize::from(is_scope);
        Some(key)
    }

    /// Frees the next slot in turn, if it can be evicted. Returns the waker that was in it. A slot
    /// with no waker belongs to a task that has been woken already.
    fn evict_next(&mut self) -> Option<Waker> {
        let position = self.last_eviction.checked_sub(1).unwrap_or(N - 1);
        self.last_eviction = position;
        let key = self.wheel.key_at(position)?;
        let slot = self.wheel.get_mut(key)?;
        match slot.claim.get() {
            Claim::Ordinary => {}
            // Each slot is needed by a different task or scope, and here is one more.
            Claim::NeededByTask if self.needed_by_tasks + self.scopes == N => {
                self.overflows = self.overflows.saturating_add(1);
            }
            Claim::NeededByTask | Claim::Scope => return None,
        }
        let waker = slot.take_waker(&mut self.needed_by_tasks);
        self.remove_holder(key);
        waker
    }

    /// If the slot at `position` holds the same waker, has that woken by `when`, and returns true.
    pub fn share_slot(
        &mut self,
        alarm: &impl Alarm,
        position: usize,
        when: u64,
        waker: &Waker,
        outbox: &mut Outbox,
    ) -> bool {
        let Some(key) = self.wheel.key_at(position) else {
            return false;
        };
        let slot = self.slot(key);
        let is_same_task = slot.wakes(waker);
        if is_same_task {
            slot.is_shared.set(true);
            self.schedule(alarm, key, when, outbox);
        }
        is_same_task
    }

    #[inline(always)] // the interrupt calls it for each timer that is due
    pub(super) fn take_waker(&mut self, key: Key) -> Option<Waker> {
        match self.wheel.get_mut(key) {
            Some(slot) => slot.take_waker(&mut self.needed_by_tasks),
            None => held_slot_is_gone(),
        }
    }

    /// Returns whether that was the last holder, and so freed the slot. By then the slot's waker
    /// must have been taken out.
    pub fn remove_holder(&mut self, key: Key) -> bool {
        let slot = self.slot(key);
        slot.holders -= 1;
        if slot.holders > 0 {
            return false;
        }
        if slot.claim.get() == Claim::Scope {
            self.scopes -= 1;
        }
        self.wheel.remove(key);
        true
    }
}
