//! Storage that grows and shrinks: entries in an [`EntryTable`], and buckets of their indices.
//!
//! A bucket is a stack of indices, held in fixed-size arrays called *chunks* that all come from one
//! [`ChunkPool`]. With arrays, the processor can fetch many of a bucket's entries at once; with a
//! linked list, each cache miss would wait for the one before.
//!
//! A cancellation is usually followed by an insert for a later time. So the place that was vacated
//! last is left as a *hole*, which such an insert takes over. There is at most one hole, and its bucket
//! always holds a real timer too. The hole is closed before anything else is taken out.
//!
//! While the storage has too much memory, each removal gives back a little, so no call takes long.

mod chunk_pool;
mod entry_pages;
mod entry_table;
mod packed_page;
mod paged_array;
mod shrink_policy;

use alloc::vec::Vec;
use core::hint::black_box;
use core::mem;

use chunk_pool::{CHUNK_LEN, ChunkPool};
use entry_pages::PAGE_LEN;
use entry_table::EntryTable;
use shrink_policy::ROOM_FOR_EACH;

use crate::storage::{Entry, Storage};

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

/// The place that was vacated last, and what was in it. An insert usually gets the same index and a
/// later deadline. It can then take the place without touching the pool, which may not be in the cache.
#[derive(Clone, Copy)]
struct Hole {
    /// `NONE` if there is no hole.
    place: u32,
    index: u32,
    when: u64,
}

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
            hole: Hole {
                place: NONE,
                index: NONE,
                when: 0,
            },
            prefetched: NONE,
        }
    }

    /// A request that can't be met is ignored, and the storage then grows as usual.
    pub fn reserve(&mut self, additional: usize) {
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
        self.hole.place = NONE;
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
        (self.entries.audit(), self.pool.audit(in_buckets.sum()))
    }

    /// Gives back up to `ROOM_FOR_EACH` chunks. A removal frees at most one chunk, which lowers the
    /// room that the pool may keep by that many, so this keeps up.
    #[cold]
    fn trim_pool(&mut self) {
        self.close_hole();
        for _ in 0..ROOM_FOR_EACH {
            if self.pool.has_too_much_room() {
                self.shorten_pool();
            }
        }
    }

    /// Makes the pool one chunk shorter. There must be a free chunk, and no hole: the index in a
    /// hole is stale, and could name another timer's entry.
    fn shorten_pool(&mut self) {
        let Some(bucket) = self.pool.last_bucket() else {
            return self.pool.drop_last();
        };
        for place in self.pool.move_last(&mut self.buckets[bucket].top) {
            self.record_place(self.pool.indices[place], place);
        }
    }

    #[inline(always)]
    fn close_hole(&mut self) {
        if self.hole.place != NONE {
            self.fill_hole();
        }
    }

    /// Moves the top of the hole's bucket into it, and returns where that top was.
    #[inline(always)]
    fn fill_hole(&mut self) -> u32 {
        let hole = mem::replace(&mut self.hole.place, NONE);
        let bucket = &mut self.buckets[self.pool.bucket_at(hole)];
        let top = bucket.top;
        let (moved, _) = bucket.pop(&mut self.pool);
        if top != hole {
            self.pool.indices[hole] = moved;
            self.record_place(moved, hole);
        }
        top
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
        if self.pool.has_too_much_room() {
            self.trim_pool();
        }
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
    fn inherit_place(&mut self, index: u32, when: u64) -> Option<u32> {
        let hole = self.hole;
        if hole.place == NONE || (when < hole.when && !self.can_stay(hole.place, when)) {
            return None;
        }
        self.hole.place = NONE;
        if index != hole.index {
            self.pool.indices[hole.place] = index;
        }
        Some(hole.place)
    }

    #[inline(always)]
    fn unlink(&mut self, mut place: u32, index: u32, when: u64) -> Option<usize> {
        // Filling the old hole moves its bucket's top index, which may be the one to take out.
        let hole = self.hole.place;
        if hole != NONE && self.fill_hole() == place {
            place = hole;
        }
        // A bucket's only timer leaves no hole, so that the bucket is seen to be empty.
        if self.pool.is_bottom(place) {
            let number = self.pool.bucket_at(place);
            if self.buckets[number].top == place {
                self.buckets[number].pop(&mut self.pool);
                return Some(number);
            }
        }
        self.hole = Hole { place, index, when };
        None
    }

    #[inline(always)]
    fn pop(&mut self, bucket: usize) -> (u32, bool) {
        self.close_hole();
        self.prefetch(bucket);
        self.buckets[bucket].pop(&mut self.pool)
    }

    fn entries_in(&self, bucket: usize) -> impl Iterator<Item = (u32, &Entry<T>)> {
        let chunks = self.pool.stack(self.buckets[bucket].top);
        let places = chunks.flat_map(|top| top - top % CHUNK_LEN..top + 1);
        places
            .filter(|&place| place != self.hole.place)
            .map(|place| {
                let index = self.pool.indices[place];
                (index, self.entries.get(index).expect("a filed timer"))
            })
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
