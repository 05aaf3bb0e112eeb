//! Only a block with a call of `with_grace` in it pays for graces.

use std::future::pending;
use std::pin::pin;

use conformance::Task;
use tickwheel::with_grace;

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
fn a_block_with_no_call_in_it_allocates_nothing_for_a_grace() {
    let forever = pending::<()>;
    assert_eq!(allocations_of(|it| it.timer.timeout(ms(10), forever())), 0);
    // That one is the state that its handle shares.
    assert_eq!(
        allocations_of(|it| it.timer.scope(ms(10), |_| forever())),
        1
    );
    let with_call = |it: &ByHand| it.timer.scope(ms(10), |_| with_grace(ms(5), forever()));
    assert!(allocations_of(with_call) > 1);
}
