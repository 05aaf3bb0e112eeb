//! Seeded programs of arming, moving and cancelling, in which every timer must end on its tick.

use std::future::{Pending, pending};
use std::task::Poll;
use std::thread;

use fastrand::Rng;
use tickwheel_embedded::{Deadline, RescheduleError, Sleep, Timeout};

use crate::board::Board;
use crate::task::Task;

enum Live {
    Sleep(Task<Sleep>),
    Scope(Task<Timeout<Pending<()>>>, Deadline),
}

impl Live {
    fn reschedule(&mut self, when: Option<u64>) {
        match self {
            Self::Sleep(task) => task.future.reschedule(when),
            Self::Scope(_, deadline) => deadline.reschedule(when).unwrap(),
        }
    }

    /// Polls twice if need be, since a deadline that is due at its first poll may yield.
    fn has_ended(&mut self) -> bool {
        self.run() || self.run()
    }

    fn run(&mut self) -> bool {
        match self {
            Self::Sleep(task) => task.run().is_ready(),
            Self::Scope(task, _) => task.run().is_ready(),
        }
    }
}

fn any_deadline(rng: &mut Rng, now: u64) -> Option<u64> {
    match rng.u8(0..20) {
        0 => None,
        1 => Some(now.saturating_sub(rng.u64(0..3))),
        2..10 => Some(now + rng.u64(0..300)),
        _ => Some(now + (rng.u64(..) >> rng.u32(30..64))),
    }
}

/// Returns how many timers expired.
fn run<const SLOTS: usize>(seed: u64, tasks: usize) -> usize {
    let (board, mut rng) = (Board::<SLOTS>::new(), Rng::with_seed(seed));
    board.go_to(rng.u64(..) >> rng.u32(1..64));
    let mut live: Vec<(Live, Option<u64>)> = Vec::new();
    let mut expired = 0;
    for _ in 0..3_000 {
        let now = board.timer.now();
        let when = any_deadline(&mut rng, now);
        let scopes = live
            .iter()
            .filter(|timer| matches!(timer.0, Live::Scope(..)));
        let may_open_a_scope = scopes.count() < SLOTS - 1;
        let chosen = rng.choice(0..live.len());
        match (rng.u8(0..16), chosen) {
            (0..3, _) if live.len() < tasks => {
                live.push((Live::Sleep(Task::new(board.timer.sleep_until(when))), when));
            }
            (3..6, _) if live.len() < tasks && may_open_a_scope => {
                let (block, deadline) = board.watched(when.unwrap_or(u64::MAX), pending());
                live.push((Live::Scope(Task::new(block), deadline), when));
            }
            (6..9, Some(index)) => {
                live[index].0.reschedule(when);
                live[index].1 = when;
            }
            (9, Some(index)) => drop(live.swap_remove(index)),
            (10, _) => board.timer.on_alarm(),
            (11, _) => board.go_to(now + rng.u64(0..20)),
            (12, _) => {
                let next = live.iter().filter_map(|timer| timer.1).min();
                board.go_to(next.unwrap_or(now).max(now));
            }
            (13, _) => _ = board.timer.next_wake(),
            _ => {}
        }
        // Sometimes woken tasks are kept waiting, while more happens to their timers.
        if rng.u8(0..3) > 0 {
            live.retain_mut(|(timer, when)| {
                let due = when.is_some_and(|when| when <= board.timer.now());
                assert_eq!(timer.has_ended(), due, "seed {seed}");
                expired += usize::from(due);
                !due
            });
        }
    }
    drop(live);
    assert_eq!(board.timer.available(), SLOTS);
    assert_eq!(board.timer.overflows() > 0, tasks > SLOTS, "seed {seed}");
    expired
}

#[test]
fn with_enough_slots_nothing_is_early_late_or_lost() {
    assert!((0..40).all(|seed| run::<48>(seed, 48) > 100));
}

#[test]
fn with_too_few_slots_nothing_is_early_late_or_lost() {
    assert!((40..80).all(|seed| run::<8>(seed, 16) > 100));
}

#[test]
fn against_an_expiry_on_another_core_a_reschedule_wins_or_says_that_it_lost() {
    let board = Board::<2>::new();
    for round in 1..500 {
        let (old, new) = (round * 10, round * 10 + 5);
        let (block, deadline) = board.watched(old, pending::<()>());
        let mut task = Task::waiting(block);
        let (moved, polled) = thread::scope(|threads| {
            let mover = threads.spawn(|| deadline.reschedule(new));
            (0..round % 3).for_each(|_| thread::yield_now());
            board.go_to(old);
            let polled = task.run();
            (mover.join().unwrap(), polled)
        });
        match polled {
            Poll::Ready(_) => assert_eq!(moved, Err(RescheduleError::Expired)),
            Poll::Pending => assert_eq!((moved, board.finish(&mut task).1), (Ok(()), new)),
        }
    }
}
