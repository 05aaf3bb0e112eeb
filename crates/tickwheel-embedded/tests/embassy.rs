//! The timer on a mock embassy-time driver which, like embassy's own queue, refuses foreign wakers.

#[path = "support/task.rs"]
mod task;

use std::future::pending;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::time::Duration;

use embassy_time_driver::{Driver, TICK_HZ, time_driver_impl};
use tickwheel_embedded::{EmbassyAlarm, Run, Sleep, Timer};

use task::Task;

struct DriverState {
    now: u64,
    embassy_task: Option<Waker>,
    wake_at: Option<u64>,
}

struct MockDriver(Mutex<DriverState>);

time_driver_impl!(static DRIVER: MockDriver = MockDriver(Mutex::new(DriverState {
    now: 0,
    embassy_task: None,
    wake_at: None,
})));

fn driver() -> MutexGuard<'static, DriverState> {
    DRIVER.0.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Driver for MockDriver {
    fn now(&self) -> u64 {
        driver().now
    }

    fn schedule_wake(&self, at: u64, waker: &Waker) {
        let mut driver = driver();
        let own = driver.embassy_task.as_ref().map(Waker::data);
        assert_eq!(Some(waker.data()), own, "not an embassy task's waker");
        // embassy keeps one time for each task: the earliest.
        driver.wake_at = Some(driver.wake_at.map_or(at, |earlier| earlier.min(at)));
    }
}

struct Firmware {
    timer: &'static Timer<EmbassyAlarm, 4>,
    run: Task<Run<4>>,
    /// A program has one driver, so tests take turns.
    _turn: MutexGuard<'static, ()>,
}

impl Firmware {
    /// The driving task has yet to run.
    fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let timer: &Timer<_, 4> = Box::leak(Box::new(Timer::new(EmbassyAlarm)));
        let run = Task::new(timer.run());
        *driver() = DriverState {
            now: 0,
            embassy_task: Some(run.waker.clone()),
            wake_at: None,
        };
        Self { timer, run, _turn }
    }

    fn go_to(&mut self, now: u64) {
        assert!(self.run.run().is_pending());
        driver().now = now;
        if driver().wake_at.take_if(|at| *at <= now).is_some() {
            self.run.waker.wake_by_ref();
        }
        assert!(self.run.run().is_pending() && !self.run.is_woken());
    }

    #[track_caller]
    fn assert_ends_at(&mut self, task: &mut Task<Sleep>, when: u64) {
        self.go_to(when - 1);
        assert!(!task.is_woken());
        self.go_to(when);
        assert!(task.run().is_ready());
    }
}

#[test]
fn a_sleep_with_a_foreign_waker_begun_before_the_driving_task_ends_on_time() {
    let mut firmware = Firmware::new();
    let mut task = Task::waiting(firmware.timer.sleep(Duration::from_secs(2)));
    firmware.assert_ends_at(&mut task, 2 * TICK_HZ + 1);
    assert_eq!(driver().wake_at, None);
}

#[test]
fn each_earlier_deadline_reaches_the_driver() {
    let mut firmware = Firmware::new();
    let mut tasks = [300, 200, 100].map(|when| {
        firmware.go_to(0);
        (Task::waiting(firmware.timer.sleep_until(when)), when)
    });
    for (task, when) in tasks.iter_mut().rev() {
        firmware.assert_ends_at(task, *when);
    }
}

#[test]
fn a_deadline_moves_both_ways_and_a_later_one_does_not_wake_the_driving_task() {
    let mut firmware = Firmware::new();
    let [mut later, mut earlier] =
        [100, 500].map(|at| Task::waiting(firmware.timer.sleep_until(at)));
    firmware.go_to(10);
    later.future.reschedule(900);
    assert!(!firmware.run.is_woken());
    earlier.future.reschedule(50);
    firmware.assert_ends_at(&mut earlier, 50);
    firmware.assert_ends_at(&mut later, 900);
}

#[test]
fn an_extra_on_alarm_does_not_leave_the_driver_behind() {
    let mut firmware = Firmware::new();
    let mut block = Task::waiting(firmware.timer.timeout_at(100, pending::<()>()));
    firmware.go_to(10);
    firmware.timer.on_alarm();
    assert!(firmware.run.is_woken());
    firmware.go_to(100);
    assert!(matches!(block.run(), Poll::Ready(Err(_))));
}

#[test]
fn a_driver_that_is_reset_between_tests_neither_spins_nor_hangs() {
    let mut firmware = Firmware::new();
    let mut first = Task::waiting(firmware.timer.sleep_until(1_000));
    firmware.assert_ends_at(&mut first, 1_000);
    let cancelled = Task::waiting(firmware.timer.sleep_until(1_100));
    firmware.go_to(1_000);
    drop(cancelled);

    // What embassy's `MockDriver::reset` does.
    driver().now = 0;
    driver().wake_at = None;
    let [long, short] = [2_000, 10].map(|when| firmware.timer.sleep_until(when));
    let mut long = Task::waiting(long);
    firmware.go_to(0);
    assert_eq!(driver().wake_at, Some(2_000));
    let mut short = Task::waiting(short);
    firmware.assert_ends_at(&mut short, 10);
    firmware.assert_ends_at(&mut long, 2_000);
}

#[test]
fn timeouts_that_end_in_time_do_not_each_wake_the_driving_task() {
    let mut firmware = Firmware::new();
    let first = Task::waiting(firmware.timer.sleep_until(100));
    firmware.go_to(0);
    drop(first);
    for when in 101..110 {
        drop(Task::waiting(firmware.timer.sleep_until(when)));
        assert_eq!(firmware.timer.next_wake(), Some(100));
        assert!(!firmware.run.is_woken());
    }
}
