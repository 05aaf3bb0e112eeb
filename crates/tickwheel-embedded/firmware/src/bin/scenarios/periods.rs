//! Periodic work, on time and overloaded.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::time::Duration;

use embassy_executor::Spawner;
use firmware::block_on::block_on;

use crate::{TIMER, assert_took, ms};

fn work_for(duration: Duration) {
    let end = TIMER.now() + TIMER.ticks(duration);
    while TIMER.now() < end {}
}

pub async fn an_interval_does_not_drift() {
    let start = TIMER.now();
    let mut interval = TIMER.interval_at(start, ms(2));
    for _ in 0..200 {
        interval.tick().await;
        work_for(Duration::from_micros(100));
    }
    assert_eq!(interval.tick().await, start + TIMER.ticks(ms(400)));
    assert_took(start, 400);
}

/// Has a fifth more work in each period than there is time for. Returns how long it lasted under a
/// limit of 100 periods, in periods.
async fn overloaded(period: Duration) -> u64 {
    let start = TIMER.now();
    let periodic = async {
        for next in (start..).step_by(TIMER.ticks(period) as usize).take(1_000) {
            TIMER.sleep_until(next).await;
            work_for(period * 6 / 5);
        }
    };
    assert!(TIMER.timeout(100 * period, periodic).await.is_err());
    (TIMER.now() - start) / TIMER.ticks(period)
}

static NEIGHBOUR_RUNS: AtomicU32 = AtomicU32::new(0);

#[embassy_executor::task]
async fn neighbour() {
    for runs in 1..=10 {
        TIMER.sleep(ms(50)).await;
        NEIGHBOUR_RUNS.store(runs, Relaxed);
    }
}

pub async fn a_loop_that_has_fallen_behind_starves_nothing_and_times_out(spawner: Spawner) {
    spawner.spawn(neighbour().unwrap());
    let periods = overloaded(ms(10)).await;
    assert!((100..=104).contains(&periods), "{periods} periods");
    assert_eq!(NEIGHBOUR_RUNS.load(Relaxed), 10);
}

pub async fn such_a_loop_times_out_under_a_foreign_block_on() {
    // Its waker has no data, so the loop yields only once in 128 rounds.
    let periods = block_on(overloaded(ms(1)));
    assert!((100..=300).contains(&periods), "{periods} periods");
}
