//! The micro:bit's Cortex-M0: TIMER0 counts up, and interrupts when it equals a register.

use super::Register;

pub const CLOCK_HZ: u64 = 16_000_000;

const TIMER0: usize = 0x4000_8000;
const START: Register = Register(TIMER0);
const STOP: Register = Register(TIMER0 + 0x004);
const CLEAR: Register = Register(TIMER0 + 0x00c);
const CAPTURE_1: Register = Register(TIMER0 + 0x044);
const MATCHED_0: Register = Register(TIMER0 + 0x140);
const ENABLE_INTERRUPTS: Register = Register(TIMER0 + 0x304);
const WIDTH: Register = Register(TIMER0 + 0x508);
const PRESCALER: Register = Register(TIMER0 + 0x510);
const COMPARE_0: Register = Register(TIMER0 + 0x540);
const CAPTURED_1: Register = Register(TIMER0 + 0x544);

const ON_MATCH_0: u32 = 1 << 16;

pub fn start() {
    start_with(32, 0);
}

/// Starts from zero, `bits` wide, with the clock divided by 2^`prescaler`.
pub fn start_with(bits: u32, prescaler: u32) {
    STOP.write(1);
    CLEAR.write(1);
    WIDTH.write(match bits {
        16 => 0,
        24 => 2,
        32 => 3,
        _ => panic!("TIMER0 has no such width"),
    });
    PRESCALER.write(prescaler);
    ENABLE_INTERRUPTS.write(ON_MATCH_0);
    START.write(1);
}

pub fn count() -> u32 {
    CAPTURE_1.write(1);
    CAPTURED_1.read()
}

/// A count that has just gone by is missed, for a whole lap.
pub fn interrupt_at(count: u32) {
    COMPARE_0.write(count);
}

pub fn clear_interrupt() {
    MATCHED_0.write(0);
}
