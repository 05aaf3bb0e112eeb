use std::time::Duration;

use tickwheel_embedded::{ManualAlarm, Timer};

use crate::board::{board, leak, ms};
use crate::task::Task;

#[test]
fn a_period_that_is_not_whole_ticks_does_not_drift() {
    let timer: &Timer<_, 1> = leak(Timer::new(ManualAlarm::<32_768>::new()));
    timer.advance_to(7);
    let mut interval = timer.interval(ms(10));
    for period in 0..10_000u64 {
        let expected = 7 + (period * 32_768).div_ceil(100);
        assert_eq!(timer.block_on(interval.tick()), expected);
        assert_eq!(timer.now(), expected);
        timer.advance(ms(3));
    }
}

#[test]
fn periods_that_were_missed_all_come_and_the_schedule_holds() {
    let board = board();
    let mut interval = board.timer.interval_at(10, ms(10));
    board.go_to(35);
    let ticks = [(); 4].map(|()| board.block_on(interval.tick()));
    assert_eq!(ticks, [(10, 35), (20, 35), (30, 35), (40, 40)]);
}

#[test]
fn a_dropped_wait_loses_no_period() {
    let board = board();
    let mut interval = board.timer.interval_at(10, ms(10));
    drop(Task::waiting(interval.tick()));
    board.go_to(15);
    assert_eq!(board.block_on(interval.tick()), (10, 15));
    assert_eq!(board.timer.available(), 8);
}

#[test]
fn a_reschedule_moves_the_deadlines_that_follow_or_pauses_them() {
    let board = board();
    let mut interval = board.timer.interval(ms(10));
    board.block_on(interval.tick());
    interval.reschedule(None);
    let paused = board.timer.timeout_at(100, interval.tick());
    assert!(board.block_on(paused).0.is_err());
    interval.reschedule_in(ms(4));
    let ticks = [(); 2].map(|()| board.block_on(interval.tick()).1);
    assert_eq!((ticks, interval.when()), ([105, 115], Some(125)));
}

#[test]
fn a_period_too_long_to_represent_never_ends() {
    let board = board();
    let mut interval = board.timer.interval(Duration::MAX);
    board.block_on(interval.tick());
    assert_eq!(interval.when(), None);
}

#[test]
#[should_panic = "period must not be zero"]
fn a_zero_period_is_refused() {
    drop(board().timer.interval(Duration::ZERO));
}
