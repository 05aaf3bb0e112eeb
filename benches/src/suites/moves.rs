//! Restarting an idle timeout from inside its task, as the main job does on every chunk.

use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::Instant;

use super::in_tasks::{beside_the_clock, looping};
use super::{Side, Suite};
use crate::last_activity::LastActivity;
use crate::runtimes::Scheduler::OneThread;

const WINDOW: Duration = Duration::from_secs(30);

pub(super) fn all() -> [Suite; 3] {
    [sleep(), deadline(), touch_and_wait()]
}

fn sleep() -> Suite {
    let ours = looping("tickwheel", OneThread, |cx, count| {
        let mut sleep = pin!(tickwheel::sleep(WINDOW));
        assert!(sleep.as_mut().poll(cx).is_pending());
        (0..count).for_each(|_| black_box(&mut sleep).reschedule_in(black_box(WINDOW)));
    });
    beside_tokio::<false>("Sleep", ours)
}

fn deadline() -> Suite {
    let ours = looping("tickwheel", OneThread, |cx, count| {
        let block = tickwheel::scope(WINDOW, async |deadline| {
            futures::pending!();
            for _ in 0..count {
                let moved = black_box(&deadline).reschedule_in(black_box(WINDOW));
                moved.unwrap();
            }
        });
        poll_to_the_end(block, cx);
    });
    beside_tokio::<false>("Deadline", ours)
}

/// A touch puts off its clock read until the block waits, so each is followed by a wait.
fn touch_and_wait() -> Suite {
    let ours = looping("tickwheel", OneThread, |cx, count| {
        let block = tickwheel::idle(WINDOW).scope(async |activity| {
            for _ in 0..count {
                black_box(&activity).touch();
                futures::pending!();
            }
        });
        poll_to_the_end(block, cx);
    });
    beside_tokio::<true>("a touch, and then a wait", ours)
}

fn poll_to_the_end(block: tickwheel::Timeout<impl Future<Output = ()>>, cx: &mut Context<'_>) {
    let mut block = pin!(block);
    loop {
        if let Poll::Ready(outcome) = black_box(block.as_mut()).poll(cx) {
            return outcome.unwrap();
        }
    }
}

fn beside_tokio<const THEN_WAITS: bool>(what: &str, ours: Side) -> Suite {
    let idiom = looping("tokio-idiom", OneThread, |cx, count| {
        let mut sleep = pin!(LastActivity::until(Instant::now() + WINDOW));
        assert!(sleep.as_mut().poll(cx).is_pending());
        for _ in 0..count {
            black_box(sleep.as_mut()).put_off(Instant::now() + black_box(WINDOW));
            assert!(!THEN_WAITS || sleep.as_mut().poll(cx).is_pending());
        }
    });
    let reset = looping("tokio", OneThread, |cx, count| {
        let mut sleep = pin!(tokio::time::sleep(WINDOW));
        assert!(sleep.as_mut().poll(cx).is_pending());
        for _ in 0..count {
            black_box(sleep.as_mut()).reset(Instant::now() + black_box(WINDOW));
            assert!(!THEN_WAITS || sleep.as_mut().poll(cx).is_pending());
        }
    });
    let name = format!("Move with its clock read: {what}");
    beside_the_clock(Suite::new(name, vec![ours, idiom, reset]).counted())
}
