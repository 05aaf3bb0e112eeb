//! Counts the instructions that the timer takes, beside embassy's two queues.

#![no_std]
#![no_main]

mod alarm;
mod full_table;
mod tasks;
mod workloads;

use core::panic::PanicInfo;
use core::task::Waker;

use cortex_m_semihosting::hprintln;
use firmware::rivals::{print_heading, print_row};
use firmware::{each_rival, sections, stopwatch};
use tickwheel_core::FixedWheel;
use tickwheel_embedded::{Deadline, Sleep, Timer};

use alarm::MemoryAlarm;
use full_table::longest_eviction;
use workloads::{Costs, measure};

/// The instructions for which the timer may mask interrupts, however many timers there are.
const SECTION_LIMIT: u32 = if cfg!(microbit) { 3_000 } else { 1_600 };

/// These two are for 512 timers on the Cortex-M3.
const INTERRUPT_LIMIT: u32 = 20_000;
const ONE_TICK_LIMIT: u32 = 60_000;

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

    static SMALL: Timer<MemoryAlarm, 8> = Timer::new(MemoryAlarm);
    static LARGE: Timer<MemoryAlarm, 64> = Timer::new(MemoryAlarm);
    sections::take_longest();
    let evictions = [longest_eviction(&SMALL), longest_eviction(&LARGE)];
    let eviction_section = sections::take_longest();

    let row =
        |name, figure: fn(Costs) -> u32| print_row(name, sizes.map(|rivals| rivals.map(figure)));

    if cfg!(feature = "time-sections") {
        row("Longest critical section", |c| c.longest_section);
        hprintln!("The same, in an eviction: {}", eviction_section);
        let longest = sizes.map(|[ours, ..]| ours.longest_section);
        assert!(
            longest.into_iter().fold(eviction_section, u32::max) <= SECTION_LIMIT,
            "a critical section is too long"
        );
        firmware::exit(true);
    }

    print_bytes();
    hprintln!("A poll that evicts, 8 and 64 slots: {:?}", evictions);
    print_break_even(32, each_rival!(measure, MemoryAlarm, 32));
    print_break_even(40, each_rival!(measure, MemoryAlarm, 40));
    print_heading("Instructions");
    row("Reschedule later", |c| c.reschedule_later);
    row("Reschedule earlier", |c| c.reschedule_earlier);
    row("A heartbeat, with its share of interrupts and polls", |c| {
        c.heartbeat
    });
    row("Alarm interrupt, mean", |c| c.mean_interrupt);
    row("Alarm interrupt, longest", |c| c.longest_interrupt);
    row("The same, among heartbeats", |c| c.longest_among_heartbeats);
    row("Alarm interrupts, all timers due on one tick", |c| {
        c.one_tick
    });
    row("The same, but one is due half a second before", |c| {
        c.one_tick_behind_another
    });
    row("Start a sleep", |c| c.start);
    row("A whole sleep: start, interrupts, last poll", |c| {
        c.whole_sleep
    });
    row("Cancel a sleep", |c| c.cancel);
    row("`next_wake`, after a move", |c| c.idle_hook);

    if !cfg!(microbit) {
        let [.., [ours, ..]] = sizes;
        let longest = ours.longest_interrupt.max(ours.longest_among_heartbeats);
        assert!(longest <= INTERRUPT_LIMIT, "an interrupt is too long");
        assert!(
            ours.one_tick <= ONE_TICK_LIMIT,
            "timers on one tick cost too much"
        );
    }
    firmware::exit(true)
}

fn print_bytes() {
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
}

/// For the numbers of timers between which the wheel overtakes the lists.
fn print_break_even(timers: usize, rivals: [Costs; 3]) {
    let [ours, integrated, generic] = rivals.map(|costs| costs.whole_sleep);
    hprintln!(
        "A whole sleep, {} timers: {} / {} / {}",
        timers,
        ours,
        integrated,
        generic
    );
}

#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    firmware::report_panic(info)
}
