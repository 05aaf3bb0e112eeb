//! One timeout leaves nothing to its thread's next on a driver that is turned by hand.

use std::future::pending;
use std::task::Waker;

use tickwheel::driver::{Driver, SystemClock, WeakTimer};

use crate::event_loop::YEAR;
use crate::probe::poll;

fn driver() -> Driver {
    Driver::new(SystemClock, Waker::noop().clone())
}

fn drop_a_timeout(driver: &Driver) {
    drop(driver.timer().timeout(YEAR, pending::<()>()));
}

#[test]
fn a_timeout_is_armed_on_its_own_driver() {
    let (last, next) = (driver(), driver());
    let (timer, weak) = (next.timer(), WeakTimer::new(&next.timer()));
    for is_weak in [false, true] {
        drop_a_timeout(&last);
        let mut timeout = if is_weak {
            weak.upgrade().unwrap().timeout(YEAR, pending())
        } else {
            timer.timeout(YEAR, pending::<()>())
        };
        assert!(poll(&mut timeout, Waker::noop()).is_pending());
        assert_eq!(last.turn(), None);
        assert!(next.turn().is_some());
    }
}

#[test]
fn a_retired_timer_is_not_handed_on() {
    let driver = driver();
    let weak = WeakTimer::new(&driver.timer());
    drop_a_timeout(&driver);
    drop(driver);
    assert!(weak.upgrade().is_none());
}
