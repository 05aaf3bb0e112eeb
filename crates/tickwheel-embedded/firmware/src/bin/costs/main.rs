//! Counts the instructions that the timer takes, beside embassy's two queues.

#![no_std]
#![no_main]

mod alarm;
mod tasks;
mod workloads;

use core::panic::PanicInfo;
use core::task::Waker;

use cortex_m_semihosting::hprintln;
use firmware::rivals::{NAMES, print_row};
use firmware::{each_rival, stopwatch};
use tickwheel_core::FixedWheel;
use tickwheel_embedded::{Deadline, Sleep, Timer};

use alarm::MemoryAlarm;
use workloads::{ROWS, measure};

/// The instructions for which the timer may mask interrupts, however many timers there are.
const SECTION_LIMIT: u32 = if cfg!(microbit) { 3_000 } else { 1_600 };

// The RAM that the docs promise, on a 32-bit target.
const _: () = {
    assert!(size_of::<FixedWheel<(), 0>>() <= 1_000);
    assert!(size_of::<FixedWheel<Waker, 512>>() <= 1_000 + 512 * (24 + size_of::<Waker>()));
    assert!(size_of::<Timer<MemoryAlarm, 512>>() <= 1_000 + 512 * 40);
};

#[cortex_m_rt::entry]
fn main() -> ! {
    stopwatch::start(cortex_m::Peripherals::take().unwrap().SYST);
    let sizes = [
        each_rival!(measure, MemoryAlarm, 8),
        each_rival!(measure, MemoryAlarm, 64),
        each_rival!(measure, MemoryAlarm, 512),
    ];

    let timing_sections = cfg!(feature = "time-sections");
    if !timing_sections {
        let fixed = size_of::<Timer<MemoryAlarm, 0>>();
        let slot = size_of::<Timer<MemoryAlarm, 1>>() - fixed;
        let (sleep, handle) = (size_of::<Sleep>(), size_of::<Deadline>());
        hprintln!(
            "Bytes: Timer {} + {} a slot; Sleep {}; Deadline {}",
            fixed,
            slot,
            sleep,
            handle
        );
        hprintln!(
            "| Instructions: {} | 8 timers | 64 timers | 512 timers |",
            NAMES
        );
        hprintln!("|---|---|---|---|");
    }
    for (row, name) in ROWS.iter().enumerate() {
        if timing_sections == (row == ROWS.len() - 1) {
            print_row(name, sizes.map(|rivals| rivals.map(|figures| figures[row])));
        }
    }
    for [[.., longest_section], ..] in sizes {
        assert!(
            longest_section <= SECTION_LIMIT,
            "a critical section is too long"
        );
    }
    firmware::exit(true)
}

#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    firmware::report_panic(info)
}
