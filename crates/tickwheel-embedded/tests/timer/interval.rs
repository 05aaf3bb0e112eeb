use std::time::Duration;

use tickwheel_embedded::{ManualAlarm, MissedTickBehavior, Timer};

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

/// The times of three ticks, after the first tick of an interval from 10 is taken at `taken_at`.
fn ticks_after(behavior: MissedTickBehavior, period: u64, taken_at: u64) -> [u64; 3] {
    let board = board();
    let mut interval = board.timer.interval_at(10, ms(period));
    assert_eq!(interval.missed_tick_behavior(), MissedTickBehavior::Burst);
    interval.set_missed_tick_behavior(behavior);
    assert_eq!(interval.missed_tick_behavior(), behavior);
    board.go_to(taken_at);
    assert_eq!(board.block_on(interval.tick()), (10, taken_at));
    [(); 3].map(|()| board.block_on(interval.tick()).1)
}

#[test]
fn a_late_tick_is_followed_by_a_burst_a_delay_or_a_skip() {
    use MissedTickBehavior::{Burst, Delay, Skip};

    assert_eq!(ticks_after(Burst, 10, 35), [35, 35, 40]);
    assert_eq!(ticks_after(Skip, 10, 35), [40, 50, 60]);
    assert_eq!(ticks_after(Skip, 10, 30), [40, 50, 60]);
    assert_eq!(ticks_after(Skip, 10, 19), [20, 30, 40]);
    // A delay is a limit, so it is one tick longer than it says.
    assert_eq!(ticks_after(Delay, 10, 35), [46, 56, 66]);
    assert_eq!(ticks_after(Delay, 10, 16), [27, 37, 47]);
    assert_eq!(ticks_after(Delay, 10, 15), [20, 30, 40]);
    // A short period gets no burst, even within the 5 ms that count as on time.
    assert_eq!(ticks_after(Delay, 2, 14), [17, 19, 21]);
    assert_eq!(ticks_after(Skip, 2, 14), [16, 18, 20]);
}

#[test]
fn a_skip_of_any_length_keeps_to_a_period_that_is_not_whole_ticks() {
    let timer: &Timer<_, 1> = leak(Timer::new(ManualAlarm::<32_768>::new()));
    let mut interval = timer.interval(ms(10));
    interval.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2_000 {
        timer.advance_to(timer.now() + (rng.u64(..) >> rng.u32(24..64)));
        timer.block_on(interval.tick());
        let next_period = timer.now() * 100 / 32_768 + 1;
        assert_eq!(interval.when(), Some((next_period * 32_768).div_ceil(100)));
    }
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
    use MissedTickBehavior::{Burst, Delay, Skip};

    for behavior in [Burst, Delay, Skip] {
        let board = board();
        let mut interval = board.timer.interval(Duration::MAX);
        interval.set_missed_tick_behavior(behavior);
        board.go_to(100);
        board.block_on(interval.tick());
        assert_eq!(interval.when(), None);
    }
}

#[test]
#[should_panic = "period must not be zero"]
fn a_zero_period_is_refused() {
    drop(board().timer.interval(Duration::ZERO));
}
