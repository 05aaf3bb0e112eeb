//! One test, because what is installed belongs to the whole process.

use std::cell::RefCell;

use tickwheel::driver::{install, install_contextual};
use tickwheel::{ManualClock, Timer};

use crate::probe::ms;

thread_local! {
    static RUNTIMES: RefCell<[Option<Timer>; 2]> = const { RefCell::new([None, None]) };
}

#[test]
fn lookups_come_in_order_and_before_the_first_default() {
    let [default, ignored, first, second] = [1, 2, 3, 4].map(|millis| {
        let clock = ManualClock::new();
        clock.advance(ms(millis));
        clock.timer()
    });
    install(default.clone());
    install(ignored);
    install_contextual(|| RUNTIMES.with_borrow(|runtimes| runtimes[0].clone()));
    install_contextual(|| RUNTIMES.with_borrow(|runtimes| runtimes[1].clone()));
    assert_eq!(tickwheel::now(), default.now());

    for (index, timer) in [(1, second), (0, first)] {
        RUNTIMES.with_borrow_mut(|runtimes| runtimes[index] = Some(timer.clone()));
        assert_eq!(tickwheel::now(), timer.now());
    }
}
