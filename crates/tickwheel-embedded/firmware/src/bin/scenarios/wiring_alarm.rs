//! The timer on the board's own alarm.

use cortex_m_rt::exception;
use firmware::board::{self, ALARM_IRQ, BoardAlarm};
use tickwheel_embedded::Timer;

use crate::{preemption, urgent_executor};

pub const SLOTS: usize = 8;
pub static TIMER: Timer<BoardAlarm, SLOTS> = Timer::new(board::alarm());

pub fn start() {
    preemption::lower_priority(ALARM_IRQ);
    board::start();
}

#[exception]
unsafe fn DefaultHandler(irq: i16) {
    if urgent_executor::handle(irq) {
        return;
    }
    assert_eq!(irq, ALARM_IRQ.0 as i16);
    board::clear_interrupt();
    preemption::as_handler(|| TIMER.on_alarm());
}
