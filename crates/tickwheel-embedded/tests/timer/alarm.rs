//! Hardware that is slow, narrow or noisy.

use crate::board::board;
use crate::task::Task;

#[test]
fn an_alarm_missed_while_a_poll_sets_it_loses_neither_that_timer_nor_another() {
    let board = board();
    let mut long = Task::waiting(board.timer.sleep_until(100));
    board.hardware().set_takes = 5;
    let mut missed = Task::waiting(board.timer.sleep_until(3));
    assert!(missed.run().is_ready());
    board.hardware().set_takes = 0;
    assert_eq!(board.finish(&mut long), ((), 100));
}

#[test]
fn an_alarm_missed_while_a_reschedule_sets_it_loses_neither_that_timer_nor_another() {
    let board = board();
    let [mut long, mut missed] = [100, 200].map(|at| Task::waiting(board.timer.sleep_until(at)));
    board.hardware().set_takes = 3;
    missed.future.reschedule(3);
    assert!(missed.run().is_ready());
    assert_eq!(board.finish(&mut long).1, 100 + 3);
}

#[test]
fn an_alarm_missed_while_the_interrupt_sets_it_is_handled_in_that_interrupt() {
    let board = board();
    let mut tasks = [10, 12, 100].map(|at| Task::waiting(board.timer.sleep_until(at)));
    board.hardware().set_takes = 2;
    board.go_to(10);
    let ready = tasks.each_mut().map(|task| task.run().is_ready());
    assert_eq!(ready, [true, true, false]);
    assert_eq!(board.hardware().compare, Some(100));
}

#[test]
fn a_sleep_outlasts_the_range_of_the_hardware() {
    let board = board();
    board.hardware().range = Some(255);
    assert_eq!(board.block_on(board.work(10_000)), ((), 10_000));
    assert_eq!(board.hardware().interrupts, 40);
}

#[test]
fn a_spurious_interrupt_wakes_nothing() {
    let board = board();
    board.timer.on_alarm();
    let mut task = Task::waiting(board.timer.sleep_until(10));
    board.go_to(9);
    board.timer.on_alarm();
    assert!(!task.is_woken());
    assert_eq!(board.finish(&mut task), ((), 10));
}

#[test]
fn moving_a_deadline_later_leaves_the_hardware_alone() {
    let board = board();
    let mut task = Task::waiting(board.timer.sleep_until(10));
    (11..1_000).for_each(|when| task.future.reschedule(when));
    assert_eq!(board.hardware().compare, Some(10));
    assert_eq!(board.finish(&mut task), ((), 999));
    assert_eq!(board.hardware().interrupts, 2);
}
