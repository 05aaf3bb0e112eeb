//! A small program that uses each part of the timer. Its size is compared with `without_timer`'s.

#![no_std]
#![no_main]

use core::future::pending;
use core::hint::black_box;
use core::time::Duration;

use embedded_hal_async::delay::DelayNs;
use firmware::board;
#[cfg(feature = "embassy")]
use tickwheel_embedded::EmbassyAlarm;
use tickwheel_embedded::Timer;

#[cfg(not(feature = "embassy"))]
static TIMER: Timer<board::BoardAlarm, 8> = Timer::new(board::alarm());
#[cfg(feature = "embassy")]
static TIMER: Timer<EmbassyAlarm, 8> = Timer::new(EmbassyAlarm);

#[cfg(feature = "embassy")]
#[embassy_executor::task]
async fn drive_timer() {
    TIMER.run().await;
}

#[embassy_executor::main]
async fn main(_spawner: embassy_executor::Spawner) {
    board::start();
    #[cfg(feature = "embassy")]
    _spawner.spawn(drive_timer().unwrap());

    let limit = black_box(Duration::from_millis(1));
    (&TIMER).delay_ms(1).await;
    assert!(TIMER.timeout(limit, pending::<()>()).await.is_err());
    let block = TIMER.scope(None, async |deadline| {
        TIMER.sleep(limit).await;
        deadline.reschedule_in(limit).is_ok() && deadline.when().is_some() && !deadline.expired()
    });
    firmware::exit(block.unwrap().await == Ok(true));
}

#[cortex_m_rt::exception]
unsafe fn DefaultHandler(_: i16) {
    board::clear_interrupt();
    #[cfg(feature = "embassy")]
    firmware::embassy_driver::on_interrupt();
    #[cfg(not(feature = "embassy"))]
    TIMER.on_alarm();
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    firmware::exit(false)
}
