//! Restarting an idle timeout from inside its task, as the main job does on every chunk.

use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::blocks::side;
use super::{Side, Suite};

const WINDOW: Duration = Duration::from_secs(30);

pub(super) fn reschedule_in() -> Suite {
    let ours = side("tickwheel", 1, |timer, cx, count| {
        let block = timer.scope(WINDOW, async |deadline| {
            futures::pending!();
            (0..count).for_each(|_| {
                black_box(&deadline)
                    .reschedule_in(black_box(WINDOW))
                    .unwrap()
            });
        });
        arm_and_finish(block, cx);
    });
    let clock = side("(the clock read alone)", 1, |_, _, count| {
        (0..count).for_each(|_| _ = black_box(Instant::now()));
    });
    let name = "Deadline::reschedule_in, clock read included";
    Suite::new(name, vec![ours, tokio_reset(), clock])
}

pub(super) fn touch() -> Suite {
    let ours = side("tickwheel", 1, |timer, cx, count| {
        let block = timer.idle(WINDOW).scope(async |activity| {
            futures::pending!();
            (0..count).for_each(|_| black_box(&activity).touch());
        });
        arm_and_finish(block, cx);
    });
    Suite::new("Activity::touch", vec![ours, tokio_reset()])
}

fn arm_and_finish(block: tickwheel::Timeout<impl Future<Output = ()>>, cx: &mut Context<'_>) {
    let mut block = pin!(block);
    assert!(block.as_mut().poll(cx).is_pending());
    assert_eq!(block.poll(cx), Poll::Ready(Ok(())));
}

pub(super) fn tokio_reset() -> Side {
    side("tokio", 1, |_, cx, count| {
        let mut sleep = pin!(tokio::time::sleep(WINDOW));
        assert!(sleep.as_mut().poll(cx).is_pending());
        for _ in 0..count {
            black_box(sleep.as_mut()).reset(tokio::time::Instant::now() + black_box(WINDOW));
        }
    })
}
