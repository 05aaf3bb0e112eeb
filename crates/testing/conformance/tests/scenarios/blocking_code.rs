//! A budget in code that blocks, and so can't await its end.

use conformance::{Executor, Run, on_every_executor, on_executors, panic_message};
use futures::poll;
use tickwheel::{Budget, Elapsed, ElapsedKind, budget, current_deadline, idle, shield};
use tickwheel::{timeout, timeout_at};

use crate::cancelling::{assert_cancelled, assert_same, forever};

on_every_executor![
    a_check_fails_by_the_clock_and_leaves_the_block_alone,
    a_check_sees_every_block_of_the_budget,
    a_check_sees_a_move_and_a_suspension,
    a_check_sees_a_cancellation,
    a_check_sees_an_idle_window,
    a_check_fails_once_the_budget_has_ended,
    a_check_passes_while_a_shield_holds_the_block,
    a_check_of_no_block_passes,
    inside_enter_the_budget_is_current_on_any_thread,
    inside_enter_the_enclosing_blocks_still_count,
    a_budget_taken_inside_enter_ends_with_the_one_entered,
    an_entered_budget_does_not_leak,
];

on_executors![[Executor::TokioMultiThread]; a_loop_of_checks_ends_under_block_in_place];

/// Keeps its thread for two seconds, unless `budget` fails a check.
fn compute(t: &Run, budget: &Budget) -> Result<(), Elapsed> {
    (0..200).try_for_each(|_| {
        t.burn(10);
        budget.check()
    })
}

async fn a_check_fails_by_the_clock_and_leaves_the_block_alone(t: &Run) {
    let block = timeout(t.ms(150), forever());
    let deadline = block.deadline();
    let elapsed = t.assert_expired(compute(t, &deadline.budget()), 150);
    assert!(!deadline.expired());
    assert_same(&elapsed, &block.await.unwrap_err());
}

async fn a_loop_of_checks_ends_under_block_in_place(t: &Run) {
    let work = async { tokio::task::block_in_place(|| compute(t, &budget())) };
    t.assert_expired(timeout_at(t.at(150), work).await.unwrap(), 150);
}

async fn a_check_sees_every_block_of_the_budget(t: &Run) {
    for (outer, inner) in [(150, 5_000), (5_000, 300)] {
        let work = timeout_at(t.at(inner), async { compute(t, &budget()) });
        let outcome = timeout_at(t.at(outer), work).await.unwrap().unwrap();
        t.assert_expired(outcome, outer.min(inner));
    }
}

async fn a_check_sees_a_move_and_a_suspension(t: &Run) {
    let block = timeout_at(t.at(150), forever());
    let deadline = block.deadline();
    let budget = deadline.budget();
    let _suspension = deadline.suspend().unwrap();
    t.burn(200);
    assert_eq!(budget.check(), Ok(()));
    deadline.reschedule(t.at(400)).unwrap();
    t.assert_expired(compute(t, &budget), 400);
}

async fn a_check_sees_a_cancellation(t: &Run) {
    let block = timeout(None, forever());
    block.deadline().cancel_in(t.ms(150));
    assert_cancelled(t, compute(t, &block.deadline().budget()), 150);
}

async fn a_check_sees_an_idle_window(t: &Run) {
    let block = idle(t.ms(150)).scope(|_| forever());
    let elapsed = t.assert_expired(compute(t, &block.deadline().budget()), 150);
    assert_eq!(elapsed.kind(), ElapsedKind::Idle);
}

async fn a_check_fails_once_the_budget_has_ended(_: &Run) {
    let block = timeout(None, async {});
    let budget = block.deadline().budget();
    assert_eq!(budget.check(), Ok(()));
    block.await.unwrap();
    assert_same(&budget.check().unwrap_err(), &budget.ended().await);
}

async fn a_check_passes_while_a_shield_holds_the_block(t: &Run) {
    let block = timeout_at(t.at(150), async {
        let (budget, mut commit) = (budget(), shield(forever()));
        assert!(poll!(&mut commit).is_pending());
        t.burn(300);
        assert_eq!(budget.check(), Ok(()));
        drop(commit);
        budget.check()
    });
    assert_eq!(block.await.unwrap().unwrap_err().when(), t.at(150));
}

async fn a_check_of_no_block_passes(_: &Run) {
    assert_eq!(budget().check(), Ok(()));
    assert_eq!(budget().enter(current_deadline), None);
}

async fn inside_enter_the_budget_is_current_on_any_thread(t: &Run) {
    let block = timeout_at(t.at(5_000), forever());
    let deadline = block.deadline();
    // Under another timer, a deadline would be translated by the time that remains.
    let read = || t.timer().enter(|| [current_deadline(), budget().when()]);
    let entered = deadline.budget();
    assert_eq!(entered.enter(read), [Some(t.at(5_000)); 2]);
    let after_a_move = t.on_another_thread(|| {
        entered.enter(|| {
            deadline.reschedule(t.at(7_000)).unwrap();
            read()
        })
    });
    assert_eq!(after_a_move, [Some(t.at(7_000)); 2]);
}

async fn inside_enter_the_enclosing_blocks_still_count(t: &Run) {
    let block = timeout_at(t.at(5_000), forever());
    let entered = block.deadline().budget();
    for (enclosing, earliest) in [(3_000, 3_000), (7_000, 5_000)] {
        let read = async { entered.enter(|| [current_deadline(), budget().when()]) };
        let readings = timeout_at(t.at(enclosing), read).await;
        assert_eq!(readings, Ok([Some(t.at(earliest)); 2]));
    }
}

async fn a_budget_taken_inside_enter_ends_with_the_one_entered(t: &Run) {
    let block = timeout_at(t.at(150), forever());
    let taken = block.deadline().budget().enter(budget);
    let child = t.spawn(taken.run(t.until(2_000)));
    let elapsed = block.await.unwrap_err();
    assert_same(&t.assert_expired(child.await, 150), &elapsed);
}

async fn an_entered_budget_does_not_leak(t: &Run) {
    let block = timeout_at(t.at(5_000), forever());
    let entered = block.deadline().budget();
    assert_eq!(entered.enter(|| 7), 7);
    assert_eq!(current_deadline(), None);
    assert_eq!(panic_message(|| entered.enter(|| panic!("oops"))), "oops");
    assert_eq!((current_deadline(), budget().when()), (None, None));
}
