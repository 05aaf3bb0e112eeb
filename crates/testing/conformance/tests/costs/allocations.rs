//! What allocates nothing.

use std::future::{pending, ready};
use std::pin::pin;

use conformance::{Executor, Run, Task, in_virtual_time, on_real_clocks};
use futures::{FutureExt, StreamExt, stream};

use crate::allocator::allocations_in;
use crate::{ByHand, HOUR, ms};

#[test]
fn moving_later_allocates_nothing() {
    let (by_hand, task) = (ByHand::new(), Task::default());
    let mut nap = by_hand.timer.sleep(ms(1));
    let mut block = by_hand.timer.timeout(ms(1), pending::<()>());
    let deadline = block.deadline();
    task.wait_on(&mut nap);
    task.wait_on(&mut block);
    let moves = allocations_in(|| {
        for limit in (2..10_000).map(ms) {
            nap.reschedule_in(limit);
            deadline.reschedule_in(limit).unwrap();
            task.wait_on(&mut nap);
            task.wait_on(&mut block);
        }
    });
    assert_eq!(moves, 0);
}

#[test]
fn a_steady_state_of_timeouts_allocates_nothing() {
    let (by_hand, task) = (ByHand::new(), Task::default());
    let round = || {
        for limit in (1..1_000).map(ms) {
            let mut waits = by_hand.timer.timeout(limit, pending::<()>());
            task.wait_on(&mut waits);
            assert!(
                task.poll(&mut by_hand.timer.timeout(limit, ready(())))
                    .is_ready()
            );
            by_hand.pass(ms(500));
        }
    };
    assert!(allocations_in(round) > 0, "the first round grows the wheel");
    assert_eq!(allocations_in(round), 0);
}

#[test]
fn to_debug_a_timeout_allocates_nothing() {
    use std::fmt::Write;

    let block = ByHand::new().timer.timeout(HOUR, pending::<()>());
    let mut text = String::with_capacity(1_000);
    assert_eq!(allocations_in(|| write!(text, "{block:?}").unwrap()), 0);
    assert!(text.contains(&format!("{:?}", block.deadline())), "{text}");
}

/// Nothing here yields, so all that the moves allocate is allocated on this thread.
async fn move_for_each_of_ten_million_bytes(_: &Run) {
    let block = tickwheel::scope(HOUR, async |deadline| {
        conformance::yield_once().await;
        let mut received = 0;
        let source = stream::repeat(0_u8).take(10_000_000);
        let download = pin!(source.for_each(|_| {
            deadline.reschedule_in(HOUR).unwrap();
            received += 1;
            ready(())
        }));
        let allocations = allocations_in(|| download.now_or_never().unwrap());
        (received, allocations)
    });
    assert_eq!(block.await, Ok((10_000_000, 0)));
}

#[test]
fn memory_stays_flat_when_a_deadline_is_moved_for_every_byte() {
    let scenario: conformance::Scenario = |t| Box::pin(move_for_each_of_ten_million_bytes(t));
    in_virtual_time(Executor::Manual, scenario);
    in_virtual_time(Executor::TokioPaused, scenario);
    // One at a time, since each keeps a core busy.
    for executor in Executor::REAL {
        on_real_clocks(&[executor], scenario);
    }
}
