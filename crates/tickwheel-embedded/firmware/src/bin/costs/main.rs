//! Counts the instructions that the timer takes, beside embassy's generic queue.

#![no_std]
#![no_main]

mod rivals;
mod tasks;
mod workloads;

use core::panic::PanicInfo;
use core::task::Waker;

use cortex_m_semihosting::hprintln;
use firmware::stopwatch;
use tickwheel_core::FixedWheel;
use tickwheel_embedded::{Deadline, Sleep, Timer};

use rivals::{EmbassyList, MemoryAlarm, Tickwheel};
use workloads::{ROWS, measure};

/// The instructions for which the timer may mask interrupts, however many timers there are.
const SECTION_LIMIT: u32 = if cfg!(microbit) { 3_000 } else { 1_600 };

// The RAM that the docs promise, on a 32-bit target.
const _: () = {
    assert!(size_of::<FixedWheel<(), 0>>() <= 1_000);
    assert!(size_of::<FixedWheel<Waker, 512>>() <= 1_000 + 512 * (24 + size_of::<Waker>()));
    assert!(size_of::<Timer<MemoryAlarm, 512>>() <= 1_000 + 512 * 40);
};

macro_rules! both {
    ($timers:literal) => {{
        static TIMER: Timer<MemoryAlarm, $timers> = Timer::new(MemoryAlarm);
        [
            measure::<$timers>(&mut Tickwheel::new(&TIMER)),
            measure::<$timers>(&mut EmbassyList::<$timers>::new()),
        ]
    }};
}

#[cortex_m_rt::entry]
fn main() -> ! {
    stopwatch::start(cortex_m::Peripherals::take().unwrap().SYST);
    let sizes = [both!(8), both!(64), both!(512)];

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
        hprintln!("| Instructions: tickwheel / embassy | 8 timers | 64 timers | 512 timers |");
        hprintln!("|---|---|---|---|");
    }
    for (row, name) in ROWS.iter().enumerate() {
        if timing_sections == (row == ROWS.len() - 1) {
            let [(a, b), (c, d), (e, f)] = sizes.map(|[ours, theirs]| (ours[row], theirs[row]));
            hprintln!(
                "| {} | {} / {} | {} / {} | {} / {} |",
                name,
                a,
                b,
                c,
                d,
                e,
                f
            );
        }
    }
    for [[.., longest_section], _] in sizes {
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
