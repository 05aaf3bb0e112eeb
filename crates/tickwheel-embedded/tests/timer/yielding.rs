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
        assert!(of_a_task <= 2 && with_no_data <= 128, "{runs:?}");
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

#[test]
fn a_due_sleep_that_is_made_anew_for_each_poll_is_soon_ready() {
    let (board, task) = (board(), Task::new(forever()));
    let mut cx = Context::from_waker(&task.waker);
    for _ in 0..20 {
        assert!((0..16).any(|_| pin!(board.timer.sleep_until(0)).poll(&mut cx).is_ready()));
    }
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
