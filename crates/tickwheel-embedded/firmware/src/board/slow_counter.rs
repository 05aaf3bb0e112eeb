//! The nRF51's TIMER0, slowed and narrowed to stand in for its RTC, which QEMU lacks.

use tickwheel_embedded::Counter;

use super::{CLOCK_HZ, chip, unmask_alarm};

/// It gives 31,250 Hz, the nearest to a watch crystal.
const PRESCALER: u32 = 9;

pub struct SlowCounter<const BITS: u32>;

impl<const BITS: u32> SlowCounter<BITS> {
    pub fn start() {
        chip::start_with(BITS, PRESCALER);
        unmask_alarm();
    }
}

impl<const BITS: u32> Counter for SlowCounter<BITS> {
    const TICK_HZ: u64 = CLOCK_HZ >> PRESCALER;
    const BITS: u32 = BITS;
    const MIN_DISTANCE: u32 = 2;

    fn count(&self) -> u32 {
        chip::count()
    }

    fn set_compare(&self, count: u32) {
        chip::interrupt_at(count);
    }
}
