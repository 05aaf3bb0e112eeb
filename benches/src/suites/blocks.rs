//! A timeout around each operation, as a server puts one around each request.

use std::future::{pending, poll_fn, ready};
use std::hint::black_box;
use std::pin::{Pin, pin};
use std::sync::Barrier;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::{Side, Suite};
use crate::Tasks;
use crate::runtimes::TOKIO;

const LIMIT: Duration = Duration::from_secs(30);

/// Under a second, tickwheel reads the clock again when the body first waits.
const SHORT_LIMIT: Duration = Duration::from_millis(500);

/// Ours by the free function, ours by a `Timer` in hand, and tokio's. Each times `$operation` on
/// `$threads` threads, with `$timeout` standing for its timeout function.
macro_rules! sides {
    ($threads:expr, $limit:expr, |$timeout:ident, $cx:ident, $count:ident| $operation:block) => {{
        let threads = $threads;
        vec![
            side("tickwheel", threads, |_, $cx, $count| {
                let $timeout = |body| tickwheel::timeout(black_box($limit), body);
                $operation
            }),
            side("tickwheel, Timer in hand", threads, |timer, $cx, $count| {
                let $timeout = |body| timer.timeout(black_box($limit), body);
                $operation
            }),
            side("tokio", threads, |_, $cx, $count| {
                let $timeout = |body| tokio::time::timeout(black_box($limit), body);
                $operation
            }),
        ]
    }};
}

pub(super) fn armed_and_cancelled(threads: usize) -> Suite {
    let sides = sides!(threads, LIMIT, |timeout, cx, count| {
        (0..count).for_each(|_| arm_and_cancel(pin!(timeout(wait_once())), cx));
    });
    let plural = if threads == 1 { "" } else { "s" };
    let name = format!("Timeout: armed and cancelled, {threads} thread{plural}");
    Suite::new(name, sides)
}

pub(super) fn armed_and_cancelled_soon() -> Suite {
    let sides = sides!(1, SHORT_LIMIT, |timeout, cx, count| {
        (0..count).for_each(|_| arm_and_cancel(pin!(timeout(wait_once())), cx));
    });
    Suite::new("Timeout: armed and cancelled, limit under a second", sides)
}

#[inline]
fn arm_and_cancel<E>(
    mut block: Pin<&mut impl Future<Output = Result<(), E>>>,
    cx: &mut Context<'_>,
) {
    assert!(block.as_mut().poll(cx).is_pending());
    assert!(matches!(block.poll(cx), Poll::Ready(Ok(()))));
}

pub(super) fn ready_at_once() -> Suite {
    let sides = sides!(1, LIMIT, |timeout, cx, count| {
        for _ in 0..count {
            let block = pin!(timeout(ready(())));
            assert!(matches!(black_box(block).poll(cx), Poll::Ready(Ok(()))));
        }
    });
    Suite::new("Timeout: body ready at once", sides)
}

pub(super) fn polled_again() -> Suite {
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

type Loop = fn(&tickwheel::Timer, &mut Context<'_>, u64);

/// Every thread does all the iterations; the slowest gives the time.
pub(super) fn side(name: &'static str, threads: usize, run: Loop) -> Side {
    Side::new(name, move || {
        Box::new(move |count| {
            let barrier = Barrier::new(threads);
            std::thread::scope(|scope| {
                let spawn = |_| scope.spawn(|| among_other_timers(run, count, &barrier));
                let threads: Vec<_> = (0..threads).map(spawn).collect();
                let times = threads.into_iter().map(|thread| thread.join().unwrap());
                times.max().unwrap_or_default()
            })
        })
    })
}

/// A server always has earlier timers. Without one, tokio would wake its driver at every arming.
fn among_other_timers(run: Loop, count: u64, barrier: &Barrier) -> Duration {
    const OTHERS: u32 = 100;
    let _entered = TOKIO.enter();
    let (timer, tasks) = (tickwheel_tokio::timer(), Tasks::new(1));
    let mut cx = Context::from_waker(tasks.waker(0));
    let arm = |i| {
        let limit = SHORT_LIMIT / 2 + LIMIT * i / OTHERS;
        let both = futures::future::join(timer.sleep(limit), tokio::time::sleep(limit));
        let mut both = Box::pin(both);
        assert!(both.as_mut().poll(&mut cx).is_pending());
        both
    };
    let _others: Vec<_> = (0..OTHERS).map(arm).collect();

    barrier.wait();
    let start = Instant::now();
    run(&timer, &mut cx, count);
    start.elapsed()
}
