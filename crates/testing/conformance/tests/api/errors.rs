//! What the errors and the panics say.

use std::future::{pending, ready};
use std::io;
use std::time::Duration;

use conformance::{Task, in_own_process, panic_message};
use tickwheel::driver::{Driver, try_install};
use tickwheel::{Elapsed, ElapsedKind, Instant, ManualClock, RescheduleError, Timeout, Timer};
use tickwheel_tokio::NoTimer;

use crate::ms;

fn expiry<F: Future<Output = ()>>(block: impl FnOnce(&Timer) -> Timeout<F>) -> Elapsed {
    let clock = ManualClock::new();
    clock.block_on(block(&clock.timer())).unwrap_err()
}

#[test]
fn elapsed_says_which_limit_fired_also_as_an_io_error() {
    let plain = expiry(|timer| timer.timeout(ms(5), pending()));
    let idle = expiry(|timer| timer.idle(ms(200)).scope(|_| pending()));
    let total = expiry(|timer| timer.idle(None).total(ms(1_000)).scope(|_| pending()));
    let total_at = expiry(|timer| timer.idle(None).total_at(timer.now()).scope(|_| pending()));
    for (elapsed, kind, text) in [
        (plain, ElapsedKind::Deadline, "deadline expired"),
        (idle, ElapsedKind::Idle, "no activity for 200ms"),
        (total, ElapsedKind::Total, "total limit of 1s reached"),
        (total_at, ElapsedKind::Total, "total deadline reached"),
    ] {
        assert_eq!((elapsed.kind(), elapsed.to_string()), (kind, text.into()));
        let error = io::Error::from(elapsed.clone());
        assert_eq!(
            (error.kind(), error.to_string()),
            (io::ErrorKind::TimedOut, text.into())
        );
        assert_eq!(error.downcast::<Elapsed>().unwrap(), elapsed);
    }
}

#[test]
fn a_late_reschedule_names_its_cause_also_as_an_io_error() {
    for (error, kind, cause) in [
        (
            RescheduleError::Expired,
            io::ErrorKind::TimedOut,
            "already expired",
        ),
        (
            RescheduleError::Finished,
            io::ErrorKind::Other,
            "completed or was dropped",
        ),
    ] {
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(io::Error::from(error).kind(), kind);
        assert_eq!(io::Error::from(error).downcast().ok(), Some(error));
    }
}

#[test]
fn a_zero_period_is_refused() {
    let timer = ManualClock::new().timer();
    for message in [
        panic_message(|| timer.interval(Duration::ZERO)),
        panic_message(|| timer.interval_at(None, Duration::ZERO)),
        panic_message(|| tickwheel::interval(Duration::ZERO)),
        panic_message(|| tickwheel::interval_at(None, Duration::ZERO)),
    ] {
        assert_eq!(message, "an interval's period must not be zero");
    }
}

#[test]
fn a_change_to_a_zero_period_is_refused_and_changes_nothing() {
    let mut ticks = ManualClock::new().timer().interval(ms(5));
    let message = panic_message(|| ticks.set_period(Duration::ZERO));
    assert_eq!(message, "an interval's period must not be zero");
    assert_eq!(ticks.period(), ms(5));
}

#[test]
fn a_zero_rate_is_refused() {
    let message = panic_message(|| tickwheel::idle(ms(5)).min_rate(0));
    assert_eq!(message, "a minimum rate must not be zero");
}

#[test]
fn a_default_timer_that_comes_too_late_is_handed_back() {
    in_own_process(|| {
        let (first, second) = (ManualClock::new(), ManualClock::new());
        second.advance(ms(5));
        try_install(first.timer()).unwrap();
        let refused = try_install(second.timer()).unwrap_err();
        assert_eq!(refused.now(), second.timer().now());
        assert_eq!(tickwheel::now(), first.timer().now());
    });
}

#[test]
fn polling_a_block_that_has_returned_says_so() {
    let (task, mut block) = (Task::default(), tickwheel::timeout(None, ready(())));
    assert!(task.poll(&mut block).is_ready());
    assert!(panic_message(|| task.poll(&mut block)).contains("after it had returned"));
}

#[track_caller]
fn assert_no_timer(reason: NoTimer, advice: &str) {
    // The second answer is a remembered one.
    for _ in 0..2 {
        assert_eq!(tickwheel_tokio::try_timer().unwrap_err(), reason);
    }
    assert_eq!(panic_message(tickwheel_tokio::timer), reason.to_string());
    assert!(io::Error::from(reason).to_string().contains(advice));
}

#[test]
fn tokio_has_no_timer_outside_a_runtime() {
    assert_no_timer(NoTimer::NoRuntime, "needs a tokio runtime");
}

#[test]
fn tokio_has_no_timer_without_time_enabled() {
    let timeless = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    timeless.block_on(async { assert_no_timer(NoTimer::TimeDisabled, "`enable_time`") });
    assert!(crate::paused_tokio().block_on(async { tickwheel_tokio::try_timer().is_ok() }));
}

/// Each line warns, and so meets its expectation, only while the method has `#[must_use]`. An
/// expectation that isn't met fails the build.
#[deny(unfulfilled_lint_expectations)]
#[expect(dead_code, reason = "it is only compiled")]
fn results_that_must_be_used(driver: &Driver, clock: &ManualClock, instant: Instant) {
    #[expect(unused_must_use)]
    driver.turn();
    #[expect(unused_must_use)]
    instant.checked_add(ms(1));
    #[expect(unused_must_use)]
    instant.checked_sub(ms(1));
    #[expect(unused_must_use)]
    instant.checked_duration_since(instant);
    #[expect(unused_must_use)]
    clock.hold();
}
