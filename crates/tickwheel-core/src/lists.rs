//! Storage of a fixed size: an array of entries, and buckets that are doubly linked lists.
//!
//! A link is an index plus one, and zero is no link, so that an empty wheel is all zeros and a
//! `static` one takes no flash.

use crate::Key;
use crate::storage::{Entry, Storage, UNARMED};

const DIGIT_BITS: u32 = 4;
const LEVELS: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize;
const BUCKETS: usize = LEVELS << DIGIT_BITS;
const NONE: u16 = 0;

/// The first entry of a list links back to `FIRST_BUCKET + bucket`.
const FIRST_BUCKET: u16 = 65_001;

/// The most entries that a search of a list reads, which keeps every operation O(1).
const SCAN_LIMIT: usize = 8;

#[derive(Clone)]
enum Slot<T> {
    Vacant { next: u16 },
    Occupied(Entry<T>),
}

/// An entry's neighbours in its list, which are packed into [`Entry::place`].
struct Links {
    previous: u16,
    next: u16,
}

impl Links {
    fn from_place(place: u32) -> Self {
        Self {
            previous: (place >> 16) as u16,
            next: place as u16,
        }
    }

    fn to_place(&self) -> u32 {
        (u32::from(self.previous) << 16) | u32::from(self.next)
    }
}

/// Entries that were next to each other in a list, and are still linked among themselves.
pub(crate) struct Batch {
    first: u16,
    last: u16,
    pub len: usize,
    pub earliest: u64,
}

#[derive(Clone)]
pub(crate) struct Lists<T, const N: usize> {
    slots: [Slot<T>; N],
    heads: [u16; BUCKETS],
    /// For each level, the one bucket whose earliest deadline is tracked, or zero for none. Tracking
    /// every bucket would take 2 KB. Level zero needs none, as each of its buckets is one tick.
    watched: [u8; LEVELS],
    /// The earliest deadline filed in each watched bucket since it was empty.
    minimums: [u64; LEVELS],
    free: u16,
    len: u16,
}

impl<T, const N: usize> Lists<T, N> {
    pub const fn new() -> Self {
        const {
            assert!(
                N < FIRST_BUCKET as usize,
                "a FixedWheel holds at most 65,000 timers"
            );
        }
        Self {
            slots: [const { Slot::Vacant { next: NONE } }; N],
            heads: [NONE; BUCKETS],
            watched: [0; LEVELS],
            minimums: [0; LEVELS],
            free: NONE,
            len: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len.into()
    }

    pub fn vacant_index(&self) -> Option<u32> {
        match self.free {
            // With no freed slot, the occupied ones are exactly the first `len`.
            NONE => (self.len() < N).then_some(self.len.into()),
            link => Some(u32::from(link) - 1),
        }
    }

    /// Fills the slot that `vacant_index` named.
    pub fn occupy(&mut self, index: u32, entry: Entry<T>) {
        let slot = core::mem::replace(&mut self.slots[index as usize], Slot::Occupied(entry));
        if let Slot::Vacant { next } = slot {
            self.free = next;
        }
        self.len += 1;
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (u32, &mut Entry<T>)> {
        (0..)
            .zip(&mut self.slots)
            .filter_map(|(index, slot)| match slot {
                Slot::Occupied(entry) => Some((index, entry)),
                Slot::Vacant { .. } => None,
            })
    }

    pub fn clear(&mut self) {
        self.heads.fill(NONE);
        // Disarm first, so that a value whose drop panics leaves no entry linked to a lost list.
        for slot in &mut self.slots {
            if let Slot::Occupied(entry) = slot {
                entry.place = UNARMED;
            }
        }
        for index in 0..N as u32 {
            if self.get(index).is_some() {
                self.release(index);
            }
        }
    }

    /// Cuts up to `most` entries off the front of a bucket, stopping at one that is due by `now`.
    /// Also says whether that left the bucket empty.
    #[inline(never)] // so that the loop has the registers to itself
    pub fn cut_batch(&mut self, bucket: usize, now: u64, most: usize) -> Option<(Batch, bool)> {
        let first = self.heads[bucket];
        let (mut last, mut rest, mut room, mut earliest) = (NONE, first, most, u64::MAX);
        while room > 0 {
            let Some(entry) = self.linked(rest) else {
                break;
            };
            // Only a new minimum can be due, which saves most entries a comparison.
            if entry.when <= earliest {
                if entry.when <= now {
                    break;
                }
                earliest = entry.when;
            }
            (last, rest) = (rest, Links::from_place(entry.place).next);
            room -= 1;
        }
        if last == NONE {
            return None;
        }
        self.set_head(bucket, rest);
        let batch = Batch {
            first,
            last,
            len: most - room,
            earliest,
        };
        Some((batch, rest == NONE))
    }

    pub fn link_batch(&mut self, bucket: usize, batch: &Batch) {
        let next = self.heads[bucket];
        self.note_deadline(bucket, batch.earliest);
        self.relink(next, |links| links.previous = batch.last);
        self.relink(batch.last, |links| links.next = next);
        self.set_head(bucket, batch.first);
    }

    /// Looks among the first few entries of a bucket for one whose deadline is after `tick`.
    pub fn find_due_after(&self, bucket: usize, tick: u64) -> Option<(Key, u64)> {
        let mut link = self.heads[bucket];
        for _ in 0..SCAN_LIMIT {
            let entry = self.linked(link)?;
            if entry.when > tick {
                return Some((entry.key(u32::from(link) - 1), entry.when));
            }
            link = Links::from_place(entry.place).next;
        }
        None
    }

    fn set_head(&mut self, bucket: usize, link: u16) {
        self.heads[bucket] = link;
        self.relink(link, |links| links.previous = FIRST_BUCKET + bucket as u16);
    }

    /// Updates `watched` and `minimums` for a deadline that is about to be filed.
    ///
    /// A bucket can become the watched one only while it is empty, or its minimum would be unknown.
    /// The earliest bucket of the level is preferred, as its minimum is needed first.
    #[inline(always)]
    fn note_deadline(&mut self, bucket: usize, when: u64) {
        let level = bucket >> DIGIT_BITS;
        if level == 0 {
            return;
        }
        let watched = usize::from(self.watched[level]);
        if self.heads[bucket] == NONE {
            if watched == 0 || bucket <= watched || self.heads[watched] == NONE {
                self.watched[level] = bucket as u8;
                self.minimums[level] = when;
            }
        } else if bucket == watched {
            self.minimums[level] = self.minimums[level].min(when);
        }
    }

    fn linked(&self, link: u16) -> Option<&Entry<T>> {
        self.get(u32::from(link).wrapping_sub(1))
    }

    fn relink(&mut self, link: u16, change: impl FnOnce(&mut Links)) {
        if let Some(entry) = self.get_mut(u32::from(link).wrapping_sub(1)) {
            let mut links = Links::from_place(entry.place);
            change(&mut links);
            entry.place = links.to_place();
        }
    }
}

impl<T, const N: usize> Storage for Lists<T, N> {
    type Value = T;

    const DIGIT_BITS: u32 = DIGIT_BITS;

    fn get(&self, index: u32) -> Option<&Entry<T>> {
        match self.slots.get(index as usize)? {
            Slot::Occupied(entry) => Some(entry),
            Slot::Vacant { .. } => None,
        }
    }

    fn get_mut(&mut self, index: u32) -> Option<&mut Entry<T>> {
        match self.slots.get_mut(index as usize)? {
            Slot::Occupied(entry) => Some(entry),
            Slot::Vacant { .. } => None,
        }
    }

    fn next_index(&self, from: u32) -> Option<u32> {
        (from..N as u32).find(|&index| self.get(index).is_some())
    }

    fn release(&mut self, index: u32) -> Entry<T> {
        let vacant = Slot::Vacant { next: self.free };
        self.free = index as u16 + 1;
        self.len -= 1;
        match core::mem::replace(&mut self.slots[index as usize], vacant) {
            Slot::Occupied(entry) => entry,
            Slot::Vacant { .. } => unreachable!(),
        }
    }

    fn link(&mut self, bucket: usize, index: u32, when: u64) -> u32 {
        self.note_deadline(bucket, when);
        let link = index as u16 + 1;
        let next = core::mem::replace(&mut self.heads[bucket], link);
        self.relink(next, |links| links.previous = link);
        let previous = FIRST_BUCKET + bucket as u16;
        Links { previous, next }.to_place()
    }

    #[cfg_attr(target_os = "none", inline(never))] // one copy, to save flash
    fn unlink(&mut self, place: u32, _index: u32) -> Option<usize> {
        let Links { previous, next } = Links::from_place(place);
        self.relink(next, |links| links.previous = previous);
        let Some(bucket) = previous.checked_sub(FIRST_BUCKET).map(usize::from) else {
            self.relink(previous, |links| links.next = next);
            return None;
        };
        self.heads[bucket] = next;
        (next == NONE).then_some(bucket)
    }

    fn remove(&mut self, key: Key) -> Option<(T, Option<usize>)> {
        self.get(key.index)
            .filter(|entry| entry.stamp == key.stamp)?;
        let Entry { place, value, .. } = self.release(key.index);
        let emptied = match place {
            UNARMED => None,
            place => self.unlink(place, key.index),
        };
        Some((value, emptied))
    }

    fn pop(&mut self, bucket: usize) -> (u32, bool) {
        let head = self.heads[bucket];
        let Some(entry) = self.linked(head) else {
            unreachable!()
        };
        let next = Links::from_place(entry.place).next;
        self.set_head(bucket, next);
        (u32::from(head) - 1, next == NONE)
    }

    fn entries_in(&self, bucket: usize) -> impl Iterator<Item = (u32, &Entry<T>)> {
        let at = |link| self.linked(link).map(|entry| (u32::from(link) - 1, entry));
        core::iter::successors(at(self.heads[bucket]), move |(_, entry)| {
            at(Links::from_place(entry.place).next)
        })
    }

    fn move_bucket(&mut self, from: usize, to: usize) {
        let head = core::mem::replace(&mut self.heads[from], NONE);
        self.set_head(to, head);
    }

    fn earliest(&self, bucket: usize) -> Option<u64> {
        let mut earliest = u64::MAX;
        let mut link = self.heads[bucket];
        for _ in 0..SCAN_LIMIT {
            let Some(entry) = self.linked(link) else {
                break;
            };
            earliest = earliest.min(entry.when);
            link = Links::from_place(entry.place).next;
        }
        if link == NONE {
            return Some(earliest);
        }
        let level = bucket >> DIGIT_BITS;
        (level > 0 && usize::from(self.watched[level]) == bucket).then_some(self.minimums[level])
    }

    fn can_stay(&self, _place: u32, _when: u64) -> bool {
        false
    }

    #[cfg(all(test, feature = "alloc"))]
    fn audit(&self, bucket: usize) -> std::vec::Vec<u32> {
        let mut indices = std::vec::Vec::new();
        let (mut previous, mut link) = (FIRST_BUCKET + bucket as u16, self.heads[bucket]);
        while link != NONE {
            let links = Links::from_place(self.linked(link).unwrap().place);
            assert_eq!(links.previous, previous);
            indices.push(u32::from(link) - 1);
            (previous, link) = (link, links.next);
        }
        indices
    }
}
