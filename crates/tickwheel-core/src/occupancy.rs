/// Enough for the widest geometry: 11 levels of 64 buckets.
const WORDS: usize = 11;

/// The set of buckets that hold a timer, as a bitmap.
pub(crate) struct Occupancy {
    words: [u64; WORDS],
    /// A bit for each word that isn't zero, so that `first` scans nothing.
    nonzero_words: u32,
}

impl Occupancy {
    pub const EMPTY: Self = Self {
        words: [0; WORDS],
        nonzero_words: 0,
    };

    #[inline]
    pub fn insert(&mut self, bucket: usize) {
        self.words[bucket / 64] |= 1 << (bucket % 64);
        self.nonzero_words |= 1 << (bucket / 64);
    }

    #[inline]
    pub fn remove(&mut self, bucket: usize) {
        let word = &mut self.words[bucket / 64];
        *word &= !(1 << (bucket % 64));
        self.nonzero_words &= !(u32::from(*word == 0) << (bucket / 64));
    }

    #[inline]
    pub fn first(&self) -> Option<usize> {
        let word = self.nonzero_words.trailing_zeros() as usize;
        Some(word * 64 + self.words.get(word)?.trailing_zeros() as usize)
    }

    #[cfg(all(test, feature = "alloc"))]
    pub fn contains(&self, bucket: usize) -> bool {
        self.words[bucket / 64] & (1 << (bucket % 64)) != 0
    }
}
