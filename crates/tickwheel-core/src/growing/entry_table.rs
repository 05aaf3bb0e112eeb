//! Entries by index: in one vector while they fit in a page, and from then on in [`EntryPages`].
//!
//! Inserts and removals work on a stack of vacant indices, which is refilled from the pages and
//! returned to them in batches. A free list through the vacant slots, as a slab has, would make each
//! insert wait for the cache miss of the one before.

use alloc::vec::Vec;
use core::hint::black_box;
use core::mem;

use super::entry_pages::{EntryPages, PAGE_LEN, WORD_BITS};
use super::{Slot, clone_with_room};
use crate::storage::Entry;

/// The most indices that the stack may hold once the entries are in pages.
const MOST_CLAIMED_AHEAD: usize = 2 * WORD_BITS;

pub(crate) struct EntryTable<T> {
    /// Every slot is here, or every slot is in `pages`, so the branch is easy to predict.
    flat: Vec<Slot<T>>,
    pages: EntryPages<T>,
    /// All the vacant indices of `flat`, or some that are claimed from `pages`. It has room for as
    /// many as there can be, so that a removal never allocates.
    vacant: Vec<u32>,
    /// A removal that makes `vacant` longer than this must return some to `pages`.
    most_vacant: usize,
}

impl<T: Clone> Clone for EntryTable<T> {
    fn clone(&self) -> Self {
        Self {
            flat: clone_with_room(&self.flat),
            pages: self.pages.clone(),
            vacant: clone_with_room(&self.vacant),
            ..*self
        }
    }
}

impl<T> EntryTable<T> {
    pub const fn new() -> Self {
        Self {
            flat: Vec::new(),
            pages: EntryPages::new(),
            vacant: Vec::new(),
            most_vacant: usize::MAX,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.flat.len() + self.pages.len() - self.vacant.len()
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<&Entry<T>> {
        match self.flat.get(index as usize) {
            Some(slot) => slot.as_ref(),
            None => self.pages.get(index),
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, index: u32) -> Option<&mut Entry<T>> {
        match self.flat.get_mut(index as usize) {
            Some(slot) => slot.as_mut(),
            None => self.pages.get_mut(index),
        }
    }

    /// About how many entries the open pages hold.
    #[inline]
    pub fn in_pages(&self) -> usize {
        self.pages.claimed()
    }

    /// An index's slot, unless its page is closed.
    #[inline(always)]
    pub fn slot_mut(&mut self, index: u32) -> Option<&mut Slot<T>> {
        match self.flat.get_mut(index as usize) {
            Some(slot) => Some(slot),
            None => self.pages.slot_mut(index),
        }
    }

    /// Brings a large wheel's entries into the cache. With no store between the reads, their
    /// misses overlap. The result only keeps the reads from being optimised away.
    #[inline]
    pub fn prefetch(&self, indices: &[u32]) -> u64 {
        let entries = indices
            .iter()
            .filter_map(|&index| self.pages.slot(index)?.as_ref());
        entries.fold(0, |bits, entry| bits | entry.when)
    }

    /// Takes a vacant index, for [`fill`](Self::fill) to follow.
    #[inline]
    pub fn claim(&mut self) -> u32 {
        match self.vacant.pop() {
            Some(index) => index,
            None => self.claim_more(),
        }
    }

    #[cold]
    fn claim_more(&mut self) -> u32 {
        if self.pages.is_unused() && self.flat.len() < PAGE_LEN {
            self.reserve_flat(self.flat.len() + 1);
            self.flat.push(None);
            return self.flat.len() as u32 - 1;
        }
        self.switch_to_pages();
        self.pages.claim(&mut self.vacant);
        self.set_most_vacant();
        self.vacant.pop().expect("a claim is never empty")
    }

    #[inline(always)]
    pub fn fill(&mut self, index: u32, entry: Entry<T>) {
        let slot = self.slot_mut(index).expect("a claimed index has a slot");
        // The old value is `None`. Dropping it would read a slot that may not be in the cache.
        mem::forget(slot.replace(entry));
    }

    #[inline(always)]
    pub fn release(&mut self, index: u32) -> Entry<T> {
        let Some(slot) = self.slot_mut(index) else {
            return self
                .pages
                .take_packed(index)
                .expect("only a live entry is released");
        };
        let entry = slot.take().expect("only a live entry is released");
        self.vacate(index);
        entry
    }

    /// Gives up an index whose entry has been taken from its slot.
    #[inline(always)]
    pub fn vacate(&mut self, index: u32) {
        self.vacant.push(index);
        if self.vacant.len() > self.most_vacant {
            self.give_back();
        }
    }

    /// Returns vacant indices to their pages, and closes a page if there is too much room.
    #[cold]
    fn give_back(&mut self) {
        if self.pages.margin().is_some_and(|n| n >= self.vacant.len()) {
            self.return_vacant(self.vacant.len() / 2);
        } else {
            self.return_vacant(self.vacant.len());
            self.pages.try_to_close_a_page();
        }
        self.set_most_vacant();
    }

    /// Returns the oldest `count` to their pages.
    fn return_vacant(&mut self, count: usize) {
        for index in self.vacant.drain(..count) {
            self.pages.vacate(index);
        }
    }

    fn set_most_vacant(&mut self) {
        self.most_vacant = if self.pages.is_unused() {
            usize::MAX
        } else {
            self.pages.margin().unwrap_or(0).min(MOST_CLAIMED_AHEAD)
        };
    }

    fn reserve_flat(&mut self, total: usize) {
        let total = total.next_power_of_two();
        self.flat
            .reserve_exact(total.saturating_sub(self.flat.len()));
        self.vacant
            .reserve_exact(self.flat.capacity() - self.vacant.len());
    }

    fn switch_to_pages(&mut self) {
        if self.pages.is_unused() {
            self.pages = EntryPages::starting_with(mem::take(&mut self.flat));
            self.vacant = Vec::with_capacity(MOST_CLAIMED_AHEAD + 1);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &Entry<T>)> {
        let slots = self.flat.iter().enumerate().chain(self.pages.slots());
        slots.filter_map(|(index, slot)| Some((index as u32, slot.as_ref()?)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (u32, &mut Entry<T>)> {
        let slots = self
            .flat
            .iter_mut()
            .enumerate()
            .chain(self.pages.slots_mut());
        slots.filter_map(|(index, slot)| Some((index as u32, slot.as_mut()?)))
    }

    /// The lowest index that has an entry and is at least `from`.
    pub fn next_index(&self, from: u32) -> Option<u32> {
        let in_flat = (from..self.flat.len() as u32).find(|&index| self.get(index).is_some());
        in_flat.or_else(|| self.pages.next_index(from))
    }

    pub fn into_values(self) -> impl Iterator<Item = T> {
        let slots = self.flat.into_iter().chain(self.pages.into_slots());
        slots.flatten().map(|entry| entry.value)
    }

    /// Makes room for `total` entries, and says whether it could.
    pub fn try_reserve(&mut self, total: usize) -> bool {
        // Try one allocation of the whole size first. Page by page, an impossible request would use
        // up all memory before it failed.
        let mut trial = Vec::<Slot<T>>::new();
        let missing = total.saturating_sub(self.flat.capacity() + self.pages.open_room());
        if trial.try_reserve_exact(missing).is_err() {
            return false;
        }
        drop(black_box(trial));

        if self.pages.is_unused() && total <= PAGE_LEN {
            self.reserve_flat(total);
        } else {
            self.switch_to_pages();
            self.pages.reserve(total);
            self.set_most_vacant();
        }
        true
    }

    pub fn clear(&mut self) {
        // If a value's drop panics, `self` is left empty and unwinding drops the rest.
        let mut cleared = mem::replace(self, Self::new());
        cleared.vacant.clear();
        cleared.flat.clear();
        cleared.pages.clear();
        cleared.set_most_vacant();
        *self = cleared;
    }

    pub fn shrink_to_fit(&mut self) {
        if self.pages.is_unused() {
            let last = self.flat.iter().rposition(Option::is_some);
            let len = last.map_or(0, |last| last + 1);
            self.flat.truncate(len);
            self.flat.shrink_to_fit();
            self.vacant.retain(|&index| (index as usize) < len);
            self.vacant.shrink_to(len);
        } else {
            self.return_vacant(self.vacant.len());
            self.pages.shrink_to_fit();
            self.set_most_vacant();
        }
    }

    /// Checks the bookkeeping, and returns the slots that there is memory for. `hole` is an
    /// index that has no entry, but hasn't been vacated.
    #[cfg(test)]
    pub fn audit(&self, hole: Option<u32>) -> usize {
        assert!(self.flat.is_empty() || self.pages.is_unused());
        let unused = Vec::from_iter(self.vacant.iter().copied().chain(hole));
        assert!(unused.iter().all(|&index| self.get(index).is_none()));
        self.pages.audit(&unused);
        self.flat.capacity() + self.pages.slots().count()
    }
}
