//! One timeout, by the free function, with nothing else in the loop.

use std::future::{pending, poll_fn, ready};
use std::hint::black_box;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use super::Suite;
use super::in_tasks::{looping, the_clock_alone};

pub(super) const LIMIT: Duration = Duration::from_secs(30);
const SHORT_LIMIT: Duration = Duration::from_millis(200);

/// Ours and tokio's. Each times `$operation` on `$threads` threads, with `$timeout` standing for its
/// timeout function.
macro_rules! sides {
    ($threads:expr, $limit:expr, |$timeout:ident, $cx:ident, $count:ident| $operation:block) => {
        vec![
            looping("tickwheel", $threads, |$cx, $count| {
                let $timeout = |body| tickwheel::timeout(black_box($limit), body);
                $operation
            }),
            looping("tokio", $threads, |$cx, $count| {
                let $timeout = |body| tokio::time::timeout(black_box($limit), body);
                $operation
            }),
        ]
    };
}

macro_rules! waits_once {
    ($name:literal, $threads:expr, $limit:expr) => {{
        let sides = sides!($threads, $limit, |timeout, cx, count| {
            for _ in 0..count {
                let mut block = pin!(timeout(wait_once()));
                assert!(black_box(block.as_mut()).poll(cx).is_pending());
                assert!(matches!(black_box(block).poll(cx), Poll::Ready(Ok(()))));
            }
        });
        Suite::new(
            concat!("Timeout: waits once and is cancelled, ", $name),
            sides,
        )
    }};
}

pub(super) fn all() -> [Suite; 5] {
    [
        ready_at_once(),
        waits_once!("limit 30 s", 1, LIMIT),
        waits_once!("limit 200 ms", 1, SHORT_LIMIT),
        waits_once!("on each of two workers", 2, LIMIT),
        polled_again(),
    ]
}

fn ready_at_once() -> Suite {
    let mut sides = sides!(1, LIMIT, |timeout, cx, count| {
        for _ in 0..count {
            let block = pin!(timeout(ready(())));
            assert!(matches!(black_box(block).poll(cx), Poll::Ready(Ok(()))));
        }
    });
    sides.push(the_clock_alone());
    Suite::new("Timeout: body ready at once", sides)
}

fn polled_again() -> Suite {
    let sides = sides!(1, LIMIT, |timeout, cx, count| {
        let mut block = pin!(timeout(pending::<()>()));
        for _ in 0..count {
            assert!(black_box(block.as_mut()).poll(cx).is_pending());
        }
    });
    Suite::new("Timeout: polled again, still waiting", sides)
}

pub(super) fn wait_once() -> impl Future<Output = ()> {
    let mut has_waited = false;
    poll_fn(move |_| match std::mem::replace(&mut has_waited, true) {
        true => Poll::Ready(()),
        false => Poll::Pending,
    })
}
