//! Every way in which tickwheel's timing differs from `tokio::time`'s. Each test asserts both sides.
//!
//! The random programs allow for the first by adding that rule to tokio's side, for the order of
//! ties by keeping a log for each task, and for the coop budget by lifting it. They meet none of
//! the others, as their clock stays on whole milliseconds and they wait for nothing but time.

use std::cell::{Cell, RefCell};
use std::future::{pending, poll_fn};
use std::rc::Rc;
use std::thread;
use std::time::Duration;

use futures::FutureExt;
use tokio::task::{spawn_local, yield_now};
use tokio::time::{Instant, advance};

use crate::interpreter::on_paused_tokio;
use crate::timers::{Tickwheel, Timers, Tokio, yield_once};

const MS: Duration = Duration::from_millis(1);
const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// Runs a generic scenario on each side.
macro_rules! assert_outcomes {
    ($scenario:ident, tokio: $tokio:expr, tickwheel: $tickwheel:expr) => {
        assert_eq!(on_paused_tokio($scenario::<Tokio>()), $tokio);
        assert_eq!(on_paused_tokio($scenario::<Tickwheel>()), $tickwheel);
    };
}

#[test]
fn of_two_due_blocks_the_outer_reports() {
    async fn outer_completes<T: Timers>() -> bool {
        let when = Some(Instant::now() + MS);
        let inner = T::timeout_at(when, Box::pin(pending()));
        T::timeout_at(when, Box::pin(inner.map(drop))).await
    }
    assert_outcomes!(outer_completes, tokio: true, tickwheel: false);
}

#[test]
fn a_past_deadline_ends_the_body_at_its_first_wait() {
    async fn body_completes<T: Timers>() -> bool {
        let when = Instant::now() + MS;
        // The clock moves, and tokio's driver has no turn, as after work on a real clock.
        advance(2 * MS).now_or_never();
        T::timeout_at(Some(when), Box::pin(yield_once())).await
    }
    assert_outcomes!(body_completes, tokio: true, tickwheel: false);
}

#[test]
fn a_deadline_is_not_rounded_up_to_a_millisecond() {
    async fn ready_at_its_deadline<T: Timers>() -> bool {
        let sleep = T::sleep(MS / 2);
        advance(MS / 2).await;
        sleep.now_or_never().is_some()
    }
    assert_outcomes!(ready_at_its_deadline, tokio: false, tickwheel: true);

    // A task that waits is still woken by tokio's timer.
    async fn waited<T: Timers>() -> Duration {
        let start = Instant::now();
        T::sleep(MS / 2).await;
        start.elapsed()
    }
    assert_outcomes!(waited, tokio: MS, tickwheel: MS);
}

#[test]
fn a_ready_sleep_spends_no_coop_budget_and_is_never_refused_to_now_or_never() {
    async fn never_yields<T: Timers>() -> bool {
        let sleeps = async {
            for _ in 0..1_000 {
                T::sleep(Duration::ZERO).await;
            }
        };
        sleeps.now_or_never().is_some()
    }
    assert_outcomes!(never_yields, tokio: false, tickwheel: true);
}

#[test]
fn paused_time_may_advance_to_a_cancelled_deadline() {
    async fn time_passed<T: Timers>(patience: Duration) -> Duration {
        let start = Instant::now();
        assert!(T::sleep(10 * MS).now_or_never().is_none());
        let (runtime, (done, finished)) = (
            tokio::runtime::Handle::current(),
            tokio::sync::oneshot::channel(),
        );
        thread::spawn(move || {
            let (_entered, began) = (runtime.enter(), std::time::Instant::now());
            while start.elapsed() < 10 * MS && began.elapsed() < patience {
                thread::sleep(MS);
            }
            done.send(())
        });
        finished.await.unwrap();
        start.elapsed()
    }
    assert_eq!(
        on_paused_tokio(time_passed::<Tokio>(50 * MS)),
        Duration::ZERO
    );
    assert_eq!(
        on_paused_tokio(time_passed::<Tickwheel>(30_000 * MS)),
        10 * MS
    );
}

#[test]
fn moving_later_costs_a_poll_at_the_old_time() {
    async fn polls<T: Timers>() -> u32 {
        let sleep = Rc::new(RefCell::new(T::sleep(10 * MS)));
        let (awaited, polls) = (sleep.clone(), Rc::new(Cell::new(0)));
        let counter = polls.clone();
        let task = spawn_local(poll_fn(move |cx| {
            counter.set(counter.get() + 1);
            awaited.borrow_mut().poll_unpin(cx)
        }));
        yield_now().await;
        T::reschedule(&mut sleep.borrow_mut(), Some(Instant::now() + 20 * MS));
        task.await.unwrap();
        polls.get()
    }
    assert_outcomes!(polls, tokio: 2, tickwheel: 3);
}

#[test]
fn tasks_due_in_one_millisecond_may_be_woken_in_another_order() {
    async fn order<T: Timers>() -> Vec<u32> {
        let order = Rc::new(RefCell::new(Vec::new()));
        let spawn = |tenths: u32| {
            let order = order.clone();
            spawn_local(T::sleep(MS * tenths / 10).map(move |()| order.borrow_mut().push(tenths)))
        };
        futures::future::join_all([2, 3, 1].map(spawn)).await;
        order.take()
    }
    assert_ne!(on_paused_tokio(order::<Tokio>()), [1, 2, 3]);
    assert_eq!(on_paused_tokio(order::<Tickwheel>()), [1, 2, 3]);
}

#[test]
fn a_sleep_too_long_to_represent_never_ends() {
    async fn ends_in_a_century<T: Timers>() -> bool {
        let sleep = T::sleep(Duration::MAX);
        T::timeout_at(Some(Instant::now() + 100 * YEAR), Box::pin(sleep)).await
    }
    assert_outcomes!(ends_in_a_century, tokio: true, tickwheel: false);
}
