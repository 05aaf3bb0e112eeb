//! The manual alarm's own rules. The rest of these tests rely on them.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use crate::board::{Board, board, forever, ms};
use crate::task::Task;

#[test]
fn advancing_takes_each_interrupt_on_the_way_and_never_goes_back() {
    let board = board();
    let tasks = [10, 20, 31].map(|when| Task::waiting(board.timer.sleep_until(when)));
    board.timer.advance(ms(30));
    board.timer.advance_to(5);
    assert_eq!(tasks.each_ref().map(Task::is_woken), [true, true, false]);
    assert_eq!((board.timer.now(), board.alarm().interrupts()), (30, 2));
}

#[test]
fn the_longest_advance_does_not_reach_a_deadline_of_never() {
    let board = board();
    board.timer.advance(Duration::MAX);
    let (block, _deadline) = board.watched(u64::MAX, forever());
    assert!(!Task::waiting(block).is_woken());
}

#[test]
fn block_on_moves_the_clock_while_parts_of_its_future_take_slots_from_each_other() {
    let board = Board::<1>::new();
    let mut parts = Vec::from([500, 500].map(|ticks| Task::new(board.work(ticks))));
    let both = poll_fn(|cx| {
        parts.retain_mut(|part| part.run().is_pending());
        if parts.is_empty() {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    });
    assert_eq!(board.block_on(both), ((), 500));
}

#[test]
#[should_panic = "no deadline is set"]
fn block_on_panics_where_it_would_hang() {
    board().block_on(forever());
}
