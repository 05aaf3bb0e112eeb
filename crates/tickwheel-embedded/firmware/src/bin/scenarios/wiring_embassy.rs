//! The timer on an embassy-time driver.

use cortex_m_rt::exception;
use embassy_executor::InterruptExecutor;
use embassy_futures::join::join;
use firmware::board::{self, ALARM_IRQ, BoardAlarm, Irq};
use tickwheel_embedded::{EmbassyAlarm, Timer};

use crate::{assert_took, ms, preemption};

pub const SLOTS: usize = 8;
pub static TIMER: Timer<EmbassyAlarm, SLOTS> = Timer::new(EmbassyAlarm);

/// The driving task runs here, so that it goes on while a `block_on` holds up the main executor.
static URGENT: InterruptExecutor = InterruptExecutor::new();
const URGENT_IRQ: Irq = Irq(20);

#[embassy_executor::task]
async fn drive_timer() {
    TIMER.run().await;
}

pub fn start() {
    preemption::lower_priority(URGENT_IRQ);
    BoardAlarm::start();
    URGENT.start(URGENT_IRQ).spawn(drive_timer().unwrap());
}

#[exception]
unsafe fn DefaultHandler(irq: i16) {
    if irq == URGENT_IRQ.0 as i16 {
        // SAFETY: this is the executor's interrupt, which `start` unmasked.
        preemption::as_handler(|| unsafe { URGENT.on_interrupt() });
    } else {
        assert_eq!(irq, ALARM_IRQ.0 as i16);
        board::clear_interrupt();
        firmware::embassy_driver::on_interrupt();
    }
}

pub async fn embassy_timers_share_the_driver() {
    let start = embassy_time::Instant::now().as_ticks();
    let theirs = |millis| embassy_time::Timer::after_millis(millis);
    let in_time = async {
        assert_eq!(TIMER.timeout(ms(30), theirs(10)).await, Ok(()));
        assert_took(start, 10);
    };
    let too_slow = async {
        assert!(TIMER.timeout(ms(20), theirs(40)).await.is_err());
        assert_took(start, 20);
    };
    join(in_time, too_slow).await;
}
