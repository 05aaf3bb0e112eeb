//! The timer on an embassy-time driver.

use core::cell::Cell;
use core::future::poll_fn;
use core::pin::pin;

use cortex_m_rt::exception;
use critical_section::Mutex;
use embassy_executor::InterruptExecutor;
use embassy_futures::join::join;
use embassy_futures::select::select;
use firmware::board::{self, ALARM_IRQ, Irq};
use tickwheel_embedded::{Alarm, EmbassyAlarm, Timer};

use crate::{assert_took, ms, preemption, urgent_executor};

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
    board::start();
    URGENT.start(URGENT_IRQ).spawn(drive_timer().unwrap());
}

#[exception]
unsafe fn DefaultHandler(irq: i16) {
    if irq == URGENT_IRQ.0 as i16 {
        // SAFETY: this is the executor's interrupt, which `start` unmasked.
        preemption::as_handler(|| unsafe { URGENT.on_interrupt() });
    } else if !urgent_executor::handle(irq) {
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

/// `TIMER`'s clock, counted from a tick that can be moved.
struct Resettable(Mutex<Cell<u64>>);

impl Resettable {
    fn origin(&self) -> u64 {
        critical_section::with(|section| self.0.borrow(section).get())
    }

    fn reset(&self) {
        critical_section::with(|section| self.0.borrow(section).set(TIMER.now()));
    }
}

impl Alarm for Resettable {
    const TICK_HZ: u64 = EmbassyAlarm::TICK_HZ;

    fn now(&self) -> u64 {
        TIMER.now() - self.origin()
    }

    fn set(&self, _: Option<u64>) {}
}

pub async fn a_clock_that_steps_back_does_not_stall_the_executor() {
    static SECOND_TIMER: Timer<Resettable, 2> = Timer::new(Resettable(Mutex::new(Cell::new(0))));
    let clock = SECOND_TIMER.alarm();
    let driver = SECOND_TIMER.run_with(|at| TIMER.sleep_until(at + clock.origin()));
    let mut polls = 0;
    let mut sleeps = pin!(async {
        for millis in [50, 10, 5] {
            let start = TIMER.now();
            SECOND_TIMER.sleep(ms(millis)).await;
            assert_took(start, millis);
            clock.reset();
        }
    });
    let counted = poll_fn(|cx| {
        polls += 1;
        sleeps.as_mut().poll(cx)
    });
    select(driver, counted).await;
    assert!(polls <= 20, "{polls} polls");
}
