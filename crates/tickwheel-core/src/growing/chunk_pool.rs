//! The *chunks* that buckets are made of: arrays of `CHUNK_LEN` entry indices. All buckets share one
//! pool, so memory follows the number of timers, whichever buckets they are in.
//!
//! A *place* is a chunk's number times `CHUNK_LEN`, plus an offset in it. Each chunk is in one stack:
//! a bucket's, or that of the free chunks. A stack is known by its *top*, the last place that it uses.
//!
//! The pool shrinks from its end, by moving the last chunk into a free one.

use core::ops::Range;
use core::{iter, mem};

use super::paged_array::PagedArray;
use super::shrink_policy::ShrinkPolicy;
use super::{BUCKETS, NONE, SPARE_TIMERS};

// Unit tests have tiny sizes, so that a few timers make the pool grow and shrink.
pub(super) const CHUNK_LEN: u32 = if cfg!(test) { 4 } else { 32 };
const CHUNKS_IN_A_PAGE: usize = if cfg!(test) { 8 } else { 1 << 10 };
const PLACES_IN_A_PAGE: usize = if cfg!(test) { 16 } else { 1 << 12 };
const SPARE_CHUNKS: usize = if cfg!(test) {
    8
} else {
    most_chunks(SPARE_TIMERS)
};

/// The chunks that this many timers need at worst, with a part-filled chunk in every bucket.
const fn most_chunks(timers: usize) -> usize {
    timers / CHUNK_LEN as usize + if timers < BUCKETS { timers } else { BUCKETS }
}

#[derive(Clone, Copy, Default)]
struct Chunk {
    /// The last place of the chunk below, or `NONE`.
    below: u32,
    /// The number of the chunk above. It means nothing at the top of a stack.
    above: u32,
    /// `NONE` if the chunk is free.
    bucket: u32,
}

#[derive(Clone)]
pub(super) struct ChunkPool {
    /// The entry index at each place.
    pub indices: PagedArray<u32, PLACES_IN_A_PAGE>,
    chunks: PagedArray<Chunk, CHUNKS_IN_A_PAGE>,
    /// The top of the free chunks, or `NONE`.
    free: u32,
    /// How many chunks there are, and how many of them are in buckets.
    len: usize,
    in_use: usize,
    shrink_policy: ShrinkPolicy<SPARE_CHUNKS>,
}

#[inline]
fn last_place(chunk: u32) -> u32 {
    chunk * CHUNK_LEN + (CHUNK_LEN - 1)
}

impl ChunkPool {
    pub const fn new() -> Self {
        Self {
            indices: PagedArray::new(),
            chunks: PagedArray::new(),
            free: NONE,
            len: 0,
            in_use: 0,
            shrink_policy: ShrinkPolicy::new(),
        }
    }

    #[inline(always)]
    pub fn bucket_at(&self, place: u32) -> usize {
        self.chunks[place / CHUNK_LEN].bucket as usize
    }

    /// Whether `place` is the lowest of its stack.
    #[inline(always)]
    pub fn is_bottom(&self, place: u32) -> bool {
        place % CHUNK_LEN == 0 && self.chunks[place / CHUNK_LEN].below == NONE
    }

    /// Brings the chunk below that of `top` into the cache. The result only keeps the reads from
    /// being optimised away.
    #[inline]
    pub fn prefetch_below(&self, top: u32) -> u32 {
        let last = self.chunks[top / CHUNK_LEN].below;
        if last == NONE {
            return 0;
        }
        let indices = self.indices.slice(last + 1 - CHUNK_LEN, last);
        let ends = indices[0] | indices[indices.len() - 1];
        ends | indices[indices.len() / 2] | self.chunks[last / CHUNK_LEN].below
    }

    /// The last place in use of each chunk of a stack that isn't empty, from the top down.
    pub fn stack(&self, top: u32) -> impl Iterator<Item = u32> {
        iter::successors(Some(top), |top| {
            Some(self.chunks[top / CHUNK_LEN].below).filter(|&below| below != NONE)
        })
    }

    /// Gives a whole stack to another bucket.
    pub fn hand_over(&mut self, mut top: u32, bucket: usize) {
        while top != NONE {
            let chunk = &mut self.chunks[top / CHUNK_LEN];
            chunk.bucket = bucket as u32;
            top = chunk.below;
        }
    }

    /// Adds an index to a bucket's stack, and returns its place, which is the new top.
    #[inline(always)]
    pub fn push(&mut self, bucket: usize, top: u32, index: u32) -> u32 {
        // An empty stack's top is `NONE`, which wraps to zero and so also takes a new chunk.
        let mut place = top.wrapping_add(1);
        if place % CHUNK_LEN == 0 {
            if self.free == NONE {
                self.grow();
            }
            let chunk = self.free / CHUNK_LEN;
            self.free = self.restack(chunk, bucket as u32, top);
            self.in_use += 1;
            place = chunk * CHUNK_LEN;
        }
        self.indices[place] = index;
        place
    }

    /// Gives up the place `top`, and returns its stack's new top.
    #[inline(always)]
    pub fn pop(&mut self, top: u32) -> u32 {
        if top % CHUNK_LEN != 0 {
            return top - 1;
        }
        self.in_use -= 1;
        let free = mem::replace(&mut self.free, last_place(top / CHUNK_LEN));
        self.restack(top / CHUNK_LEN, NONE, free)
    }

    /// Gives a chunk to `bucket`, on top of the chunk whose last place is `below`. Returns the
    /// chunk's old `below`.
    #[inline(always)]
    fn restack(&mut self, chunk: u32, bucket: u32, below: u32) -> u32 {
        if below != NONE {
            self.chunks[below / CHUNK_LEN].above = chunk;
        }
        let links = &mut self.chunks[chunk];
        links.bucket = bucket;
        mem::replace(&mut links.below, below)
    }

    #[cold]
    fn grow(&mut self) {
        let chunk = self.len as u32;
        self.len += 1;
        self.make_room(self.len);
        self.restack(chunk, NONE, NONE);
        self.free = last_place(chunk);
        self.shrink_policy.grew_to(self.len);
    }

    fn make_room(&mut self, chunks: usize) {
        self.chunks.grow_to(chunks);
        self.indices.grow_to(chunks * CHUNK_LEN as usize);
    }

    fn free_beyond_the_end(&mut self) {
        self.chunks.shrink_to(self.len);
        self.indices.shrink_to(self.len * CHUNK_LEN as usize);
    }

    #[inline]
    pub fn has_too_much_room(&self) -> bool {
        self.shrink_policy.is_exceeded(self.in_use)
    }

    pub fn has_free_chunk(&self) -> bool {
        self.free != NONE
    }

    /// The bucket that has the last chunk, unless that is free.
    pub fn last_bucket(&self) -> Option<usize> {
        let bucket = self.chunks[self.len as u32 - 1].bucket;
        (bucket != NONE).then_some(bucket as usize)
    }

    /// Drops the last chunk, which is free.
    pub fn drop_last(&mut self) {
        let last = self.len as u32 - 1;
        let Chunk { below, above, .. } = self.chunks[last];
        if self.free == last_place(last) {
            self.free = below;
        } else {
            self.restack(above, NONE, below);
        }
        self.shorten();
    }

    /// Drops the last chunk, having copied it to a free one. `top` is that of its bucket. Returns
    /// the places that its indices have now.
    pub fn move_last(&mut self, top: &mut u32) -> Range<u32> {
        let (last, new) = (self.len as u32 - 1, self.free / CHUNK_LEN);
        let links = self.chunks[last];
        self.free = self.restack(new, links.bucket, links.below);

        let mut places = new * CHUNK_LEN..(new + 1) * CHUNK_LEN;
        if *top / CHUNK_LEN == last {
            *top = places.start + *top % CHUNK_LEN;
            places.end = *top + 1;
        } else {
            self.restack(links.above, links.bucket, last_place(new));
        }
        for (to, from) in places.clone().zip(last * CHUNK_LEN..) {
            self.indices[to] = self.indices[from];
        }
        self.shorten();
        places
    }

    fn shorten(&mut self) {
        self.len -= 1;
        self.free_beyond_the_end();
        self.shrink_policy.shrank_to(self.len);
    }

    pub fn reserve(&mut self, timers: usize) {
        let chunks = most_chunks(timers).max(self.len);
        self.make_room(chunks);
        self.shrink_policy.reserve(chunks);
    }

    /// Empties every stack, and keeps the memory as if it had been reserved.
    pub fn clear(&mut self) {
        self.shrink_policy.reserve(self.len);
        (self.free, self.len, self.in_use) = (NONE, 0, 0);
    }

    /// Frees the memory that was reserved for chunks that were never needed.
    pub fn unreserve(&mut self) {
        self.free_beyond_the_end();
        self.shrink_policy = ShrinkPolicy::new();
        self.shrink_policy.grew_to(self.len);
    }

    /// Checks the links of a stack's chunks, and returns every place in it.
    #[cfg(test)]
    pub fn places(&self, bucket: u32, mut top: u32) -> std::vec::Vec<u32> {
        let (mut places, mut above) = (std::vec::Vec::new(), None);
        while top != NONE {
            let number = top / CHUNK_LEN;
            let chunk = self.chunks[number];
            assert!((number as usize) < self.len);
            assert_eq!(chunk.bucket, bucket);
            assert!(above.is_none_or(|above| above == chunk.above && top == last_place(number)));
            places.extend(number * CHUNK_LEN..=top);
            (top, above) = (chunk.below, Some(number));
        }
        places
    }

    /// Checks that no chunk is lost, and returns the places that there is memory for.
    #[cfg(test)]
    pub fn audit(&self, in_buckets: usize) -> usize {
        let free = self.places(NONE, self.free).len() / CHUNK_LEN as usize;
        assert_eq!((in_buckets, in_buckets + free), (self.in_use, self.len));
        self.indices.len()
    }
}
