//! Which timer the free functions use, and which threads that starts. Each test has its own process.

use std::sync::mpsc;
use std::thread;

use conformance::in_own_process;
use tickwheel::{ManualClock, driver, now, sleep_until};

use crate::{HOUR, PATIENCE, ms, paused_tokio, wait_with, waker_from};

/// The name of the thread that ends a sleep on the current timer, while this one only waits.
fn timekeeper() -> String {
    let mut limit = ms(10);
    loop {
        let (wake, woken) = mpsc::channel();
        let mut nap = sleep_until(None);
        wait_with(
            &waker_from(move || wake.send(thread::current()).unwrap()),
            &mut nap,
        );
        nap.reschedule_in(limit);
        let waker = woken.recv_timeout(PATIENCE).unwrap();
        if waker.id() != thread::current().id() {
            return waker.name().unwrap().into();
        }
        // This thread stalled for the whole limit, and so fired the sleep as it armed it.
        limit *= 2;
    }
}

/// Whether the free functions follow a paused runtime's clock, from inside it.
fn follows_tokio() -> bool {
    paused_tokio().block_on(async {
        let start = now();
        tokio::time::advance(HOUR).await;
        now() - start == HOUR
    })
}

#[test]
fn with_nothing_installed_the_background_thread_keeps_the_time() {
    in_own_process(|| {
        let _merely_asked_for = tickwheel_smol::timer();
        assert_eq!(timekeeper(), "tickwheel");
        assert!(!follows_tokio());
        assert_eq!(paused_tokio().block_on(async { timekeeper() }), "tickwheel");
    });
}

#[test]
fn tokio_serves_only_threads_in_a_runtime_with_time() {
    in_own_process(|| {
        (0..2).for_each(|_| tickwheel_tokio::install());
        assert!(follows_tokio());
        assert_eq!(timekeeper(), "tickwheel");
        let timeless = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        assert_eq!(timeless.block_on(async { timekeeper() }), "tickwheel");
    });
}

fn assert_async_io_serves_all_but_tokio(installs: [fn(); 3]) {
    in_own_process(|| {
        assert_eq!(timekeeper(), "tickwheel");
        installs.iter().for_each(|install| install());
        assert_eq!(timekeeper(), "async-io");
        assert!(follows_tokio());
    });
}

#[test]
fn tokio_comes_before_smol_even_if_installed_after_it() {
    let smol = tickwheel_smol::install;
    assert_async_io_serves_all_but_tokio([smol, smol, tickwheel_tokio::install]);
}

#[test]
fn async_std_serves_the_threads_that_tokio_does_not() {
    let async_std = tickwheel_async_std::install;
    assert_async_io_serves_all_but_tokio([tickwheel_tokio::install, async_std, async_std]);
}

#[test]
fn of_the_other_adapters_the_first_installed_wins() {
    in_own_process(|| {
        let first = ManualClock::new();
        driver::install(first.timer());
        tickwheel_smol::install();
        first.advance(HOUR);
        assert_eq!(thread::spawn(now).join().unwrap(), first.timer().now());
    });
}

#[test]
fn an_entered_timer_comes_before_every_installed_one() {
    in_own_process(|| {
        tickwheel_tokio::install();
        tickwheel_smol::install();
        let entered = async { tickwheel::Timer::background().enter(timekeeper) };
        assert_eq!(paused_tokio().block_on(entered), "tickwheel");
    });
}

#[cfg(target_os = "linux")]
mod threads {
    use tickwheel::sleep;

    use super::*;
    use crate::thread_count;

    fn started_by(f: impl FnOnce()) -> usize {
        let before = thread_count();
        f();
        thread_count() - before
    }

    async fn a_few_sleeps() {
        futures::future::join_all([1, 5, 20].map(|limit| sleep(ms(limit)))).await;
    }

    #[test]
    fn the_background_thread_is_one_and_starts_when_something_waits() {
        in_own_process(|| {
            let nothing_waits = || futures::executor::block_on(tickwheel::timeout(HOUR, async {}));
            assert_eq!(started_by(|| nothing_waits().unwrap()), 0);
            assert_eq!(started_by(|| drop(timekeeper())), 1);
            assert_eq!(
                started_by(|| futures::executor::block_on(a_few_sleeps())),
                0
            );
        });
    }

    #[test]
    fn a_manual_clock_starts_none() {
        in_own_process(|| {
            assert_eq!(
                started_by(|| ManualClock::new().block_on(a_few_sleeps())),
                0
            )
        });
    }

    #[test]
    fn the_tokio_adapter_starts_none() {
        in_own_process(|| {
            tickwheel_tokio::install();
            let one_thread = tokio::runtime::Builder::new_current_thread()
                .enable_time()
                .build();
            for runtime in &[
                one_thread.unwrap(),
                paused_tokio(),
                crate::tokio_with_two_workers(),
            ] {
                assert_eq!(started_by(|| runtime.block_on(a_few_sleeps())), 0);
            }
        });
    }

    #[test]
    fn the_smol_adapter_starts_none_beyond_those_of_smol() {
        in_own_process(|| {
            assert_eq!(started_by(tickwheel_smol::install), 0);
            smol::block_on(smol::Timer::after(ms(20)));
            assert_eq!(started_by(|| smol::block_on(a_few_sleeps())), 0);
        });
    }

    #[test]
    fn the_async_std_adapter_starts_none_beyond_those_of_async_std() {
        in_own_process(|| {
            assert_eq!(started_by(tickwheel_async_std::install), 0);
            async_std::task::block_on(async_std::task::sleep(ms(20)));
            assert_eq!(started_by(|| async_std::task::block_on(a_few_sleeps())), 0);
        });
    }
}
