//! An urgent interrupt uses the timer, also in the middle of the timer's own interrupt.

use core::cell::RefCell;
use core::future::pending;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use core::time::Duration;

use cortex_m::peripheral::syst::SystClkSource;
use critical_section::Mutex;
use embassy_futures::join::{join, join_array};
use firmware::board::{CLOCK_HZ, Irq};
use tickwheel_embedded::Deadline;

use crate::deadlines::watched;
use crate::{assert_took, ms, sleep_on_time};

const BEATS: u32 = 600;
const BEATS_PER_SECOND: u64 = 1_409;

static HEARTBEAT: Mutex<RefCell<Option<Deadline>>> = Mutex::new(RefCell::new(None));
static BEATS_SO_FAR: AtomicU32 = AtomicU32::new(0);
static IN_HANDLER: AtomicBool = AtomicBool::new(false);
static HANDLER_WAS_PREEMPTED: AtomicBool = AtomicBool::new(false);

/// Lets SysTick preempt an interrupt.
pub fn lower_priority(irq: Irq) {
    // SAFETY: nothing else is using the NVIC, and no critical section relies on priorities.
    unsafe { cortex_m::Peripherals::steal().NVIC.set_priority(irq, 0x80) };
}

/// Runs the part of an interrupt's handler that drives the timer.
pub fn as_handler(handler: impl FnOnce()) {
    IN_HANDLER.store(true, Relaxed);
    handler();
    IN_HANDLER.store(false, Relaxed);
}

#[cortex_m_rt::exception]
fn SysTick() {
    let Some(deadline) = critical_section::with(|section| HEARTBEAT.take(section)) else {
        return;
    };
    if IN_HANDLER.load(Relaxed) {
        HANDLER_WAS_PREEMPTED.store(true, Relaxed);
    }
    let beat = BEATS_SO_FAR.load(Relaxed) + 1;
    BEATS_SO_FAR.store(beat, Relaxed);
    // Earlier and later by turns, and always beyond the next beat.
    let limit = [Duration::from_micros(1_500), ms(50), ms(4)][beat as usize % 3];
    deadline.reschedule_in(limit).unwrap();
    if beat < BEATS {
        critical_section::with(|section| HEARTBEAT.replace(section, Some(deadline)));
    }
}

pub async fn an_interrupt_keeps_a_block_alive_and_disturbs_no_other_timer() {
    let (block, deadline) = watched(10, pending::<()>());
    critical_section::with(|section| HEARTBEAT.replace(section, Some(deadline)));
    // SAFETY: only this scenario uses SysTick.
    let mut systick = unsafe { cortex_m::Peripherals::steal() }.SYST;
    systick.set_clock_source(SystClkSource::Core);
    systick.set_reload((CLOCK_HZ / BEATS_PER_SECOND) as u32);
    systick.clear_current();
    systick.enable_interrupt();
    systick.enable_counter();

    let sleepers = [1, 2, 3, 5].map(async |millis| {
        while BEATS_SO_FAR.load(Relaxed) < BEATS {
            sleep_on_time(millis).await;
        }
    });
    let expiry = async {
        assert_took(block.await.unwrap_err().when(), 0);
        assert_eq!(BEATS_SO_FAR.load(Relaxed), BEATS);
    };
    join(join_array(sleepers), expiry).await;
    systick.disable_counter();
    assert!(HANDLER_WAS_PREEMPTED.load(Relaxed));
}
