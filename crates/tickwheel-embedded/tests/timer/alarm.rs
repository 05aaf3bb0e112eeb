//! Hardware that is slow, narrow or noisy, and a clock that steps back.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use fastrand::Rng;
use tickwheel_embedded::{Alarm, ManualAlarm, Sleep, Timer};

use crate::board::{Board, board, leak};
use crate::task::Task;

/// An alarm that takes time to set, and reaches only 255 ticks ahead.
#[derive(Default)]
struct Slow {
    inner: ManualAlarm<1_000>,
    set_takes: AtomicU64,
}

impl Alarm for Slow {
    const TICK_HZ: u64 = 1_000;

    fn now(&self) -> u64 {
        self.inner.now()
    }

    fn set(&self, at: Option<u64>) {
        self.inner.set_now(self.now() + self.set_takes.load(SeqCst));
        let in_range = at.map(|at| at.min(self.now() + 255));
        self.inner.set(in_range.filter(|&at| at > self.now()));
    }
}

fn slow_timer() -> &'static Timer<Slow, 8> {
    leak(Timer::new(Slow::default()))
}

#[track_caller]
fn interrupt(timer: &Timer<Slow, 8>) {
    let inner = &timer.alarm().inner;
    inner.set_now(inner.when().expect("no interrupt is coming"));
    timer.on_alarm();
}

/// Returns the tick at which the task ends.
#[track_caller]
fn finish(timer: &Timer<Slow, 8>, task: &mut Task<Sleep>) -> u64 {
    while task.run().is_pending() {
        interrupt(timer);
    }
    timer.now()
}

#[test]
fn an_alarm_missed_while_a_poll_sets_it_loses_neither_that_timer_nor_another() {
    let timer = slow_timer();
    let mut long = Task::waiting(timer.sleep_until(100));
    timer.alarm().set_takes.store(5, SeqCst);
    let mut missed = Task::waiting(timer.sleep_until(3));
    assert!(missed.run().is_ready());
    timer.alarm().set_takes.store(0, SeqCst);
    assert_eq!(finish(timer, &mut long), 100);
}

#[test]
fn an_alarm_missed_while_a_reschedule_sets_it_loses_neither_that_timer_nor_another() {
    let timer = slow_timer();
    let [mut long, mut missed] = [100, 200].map(|at| Task::waiting(timer.sleep_until(at)));
    timer.alarm().set_takes.store(3, SeqCst);
    missed.future.reschedule(3);
    assert!(missed.run().is_ready());
    assert_eq!(finish(timer, &mut long), 100 + 3);
}

#[test]
fn an_alarm_missed_while_a_cancellation_postpones_it_loses_nothing() {
    let timer = slow_timer();
    let [cancelled, mut next] = [2, 3].map(|at| Task::waiting(timer.sleep_until(at)));
    timer.alarm().set_takes.store(3, SeqCst);
    drop(cancelled);
    assert!(finish(timer, &mut next) < 20);
}

#[test]
fn an_alarm_missed_while_the_interrupt_sets_it_is_handled_in_that_interrupt() {
    let timer = slow_timer();
    let mut tasks = [10, 12, 100].map(|at| Task::waiting(timer.sleep_until(at)));
    timer.alarm().set_takes.store(2, SeqCst);
    interrupt(timer);
    let ready = tasks.each_mut().map(|task| task.run().is_ready());
    assert_eq!(ready, [true, true, false]);
    assert_eq!(timer.alarm().inner.when(), Some(100));
}

#[test]
fn a_sleep_outlasts_the_range_of_the_hardware() {
    let timer = slow_timer();
    let mut task = Task::waiting(timer.sleep_until(10_000));
    assert_eq!(finish(timer, &mut task), 10_000);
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
    assert_eq!(board.alarm().when(), Some(10));
    assert_eq!(board.finish(&mut task), ((), 999));
    assert_eq!(board.alarm().interrupts(), 2);
}

#[test]
fn after_the_clock_steps_back_old_and_new_sleeps_end_on_their_ticks() {
    for seed in 0..200 {
        let (board, mut rng) = (Board::<64>::new(), Rng::with_seed(seed));
        let span = 1 << rng.u32(3..24);
        let mut tasks = Vec::new();
        for _ in 0..6 {
            let now = board.timer.now();
            let sleeps = (0..10).map(|_| board.timer.sleep_until(now + rng.u64(1..span)));
            tasks.extend(sleeps.map(Task::waiting));
            for _ in 0..rng.u32(1..10) {
                take_interrupt(&board, &mut tasks);
            }
            board.alarm().set_now(rng.u64(0..=board.timer.now()));
        }
        while !tasks.is_empty() {
            take_interrupt(&board, &mut tasks);
        }
    }
}

/// Checks that the next interrupt wakes exactly the sleeps that are due.
fn take_interrupt(board: &Board<64>, tasks: &mut Vec<Task<Sleep>>) {
    if tasks.is_empty() {
        return;
    }
    board.wait_for_interrupt();
    let now = board.timer.now();
    tasks.retain_mut(|task| {
        let when = task.future.when().unwrap();
        assert!(now <= when && task.is_woken() == (now == when));
        task.run().is_pending()
    });
}
