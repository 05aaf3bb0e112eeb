//! What only a microcontroller asks: odd wakers, hardware that is narrow, slow or noisy, and
//! deep sleep.

use core::future::pending;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::time::Duration;

use embassy_futures::join::{join, join3};
use embassy_futures::select::{Either, select};
use embassy_futures::yield_now;
use embedded_hal_async::delay::DelayNs;
use firmware::block_on::block_on;
use firmware::board::STALL_NEXT_SET;
use tickwheel_embedded::{Counter, CounterAlarm, Timer};

use crate::{LATENESS_ALLOWED, TIMER, assert_took, ms, sleep_on_time};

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

/// A 24-bit counter whose reading the scenario sets. It never interrupts.
struct Scripted;

static READING: AtomicU32 = AtomicU32::new(0);

impl Counter for Scripted {
    const TICK_HZ: u64 = 32_768;
    const BITS: u32 = 24;
    const MIN_DISTANCE: u32 = 2;

    fn count(&self) -> u32 {
        READING.load(Relaxed)
    }

    fn set_compare(&self, _: u32) {}
}

pub async fn a_reading_that_is_one_count_low_is_not_a_lap() {
    static NOISY: Timer<CounterAlarm<Scripted>, 1> = Timer::new(CounterAlarm::new(Scripted));
    let mut sleep = NOISY.sleep_until(200);
    let readings = async {
        for (reading, now) in [(100, 100), (99, 100), (101, 101), (199, 199)] {
            READING.store(reading, Relaxed);
            NOISY.on_alarm();
            assert_eq!(NOISY.now(), now);
            yield_now().await;
        }
    };
    assert!(matches!(
        select(&mut sleep, readings).await,
        Either::Second(())
    ));
    READING.store(200, Relaxed);
    sleep.await;
}

pub async fn a_sleep_moved_to_now_does_not_keep_the_processor_awake() {
    let mut kept = TIMER.sleep(ms(1_000));
    select(&mut kept, async {}).await;
    kept.reschedule_in(Duration::ZERO);
    assert_eq!(TIMER.next_wake(), None);
    kept.await;
}
