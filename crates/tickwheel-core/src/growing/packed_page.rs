//! The form that a page of entries takes when few are left in it.
//!
//! A key holds its entry's index, so an entry can't move to a fuller page. A packed page keeps only
//! the entries that it had, finds them by search, and takes no new ones.

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::Slot;
use crate::storage::Entry;

#[derive(Clone)]
pub(super) struct PackedPage<T> {
    /// Where in the page each of `slots` belongs, in rising order.
    offsets: Box<[u16]>,
    slots: Box<[Slot<T>]>,
    len: usize,
}

impl<T> PackedPage<T> {
    /// Keeps the `len` entries among `slots`. If there are none, it takes no memory.
    pub fn new(slots: impl Iterator<Item = (u16, Slot<T>)>, len: usize) -> Option<Box<Self>> {
        (len > 0).then(|| {
            let mut kept = (Vec::with_capacity(len), Vec::with_capacity(len));
            kept.extend(slots.filter(|(_, slot)| slot.is_some()));
            let (offsets, slots) = (kept.0.into(), kept.1.into());
            Box::new(Self {
                offsets,
                slots,
                len,
            })
        })
    }

    /// Frees the slots of the entries that have left.
    pub fn repacked(self) -> Option<Box<Self>> {
        let len = self.len;
        Self::new(self.into_slots(), len)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn room(&self) -> usize {
        self.slots.len()
    }

    fn position(&self, offset: usize) -> Option<usize> {
        self.offsets.binary_search(&(offset as u16)).ok()
    }

    pub fn get(&self, offset: usize) -> Option<&Entry<T>> {
        self.slots[self.position(offset)?].as_ref()
    }

    pub fn get_mut(&mut self, offset: usize) -> Option<&mut Entry<T>> {
        self.slots[self.position(offset)?].as_mut()
    }

    pub fn take(&mut self, offset: usize) -> Option<Entry<T>> {
        let entry = self.slots[self.position(offset)?].take()?;
        self.len -= 1;
        Some(entry)
    }

    pub fn slots(&self) -> impl Iterator<Item = (usize, &Slot<T>)> {
        let offsets = self.offsets.iter().map(|&offset| offset.into());
        offsets.zip(&self.slots)
    }

    pub fn slots_mut(&mut self) -> impl Iterator<Item = (usize, &mut Slot<T>)> {
        let offsets = self.offsets.iter().map(|&offset| offset.into());
        offsets.zip(&mut self.slots)
    }

    /// The lowest offset that has an entry and is at least `from`.
    pub fn next_offset(&self, from: usize) -> Option<usize> {
        let start = self
            .offsets
            .partition_point(|&offset| usize::from(offset) < from);
        let position = (start..self.room()).find(|&position| self.slots[position].is_some())?;
        Some(self.offsets[position].into())
    }

    pub fn into_slots(self) -> impl Iterator<Item = (u16, Slot<T>)> {
        self.offsets.into_iter().zip(self.slots)
    }
}
