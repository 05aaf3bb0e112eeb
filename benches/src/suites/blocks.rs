//! One timeout, by the free function, with nothing else in the loop.

use std::future::{pending, poll_fn, ready};
use std::hint::black_box;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use super::Suite;
use super::in_tasks::{Loop, beside_the_clock, looping};
use crate::Adapter;
use crate::runtimes::Scheduler::{self, OneThread, TwoWorkers};

pub(super) const LIMIT: Duration = Duration::from_secs(30);
const SHORT_LIMIT: Duration = Duration::from_millis(200);

/// One loop, written with each library's timeout.
struct Loops {
    tickwheel: Loop,
    tokio: Loop,
    pingora: Loop,
}

/// In `$operation`, `$timeout` stands for a library's timeout function.
macro_rules! loops {
    ($limit:expr, |$timeout:ident, $cx:ident, $count:ident| $operation:block) => {
        Loops {
            tickwheel: |$cx, $count| {
                let $timeout = |body| tickwheel::timeout(black_box($limit), body);
                $operation
            },
            tokio: |$cx, $count| {
                let $timeout = |body| tokio::time::timeout(black_box($limit), body);
                $operation
            },
            pingora: |$cx, $count| {
                let $timeout = |body| pingora_timeout::timeout(black_box($limit), body);
                $operation
            },
        }
    };
}

macro_rules! waits_once {
    ($limit:expr) => {
        loops!($limit, |timeout, cx, count| {
            for _ in 0..count {
                let mut block = pin!(timeout(wait_once()));
                assert!(black_box(block.as_mut()).poll(cx).is_pending());
                assert!(matches!(black_box(block).poll(cx), Poll::Ready(Ok(()))));
            }
        })
    };
}

pub(super) fn all(adapter: Adapter) -> [Suite; 5] {
    let suite = |work, scheduler: Scheduler, loops: Loops| {
        let mut sides = vec![looping("tickwheel", scheduler, loops.tickwheel)];
        for (name, scheduler) in scheduler.tokio_timers() {
            sides.push(looping(name, scheduler, loops.tokio));
        }
        sides.push(looping("pingora", scheduler, loops.pingora));
        let suite = Suite::new(format!("Timeout, {adapter}: {work}"), sides);
        beside_the_clock(Suite { adapter, ..suite }.counted_on(scheduler))
    };
    [
        suite("waits once and is cancelled", OneThread, waits_once!(LIMIT)),
        suite(
            "waits once, limit 200 ms",
            OneThread,
            waits_once!(SHORT_LIMIT),
        ),
        suite(
            "waits once, on each of two workers",
            TwoWorkers,
            waits_once!(LIMIT),
        ),
        suite("body ready at once", OneThread, ready_at_once()),
        suite("polled again, still waiting", OneThread, polled_again()),
    ]
}

fn ready_at_once() -> Loops {
    loops!(LIMIT, |timeout, cx, count| {
        for _ in 0..count {
            let block = pin!(timeout(ready(())));
            assert!(matches!(black_box(block).poll(cx), Poll::Ready(Ok(()))));
        }
    })
}

fn polled_again() -> Loops {
    loops!(LIMIT, |timeout, cx, count| {
        let mut block = pin!(timeout(pending::<()>()));
        for _ in 0..count {
            assert!(black_box(block.as_mut()).poll(cx).is_pending());
        }
    })
}

pub(super) fn wait_once() -> impl Future<Output = ()> {
    let mut has_waited = false;
    poll_fn(move |_| {
        if std::mem::replace(&mut has_waited, true) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
}
