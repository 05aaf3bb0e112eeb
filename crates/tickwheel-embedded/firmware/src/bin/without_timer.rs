//! `with_timer`, less the timer: the executor, the board's alarm and any embassy-time driver.

#![no_std]
#![no_main]

use core::hint::black_box;

use firmware::board;
#[cfg(not(feature = "embassy"))]
use tickwheel_embedded::Alarm;

#[cfg(not(feature = "embassy"))]
static ALARM: board::BoardAlarm = board::alarm();

#[embassy_executor::main]
async fn main(_spawner: embassy_executor::Spawner) {
    board::start();
    #[cfg(not(feature = "embassy"))]
    ALARM.set(black_box(Some(ALARM.now())));
    #[cfg(feature = "embassy")]
    embassy_time::Timer::after_ticks(black_box(1)).await;
    firmware::exit(true);
}

#[cortex_m_rt::exception]
unsafe fn DefaultHandler(_: i16) {
    board::clear_interrupt();
    #[cfg(feature = "embassy")]
    firmware::embassy_driver::on_interrupt();
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    firmware::exit(false)
}
