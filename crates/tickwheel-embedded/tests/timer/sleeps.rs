use std::task::Poll;
use std::time::Duration;

use crate::board::{board, ms};
use crate::task::Task;

#[test]
fn a_sleep_is_woken_on_its_tick_and_can_be_awaited_again() {
    let board = board();
    let mut sleep = board.timer.sleep_until(40);
    assert_eq!(board.block_on(&mut sleep), ((), 40));
    assert_eq!(board.timer.available(), 8);
    assert_eq!(board.block_on(&mut sleep), ((), 40));
    sleep.reschedule_in(ms(9));
    assert_eq!(sleep.when(), Some(50));
    assert_eq!(board.block_on(sleep), ((), 50));
}

#[test]
fn a_waiting_sleep_moves_with_no_poll_by_its_task() {
    for (from, to) in [(Some(100), 30), (Some(100), 70_000), (None, 30)] {
        let board = board();
        let mut task = Task::waiting(board.timer.sleep_until(from));
        task.future.reschedule(to);
        board.go_to(to - 1);
        assert!(!task.is_woken());
        board.go_to(to);
        assert_eq!(task.run(), Poll::Ready(()));
    }
}

#[test]
fn a_sleep_moved_into_the_past_is_woken() {
    let board = board();
    let mut task = Task::waiting(board.timer.sleep_until(100));
    board.go_to(50);
    task.future.reschedule(20);
    assert_eq!(task.run(), Poll::Ready(()));
}

#[test]
fn a_dropped_sleep_frees_its_slot_and_withdraws_the_alarm() {
    let board = board();
    drop(Task::waiting(board.timer.sleep_until(100)));
    assert_eq!(board.timer.available(), 8);
    assert_eq!(board.alarm().when(), None);
}

#[test]
fn endless_sleeps_do_not_disturb_a_short_one() {
    let board = board();
    let limits = [Duration::MAX, Duration::from_secs(u64::MAX / 10)];
    let endless = limits.map(|limit| Task::waiting(board.timer.sleep(limit)));
    assert_eq!(board.block_on(board.work(5)), ((), 5));
    board.go_to(u64::MAX - 1);
    for task in endless {
        assert_eq!((task.future.when(), task.is_woken()), (None, false));
    }
}

#[test]
fn a_lone_sleep_costs_one_interrupt_even_after_years_of_idleness() {
    let board = board();
    let years = 1 << 40;
    board.go_to(years);
    assert_eq!(board.block_on(board.work(10_000)), ((), years + 10_000));
    assert_eq!(board.alarm().interrupts(), 1);
}

#[test]
fn a_sleep_holds_a_slot_only_while_it_has_a_deadline() {
    let board = board();
    let mut task = Task::waiting(board.timer.sleep(Duration::MAX));
    for (when, available) in [(None, 8), (Some(50), 7), (None, 8), (Some(70), 7)] {
        task.future.reschedule(when);
        assert_eq!(
            (board.timer.available(), task.is_woken()),
            (available, false)
        );
    }
    assert_eq!(board.finish(&mut task), ((), 70));
}

#[test]
fn a_sleep_with_no_deadline_that_is_given_a_past_one_is_woken() {
    let board = board();
    let mut task = Task::waiting(board.timer.sleep_until(None));
    task.future.reschedule(0);
    assert_eq!(task.run(), Poll::Ready(()));
}
