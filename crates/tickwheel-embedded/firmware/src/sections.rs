//! The critical section of a single core, which can also record its longest run.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cortex_m::interrupt;
use cortex_m::register::primask;

use crate::stopwatch;

static ENTERED_AT: AtomicU32 = AtomicU32::new(0);
static LONGEST: AtomicU32 = AtomicU32::new(0);

struct MaskInterrupts;
critical_section::set_impl!(MaskInterrupts);

// SAFETY: there is one core, and nothing preempts it while interrupts are masked.
unsafe impl critical_section::Impl for MaskInterrupts {
    unsafe fn acquire() -> bool {
        let outermost = primask::read().is_active();
        interrupt::disable();
        if cfg!(feature = "time-sections") && outermost {
            ENTERED_AT.store(stopwatch::read(), Relaxed);
        }
        outermost
    }

    unsafe fn release(outermost: bool) {
        if outermost {
            if cfg!(feature = "time-sections") {
                let length = stopwatch::since(ENTERED_AT.load(Relaxed));
                LONGEST.store(LONGEST.load(Relaxed).max(length), Relaxed);
            }
            // SAFETY: this ends the outermost section.
            unsafe { interrupt::enable() }
        }
    }
}

/// The instructions in the longest section since the last call.
pub fn take_longest() -> u32 {
    let longest = LONGEST.load(Relaxed);
    LONGEST.store(0, Relaxed);
    stopwatch::to_instructions(longest)
}
