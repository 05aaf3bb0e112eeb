//! More timers than slots.

use std::task::Poll;

use crate::board::{Board, forever};
use crate::task::Task;

#[test]
fn without_a_slot_sleeps_and_timeouts_end_on_their_tick() {
    let board = Board::<1>::new();
    let mut holder = Task::waiting(board.timer.sleep_until(100));
    assert_eq!((board.timer.available(), board.timer.overflows()), (0, 0));
    let mut sleep = Task::waiting(board.timer.sleep_until(5));
    let mut timeout = Task::waiting(board.timer.timeout_at(5, forever()));
    assert_eq!(board.timer.overflows(), 2);

    for now in 1..5 {
        board.go_to(now);
        assert!(sleep.run().is_pending() && timeout.run().is_pending());
    }
    board.go_to(5);
    assert!(sleep.run().is_ready());
    assert!(matches!(timeout.run(), Poll::Ready(Err(_))));
    assert_eq!(board.finish(&mut holder), ((), 100));
}

#[test]
fn a_sleep_stops_waking_itself_once_a_slot_is_free() {
    let board = Board::<1>::new();
    let holder = Task::waiting(board.timer.sleep_until(100));
    let mut task = Task::waiting(board.timer.sleep_until(50));
    task.future.reschedule(60);
    drop(holder);
    assert!(task.run().is_pending() && !task.is_woken());
    assert_eq!(board.finish(&mut task), ((), 60));
}

#[test]
fn a_scope_is_refused_before_its_body_is_called() {
    let board = Board::<1>::new();
    let first = board.watched(10, forever());
    let mut called = false;
    let refused = board.timer.scope(None, |_| {
        called = true;
        forever()
    });
    let message = refused.unwrap_err().to_string();
    assert!(message.contains("slots are in use") && !called);
    assert_eq!(board.timer.overflows(), 1);
    drop(first);
    assert!(board.timer.scope(None, |_| forever()).is_ok());
}
