//! Storage that grows and shrinks: entries in an [`EntryTable`], and buckets of their indices.
//!
//! A bucket is a stack of indices, held in fixed-size arrays called *chunks* that all come from one
//! [`ChunkPool`]. With arrays, the processor can fetch many of a bucket's entries at once; with a
//! linked list, each cache miss would wait for the one before.
//!
//! A removal leaves a [`Hole`], which the next insert can take over.
//!
//! While the storage has too much memory, each removal gives back a little, so no call takes long.

mod chunk_pool;
mod entry_pages;
mod entry_table;
mod hole;
mod packed_page;
mod paged_array;
mod shrink_policy;

use alloc::vec::Vec;
use core::hint::black_box;

use chunk_pool::{CHUNK_LEN, ChunkPool};
use entry_pages::PAGE_LEN;
use entry_table::EntryTable;
use hole::Hole;
use shrink_policy::ROOM_FOR_EACH;

use crate::Key;
use crate::storage::{Entry, Storage, UNARMED};

const DIGIT_BITS: u32 = 6;
const BUCKETS: usize = (u64::BITS.div_ceil(DIGIT_BITS) as usize) << DIGIT_BITS;
const NONE: u32 = u32::MAX;

/// A wheel with up to this many timers is likely to be in the cache, so it doesn't read ahead.
const CACHED_TIMERS: usize = 8 * PAGE_LEN;

/// The unused room that a wheel may keep, so that a load that swings by less allocates nothing.
const SPARE_TIMERS: usize = 4 * PAGE_LEN;

/// The most timers for which every place fits a `u32`, even with a part-filled chunk in every
/// bucket. It is rounded down to whole pages.
const MAX_TIMERS: usize =
    (u32::MAX - (BUCKETS as u32 + 1) * CHUNK_LEN) as usize / PAGE_LEN * PAGE_LEN;

/// The memory for one entry.
type Slot<T> = Option<Entry<T>>;

#[derive(Clone, Copy)]
struct Bucket {
    /// The least deadline filed here since the bucket was last empty.
    earliest: u64,
    /// The place of the newest entry, or `NONE`.
    top: u32,
}

const EMPTY: Bucket = Bucket {
    earliest: u64::MAX,
    top: NONE,
};

#[derive(Clone)]
pub(crate) struct GrowingStorage<T> {
    pub entries: EntryTable<T>,
    /// Allocated by the first link, so that an unused wheel is small.
    buckets: Vec<Bucket>,
    pool: ChunkPool,
    hole: Hole,
    /// The chunk whose entries were read ahead last.
    prefetched: u32,
}

/// A clone with the same spare capacity, on which the promises not to allocate depend.
fn clone_with_room<T: Clone>(items: &Vec<T>) -> Vec<T> {
    let mut clone = Vec::with_capacity(items.capacity());
    clone.extend_from_slice(items);
    clone
}

#[cold]
fn allocate(buckets: &mut Vec<Bucket>) -> &mut [Bucket] {
    buckets.resize(BUCKETS, EMPTY);
    buckets
}

impl Bucket {
    #[inline(always)]
    fn push(&mut self, pool: &mut ChunkPool, number: usize, index: u32, when: u64) -> u32 {
        self.earliest = self.earliest.min(when);
        self.top = pool.push(number, self.top, index);
        self.top
    }

    /// Takes out the newest index, and says whether that left the bucket empty.
    #[inline(always)]
    fn pop(&mut self, pool: &mut ChunkPool) -> (u32, bool) {
        let index = pool.indices[self.top];
        self.top = pool.pop(self.top);
        if self.top == NONE {
            *self = EMPTY;
        }
        (index, self.top == NONE)
    }
}

impl<T> GrowingStorage<T> {
    pub const fn new() -> Self {
        Self {
            entries: EntryTable::new(),
            buckets: Vec::new(),
            pool: ChunkPool::new(),
            hole: Hole::NONE,
            prefetched: NONE,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len() - usize::from(self.hole.exists())
    }

    /// Takes a vacant index, for a timer that the hole doesn't suit.
    #[inline(always)]
    pub fn claim(&mut self) -> u32 {
        self.close_hole();
        self.entries.claim()
    }

    /// A request that can't be met is ignored, and the storage then grows as usual.
    pub fn reserve(&mut self, additional: usize) {
        self.close_hole();
        let timers = self.entries.len().saturating_add(additional);
        if additional > 0 && timers <= MAX_TIMERS && self.entries.try_reserve(timers) {
            allocate(&mut self.buckets);
            self.pool.reserve(timers);
        }
    }

    /// The iterator owns the pool too, so that the caller can free it outside a lock.
    pub fn into_values(self) -> impl Iterator<Item = T> {
        let pool = self.pool;
        self.entries.into_values().inspect(move |_| _ = &pool)
    }

    pub fn clear(&mut self) {
        self.buckets.fill(EMPTY);
        self.pool.clear();
        self.hole = Hole::NONE;
        self.entries.clear();
    }

    pub fn shrink_to_fit(&mut self) {
        self.close_hole();
        while self.pool.has_free_chunk() {
            self.shorten_pool();
        }
        self.pool.unreserve();
        if self.buckets.iter().all(|bucket| bucket.top == NONE) {
            self.buckets = Vec::new();
        }
        self.entries.shrink_to_fit();
    }

    /// Checks the bookkeeping. Returns the slots and the places that there is memory for.
    #[cfg(test)]
    pub fn audit_room(&self) -> (usize, usize) {
        let in_buckets = (0..).zip(&self.buckets).map(|(number, bucket)| {
            let places = self.pool.places(number, bucket.top);
            places.len().div_ceil(CHUNK_LEN as usize)
        });
        let hole = self.hole.exists().then_some(self.hole.index);
        (self.entries.audit(hole), self.pool.audit(in_buckets.sum()))
    }

    #[inline(always)]
    fn trim_pool_if_too_large(&mut self) {
        debug_assert!(!self.hole.exists());
        if self.pool.has_too_much_room() {
            self.trim_pool();
        }
    }

    /// Gives back up to `ROOM_FOR_EACH` chunks. A removal frees at most one chunk, which lowers the
    /// room that the pool may keep by that many, so this keeps up.
    #[cold]
    fn trim_pool(&mut self) {
        for _ in 0..ROOM_FOR_EACH {
            if self.pool.has_too_much_room() {
                self.shorten_pool();
            }
        }
    }

    /// Makes the pool one chunk shorter. There must be a free chunk, and no hole.
    fn shorten_pool(&mut self) {
        let Some(bucket) = self.pool.last_bucket() else {
            return self.pool.drop_last();
        };
        for place in self.pool.move_last(&mut self.buckets[bucket].top) {
            self.record_place(self.pool.indices[place], place);
        }
    }

    /// Moves the top of a bucket into a place that is no longer used. Returns the bucket if that
    /// left it empty.
    #[inline(always)]
    fn free_place(&mut self, place: u32) -> Option<usize> {
        let number = self.pool.bucket_at(place);
        let bucket = &mut self.buckets[number];
        let top = bucket.top;
        let (moved, emptied) = bucket.pop(&mut self.pool);
        if top != place {
            self.pool.indices[place] = moved;
            self.record_place(moved, place);
        }
        emptied.then_some(number)
    }

    /// Frees an index whose entry has been taken, and which is in no bucket.
    #[inline(always)]
    fn free_index(&mut self, index: u32) {
        self.trim_pool_if_too_large();
        self.entries.vacate(index);
    }

    /// The bucket that has `place`, if it has no other.
    #[inline(always)]
    fn bucket_with_only(&self, place: u32) -> Option<usize> {
        let bucket = self
            .pool
            .is_bottom(place)
            .then(|| self.pool.bucket_at(place))?;
        (self.buckets[bucket].top == place).then_some(bucket)
    }

    /// A closed page takes no new entry, so a removal from one leaves no hole.
    #[inline(never)]
    fn remove_packed(&mut self, key: Key) -> Option<(T, Option<usize>)> {
        let entry = self
            .get(key.index)
            .filter(|entry| entry.stamp == key.stamp)?;
        let emptied = match entry.place {
            UNARMED => None,
            place => self.free_place(place),
        };
        Some((self.release(key.index).value, emptied))
    }

    #[inline(always)]
    fn record_place(&mut self, index: u32, place: u32) {
        if let Some(entry) = self.entries.get_mut(index) {
            entry.place = place;
        }
    }

    /// In a large wheel, reads ahead the entries of a bucket's top chunk, once.
    #[inline(always)]
    fn prefetch(&mut self, bucket: usize) {
        if self.entries.in_pages() > CACHED_TIMERS {
            let top = self.buckets[bucket].top;
            if self.prefetched != top / CHUNK_LEN {
                self.prefetch_chunk(top);
            }
        }
    }

    #[inline(never)]
    fn prefetch_chunk(&mut self, top: u32) {
        self.prefetched = top / CHUNK_LEN;
        let indices = self.pool.indices.slice(top - top % CHUNK_LEN, top);
        black_box((
            self.entries.prefetch(indices),
            self.pool.prefetch_below(top),
        ));
    }
}

impl<T> Storage for GrowingStorage<T> {
    type Value = T;

    const DIGIT_BITS: u32 = DIGIT_BITS;

    #[inline(always)]
    fn get(&self, index: u32) -> Option<&Entry<T>> {
        self.entries.get(index)
    }

    #[inline(always)]
    fn get_mut(&mut self, index: u32) -> Option<&mut Entry<T>> {
        self.entries.get_mut(index)
    }

    fn next_index(&self, from: u32) -> Option<u32> {
        self.entries.next_index(from)
    }

    #[inline(always)]
    fn release(&mut self, index: u32) -> Entry<T> {
        self.trim_pool_if_too_large();
        self.entries.release(index)
    }

    #[inline(always)]
    fn link(&mut self, number: usize, index: u32, when: u64) -> u32 {
        let bucket = match self.buckets.get_mut(number) {
            Some(bucket) => bucket,
            None => &mut allocate(&mut self.buckets)[number],
        };
        bucket.push(&mut self.pool, number, index, when)
    }

    #[inline(always)]
    fn unlink(&mut self, mut place: u32, index: u32) -> Option<usize> {
        if self.hole.exists() {
            // Closing it moves other entries to new places, and perhaps this one.
            self.close_hole();
            place = self.entries.get(index).expect("a filed timer").place;
        }
        self.free_place(place)
    }

    #[inline(always)]
    fn remove(&mut self, key: Key) -> Option<(T, Option<usize>)> {
        self.close_hole();
        let Some(slot) = self.entries.slot_mut(key.index) else {
            return self.remove_packed(key);
        };
        let Entry {
            when, place, value, ..
        } = slot.take_if(|entry| entry.stamp == key.stamp)?;
        let index = key.index;
        if place == UNARMED {
            self.free_index(index);
        } else if let Some(bucket) = self.bucket_with_only(place) {
            // A bucket's only timer leaves no hole, so that the bucket is seen to be empty.
            self.buckets[bucket].pop(&mut self.pool);
            self.free_index(index);
            return Some((value, Some(bucket)));
        } else {
            self.hole = Hole { place, index, when };
        }
        Some((value, None))
    }

    #[inline(always)]
    fn pop(&mut self, bucket: usize) -> (u32, bool) {
        self.close_hole();
        self.prefetch(bucket);
        self.buckets[bucket].pop(&mut self.pool)
    }

    fn entries_in(&self, bucket: usize) -> impl Iterator<Item = (u32, &Entry<T>)> {
        let chunks = self.pool.stack(self.buckets[bucket].top);
        let indices = chunks.flat_map(|top| self.pool.indices.slice(top - top % CHUNK_LEN, top));
        // The hole's index has no entry, so it is skipped.
        indices.filter_map(|&index| Some((index, self.entries.get(index)?)))
    }

    fn move_bucket(&mut self, from: usize, to: usize) {
        self.buckets.swap(from, to);
        self.pool.hand_over(self.buckets[to].top, to);
    }

    /// Works only within the top chunk and leaves one index in it, so it never has to free a chunk.
    #[inline(always)]
    fn refile_some(&mut self, from: usize, mut destination: impl FnMut(u64) -> Option<usize>) {
        self.prefetch(from);
        let mut top = self.buckets[from].top;
        while top % CHUNK_LEN != 0 {
            let index = self.pool.indices[top];
            let Some(entry) = self.entries.get_mut(index) else {
                unreachable!()
            };
            let Some(to) = destination(entry.when) else {
                break;
            };
            entry.place = self.buckets[to].push(&mut self.pool, to, index, entry.when);
            top -= 1;
        }
        self.buckets[from].top = top;
    }

    #[inline]
    fn earliest(&self, bucket: usize) -> Option<u64> {
        Some(self.buckets[bucket].earliest)
    }

    #[inline(always)]
    fn can_stay(&self, place: u32, when: u64) -> bool {
        when >= self.buckets[self.pool.bucket_at(place)].earliest
    }

    #[cfg(test)]
    fn audit(&self, bucket: usize) -> Vec<u32> {
        let top = self.buckets.get(bucket).map_or(NONE, |bucket| bucket.top);
        let places = self.pool.places(bucket as u32, top).into_iter();
        let index_at = |place| {
            let index = self.pool.indices[place];
            assert_eq!(self.entries.get(index).unwrap().place, place);
            index
        };
        places
            .filter(|&p| p != self.hole.place)
            .map(index_at)
            .collect()
    }
}
