//! A timer that a task drives, from the sleeps of the board's timer.

use std::cell::Cell;
use std::future::ready;

use tickwheel_embedded::{Alarm, Timer};

use crate::board::{Board, board};
use crate::task::Task;

struct ClockOnly(Board);

impl Alarm for ClockOnly {
    const TICK_HZ: u64 = 1_000;

    fn now(&self) -> u64 {
        self.0.timer.now()
    }

    fn set(&self, _: Option<u64>) {}
}

fn driven() -> (Board, &'static Timer<ClockOnly, 4>) {
    let board = board();
    let timer = Timer::new(ClockOnly(board.clone()));
    (board, Box::leak(Box::new(timer)))
}

/// Returns the tick at which `task` ends.
fn finish(board: &Board, driver: &mut Task<impl Future>, task: &mut Task<impl Future>) -> u64 {
    loop {
        while driver.is_woken() {
            assert!(driver.run().is_pending());
        }
        if task.run().is_ready() {
            return board.timer.now();
        }
        board.wait_for_interrupt();
    }
}

#[test]
fn deadlines_set_before_and_while_the_task_waits_end_on_their_ticks() {
    let (board, timer) = driven();
    let mut first = Task::waiting(timer.sleep_until(300));
    let mut driver = Task::waiting(timer.run_with(|at| board.timer.sleep_until(at)));
    let mut earlier = Task::waiting(timer.sleep_until(100));
    assert_eq!(finish(&board, &mut driver, &mut earlier), 100);

    first.future.reschedule(500);
    assert!(!driver.is_woken());
    assert_eq!(finish(&board, &mut driver, &mut first), 500);
    assert_eq!(
        board.timer.available(),
        8,
        "it sleeps with nothing to wait for"
    );

    let mut after_a_lull = Task::waiting(timer.sleep_until(600));
    assert_eq!(finish(&board, &mut driver, &mut after_a_lull), 600);
}

#[test]
fn a_sleep_that_ends_early_is_made_again() {
    let (board, timer) = driven();
    let short_range = |at: u64| board.timer.sleep_until(at.min(timer.now() + 255));
    let mut driver = Task::waiting(timer.run_with(short_range));
    let mut task = Task::waiting(timer.sleep_until(10_000));
    assert_eq!(finish(&board, &mut driver, &mut task), 10_000);
}

#[test]
fn sleeps_that_end_at_once_let_other_tasks_run() {
    let (board, timer) = driven();
    let mut task = Task::waiting(timer.sleep_until(5));
    let mut driver = Task::waiting(timer.run_with(|_| ready(())));
    assert!(!task.is_woken());
    board.go_to(5);
    assert!(driver.run().is_pending() && task.run().is_ready());
}

#[test]
fn a_sleep_is_kept_while_its_tick_is_wanted_and_dropped_before_the_next_is_made() {
    let (board, timer) = driven();
    let made = Cell::new(0);
    let _later = Task::waiting(timer.sleep_until(200));
    let mut driver = Task::waiting(timer.run_with(|at| {
        assert_eq!(board.timer.available(), 8);
        made.set(made.get() + 1);
        board.timer.sleep_until(at)
    }));
    driver.waker.wake_by_ref();
    assert!(driver.run().is_pending());
    assert_eq!(made.get(), 1);

    let _earlier = Task::waiting(timer.sleep_until(100));
    assert!(driver.run().is_pending());
    assert_eq!(made.get(), 2);
}
