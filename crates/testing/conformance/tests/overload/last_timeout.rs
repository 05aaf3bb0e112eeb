//! A timeout or sleep that is dropped in time leaves its registration to its thread's next, which must
//! lose nothing.

use std::future::pending;
use std::sync::mpsc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use conformance::{Task, in_own_process, yield_once};
use tickwheel::driver::{Alarm, Driver, SystemClock};
use tickwheel::{Instant, ManualClock, Timer, sleep, timeout};

use crate::{HOUR, PATIENCE, as_task, ms, one_thread, workers};

/// Waits once with `task`'s waker, and ends in time.
fn end_in_time(task: &Task, limit: Duration) {
    let mut has_waited = false;
    let body = std::future::poll_fn(|_| {
        if std::mem::replace(&mut has_waited, true) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    });
    let mut block = timeout(limit, body);
    while task.poll(&mut block).is_pending() {}
}

/// Polls only when `task` has been woken, and calls `pass_time` in between.
#[track_caller]
fn assert_expires(task: &Task, limit: Duration, pass_time: impl Fn()) {
    let start = std::time::Instant::now();
    assert_ends(
        task,
        start,
        timeout(limit, pending::<()>()),
        limit,
        pass_time,
    );
}

#[track_caller]
fn assert_ends(
    task: &Task,
    start: std::time::Instant,
    mut block: impl Future + Unpin,
    limit: Duration,
    pass_time: impl Fn(),
) {
    loop {
        let wakes = task.wakes();
        if task.poll(&mut block).is_ready() {
            return assert!(start.elapsed() >= limit, "it was early");
        }
        while task.wakes() == wakes {
            assert!(start.elapsed() < PATIENCE, "the wake-up was lost");
            pass_time();
        }
    }
}

fn nap() {
    thread::sleep(ms(1));
}

fn assert_the_next_timeout_expires_whatever_was_kept() {
    let [task, other] = <[Task; 2]>::default();
    // Earlier, later, and already fired; with the same waker and with another.
    for (kept, pause) in [(ms(10), 0), (HOUR, 0), (ms(5), 30)] {
        for last in [&task, &other] {
            end_in_time(last, kept);
            thread::sleep(ms(pause));
            assert_expires(&task, ms(20), nap);

            _ = last.poll(&mut sleep(kept));
            thread::sleep(ms(pause));
            assert_ends(&task, std::time::Instant::now(), sleep(ms(20)), ms(20), nap);
        }
    }
    assert_eq!((task.wakers_held(), other.wakers_held()), (0, 0));
}

#[test]
fn on_tokio_the_next_timeout_expires_whatever_was_kept() {
    let runtime = workers(1);
    let _entered = runtime.enter();
    assert_the_next_timeout_expires_whatever_was_kept();
    tickwheel_tokio::timer().enter(assert_the_next_timeout_expires_whatever_was_kept);
}

#[test]
fn with_no_adapter_the_next_timeout_expires_whatever_was_kept() {
    assert_the_next_timeout_expires_whatever_was_kept();
    Timer::background().enter(assert_the_next_timeout_expires_whatever_was_kept);
}

#[test]
fn on_smol_the_next_timeout_expires_whatever_was_kept() {
    in_own_process(|| {
        tickwheel_smol::install();
        assert_the_next_timeout_expires_whatever_was_kept();
    });
}

#[test]
fn what_was_kept_on_a_runtime_that_stands_still_is_not_taken_over() {
    let (idle, running, task) = (one_thread(), one_thread(), Task::default());
    let keep_on_idle = || {
        let _entered = idle.enter();
        end_in_time(&task, ms(10));
    };
    keep_on_idle();
    assert_expires(&task, ms(20), nap);

    keep_on_idle();
    let _entered = running.enter();
    let run = || running.block_on(async { tokio::time::sleep(ms(1)).await });
    assert_expires(&task, ms(20), run);
}

#[test]
fn a_thread_keeps_one_waker_until_it_exits_or_its_runtime_ends() {
    let (runtime, [first, second]) = (workers(1), <[Task; 2]>::default());
    let keep = || {
        let _entered = runtime.enter();
        end_in_time(&first, HOUR);
        end_in_time(&second, HOUR);
        assert_eq!((first.wakers_held(), second.wakers_held()), (0, 1));
    };
    thread::scope(|threads| threads.spawn(keep).join()).unwrap();
    assert_eq!(second.wakers_held(), 0);
    keep();
    drop(runtime);
    assert_eq!(second.wakers_held(), 0);
}

/// Tells of the times that it is set to, and never rings.
struct Silent(mpsc::Sender<Instant>);

impl Alarm for Silent {
    fn poll_until(&mut self, when: Instant, _: &mut Context<'_>) -> Poll<()> {
        self.0.send(when).unwrap();
        Poll::Pending
    }
}

#[test]
fn a_loop_of_timeouts_stays_armed_at_the_first_deadline() {
    let (sender, settings) = mpsc::channel();
    let driver = Driver::with_alarm(SystemClock, Silent(sender)).keep_last_timeouts();
    let task = Task::default();
    driver
        .timer()
        .enter(|| (1..=100).for_each(|hours| end_in_time(&task, hours * HOUR)));
    let first = settings.try_recv().unwrap();
    assert_eq!((driver.turn(), task.wakers_held()), (Some(first), 1));
}

#[test]
fn sleeps_and_timeouts_take_over_from_each_other() {
    let (sender, settings) = mpsc::channel();
    let driver = Driver::with_alarm(SystemClock, Silent(sender)).keep_last_timeouts();
    let task = Task::default();
    for hours in 1..=100 {
        task.wait_on(&mut driver.timer().sleep(hours * HOUR));
        driver.timer().enter(|| end_in_time(&task, hours * HOUR));
    }
    let first = settings.try_recv().unwrap();
    assert_eq!((driver.turn(), task.wakers_held()), (Some(first), 1));
}

#[test]
fn a_sleep_until_an_instant_is_armed_afresh_so_that_equal_deadlines_keep_their_order() {
    let (sender, _settings) = mpsc::channel();
    let driver = Driver::with_alarm(SystemClock, Silent(sender)).keep_last_timeouts();
    let (timer, task) = (driver.timer(), Task::default());
    task.wait_on(&mut timer.sleep(HOUR));
    let mut nap = timer.sleep_until(timer.now() + 1_000 * HOUR);
    task.wait_on(&mut nap);
    assert!(driver.turn().unwrap() > timer.now() + 2 * HOUR);
}

#[test]
fn a_sleep_that_is_made_under_a_given_timer_keeps_it() {
    let clock = ManualClock::new();
    let (mut nap, task) = (clock.timer().enter(|| sleep(HOUR)), Task::default());
    task.wait_on(&mut sleep(ms(60_000)));
    task.wait_on(&mut nap);
    clock.advance(HOUR);
    assert!(task.poll(&mut nap).is_ready());
}

#[test]
fn only_a_driver_that_asks_for_it_and_has_an_alarm_keeps_anything() {
    let (sender, _settings) = mpsc::channel();
    let by_hand = Driver::new(SystemClock, Waker::noop().clone()).keep_last_timeouts();
    let unasked = Driver::with_alarm(SystemClock, Silent(sender));
    for timer in [by_hand.timer(), unasked.timer()] {
        let task = Task::default();
        timer.enter(|| end_in_time(&task, HOUR));
        assert_eq!(task.wakers_held(), 0);
    }
    assert_eq!((by_hand.turn(), unasked.turn()), (None, None));
}

#[test]
fn another_task_s_waker_that_panics_as_it_is_dropped_harms_no_timeout() {
    struct Bomb;
    impl Wake for Bomb {
        fn wake(self: std::sync::Arc<Self>) {}
    }
    impl Drop for Bomb {
        fn drop(&mut self) {
            std::panic::resume_unwind(Box::new("a fault"));
        }
    }
    let runtime = workers(1);
    let _entered = runtime.enter();
    let bomb = Waker::from(std::sync::Arc::new(Bomb));
    let mut block = Box::pin(timeout(HOUR, pending::<()>()));
    assert!(
        block
            .as_mut()
            .poll(&mut Context::from_waker(&bomb))
            .is_pending()
    );
    drop((block, bomb));
    assert_expires(&Task::default(), ms(5), nap);
}

#[test]
fn a_timeout_that_chooses_its_timer_late_stays_on_the_clock_that_it_began_on() {
    in_own_process(|| {
        let [before_a_frame, before_an_install] =
            [(); 2].map(|()| timeout(ms(20), pending::<()>()));
        let frozen = ManualClock::new().timer();
        assert!(smol::future::block_on(frozen.with_current(before_a_frame)).is_err());
        tickwheel::driver::install(frozen);
        assert!(smol::future::block_on(before_an_install).is_err());
    });
}

#[test]
fn tasks_that_move_between_workers_each_expire_once_after_many_timeouts_in_time() {
    let task = async {
        let client = async |_| {
            for _ in 0..200 {
                timeout(PATIENCE, yield_once()).await.unwrap();
                // It is kept, and comes due while the next ones have taken it over.
                timeout(ms(1), yield_once()).await.ok();
            }
            timeout(ms(5), pending::<()>()).await.is_err()
        };
        futures::future::join_all((0..100).map(client).map(tokio::spawn)).await
    };
    let outcomes = as_task(&workers(2), async {
        tokio::time::timeout(PATIENCE, task).await
    });
    assert!(
        outcomes
            .expect("a wake-up was lost")
            .into_iter()
            .all(Result::unwrap)
    );
}
