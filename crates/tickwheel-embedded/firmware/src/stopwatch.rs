//! Counts instructions. Under `-icount shift=10` each takes 1,024 ns, which SysTick resolves.

use cortex_m::peripheral::SYST;
use cortex_m::peripheral::syst::SystClkSource;

use crate::board::CLOCK_HZ;

const NANOS_PER_INSTRUCTION: u64 = 1 << 10;
const RANGE: u32 = 0xff_ffff;

pub fn start(mut systick: SYST) {
    systick.set_clock_source(SystClkSource::Core);
    systick.set_reload(RANGE);
    systick.clear_current();
    systick.enable_counter();
    while read() == 0 {}

    // SAFETY: it does nothing.
    let hundred = || unsafe { core::arch::asm!(".rept 100", "nop", ".endr") };
    assert_eq!(instructions(hundred), 100, "run with -icount shift=10");
}

#[inline(always)]
pub fn read() -> u32 {
    SYST::get_current()
}

#[inline(always)]
pub fn since(start: u32) -> u32 {
    start.wrapping_sub(read()) & RANGE
}

pub fn to_instructions(ticks: u32) -> u32 {
    let nanos = u64::from(ticks) * 1_000_000_000 / CLOCK_HZ;
    ((nanos + NANOS_PER_INSTRUCTION / 2) / NANOS_PER_INSTRUCTION) as u32
}

/// What `work` takes beyond a call that does nothing. It must be under 600,000 instructions.
pub fn instructions(mut work: impl FnMut()) -> u32 {
    #[inline(never)]
    fn time(work: &mut dyn FnMut()) -> u32 {
        let work = core::hint::black_box(work);
        let start = read();
        work();
        to_instructions(since(start))
    }
    time(&mut work) - time(&mut || {})
}
