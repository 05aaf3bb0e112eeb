//! The nRF51's TIMER1, standing in for a peripheral that has data ten times a second.
//!
//! SysTick won't do: while the core is halted, QEMU skips every other one of its interrupts.

use cortex_m::peripheral::NVIC;

use super::{Irq, Register};

pub const IRQ: Irq = Irq(9);

const TIMER1: usize = 0x4000_9000;
const START: Register = Register(TIMER1);
const MATCHED_0: Register = Register(TIMER1 + 0x140);
const ENABLE_INTERRUPTS: Register = Register(TIMER1 + 0x304);
const PRESCALER: Register = Register(TIMER1 + 0x510);
const COMPARE_0: Register = Register(TIMER1 + 0x540);

const ON_MATCH_0: u32 = 1 << 16;

/// A tenth of a second at 31,250 Hz.
const PERIOD: u32 = 3_125;

pub fn start() {
    PRESCALER.write(9);
    COMPARE_0.write(PERIOD);
    ENABLE_INTERRUPTS.write(ON_MATCH_0);
    START.write(1);
    // SAFETY: critical sections here mask every interrupt, not this line.
    unsafe { NVIC::unmask(IRQ) };
}

/// Clears the interrupt, and asks for the next.
pub fn acknowledge() {
    COMPARE_0.write((COMPARE_0.read() + PERIOD) & 0xffff);
    MATCHED_0.write(0);
}
