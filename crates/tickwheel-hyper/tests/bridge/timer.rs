use std::pin::Pin;
use std::task::{Context, Poll};

use futures::FutureExt;
use hyper::rt::{Sleep, Timer};
use tickwheel::ManualClock;
use tickwheel_hyper::HyperTimer;

use crate::SECOND;

fn virtual_timer() -> (ManualClock, HyperTimer) {
    let clock = ManualClock::new();
    let timer = HyperTimer::new(clock.timer());
    (clock, timer)
}

#[test]
fn now_and_both_kinds_of_sleep_follow_the_timers_clock() {
    let (clock, timer) = virtual_timer();
    let start = timer.now();
    clock.block_on(timer.sleep(60 * SECOND));
    assert_eq!(timer.now(), start + 60 * SECOND);
    clock.block_on(timer.sleep_until(start + 90 * SECOND));
    assert_eq!(timer.now(), start + 90 * SECOND);
}

#[test]
fn reset_moves_a_sleep_in_place_either_way() {
    for seconds in [1, 9] {
        let (clock, timer) = virtual_timer();
        let mut sleep = timer.sleep(5 * SECOND);
        assert_eq!((&mut sleep).now_or_never(), None);
        let (address, deadline) = (&raw const *sleep, timer.now() + seconds * SECOND);

        timer.reset(&mut sleep, deadline);
        assert!(std::ptr::addr_eq(address, &raw const *sleep));
        clock.block_on(sleep);
        assert_eq!(timer.now(), deadline);
    }
}

#[test]
fn reset_arms_a_sleep_that_has_fired() {
    let (clock, timer) = virtual_timer();
    let mut sleep = timer.sleep(SECOND);
    clock.block_on(&mut sleep);
    let deadline = timer.now() + SECOND;
    timer.reset(&mut sleep, deadline);
    clock.block_on(sleep);
    assert_eq!(timer.now(), deadline);
}

#[test]
fn reset_replaces_a_sleep_of_another_kind() {
    struct Foreign;
    impl Sleep for Foreign {}
    impl Future for Foreign {
        type Output = ();
        fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
            Poll::Ready(())
        }
    }

    let (clock, timer) = virtual_timer();
    let mut sleep: Pin<Box<dyn Sleep>> = Box::pin(Foreign);
    let deadline = timer.now() + SECOND;
    timer.reset(&mut sleep, deadline);
    clock.block_on(sleep);
    assert_eq!(timer.now(), deadline);
}
