//! Which way timers have lately been moved.
//!
//! A timer can stay in its bucket if it is moved later, which its entry shows, or to no earlier than
//! the bucket's least deadline, which takes two more reads. Asking the cheap question first pays if
//! the answer is nearly always yes. If moves go both ways, the processor guesses it wrong so often
//! that it is quicker to ask only the other.

/// How many later moves make up for an earlier one.
const WEIGHT: u32 = 4;
const MOST_DOUBT: u32 = 8 * WEIGHT;

pub(super) struct Trend {
    doubt: u32,
    /// All ones while there is any doubt, so that no time is above it. Otherwise zero.
    mask: u64,
}

impl Trend {
    pub const LATER: Self = Self { doubt: 0, mask: 0 };

    /// Whether `new` is later than `old`, and there is no doubt.
    #[inline(always)]
    pub fn is_later_as_expected(&self, old: u64, new: u64) -> bool {
        new > old | self.mask
    }

    #[inline(always)]
    pub fn note(&mut self, is_earlier: bool) {
        let raised = self.doubt + u32::from(is_earlier) * (WEIGHT + 1);
        self.doubt = raised.saturating_sub(1).min(MOST_DOUBT);
        self.mask = if self.doubt > 0 { u64::MAX } else { 0 };
    }
}
