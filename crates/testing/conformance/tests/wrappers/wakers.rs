//! A waker holds its task's memory, so a pooled connection must let go of the last task that used it.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use conformance::Task;
use futures::channel::mpsc;
use futures::{AsyncWriteExt, StreamExt};
use tickwheel::Direction::{self, Read, Write};
use tickwheel::{Idle, Timer};
use tokio::io::AsyncReadExt;
use tokio_util::compat::TokioAsyncWriteCompatExt;

use crate::{ByHand, HOUR, ms};

const WINDOW: Duration = ms(100);

/// A transfer waits and then completes, and so does a flush. The wrapper is then left alone.
fn assert_lets_go(limits: fn(&Timer) -> Idle, direction: Direction, within: Duration) {
    for is_flush in [false, true] {
        let (by_hand, task) = (ByHand::new(), Task::default());
        let mut watchdog = limits(&by_hand.timer).watchdog();
        for answer in [Poll::Pending, Poll::Ready(())] {
            let outcome = task.poll(&mut poll_fn(|cx| {
                if is_flush {
                    watchdog.watch_wait(direction, cx, |_| answer)
                } else {
                    watchdog.watch_bytes(direction, cx, |_| answer, |()| 1)
                }
            }));
            assert_eq!(outcome, answer.map(Ok));
        }
        by_hand.pass(within);
        assert_eq!(task.wakers_held(), 0, "is_flush: {is_flush}");
    }
}

#[test]
fn the_waker_of_an_ended_wait_goes_within_a_window() {
    for direction in [Read, Write] {
        assert_lets_go(|timer| timer.idle(WINDOW), direction, WINDOW);
        assert_lets_go(|timer| timer.idle(WINDOW).total(HOUR), direction, WINDOW);
        assert_lets_go(|timer| timer.idle(WINDOW).min_rate(1), direction, WINDOW);
    }
}

#[test]
fn with_no_window_it_goes_at_once() {
    assert_lets_go(|timer| timer.idle(None), Read, Duration::ZERO);
}

#[test]
fn with_only_a_total_it_goes_at_once() {
    assert_lets_go(|timer| timer.idle(None).total(HOUR), Read, Duration::ZERO);
}

#[test]
fn in_the_direction_with_no_window_it_goes_at_once() {
    assert_lets_go(|it| it.idle(WINDOW).reads_only(), Write, Duration::ZERO);
    assert_lets_go(|it| it.idle(WINDOW).writes_only(), Read, Duration::ZERO);
}

#[test]
fn a_stream_lets_go_when_its_window_is_removed_after_the_wait() {
    let (by_hand, task) = (ByHand::new(), Task::default());
    let (sender, items) = mpsc::unbounded();
    let mut items = by_hand.timer.idle(HOUR).stream(items);
    task.wait_on(&mut items.next());
    sender.unbounded_send(7).unwrap();
    assert_eq!(task.poll(&mut items.next()), Poll::Ready(Some(Ok(7))));
    items.watchdog_mut().set_window(None);
    assert_eq!(task.wakers_held(), 0);
}

#[test]
fn a_pooled_connection_holds_none_of_the_tasks_that_used_it() {
    let (by_hand, tasks) = (ByHand::new(), [(); 3].map(|()| Task::default()));
    let (near, mut far) = tokio::io::duplex(1);
    let mut connection = by_hand.timer.idle(WINDOW).io(near.compat_write());
    for task in &tasks {
        let mut request = connection.write_all(b"ab");
        task.wait_on(&mut request);
        assert_eq!(futures::executor::block_on(far.read_u8()).unwrap(), b'a');
        assert!(task.poll(&mut request).is_ready());
        assert_eq!(futures::executor::block_on(far.read_u8()).unwrap(), b'b');
    }
    by_hand.pass(WINDOW);
    assert_eq!(tasks.map(|task| task.wakers_held()), [0; 3]);
}
