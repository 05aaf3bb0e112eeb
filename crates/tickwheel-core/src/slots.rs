//! Entries by index, in memory that grows.
//!
//! The vacant indices are a stack of their own. A list through the vacant slots, as a slab has, would
//! make each insert wait for the cache miss of the one before.

use alloc::vec::Vec;

use crate::storage::Entry;

pub(crate) struct Slots<T> {
    slots: Vec<Option<Entry<T>>>,
    /// It has room for every slot, so that a removal never allocates.
    vacant: Vec<u32>,
}

impl<T> Slots<T> {
    pub const fn new() -> Self {
        Self {
            slots: Vec::new(),
            vacant: Vec::new(),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len() - self.vacant.len()
    }

    /// Takes a vacant index, for [`fill`](Self::fill) to follow.
    #[inline]
    pub fn claim(&mut self, most: usize) -> u32 {
        self.vacant.pop().unwrap_or_else(|| self.grow(most))
    }

    fn grow(&mut self, most: usize) -> u32 {
        let index = self.slots.len();
        assert!(index < most, "a wheel holds fewer than 2^32 timers");
        self.slots.push(None);
        self.vacant.reserve_exact(self.slots.capacity());
        index as u32
    }

    #[inline]
    pub fn fill(&mut self, index: u32, entry: Entry<T>) {
        // It is `None`. Forgetting it spares a read of a slot that may not be in the cache.
        core::mem::forget(self.slots[index as usize].replace(entry));
    }

    #[inline]
    pub fn get(&self, index: u32) -> Option<&Entry<T>> {
        self.slots.get(index as usize)?.as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, index: u32) -> Option<&mut Entry<T>> {
        self.slots.get_mut(index as usize)?.as_mut()
    }

    #[inline]
    pub fn release(&mut self, index: u32) -> Entry<T> {
        self.vacant.push(index);
        (self.slots[index as usize].take()).expect("only a live entry is released")
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &Entry<T>)> {
        let slots = (0..).zip(&self.slots);
        slots.filter_map(|(index, slot)| Some((index, slot.as_ref()?)))
    }

    pub fn into_values(self) -> impl Iterator<Item = T> {
        self.slots.into_iter().flatten().map(|entry| entry.value)
    }

    /// Makes room for `total` entries, and says whether it could.
    pub fn try_reserve(&mut self, total: usize) -> bool {
        let more = total.saturating_sub(self.slots.len());
        self.slots.try_reserve(more).is_ok()
            && (self.vacant)
                .try_reserve_exact(self.slots.capacity() - self.vacant.len())
                .is_ok()
    }

    pub fn clear(&mut self) {
        self.vacant.clear();
        self.slots.clear();
    }

    pub fn shrink_to_fit(&mut self) {
        let last = self.slots.iter().rposition(Option::is_some);
        let len = last.map_or(0, |last| last + 1);
        self.slots.truncate(len);
        self.slots.shrink_to_fit();
        self.vacant.retain(|&index| (index as usize) < len);
        self.vacant.shrink_to(len);
    }
}
