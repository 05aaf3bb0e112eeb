//! tokio's clock, paused and not, and its cooperative budget.

use std::future::pending;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use conformance::Task;
use futures::FutureExt;
use tickwheel::{Instant, Timer};
use tickwheel_tokio::timer;
use tokio::task::coop::consume_budget;
use tokio::time::advance;

use crate::{HOUR, ms, paused_tokio};

fn tokio_now() -> Instant {
    tokio::time::Instant::now().into_std().into()
}

#[tokio::test(start_paused = true)]
async fn advance_fires_what_is_due_and_no_more() {
    let (task, mut nap) = (Task::default(), timer().sleep(ms(300)));
    task.wait_on(&mut nap);
    advance(ms(299)).await;
    assert_eq!((task.wakes(), timer().now()), (0, tokio_now()));
    advance(ms(1)).await;
    assert!(task.wakes() == 1 && task.poll(&mut nap).is_ready());
}

#[tokio::test(start_paused = true)]
async fn auto_advance_reaches_a_deadline_years_away() {
    let (start, decade) = (tokio_now(), 10 * 365 * 24 * HOUR);
    timer().sleep(decade).await;
    assert_eq!(tokio_now() - start, decade);
}

#[tokio::test(start_paused = true)]
async fn a_timer_that_was_idle_for_years_fires_on_time() {
    timer().sleep(ms(1)).await;
    advance(3 * 365 * 24 * HOUR).await;
    let (start, mut queue) = (tokio_now(), timer().delay_queue());
    queue.insert(ms(10_000), ());
    futures::StreamExt::next(&mut queue).await;
    assert_eq!(tokio_now() - start, ms(10_000));
}

#[tokio::test]
async fn time_can_be_paused_and_resumed_after_the_timer_is_in_use() {
    timer().sleep(ms(1)).await;
    tokio::time::pause();
    let start = timer().now();
    timer().sleep(HOUR).await;
    // tokio's ticks aren't aligned with a pause that came later.
    assert!((HOUR..=HOUR + ms(1)).contains(&(tokio_now() - start)));
    tokio::time::resume();
    let real_start = std::time::Instant::now();
    timer().sleep(ms(20)).await;
    assert!(real_start.elapsed() >= ms(20));
}

#[test]
fn each_runtime_has_its_own_clock_even_on_one_thread() {
    let runtimes = [(); 3].map(|()| paused_tokio());
    let starts = runtimes
        .each_ref()
        .map(|runtime| runtime.block_on(async { timer().now() }));
    for round in 1..=2 {
        for (hours, (runtime, start)) in (1..).zip(runtimes.iter().zip(starts)) {
            let slept = async { timer().sleep(hours * HOUR).map(|()| tokio_now()).await };
            assert_eq!(runtime.block_on(slept) - start, round * hours * HOUR);
        }
    }
}

/// Reads a timer when its thread exits.
struct LastWords(Timer, mpsc::Sender<Instant>);

impl Drop for LastWords {
    fn drop(&mut self) {
        self.1.send(self.0.now()).unwrap();
    }
}

#[test]
fn a_paused_clock_reads_the_same_from_anywhere() {
    thread_local!(static LAST_WORDS: std::cell::Cell<Option<LastWords>> = const { std::cell::Cell::new(None) });
    let runtime = paused_tokio();
    let (paused, now) =
        runtime.block_on(async { advance(HOUR).map(|()| (timer(), tokio_now())).await });

    assert_eq!(paused.now(), now);
    assert_eq!(paused_tokio().block_on(async { paused.now() }), now);
    let (said, heard) = mpsc::channel();
    let exiting = thread::spawn(move || {
        // Set first, so that it is dropped after tokio's own thread-local.
        LAST_WORDS.set(Some(LastWords(paused.clone(), said)));
        paused.now()
    });
    assert_eq!((exiting.join().unwrap(), heard.recv().unwrap()), (now, now));
}

#[tokio::test(start_paused = true)]
async fn calls_share_one_timer_and_one_task() {
    let handle = tokio::runtime::Handle::current();
    let from_a_thread =
        || thread::scope(|threads| threads.spawn(|| handle.block_on(async { timer() })).join());
    let timers = [
        timer(),
        timer(),
        from_a_thread().unwrap(),
        from_a_thread().unwrap(),
    ];
    let start = tokio_now();
    futures::future::join_all(timers.map(|timer| timer.sleep(HOUR))).await;
    assert_eq!(
        (tokio_now() - start, handle.metrics().num_alive_tasks()),
        (HOUR, 1)
    );
}

fn exhaust_the_budget() {
    let is_refused = |_| consume_budget().now_or_never().is_none();
    assert!((0..10_000).any(is_refused));
}

#[tokio::test(start_paused = true)]
async fn a_sleep_that_is_due_needs_no_budget_and_a_block_waits_for_one() {
    let start = tokio_now();
    exhaust_the_budget();
    assert_eq!(timer().sleep(Duration::ZERO).now_or_never(), Some(()));
    let mut block = timer().timeout(Duration::ZERO, pending::<()>());
    assert_eq!((&mut block).now_or_never(), None);
    assert!(block.await.is_err());
    assert_eq!(tokio_now(), start);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_armed_with_no_budget_fires_on_time() {
    let start = tokio_now();
    exhaust_the_budget();
    timer().sleep(ms(300)).await;
    assert_eq!(tokio_now() - start, ms(300));
}

#[tokio::test(start_paused = true)]
async fn a_body_that_uses_up_every_budget_is_cut_on_time() {
    let start = tokio_now();
    let greedy = std::future::poll_fn(|cx| {
        let _ = advance(ms(10)).now_or_never();
        exhaust_the_budget();
        cx.waker().wake_by_ref();
        std::task::Poll::<()>::Pending
    });
    assert!(timer().timeout(ms(300), greedy).await.is_err());
    assert_eq!(tokio_now() - start, ms(300));
}
