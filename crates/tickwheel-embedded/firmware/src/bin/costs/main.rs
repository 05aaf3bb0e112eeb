//! Counts the instructions that the timer takes, beside embassy's generic queue.

#![no_std]
#![no_main]

mod rivals;
mod tasks;
mod workloads;

use core::panic::PanicInfo;

use cortex_m_semihosting::hprintln;
use firmware::stopwatch;
use tickwheel_embedded::Timer;

use rivals::{EmbassyList, MemoryAlarm, Tickwheel};
use workloads::{ROWS, measure};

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
    firmware::exit(true)
}

#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    firmware::report_panic(info)
}
