//! Storage that grows: an array of entries, and buckets that are stacks of pooled chunks.
//!
//! Arrays of indices let the cache misses of a drain overlap, which links would serialise. One pool
//! for all buckets keeps memory at the peak number of timers, wherever in the wheel they gather.
//!
//! A cancellation is usually followed by an insert for a later time. So the place that was vacated
//! last is left as a *hole*, which such an insert takes over as if it were a move. Only a bucket with
//! another timer in it has the hole, and the hole is closed before anything else is taken out.

use alloc::vec::Vec;

use crate::slots::Slots;
use crate::storage::{Entry, Storage};

const CHUNK_LEN: u32 = 32;
const DIGIT_BITS: u32 = 6;
const BUCKETS: usize = (u64::BITS.div_ceil(DIGIT_BITS) as usize) << DIGIT_BITS;
const NONE: u32 = u32::MAX;

/// Up to this many timers are likely to be in the cache.
const CACHED_TIMERS: usize = 1 << 14;

/// Leaves room among the `u32` places for a part-filled chunk in every bucket.
const MAX_TIMERS: usize = (u32::MAX - (BUCKETS as u32 + 1) * CHUNK_LEN) as usize;

#[derive(Clone, Copy)]
struct Bucket {
    /// The least deadline filed here since the bucket was last empty.
    earliest: u64,
    /// The place of the newest entry. `NONE` looks like the end of a full chunk, as `link` needs.
    top: u32,
}

const EMPTY: Bucket = Bucket {
    earliest: u64::MAX,
    top: NONE,
};

#[derive(Clone, Copy)]
struct Chunk {
    /// In a bucket, the last place of the chunk below. In the pool, the next free chunk.
    below: u32,
    bucket: u32,
}

pub(crate) struct Chunks<T> {
    pub entries: Slots<T>,
    /// Allocated by the first link, so that an unused wheel is small.
    buckets: Vec<Bucket>,
    chunks: Vec<Chunk>,
    /// Entry indices, `CHUNK_LEN` for each chunk.
    places: Vec<u32>,
    free_chunk: u32,
    hole: u32,
}

impl<T> Chunks<T> {
    pub const fn new() -> Self {
        Self {
            entries: Slots::new(),
            buckets: Vec::new(),
            chunks: Vec::new(),
            places: Vec::new(),
            free_chunk: NONE,
            hole: NONE,
        }
    }

    #[inline]
    pub fn claim_index(&mut self) -> u32 {
        self.entries.claim(MAX_TIMERS)
    }

    /// Best effort: a request that can't be met is left to ordinary growth.
    pub fn reserve(&mut self, additional: usize) {
        let timers = self.entries.len().saturating_add(additional);
        if additional == 0 || timers > MAX_TIMERS || !self.entries.try_reserve(timers) {
            return;
        }
        let chunks = timers / CHUNK_LEN as usize + timers.min(BUCKETS);
        let more_chunks = chunks.saturating_sub(self.chunks.len());
        self.buckets.resize(BUCKETS, EMPTY);
        self.chunks.reserve(more_chunks);
        self.places.reserve(more_chunks * CHUNK_LEN as usize);
    }

    pub fn clear(&mut self) {
        self.buckets.fill(EMPTY);
        self.chunks.clear();
        self.places.clear();
        self.free_chunk = NONE;
        self.hole = NONE;
        self.entries.clear();
    }

    /// Moves every bucket into a pool with no free chunks.
    pub fn shrink_to_fit(&mut self) {
        self.close_hole();
        self.entries.shrink_to_fit();
        let mut old = core::mem::replace(self, Self::new());
        core::mem::swap(&mut self.entries, &mut old.entries);
        for bucket in 0..old.buckets.len() {
            let earliest = old.buckets[bucket].earliest;
            while old.buckets[bucket].top != NONE {
                let (index, _) = old.pop_top(bucket);
                let place = self.link(bucket, index, earliest);
                self.record_place(index, place);
            }
        }
        self.chunks.shrink_to_fit();
        self.places.shrink_to_fit();
    }

    #[cold]
    fn allocate_buckets(&mut self) {
        self.buckets.resize(BUCKETS, EMPTY);
    }

    #[cold]
    fn grow_pool(&mut self) {
        self.free_chunk = self.chunks.len() as u32;
        self.chunks.push(Chunk {
            below: NONE,
            bucket: 0,
        });
        self.places.extend([0; CHUNK_LEN as usize]);
    }

    /// Stacks a chunk from the pool on `below`, and returns its first place.
    #[inline]
    fn take_chunk(&mut self, bucket: usize, below: u32) -> u32 {
        if self.free_chunk == NONE {
            self.grow_pool();
        }
        let taken = self.free_chunk;
        let chunk = &mut self.chunks[taken as usize];
        self.free_chunk = chunk.below;
        *chunk = Chunk {
            below,
            bucket: bucket as u32,
        };
        taken * CHUNK_LEN
    }

    #[inline]
    fn bucket_at(&self, place: u32) -> usize {
        self.chunks[(place / CHUNK_LEN) as usize].bucket as usize
    }

    #[inline]
    fn is_alone(&self, place: u32) -> bool {
        place % CHUNK_LEN == 0
            && self.chunks[(place / CHUNK_LEN) as usize].below == NONE
            && self.buckets[self.bucket_at(place)].top == place
    }

    #[inline]
    fn pop_top(&mut self, bucket: usize) -> (u32, bool) {
        let bucket = &mut self.buckets[bucket];
        let top = bucket.top;
        let index = self.places[top as usize];
        if top % CHUNK_LEN != 0 {
            bucket.top = top - 1;
            return (index, false);
        }
        let chunk = &mut self.chunks[(top / CHUNK_LEN) as usize];
        bucket.top = core::mem::replace(&mut chunk.below, self.free_chunk);
        self.free_chunk = top / CHUNK_LEN;
        let emptied = bucket.top == NONE;
        if emptied {
            *bucket = EMPTY;
        }
        (index, emptied)
    }

    /// Moves the top of the hole's bucket into it, and returns where that top was.
    #[inline]
    fn close_hole(&mut self) -> Option<u32> {
        let hole = self.hole;
        (hole != NONE).then(|| {
            self.hole = NONE;
            let bucket = self.bucket_at(hole);
            let top = self.buckets[bucket].top;
            let (moved, _) = self.pop_top(bucket);
            if top != hole {
                self.places[hole as usize] = moved;
                self.record_place(moved, hole);
            }
            top
        })
    }

    #[inline]
    fn record_place(&mut self, index: u32, place: u32) {
        if let Some(entry) = self.entries.get_mut(index) {
            entry.place = place;
        }
    }

    /// Reads the entries of the full chunk that ends at `top`. With no store between the reads, their
    /// cache misses overlap.
    #[inline(never)]
    fn prefetch_chunk(&self, top: u32) {
        let indices = &self.places[(top + 1 - CHUNK_LEN) as usize..=top as usize];
        let entries = indices.iter().filter_map(|&index| self.entries.get(index));
        core::hint::black_box(entries.fold(0, |bits, entry| bits | entry.when));
    }
}

impl<T> Storage for Chunks<T> {
    type Value = T;

    const DIGIT_BITS: u32 = DIGIT_BITS;

    #[inline]
    fn get(&self, index: u32) -> Option<&Entry<T>> {
        self.entries.get(index)
    }

    #[inline]
    fn get_mut(&mut self, index: u32) -> Option<&mut Entry<T>> {
        self.entries.get_mut(index)
    }

    #[inline]
    fn release(&mut self, index: u32) -> Entry<T> {
        self.entries.release(index)
    }

    #[inline]
    fn link(&mut self, bucket: usize, index: u32, when: u64) -> u32 {
        if bucket >= self.buckets.len() {
            self.allocate_buckets();
        }
        let Bucket { earliest, top } = self.buckets[bucket];
        let mut place = top.wrapping_add(1);
        if place % CHUNK_LEN == 0 {
            place = self.take_chunk(bucket, top);
        }
        self.buckets[bucket] = Bucket {
            earliest: earliest.min(when),
            top: place,
        };
        self.places[place as usize] = index;
        place
    }

    #[inline]
    fn inherit_place(&mut self, index: u32, when: u64) -> Option<u32> {
        let place = self.hole;
        (place != NONE && self.can_stay(place, when)).then(|| {
            self.hole = NONE;
            self.places[place as usize] = index;
            place
        })
    }

    #[inline]
    fn unlink(&mut self, mut place: u32) -> Option<usize> {
        let hole = self.hole;
        if self.close_hole() == Some(place) {
            place = hole;
        }
        if self.is_alone(place) {
            let bucket = self.bucket_at(place);
            self.pop_top(bucket);
            return Some(bucket);
        }
        self.hole = place;
        None
    }

    #[inline]
    fn pop(&mut self, bucket: usize) -> (u32, bool) {
        self.close_hole();
        let top = self.buckets[bucket].top;
        if top % CHUNK_LEN == CHUNK_LEN - 1 && self.entries.len() > CACHED_TIMERS {
            self.prefetch_chunk(top);
        }
        self.pop_top(bucket)
    }

    #[inline]
    fn earliest(&self, bucket: usize) -> Option<u64> {
        Some(self.buckets[bucket].earliest)
    }

    #[inline]
    fn can_stay(&self, place: u32, when: u64) -> bool {
        when >= self.buckets[self.bucket_at(place)].earliest
    }

    #[cfg(test)]
    fn audit(&self, bucket: usize) -> Vec<u32> {
        let mut indices = Vec::new();
        let mut place = self.buckets.get(bucket).map_or(NONE, |b| b.top);
        while place != NONE {
            let index = self.places[place as usize];
            assert_eq!(self.bucket_at(place), bucket);
            if place != self.hole {
                assert_eq!(self.entries.get(index).unwrap().place, place);
                indices.push(index);
            }
            place = match place % CHUNK_LEN {
                0 => self.chunks[(place / CHUNK_LEN) as usize].below,
                _ => place - 1,
            };
        }
        indices
    }
}
