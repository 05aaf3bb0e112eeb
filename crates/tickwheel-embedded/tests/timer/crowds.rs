//! More timers in one bucket of the wheel than an interrupt sorts.

use fastrand::Rng;

use crate::board::Board;
use crate::task::Task;

const TIMERS: usize = 300;

#[test]
fn timers_on_one_tick_take_one_interrupt() {
    let board = Board::<TIMERS>::new();
    let mut tasks = [0x1_2345; TIMERS].map(|when| Task::waiting(board.timer.sleep_until(when)));
    board.timer.on_alarm();
    board.wait_for_interrupt();
    assert_eq!(board.timer.now(), 0x1_2345);
    assert!(tasks.iter_mut().all(|task| task.run().is_ready()));
}

#[test]
fn timers_whose_sorting_was_put_off_can_be_moved_and_end_on_their_ticks() {
    for (seed, spread) in [20, 3_000, 1 << 20].into_iter().enumerate() {
        let (board, mut rng) = (Board::<TIMERS>::new(), Rng::with_seed(seed as u64));
        let mut tasks: Vec<_> = (0..TIMERS)
            .map(|_| Task::waiting(board.timer.sleep_until((1 << 24) + rng.u64(0..spread))))
            .collect();
        while !tasks.is_empty() {
            board.wait_for_interrupt();
            let now = board.timer.now();
            tasks.retain_mut(|task| {
                let when = task.future.when().unwrap();
                assert!(now <= when && task.is_woken() == (now == when));
                task.run().is_pending()
            });
            if let Some(task) = rng.choice(0..tasks.len()).filter(|_| rng.bool()) {
                tasks[task].future.reschedule(now + rng.u64(1..spread));
            }
        }
    }
}
