//! What the firmware's programs share.

#![no_std]

pub mod block_on;
pub mod board;
#[cfg(feature = "embassy")]
pub mod embassy_driver;
pub mod random_limits;
pub mod rivals;
pub mod sections;
pub mod stopwatch;

use core::panic::PanicInfo;

use cortex_m_semihosting::{debug, hprintln};

/// Ends the emulation, with an exit code that says whether the program passed.
pub fn exit(passed: bool) -> ! {
    debug::exit(if passed {
        debug::EXIT_SUCCESS
    } else {
        debug::EXIT_FAILURE
    });
    loop {
        cortex_m::asm::wfi();
    }
}

pub fn report_panic(info: &PanicInfo<'_>) -> ! {
    hprintln!("FAILED: {}", info);
    exit(false)
}
