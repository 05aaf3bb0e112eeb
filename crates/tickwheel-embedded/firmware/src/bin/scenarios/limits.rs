//! What only a microcontroller asks: odd wakers, narrow and slow hardware, too few slots.

use core::future::{pending, poll_fn};
use core::pin::pin;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::time::Duration;

use embassy_executor::Spawner;
use embassy_futures::join::{join, join_array, join3};
use embassy_futures::select::{Either, select};
use embassy_futures::yield_now;
use embedded_hal_async::delay::DelayNs;
use firmware::block_on::block_on;
use firmware::board::STALL_NEXT_SET;

use crate::{LATENESS_ALLOWED, SLOTS, TIMER, assert_took, ms, sleep_on_time};

pub async fn a_foreign_block_on_is_woken() {
    block_on(sleep_on_time(20));
    let start = TIMER.now();
    assert!(block_on(TIMER.timeout(ms(30), pending::<()>())).is_err());
    assert_took(start, 30);
}

pub async fn a_sleep_outlasts_the_hardware_counter() {
    // `block_on` halts the core, and the emulator skips the wait.
    block_on(sleep_on_time(3_600_000));
}

pub async fn an_alarm_missed_while_a_task_sets_it_still_fires() {
    let missed = async {
        STALL_NEXT_SET.store(true, Relaxed);
        sleep_on_time(2).await;
    };
    // The longer sleep was relying on the alarm that the shorter one replaces.
    join(sleep_on_time(20), missed).await;
    assert!(!STALL_NEXT_SET.load(Relaxed));
}

pub async fn an_alarm_missed_while_the_interrupt_sets_it_still_fires() {
    let start = TIMER.now();
    let first_two = join(TIMER.sleep(ms(5)), TIMER.sleep(ms(6)));
    let stall = async { STALL_NEXT_SET.store(true, Relaxed) };
    join3(first_two, TIMER.sleep(ms(20)), stall).await;
    assert_took(start, 20);
    assert!(!STALL_NEXT_SET.load(Relaxed));
}

/// Some of these come due at each step of setting the alarm.
pub async fn no_short_delay_is_early_or_lost() {
    for nanos in (0..150_000).step_by(170) {
        let start = TIMER.now();
        (&TIMER).delay_ns(nanos).await;
        let took = TIMER.now() - start;
        assert!(took >= TIMER.ticks(Duration::from_nanos(nanos.into())));
        assert!(took <= TIMER.ticks(LATENESS_ALLOWED));
    }
}

const SLEEPERS: usize = SLOTS + 4;
static AWAKE: [AtomicBool; SLEEPERS] = [const { AtomicBool::new(false) }; SLEEPERS];

#[embassy_executor::task(pool_size = SLEEPERS)]
async fn sleeper(index: usize) {
    sleep_on_time(20 + index as u64 * 7 % 12 * 5).await;
    AWAKE[index].store(true, Relaxed);
}

pub async fn a_full_timer_loses_nothing(spawner: Spawner) {
    assert_eq!(TIMER.overflows(), 0);
    (0..SLEEPERS).for_each(|index| spawner.spawn(sleeper(index).unwrap()));
    while TIMER.available() > 0 {
        yield_now().await;
    }
    assert!(TIMER.scope(ms(5), |_| async {}).is_err());

    let start = TIMER.now();
    assert!(TIMER.timeout(ms(5), pending::<()>()).await.is_err());
    assert_took(start, 5);

    sleep_on_time(100).await;
    assert!(AWAKE.iter().all(|awake| awake.load(Relaxed)));
    assert!(TIMER.overflows() > 4);
}

pub async fn a_task_that_is_short_of_slots_shares_its_own() {
    let _all_but_one = [(); SLOTS - 1].map(|()| TIMER.scope(None, |_| async {}).unwrap());
    let start = TIMER.now();
    let mut client = pin!(TIMER.timeout(ms(100), async {
        for _ in 0..5 {
            sleep_on_time(10).await;
        }
        // The timeout takes the slot while this yields, so the shorter sleep has to share it.
        yield_now().await;
        sleep_on_time(10).await;
        pending::<()>().await;
    }));
    let mut polls = 0;
    let outcome = poll_fn(|cx| {
        polls += 1;
        client.as_mut().poll(cx)
    });
    assert!(outcome.await.is_err());
    assert_took(start, 100);
    assert!(polls <= 10, "{polls} polls");
}

pub async fn sleeps_with_no_deadline_take_no_slot() {
    let overflows = TIMER.overflows();
    let endless = join_array([(); 2 * SLOTS].map(|()| TIMER.sleep(Duration::MAX)));
    let first = select(endless, sleep_on_time(5)).await;
    assert!(matches!(first, Either::Second(())));
    assert_eq!(TIMER.overflows(), overflows);
}
