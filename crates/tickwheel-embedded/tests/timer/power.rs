//! Interrupts that nothing needs.

use fastrand::Rng;

use crate::board::{Board, board, forever, ms};
use crate::task::Task;

#[test]
fn a_timeout_that_ends_in_time_causes_no_interrupt() {
    let board = board();
    let mut other = Task::waiting(board.timer.sleep_until(10_000_000));
    for round in 1..=360 {
        drop(Task::waiting(board.timer.timeout(ms(1_000), forever())));
        let (block, _outlives_it) = board.watched(board.timer.now() + 500, forever());
        drop(Task::waiting(block));
        board.block_on(board.work(10_000));
        assert_eq!(board.alarm().interrupts(), round);
    }
    assert_eq!(board.finish(&mut other), ((), 10_000_000));
}

#[test]
fn an_idle_limit_that_is_always_fed_causes_no_interrupt_if_the_idle_hook_asks() {
    let board = board();
    let (block, deadline) = board.watched(3_000, forever());
    let mut task = Task::waiting(block);
    for _ in 0..36_000 {
        board.timer.advance(ms(100));
        deadline.reschedule_in(ms(3_000)).unwrap();
        assert_eq!(board.timer.next_wake(), deadline.when());
    }
    assert_eq!(board.alarm().interrupts(), 0);
    assert!(matches!(board.finish(&mut task), (Err(_), 3_603_001)));
}

#[test]
fn next_wake_wakes_nothing_and_leaves_a_pending_interrupt() {
    let board = board();
    assert_eq!(board.timer.next_wake(), None);
    let mut task = Task::waiting(board.timer.sleep_until(10));
    board.alarm().set_now(15);
    assert_eq!(board.timer.next_wake(), Some(10));
    assert!(!task.is_woken());
    assert_eq!(board.finish(&mut task), ((), 15));
}

#[test]
fn a_deadline_that_was_moved_into_the_past_does_not_keep_next_wake_there() {
    let board = board();
    let _other = Task::waiting(board.timer.sleep_until(5_000));
    let mut kept = Task::waiting(board.timer.sleep_until(1_000));
    let (block, deadline) = board.watched(1_000, forever());
    let mut block = Task::waiting(block);
    board.go_to(10);
    kept.future.reschedule_in(ms(0));
    deadline.reschedule(3).unwrap();
    // Both tasks have been woken, and neither polls its future yet.
    assert_eq!(board.timer.next_wake(), Some(5_000));
    assert!(kept.run().is_ready() && block.run().is_ready());
}

#[test]
fn next_wake_is_exact_for_eight_timers_and_never_late_for_more() {
    for (seed, timers) in (0..40).zip([8, 64].into_iter().cycle()) {
        let (board, mut rng) = (Board::<64>::new(), Rng::with_seed(seed));
        let sleeps = (0..timers).map(|_| board.timer.sleep_until(1));
        let mut tasks = Vec::from_iter(sleeps.map(Task::waiting));
        for _ in 0..300 {
            for task in &mut tasks {
                if task.future.when() <= Some(board.timer.now() + 1) || rng.bool() {
                    let span = 1 << rng.u32(2..20);
                    task.future.reschedule(board.timer.now() + rng.u64(2..span));
                }
            }
            let first = tasks.iter().map(|task| task.future.when()).min().unwrap();
            let next_wake = board.timer.next_wake();
            assert!(next_wake.is_some() && next_wake <= first, "seed {seed}");
            assert!(board.alarm().when().is_some_and(|at| Some(at) <= first));
            if timers <= 8 {
                assert_eq!((next_wake, board.alarm().when()), (first, first));
            }
            board.go_to(rng.u64(board.timer.now()..first.unwrap()));
        }
    }
}
