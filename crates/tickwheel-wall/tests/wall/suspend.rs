//! What `timer()` makes.

use std::future::pending;

use futures::{StreamExt, stream};
use tickwheel_wall::{Simulation, now, sleep_until, timer};

use crate::{Bench, HOUR, MINUTE, SECOND, noon};

/// `wait` is for an hour. The machine is suspended for two, and it must end at the next check.
fn assert_ends_on_resume(wait: impl AsyncFnOnce()) {
    Bench::run(async |t| {
        let suspend = |machine: &Simulation| machine.suspend(2 * HOUR);
        t.meanwhile(SECOND * 21 / 2, suspend, wait()).await;
        assert_eq!(t.awake(), 11 * SECOND);
    });
}

#[test]
fn everything_on_the_timer_counts_a_suspend() {
    assert_ends_on_resume(async || timer().sleep(HOUR).await);
    assert_ends_on_resume(async || sleep_until(noon() + HOUR).await);
    assert_ends_on_resume(async || {
        assert!(timer().scope(HOUR, |_| pending::<()>()).await.is_err())
    });
    assert_ends_on_resume(async || {
        let inherits_the_timer = async { tickwheel::sleep(HOUR).await };
        timer().timeout(None, inherits_the_timer).await.unwrap();
    });
    assert_ends_on_resume(async || {
        let mut silent = timer().idle(HOUR).stream(stream::pending::<()>());
        assert!(silent.next().await.unwrap().is_err());
    });
    assert_ends_on_resume(async || {
        let mut hourly = timer().interval(HOUR);
        hourly.tick().await;
        hourly.tick().await;
    });
    assert_ends_on_resume(async || {
        let mut leases = timer().delay_queue();
        leases.insert(HOUR, "lease");
        assert_eq!(leases.next().await.unwrap().value, "lease");
    });
}

#[test]
fn a_short_suspend_is_taken_off_exactly() {
    Bench::run(async |t| {
        let suspend = |machine: &Simulation| machine.suspend(MINUTE / 7);
        t.meanwhile(SECOND, suspend, timer().sleep(MINUTE)).await;
        assert_eq!((t.awake(), now()), (MINUTE - MINUTE / 7, noon() + MINUTE));
    });
}

#[test]
fn the_timer_ignores_the_date() {
    for wall in [noon() - HOUR, noon() + HOUR] {
        Bench::run(async |t| {
            t.meanwhile(SECOND, |machine| machine.set(wall), timer().sleep(MINUTE))
                .await;
            assert_eq!(t.awake(), MINUTE);
        });
    }
}
