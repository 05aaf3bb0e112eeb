//! The library on a host's timers. The firmware and `tickwheel-embedded`'s tests run it on theirs.

use std::cell::RefCell;
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use embedded_hal_async::delay::DelayNs;
use futures_util::stream;
use portable::{check_all, download};
use tickwheel::ManualClock;
use tickwheel_traits::{Deadline, Elapsed, Timer};

const SECOND: Duration = Duration::from_secs(1);

/// The lateness that a busy machine may cause on a real clock.
const STALL: Duration = Duration::from_secs(20);

#[test]
fn in_virtual_time_every_check_is_exact() {
    let clock = ManualClock::new();
    clock.block_on(check_all(clock.timer(), Duration::ZERO));
}

#[tokio::test(start_paused = true)]
async fn on_paused_tokio_every_check_is_exact() {
    tickwheel_tokio::install();
    check_all(tickwheel::Timer::current(), Duration::ZERO).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_library_can_be_spawned_on_multi_thread_tokio() {
    tickwheel_tokio::install();
    let timer = tickwheel::Timer::current();
    let checks = tokio::spawn(check_all(timer.clone(), STALL));
    // Borrows held across a wait are what can defeat the compiler's proof of `Send`.
    let borrowing = tokio::spawn(async move {
        let text = String::from("one two");
        let mut source = stream::iter(Vec::from_iter(text.split(' ').map(Ok::<&str, ()>)));
        download(timer, &mut source, SECOND).await
    });
    checks.await.unwrap();
    assert_eq!(borrowing.await.unwrap(), Ok(6));
}

#[test]
fn a_body_need_not_be_send() {
    let (clock, steps) = (ManualClock::new(), Rc::new(RefCell::new(0)));
    let outcome = clock.block_on(Timer::timeout(&clock.timer(), SECOND, async {
        *steps.borrow_mut() += 1;
        pending::<()>().await;
    }));
    assert_eq!((outcome, steps.take()), (Err(Elapsed), 1));
}

#[test]
fn a_portable_block_encloses_its_body_as_any_other_does() {
    let clock = ManualClock::new();
    let timer = clock.timer();
    let block = Timer::scope(&timer, SECOND, async |deadline| {
        Deadline::reschedule_in(&deadline, 5 * SECOND);
        tickwheel::current_deadline()
    });
    let expected = timer.now() + 5 * SECOND;
    assert_eq!(clock.block_on(block.unwrap()), Ok(Some(expected)));
}

#[test]
fn a_delay_is_exact_in_each_unit() {
    let clock = ManualClock::new();
    let mut timer = clock.timer();
    let start = timer.now();
    clock.block_on(async {
        timer.delay_ns(3).await;
        timer.delay_us(2).await;
        timer.delay_ms(u32::MAX).await;
    });
    let expected = Duration::from_millis(u32::MAX.into()) + Duration::from_nanos(2_003);
    assert_eq!(timer.now() - start, expected);
}
