//! Chains of bodiless children that are far deeper than a stack.

use tickwheel::{Budget, Deadline, ElapsedKind, ManualClock};

use crate::{HOUR, ms};

/// The two ends of a chain of 100,000 children, in which every other one has a limit.
fn chain(clock: &ManualClock) -> (Deadline, Deadline) {
    let root = clock.timer().enter(|| Budget::default().child(None));
    let child = |parent: Deadline, n| parent.budget().child((n % 2 == 0).then_some(HOUR));
    (root.clone(), (0..100_000).fold(root, child))
}

#[test]
fn a_long_chain_is_dropped_by_its_last_handle_or_budget() {
    let clock = ManualClock::new();
    drop(chain(&clock));
    let budget = chain(&clock).1.budget();
    drop(budget);
    assert_eq!(clock.timer().stats().waiting, 0);
}

#[test]
fn a_long_chain_is_read_ended_and_then_dropped() {
    let clock = ManualClock::new();
    let (root, last) = chain(&clock);
    let budget = last.budget();
    root.reschedule_in(ms(5)).unwrap();
    assert_eq!((budget.when(), budget.check()), (root.when(), Ok(())));
    root.cancel();
    assert_eq!(budget.check().unwrap_err().kind(), ElapsedKind::Cancelled);
    assert_eq!(clock.timer().stats().waiting, 0);
    drop((root, budget, last));
}
