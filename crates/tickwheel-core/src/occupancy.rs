// On a 32-bit chip, shifting a `u64` takes a call or several instructions.
#[cfg(target_pointer_width = "64")]
type Word = u64;
#[cfg(not(target_pointer_width = "64"))]
type Word = u32;

const WORD_BITS: usize = Word::BITS as usize;

/// Enough for the widest geometry: 11 levels of 64 buckets.
const WORDS: usize = 11 * 64 / WORD_BITS;

/// The set of buckets that hold a timer, as a bitmap.
#[derive(Clone)]
pub(crate) struct Occupancy {
    words: [Word; WORDS],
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
        self.words[bucket / WORD_BITS] |= 1 << (bucket % WORD_BITS);
        self.nonzero_words |= 1 << (bucket / WORD_BITS);
    }

    #[inline]
    pub fn remove(&mut self, bucket: usize) {
        let word = &mut self.words[bucket / WORD_BITS];
        *word &= !(1 << (bucket % WORD_BITS));
        self.nonzero_words &= !(u32::from(*word == 0) << (bucket / WORD_BITS));
    }

    #[inline]
    pub fn first(&self) -> Option<usize> {
        let word = self.nonzero_words.trailing_zeros() as usize;
        Some(word * WORD_BITS + self.words.get(word)?.trailing_zeros() as usize)
    }

    #[inline]
    pub fn contains(&self, bucket: usize) -> bool {
        self.words[bucket / WORD_BITS] & (1 << (bucket % WORD_BITS)) != 0
    }
}
