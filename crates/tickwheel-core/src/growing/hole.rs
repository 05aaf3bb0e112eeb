//! The shortcut from a cancellation to the insert that follows it, usually for a later time.
//!
//! A removal takes the entry, but doesn't yet free its index or its place in the bucket. Together
//! those are the *hole*. An insert that suits the hole *fills* it, and so touches no bucket, no chunk
//! and no list of vacant indices. Otherwise the hole is *closed*, which completes the removal.
//!
//! There is at most one hole, and its bucket always holds a real timer too. It must be closed before
//! any other index or place is freed, and before a page of entries is opened or closed: all that code
//! expects each place and each claimed index to have an entry.

use core::mem;
use core::num::NonZeroU32;

use super::{GrowingStorage, NONE};
use crate::Key;
use crate::storage::{Entry, Storage};

#[derive(Clone, Copy)]
pub(super) struct Hole {
    /// `NONE` if there is no hole.
    pub place: u32,
    pub index: u32,
    /// The deadline of the timer that was removed.
    pub when: u64,
}

impl Hole {
    pub const NONE: Hole = Hole {
        place: NONE,
        index: NONE,
        when: 0,
    };

    #[inline(always)]
    pub fn exists(&self) -> bool {
        self.place != NONE
    }
}

impl<T> GrowingStorage<T> {
    /// Whether there is a hole, in a bucket that will be drained no later than `when`.
    #[inline(always)]
    pub fn hole_suits(&self, when: u64) -> bool {
        // The first test of `when` is enough for most, and reads nothing that may be out of the cache.
        let hole = self.hole;
        hole.exists() && (when >= hole.when || self.can_stay(hole.place, when))
    }

    /// Puts a new timer in the hole, which must suit it.
    #[inline(always)]
    pub fn fill_hole(&mut self, when: u64, stamp: NonZeroU32, value: T) -> Key {
        let (index, place) = (self.hole.index, mem::replace(&mut self.hole.place, NONE));
        self.entries.fill(
            index,
            Entry {
                when,
                stamp,
                place,
                value,
            },
        );
        Key { index, stamp }
    }

    #[inline(always)]
    pub(super) fn close_hole(&mut self) {
        if self.hole.exists() {
            self.complete_removal();
        }
    }

    #[inline(never)] // keeps a removal and an insert small enough to inline
    fn complete_removal(&mut self) {
        let place = mem::replace(&mut self.hole.place, NONE);
        self.free_place(place);
        self.free_index(self.hole.index);
    }
}
