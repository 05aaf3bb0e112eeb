//! One test, because what is installed belongs to the whole process.

use std::cell::RefCell;

use tickwheel::driver::{Lookup, install, install_lookup};
use tickwheel::{ManualClock, Timer};

use crate::probe::ms;

thread_local! {
    static RUNTIMES: RefCell<[Option<Timer>; 2]> = const { RefCell::new([None, None]) };
}

struct Runtime(usize);

impl Lookup for Runtime {
    fn timer(&self) -> Option<Timer> {
        RUNTIMES.with_borrow(|runtimes| runtimes[self.0].clone())
    }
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
    install_lookup(Runtime(0));
    install_lookup(Runtime(1));
    assert_eq!(tickwheel::now(), default.now());

    for (index, timer) in [(1, second), (0, first)] {
        RUNTIMES.with_borrow_mut(|runtimes| runtimes[index] = Some(timer.clone()));
        assert_eq!(tickwheel::now(), timer.now());
    }
}
