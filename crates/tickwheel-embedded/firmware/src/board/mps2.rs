//! The MPS2 AN385's Cortex-M3: two timers that count down, one as the clock and one as the alarm.

use super::Register;

pub const CLOCK_HZ: u64 = 25_000_000;

const ALARM: usize = 0x4000_0000;
const ALARM_CONTROL: Register = Register(ALARM);
const ALARM_VALUE: Register = Register(ALARM + 0x4);
const ALARM_RELOAD: Register = Register(ALARM + 0x8);
const ALARM_CLEAR: Register = Register(ALARM + 0xc);

const CLOCK: usize = 0x4000_1000;
const CLOCK_CONTROL: Register = Register(CLOCK);
const CLOCK_VALUE: Register = Register(CLOCK + 0x4);
const CLOCK_RELOAD: Register = Register(CLOCK + 0x8);

const RUN: u32 = 1 << 0;
const INTERRUPT_AT_ZERO: u32 = 1 << 3;

pub fn start() {
    CLOCK_RELOAD.write(u32::MAX);
    CLOCK_CONTROL.write(RUN);
    ALARM_RELOAD.write(u32::MAX);
    ALARM_CONTROL.write(RUN | INTERRUPT_AT_ZERO);
}

pub fn count() -> u32 {
    !CLOCK_VALUE.read()
}

/// A count that has just gone by is missed, for a whole lap.
pub fn interrupt_at(target: u32) {
    ALARM_VALUE.write(target.wrapping_sub(count()));
}

pub fn clear_interrupt() {
    ALARM_CLEAR.write(1);
}
