//! The time since [`STD_ANCHOR`], by `std`'s clock.
//!
//! `duration_since` is never inlined, and adds a fifth to the cost of a reading. An instant also gives
//! its seconds and nanoseconds to a `Hasher`, for nothing. `std` doesn't promise that, so it is tried
//! once against `duration_since`, and used only if the two agree.

use std::hash::{Hash, Hasher};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use super::system::STD_ANCHOR;

/// What [`nanos_in`] gives for the anchor; `None` if that isn't a time.
static ANCHOR_NANOS: LazyLock<Option<u64>> = LazyLock::new(|| {
    let anchor = nanos_in(*STD_ANCHOR);
    let agrees = |nanos| {
        let later = STD_ANCHOR.checked_add(Duration::from_nanos(nanos));
        later.is_some_and(|later| nanos_in(later).wrapping_sub(anchor) == nanos)
    };
    let trials = [1, 999_999_999, 1_000_000_001, 1 << 62];
    trials.into_iter().all(agrees).then_some(anchor)
});

#[inline]
pub(super) fn nanos() -> u64 {
    match *ANCHOR_NANOS {
        Some(anchor) => nanos_in(Instant::now()).saturating_sub(anchor),
        // No process runs for long enough to overflow this.
        None => STD_ANCHOR.elapsed().as_nanos() as u64,
    }
}

#[inline]
fn nanos_in(instant: Instant) -> u64 {
    struct Fields(u64);

    impl Hasher for Fields {
        #[inline]
        fn write_u64(&mut self, seconds: u64) {
            self.0 = self.0.wrapping_add(seconds.wrapping_mul(1_000_000_000));
        }

        #[inline]
        fn write_u32(&mut self, nanos: u32) {
            self.0 = self.0.wrapping_add(nanos.into());
        }

        fn write(&mut self, _: &[u8]) {}

        fn finish(&self) -> u64 {
            self.0
        }
    }

    let mut fields = Fields(0);
    instant.hash(&mut fields);
    fields.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_lies_between_two_by_std() {
        let by_std = || STD_ANCHOR.elapsed().as_nanos() as u64;
        for _ in 0..1_000 {
            assert!([by_std(), nanos(), by_std()].is_sorted());
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn the_quick_way_is_taken() {
        assert!(ANCHOR_NANOS.is_some());
    }
}
