use std::vec::Vec;

use crate::hierarchy::Hierarchy;
use crate::storage::Storage;

/// Checks the whole structure by brute force. `armed` is how many timers should be in buckets.
pub fn check<S: Storage>(wheel: &Hierarchy<S>, armed: usize) {
    assert!(wheel.cursor <= wheel.now);
    let buckets = (u64::BITS.div_ceil(S::DIGIT_BITS) as usize) << S::DIGIT_BITS;
    let mut seen = Vec::new();
    let mut first_occupied = None;
    let mut previous_end = None;
    for bucket in 0..buckets {
        let indices = wheel.storage.audit(bucket);
        assert_eq!(wheel.occupied.contains(bucket), !indices.is_empty());
        if indices.is_empty() {
            assert_ne!(wheel.draining, Some(bucket));
            continue;
        }
        first_occupied = first_occupied.or(Some(bucket));
        let (first, last) = wheel.span(bucket);
        let draining = wheel.draining == Some(bucket);
        if draining {
            assert!((first..=last).contains(&wheel.cursor));
        } else {
            assert!(first > wheel.cursor || (first, last) == (wheel.cursor, wheel.cursor));
            assert!(previous_end < Some(first), "buckets overlap");
            previous_end = Some(last);
        }
        let floor = wheel.floor(bucket);
        for &index in &indices {
            let when = wheel.storage.get(index).unwrap().deadline().unwrap();
            assert!(floor <= when);
            assert!(first <= when || first <= wheel.cursor, "filed too late");
        }
        seen.extend(indices);
    }
    assert_eq!(wheel.occupied.first(), first_occupied);
    assert_eq!(seen.len(), armed);
    seen.sort_unstable();
    seen.dedup();
    assert_eq!(seen.len(), armed, "a timer is filed twice");
}
