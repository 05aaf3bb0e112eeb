//! Periodic work, on time and overloaded.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::time::Duration;

use embassy_executor::Spawner;
use embassy_futures::select::{Either, select};
use firmware::block_on::block_on;
use tickwheel_embedded::MissedTickBehavior;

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

pub async fn a_late_tick_is_followed_by_a_burst_a_delay_or_a_skip() {
    use MissedTickBehavior::{Burst, Delay, Skip};

    for (behavior, times) in [(Burst, [25, 30]), (Delay, [35, 45]), (Skip, [30, 40])] {
        let start = TIMER.now();
        let mut interval = TIMER.interval_at(start + TIMER.ticks(ms(10)), ms(10));
        interval.set_missed_tick_behavior(behavior);
        work_for(ms(25));
        interval.tick().await;
        for millis in times {
            interval.tick().await;
            assert_took(start, millis);
        }
    }
}

/// The deadline is made anew in each round, beside a branch that is always ready.
pub async fn a_deadline_in_a_select_ends_among_other_due_sleeps() {
    for (millis, others) in (28..34).zip([1, 1, 1, 1, 3, 15]) {
        let deadline = TIMER.now() + TIMER.ticks(ms(millis));
        let mut late_rounds = 0;
        while let Either::Second(()) = select(TIMER.sleep_until(deadline), async {}).await {
            for _ in 0..others {
                TIMER.sleep(Duration::ZERO).await;
            }
            late_rounds += u32::from(TIMER.now() >= deadline);
            assert!(late_rounds < 400, "it never ends");
        }
        assert!(TIMER.now() >= deadline);
    }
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
    // Its waker has no data, so the loop yields only about once in 64 rounds.
    let periods = block_on(overloaded(ms(1)));
    assert!((100..=300).contains(&periods), "{periods} periods");
}
