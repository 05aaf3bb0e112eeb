//! What the checks of the clocks cost.

use std::future::pending;

use futures::poll;
use tickwheel::{ManualClock, Timer};
use tickwheel_wall::{Simulation, sleep_until, timeout_at, timer};

use crate::{Bench, HOUR, MINUTE, noon};

/// How often the machine is woken in a minute, while `count` deadlines of each kind are armed.
fn wakes_in_a_minute(count: u32) -> usize {
    let clock = ManualClock::new();
    let _machine = clock.timer().enter(|| Simulation::start(noon()));
    let mut armed = Vec::new();
    clock.block_on(async {
        for limit in (0..count).map(|n| HOUR + n * MINUTE) {
            let (mut by_date, mut by_limit) = (sleep_until(noon() + limit), timer().sleep(limit));
            assert!(poll!(&mut by_date).is_pending() && poll!(&mut by_limit).is_pending());
            armed.push((by_date, by_limit));
        }
    });
    let end = clock.timer().now() + MINUTE;
    let wakes = std::iter::from_fn(|| clock.advance_to_next());
    wakes.take_while(|&now| now <= end).count()
}

#[test]
fn one_wake_a_second_serves_any_number_of_deadlines() {
    assert_eq!([0, 1, 100_000].map(wakes_in_a_minute), [0, 60, 60]);
}

#[test]
fn the_checks_stop_with_the_last_deadline() {
    Bench::run(async |_| {
        let waiting = || Timer::current().stats().waiting;
        let mut cancelled = timer().sleep(HOUR);
        assert!(poll!(&mut cancelled).is_pending());
        assert_eq!(waiting(), 1);
        drop(cancelled);
        assert_eq!(waiting(), 0);

        timeout_at(noon() + HOUR, tickwheel::sleep(MINUTE))
            .await
            .unwrap();
        assert_eq!(waiting(), 0);
        timeout_at(noon() + 2 * MINUTE, pending::<()>())
            .await
            .unwrap_err();
        assert_eq!(waiting(), 0);
    });
}
