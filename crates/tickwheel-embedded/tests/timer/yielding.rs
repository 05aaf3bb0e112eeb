//! Deadlines that are already due must not let a task keep the processor.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use tickwheel_traits::Timer as _;

use crate::board::{board, forever, ms};
use crate::task::Task;

#[test]
fn a_periodic_loop_that_has_fallen_behind_is_ended_by_its_timeout() {
    let board = board();
    let timer = board.timer;
    let overloaded = async {
        for period in 1..1_000 {
            let next = ms(10 * period);
            timer.sleep(next.saturating_sub((&timer).now())).await;
            timer.advance(ms(12));
        }
    };
    let (outcome, now) = board.block_on(timer.timeout_at(1_000, overloaded));
    assert!(outcome.is_err());
    assert!((1_000..1_000 + 3 * 12).contains(&now), "{now}");
}

/// The most steps that a loop over `step` takes in one poll, with each kind of waker.
fn longest_run(mut step: impl AsyncFnMut()) -> [u32; 2] {
    let task = Task::new(forever());
    [&task.waker, Waker::noop()].map(|waker| {
        let steps = std::cell::Cell::new(0);
        let mut looping = pin!(async {
            for _ in 0..1_000 {
                step().await;
                steps.set(steps.get() + 1);
            }
        });
        let mut longest = 0;
        loop {
            let poll = looping.as_mut().poll(&mut Context::from_waker(waker));
            longest = steps.take().max(longest);
            if poll.is_ready() {
                return longest;
            }
        }
    })
}

#[test]
fn every_kind_of_deadline_that_is_always_due_makes_its_task_yield() {
    let board = board();
    let timer = board.timer;
    board.go_to(1_000_000);
    let mut kept = timer.sleep_until(0);
    let mut interval = timer.interval_at(0, ms(1));
    let runs = [
        longest_run(async || timer.sleep(ms(0)).await),
        longest_run(async || (&mut kept).await),
        longest_run(async || _ = interval.tick().await),
        longest_run(async || _ = timer.timeout_at(0, forever()).await),
        longest_run(async || _ = timer.scope_at(0, |_| forever()).unwrap().await),
        longest_run(async || {
            let mut branches = [0, 0, 0].map(|when| timer.sleep_until(when));
            poll_fn(|cx| {
                let mut polls = branches.iter_mut().map(|sleep| Pin::new(sleep).poll(cx));
                polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
            })
            .await;
        }),
    ];
    for [of_a_task, with_no_data] in runs {
        // One poll in sixteen is let through at random, so a few can come in a row.
        assert!(of_a_task <= 5 && with_no_data <= 128, "{runs:?}");
    }
}

#[test]
fn a_yield_does_not_cost_a_ready_body_its_win() {
    let board = board();
    for _ in 0..300 {
        let inner = board.timer.timeout(ms(0), board.timer.sleep(ms(0)));
        let outer = board.timer.timeout(ms(0), inner);
        assert_eq!(board.block_on(outer), (Ok(Ok(())), 0));
    }

    let block = board.timer.timeout_at(50, async {
        board.work(10).await;
        board.timer.sleep_until(20).await;
    });
    let mut polled_late = Task::waiting(block);
    board.go_to(100);
    assert_eq!(board.finish(&mut polled_late), (Ok(()), 100));
}

/// Makes `future` anew and polls it once, as a `select` does beside a branch that is always ready.
fn is_ready_at_once(future: impl Future, waker: &Waker) -> bool {
    pin!(future)
        .poll(&mut Context::from_waker(waker))
        .is_ready()
}

#[test]
fn a_due_deadline_that_is_made_anew_ends_however_many_due_sleeps_a_round_has() {
    let task = Task::new(forever());
    for waker in [&task.waker, Waker::noop()] {
        for per_round in (1..=33).chain([48, 64, 127, 128, 256]) {
            let timer = board().timer;
            let mut has_ended = vec![false; per_round];
            let all_end = (0..256).any(|_| {
                for has_ended in &mut has_ended {
                    *has_ended |= is_ready_at_once(timer.sleep_until(0), waker);
                }
                !has_ended.contains(&false)
            });
            assert!(all_end, "{per_round} in each round");
        }
    }
}

#[test]
fn a_due_deadline_ends_after_a_select_that_stops_at_its_first_ready_sleep() {
    let task = Task::new(forever());
    for branches in 0..100 {
        let timer = board().timer;
        let is_ready = || is_ready_at_once(timer.sleep_until(0), &task.waker);
        let ends = (0..256).any(|_| {
            _ = (0..branches).any(|_| is_ready());
            is_ready()
        });
        assert!(ends, "{branches} branches");
    }
}

#[test]
fn a_due_block_that_is_made_anew_expires_though_its_body_has_a_due_sleep() {
    let (timer, task) = (board().timer, Task::new(forever()));
    let body = async || {
        timer.sleep_until(0).await;
        forever().await;
    };
    assert!((0..4_096).any(|_| is_ready_at_once(timer.timeout_at(0, body()), &task.waker)));
}

#[test]
fn a_sleep_that_has_waited_does_not_yield_again() {
    let board = board();
    for when in 1..200 {
        let mut task = Task::waiting(board.timer.sleep_until(when));
        board.go_to(when);
        assert!(task.run().is_ready());
    }
}
