//! Timeouts and scopes.

use std::cell::Cell;
use std::future::{poll_fn, ready};
use std::task::{Context, Poll, Waker};

use tickwheel_embedded::{Deadline, Elapsed, RescheduleError, Sleep, Timeout};

use crate::board::{board, forever, ms};
use crate::task::Task;

#[test]
fn a_moved_deadline_lets_longer_work_finish() {
    let board = board();
    let block = board.timer.scope_at(300, async |deadline| {
        board.work(200).await;
        let first = deadline.when();
        deadline.reschedule(board.timer.now() + 500).unwrap();
        board.work(400).await;
        [first, deadline.when()]
    });
    let seen = [Some(300), Some(700)];
    assert_eq!(board.block_on(block.unwrap()), (Ok(seen), 600));
}

/// Waits for ten chunks under an idle limit of 200 ms: the outcome, the chunks and the time.
fn receive(gap: u64, sent: u32) -> (Result<(), Elapsed>, u32, u64) {
    let board = board();
    let mut received = 0;
    let block = board.timer.scope(ms(200), async |deadline| {
        for _ in 0..sent {
            board.work(gap).await;
            deadline.reschedule_in(ms(200)).unwrap();
            received += 1;
        }
        if sent < 10 {
            forever().await;
        }
    });
    let (result, now) = board.block_on(block.unwrap());
    (result, received, now)
}

#[test]
fn an_idle_limit_ends_only_a_stream_that_stalls() {
    assert!(matches!(receive(50, 10), (Ok(()), 10, 500)));
    // A limit is one tick longer than it says, for the tick under way.
    assert!(matches!(receive(300, 10), (Err(_), 0, 201)));
    assert!(matches!(receive(50, 3), (Err(_), 3, 351)));
}

#[test]
fn a_deadline_can_be_removed_and_set_again() {
    let board = board();
    let (block, deadline) = board.watched(100, forever());
    let mut task = Task::waiting(block);
    deadline.reschedule(None).unwrap();
    board.go_to(200);
    assert_eq!((deadline.when(), task.is_woken()), (None, false));
    deadline.reschedule(250).unwrap();
    let (result, now) = board.finish(&mut task);
    assert_eq!((result.unwrap_err().when(), now), (250, 250));
}

#[test]
fn a_scope_with_no_limit_can_be_given_one() {
    let board = board();
    let block = board.timer.scope(None, async |deadline| {
        board.work(70).await;
        deadline.reschedule(90).unwrap();
        forever().await;
    });
    assert!(matches!(board.block_on(block.unwrap()), (Err(_), 90)));
}

#[test]
fn an_outer_expiry_is_not_the_inner_blocks() {
    let board = board();
    let (inner_block, inner) = board.watched(1_000, forever());
    let (outer_block, outer) = board.watched(100, inner_block);
    assert!(matches!(board.block_on(outer_block), (Err(_), 100)));
    for now in [100, 2_000] {
        board.go_to(now);
        assert!(outer.expired() && !inner.expired());
    }
}

#[test]
fn an_inner_expiry_lets_the_outer_block_go_on() {
    let board = board();
    let (inner_block, inner) = board.watched(100, forever());
    let (outer_block, outer) = board.watched(1_000, inner_block);
    assert!(matches!(board.block_on(outer_block), (Ok(Err(_)), 100)));
    assert!(inner.expired() && !outer.expired());
}

#[test]
fn of_two_blocks_due_together_the_inner_one_reports() {
    let board = board();
    let inner = board.timer.timeout_at(300, forever());
    let outer = board.timer.timeout_at(300, inner);
    assert!(matches!(board.block_on(outer), (Ok(Err(_)), 300)));
}

#[test]
fn a_handle_tells_how_its_block_ended_however_often_other_slots_are_reused() {
    let board = board();
    let (block, expired) = board.watched(10, forever());
    assert!(board.block_on(block).0.is_err());
    let (block, completed) = board.watched(20, board.work(1));
    assert!(board.block_on(block).0.is_ok());
    let (block, dropped) = board.watched(20, forever());
    drop(Task::waiting(block));

    (0..100).for_each(|_| _ = board.block_on(board.work(1)));
    assert_eq!(expired.reschedule(500), Err(RescheduleError::Expired));
    assert_eq!(completed.reschedule(500), Err(RescheduleError::Finished));
    assert_eq!(dropped.reschedule_in(None), Err(RescheduleError::Finished));
    assert!(expired.expired() && !completed.expired() && !dropped.expired());
    assert_eq!((expired.when(), dropped.when()), (Some(10), Some(20)));
}

#[test]
fn a_slot_is_freed_by_the_last_of_the_block_and_its_handles() {
    let board = board();
    let (block, first) = board.watched(10, forever());
    let second = first.clone();
    drop((first, block));
    assert_eq!(board.timer.available(), 7);
    drop(second);
    assert_eq!(board.timer.available(), 8);

    let (block, handle) = board.watched(10, forever());
    let mut task = Task::waiting(block);
    drop(handle);
    assert!(matches!(board.finish(&mut task), (Err(_), 10)));
    assert_eq!(board.timer.available(), 8);
}

#[test]
fn a_past_deadline_lets_the_body_run_to_its_first_wait_only() {
    let board = board();
    board.go_to(50);
    let block = board.timer.timeout_at(10, ready(7));
    assert_eq!(board.block_on(block), (Ok(7), 50));

    let mut polls = 0;
    let yields = poll_fn(|cx| {
        polls += 1;
        cx.waker().wake_by_ref();
        Poll::<()>::Pending
    });
    let (result, now) = board.block_on(board.timer.timeout_at(10, yields));
    assert_eq!((result.unwrap_err().when(), now, polls), (10, 50, 1));
}

#[test]
fn a_body_that_is_ready_at_the_deadline_wins() {
    let board = board();
    let (block, deadline) = board.watched(100, board.work(100));
    assert_eq!(board.block_on(block), (Ok(()), 100));
    assert!(!deadline.expired());
}

#[test]
fn a_reschedule_that_succeeds_beats_an_interrupt_that_has_already_come() {
    let board = board();
    let (block, deadline) = board.watched(100, forever());
    let mut task = Task::waiting(block);
    board.go_to(100);
    assert!(task.is_woken() && !deadline.expired());
    assert_eq!(deadline.reschedule(150), Ok(()));
    assert!(matches!(board.finish(&mut task), (Err(_), 150)));
}

#[test]
fn the_body_is_dropped_after_the_expiry_is_recorded_and_before_the_block_returns() {
    struct Guard<'a>(Deadline, &'a Cell<Option<bool>>);
    impl Drop for Guard<'_> {
        fn drop(&mut self) {
            self.1.set(Some(self.0.expired()));
        }
    }
    let (board, seen) = (board(), Cell::new(None));
    let block = board.timer.scope_at(10, async |deadline| {
        let _guard = Guard(deadline, &seen);
        forever().await;
    });
    let mut task = Task::new(block.unwrap());
    assert!(board.finish(&mut task).0.is_err());
    assert_eq!(seen.get(), Some(true));
}

#[test]
fn a_timeout_takes_no_slot_if_its_body_is_ready_or_it_has_no_limit() {
    let board = board();
    let mut quick = Task::new(board.timer.timeout(ms(5), ready(())));
    assert!(quick.run().is_ready());
    let _endless = Task::waiting(board.timer.timeout(None, forever()));
    assert_eq!(board.timer.available(), 8);
    assert_eq!(board.alarm().when(), None);
}

#[test]
#[should_panic = "polled after it had returned"]
fn polling_a_block_that_has_returned_panics() {
    let mut task = Task::new(board().timer.timeout(None, ready(())));
    assert!(task.run().is_ready());
    let mut cx = Context::from_waker(Waker::noop());
    _ = task.future.as_mut().poll(&mut cx);
}

#[test]
fn futures_and_handles_are_small_and_can_go_anywhere() {
    fn size<T: Send + Sync + Unpin + 'static>() -> usize {
        size_of::<T>()
    }
    assert!(size::<Sleep>() <= 48 && size::<Timeout<()>>() <= 40 && size::<Deadline>() <= 24);
}

#[test]
fn errors_name_their_cause() {
    let board = board();
    let (result, _) = board.block_on(board.timer.timeout_at(1, forever()));
    assert_eq!(result.unwrap_err().to_string(), "deadline expired");
    assert!(RescheduleError::Expired.to_string().contains("expired"));
    assert!(RescheduleError::Finished.to_string().contains("dropped"));
}
