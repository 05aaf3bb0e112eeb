//! Only a block with a call of `interruptible` in it pays for calls.

use std::future::pending;
use std::pin::pin;

use conformance::Task;
use tickwheel::interruptible;

use crate::allocator::allocations_in;
use crate::{ByHand, ms};

/// What a block allocates from its making to its expiry, once the wheel has grown.
fn allocations_of<F: Future>(make: impl Fn(&ByHand) -> F) -> usize {
    let (by_hand, task) = (ByHand::new(), Task::default());
    let round = || {
        let mut block = pin!(make(&by_hand));
        task.wait_on(&mut block);
        by_hand.pass(ms(10));
        assert!((0..10).any(|_| task.poll(&mut block).is_ready()));
    };
    round();
    allocations_in(round)
}

#[test]
fn a_block_with_no_call_in_it_allocates_nothing_for_calls() {
    let forever = pending::<()>;
    assert_eq!(allocations_of(|it| it.timer.timeout(ms(10), forever())), 0);
    // That one is the state that its handle shares.
    assert_eq!(
        allocations_of(|it| it.timer.scope(ms(10), |_| forever())),
        1
    );
    let with_call = |it: &ByHand| it.timer.scope(ms(10), |_| interruptible(forever()));
    assert!(allocations_of(with_call) > 1);
}

#[test]
fn a_call_whose_work_is_ready_allocates_nothing() {
    let body = async || {
        interruptible(async {}).await.unwrap();
        pending::<()>().await
    };
    assert_eq!(allocations_of(|it| it.timer.timeout(ms(10), body())), 0);
}

#[test]
fn a_call_with_no_block_around_it_allocates_nothing() {
    let task = Task::default();
    let waits = || task.wait_on(&mut interruptible(pending::<()>()));
    waits();
    assert_eq!(allocations_in(waits), 0);
}
