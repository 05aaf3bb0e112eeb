//! An executor whose tasks preempt the main one's, and are preempted by whatever drives the timer.

use embassy_executor::{InterruptExecutor, SendSpawner};
use firmware::board::Irq;

const IRQ: Irq = Irq(21);

static EXECUTOR: InterruptExecutor = InterruptExecutor::new();

pub fn start() -> SendSpawner {
    // SAFETY: nothing else is using the NVIC, and no critical section relies on priorities.
    unsafe { cortex_m::Peripherals::steal().NVIC.set_priority(IRQ, 0xc0) };
    EXECUTOR.start(IRQ)
}

/// For the default handler. Runs the executor if `irq` is its interrupt, and says whether it was.
pub fn handle(irq: i16) -> bool {
    let is_ours = irq == IRQ.0 as i16;
    if is_ours {
        // SAFETY: this is the executor's interrupt, which `start` unmasked.
        unsafe { EXECUTOR.on_interrupt() };
    }
    is_ours
}
