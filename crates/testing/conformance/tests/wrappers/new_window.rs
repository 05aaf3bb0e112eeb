//! A window that is set where there was none starts then, however long the silence has been.

use std::future::pending;
use std::io;
use std::task::Poll;
use std::time::Duration;

use conformance::Task;
use futures::{AsyncReadExt, SinkExt, StreamExt, stream};
use tickwheel::{Elapsed, ElapsedKind, Idle, Watchdog};
use tokio_util::compat::TokioAsyncReadCompatExt;

use crate::{ByHand, HOUR, ms};

const WINDOW: Duration = ms(100);

/// Something under idle limits, whose peer is silent.
trait Silent {
    fn set_window(&mut self, window: Option<Duration>);
    fn poll(&mut self, task: &Task) -> Poll<Elapsed>;
}

/// A wrapper, the way to its watchdog, and an operation on it.
struct Wrapper<W>(
    W,
    fn(&mut W) -> &mut Watchdog,
    fn(&mut W, &Task) -> Poll<Elapsed>,
);

impl<W> Silent for Wrapper<W> {
    fn set_window(&mut self, window: Option<Duration>) {
        self.1(&mut self.0).set_window(window);
    }

    fn poll(&mut self, task: &Task) -> Poll<Elapsed> {
        self.2(&mut self.0, task)
    }
}

struct Scope(
    tickwheel::Timeout<std::future::Pending<()>>,
    tickwheel::Activity,
);

impl Silent for Scope {
    fn set_window(&mut self, window: Option<Duration>) {
        self.1.set_window(window);
    }

    fn poll(&mut self, task: &Task) -> Poll<Elapsed> {
        task.poll(&mut self.0).map(Result::unwrap_err)
    }
}

fn expiry<T: std::fmt::Debug>(outcome: io::Result<T>) -> Elapsed {
    outcome.unwrap_err().downcast().unwrap()
}

fn a_stream(limits: Idle) -> Box<dyn Silent> {
    Box::new(Wrapper(
        limits.stream(stream::pending::<()>()),
        |it| it.watchdog_mut(),
        |it, task| task.poll(&mut it.next()).map(|it| it.unwrap().unwrap_err()),
    ))
}

fn a_reader(limits: Idle) -> Box<dyn Silent> {
    let (near, far) = tokio::io::duplex(1);
    Box::new(Wrapper(
        (limits.io(near.compat()), far),
        |it| it.0.watchdog_mut(),
        |it, task| task.poll(&mut it.0.read(&mut [0])).map(expiry),
    ))
}

fn a_sink(limits: Idle) -> Box<dyn Silent> {
    let stuck = futures::sink::unfold((), |(), ()| pending::<io::Result<()>>());
    Box::new(Wrapper(
        limits.sink(stuck),
        |it| it.watchdog_mut(),
        |it, task| task.poll(&mut it.send(())).map(expiry),
    ))
}

fn a_scope(limits: Idle) -> Box<dyn Silent> {
    let mut handle = None;
    let scope = limits.scope(|activity| {
        handle = Some(activity);
        pending()
    });
    Box::new(Scope(scope, handle.unwrap()))
}

/// After `before` and an hour's silence it sets a window, which must last exactly its length.
fn assert_whole_window(
    make: fn(Idle) -> Box<dyn Silent>,
    first: Option<Duration>,
    before: fn(&mut dyn Silent, &Task, &ByHand),
) {
    let (by_hand, task) = (ByHand::new(), Task::default());
    let mut silent = make(by_hand.timer.idle(first));
    before(&mut *silent, &task, &by_hand);
    by_hand.pass(HOUR);
    silent.set_window(Some(WINDOW));
    let end = by_hand.timer.now() + WINDOW;
    assert!(silent.poll(&task).is_pending(), "it expired at once");
    by_hand.pass(WINDOW - ms(1));
    assert!(silent.poll(&task).is_pending());

    let wakes = task.wakes();
    by_hand.pass(ms(1));
    assert_eq!(task.wakes(), wakes + 1);
    let outcome = silent.poll(&task).map(|it| (it.kind(), it.when()));
    assert_eq!(outcome, Poll::Ready((ElapsedKind::Idle, end)));
}

macro_rules! for_each_kind {
    ($($kind:ident),+) => {$(
        mod $kind {
            use super::*;

            #[test]
            fn gets_a_whole_window_for_a_wait_that_has_begun() {
                assert_whole_window($kind, None, |it, task, _| assert!(it.poll(task).is_pending()));
            }

            #[test]
            fn gets_a_whole_window_when_one_is_removed_and_set_again() {
                assert_whole_window($kind, Some(WINDOW), |it, task, by_hand| {
                    assert!(it.poll(task).is_pending());
                    by_hand.pass(WINDOW / 2);
                    it.set_window(None);
                    assert!(it.poll(task).is_pending());
                });
            }

            #[test]
            fn gets_a_whole_window_when_nothing_polled_it_while_it_had_none() {
                assert_whole_window($kind, Some(WINDOW), |it, task, _| {
                    assert!(it.poll(task).is_pending());
                    it.set_window(None);
                });
            }
        }
    )+};
}

for_each_kind!(a_stream, a_reader, a_sink, a_scope);

#[test]
fn a_scope_that_was_never_polled_gets_a_whole_window() {
    assert_whole_window(a_scope, None, |_, _, _| ());
}
