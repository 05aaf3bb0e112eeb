use std::future::pending;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use futures::executor::block_on;
use tickwheel_wall::{sleep_until, timeout_at, timer};

#[test]
fn nothing_is_early_or_lost_on_any_thread() {
    let waits = || {
        for limit in (0..40).map(|n| Duration::from_micros(50 * n)) {
            let when = SystemTime::now() + limit;
            block_on(sleep_until(when));
            assert!(SystemTime::now() >= when);

            let when = SystemTime::now() + limit;
            assert!(block_on(timeout_at(when, pending::<()>())).is_err());
            assert!(SystemTime::now() >= when);

            let start = timer().now();
            block_on(timer().sleep(limit));
            assert!(timer().now() >= start + limit);
        }
    };
    thread::scope(|threads| (0..4).for_each(|_| _ = threads.spawn(waits)));
}

#[test]
fn a_wait_of_several_checks_takes_its_time() {
    let start = Instant::now();
    block_on(timer().sleep(Duration::from_millis(1_200)));
    // The two clocks may differ a little in rate and in resolution.
    assert!(start.elapsed() >= Duration::from_millis(1_190));
}

/// Only then does a block on it allow for overload before it expires.
#[test]
fn the_timer_is_not_virtual() {
    assert!(!timer().is_virtual());
}

#[test]
fn a_stall_is_not_blamed_on_a_reply_that_came_in_time() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let limit = Duration::from_millis(200);
    // The reply waits in the runtime's timer, as it would in a socket, until the runtime next looks.
    let reply = || async { tokio::time::sleep(limit / 2).await };
    let stall = async {
        thread::sleep(2 * limit);
    };
    let by_date = async { timeout_at(SystemTime::now() + limit, reply()).await };
    let by_limit = async { timer().timeout(limit, reply()).await };
    let outcomes = runtime.block_on(async { futures::join!(by_date, by_limit, stall) });
    assert_eq!(outcomes, (Ok(()), Ok(()), ()));
}
