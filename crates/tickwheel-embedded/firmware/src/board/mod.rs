//! A board's 32-bit hardware timer, as a [`Counter`].

#[cfg_attr(microbit, path = "nrf51.rs")]
#[cfg_attr(not(microbit), path = "mps2.rs")]
mod chip;
#[cfg(microbit)]
pub mod data_source;
#[cfg(microbit)]
pub mod slow_counter;

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cortex_m::interrupt::InterruptNumber;
use cortex_m::peripheral::NVIC;
use tickwheel_embedded::{Counter, CounterAlarm};

pub use chip::{CLOCK_HZ, clear_interrupt};

#[derive(Clone, Copy)]
pub struct Irq(pub u16);

// SAFETY: the number never changes.
unsafe impl InterruptNumber for Irq {
    fn number(self) -> u16 {
        self.0
    }
}

/// The same line on both boards.
pub const ALARM_IRQ: Irq = Irq(8);

/// While set, the next write of a compare value under a second ahead is delayed until it has passed.
pub static STALL_NEXT_SET: AtomicBool = AtomicBool::new(false);

pub type BoardAlarm = CounterAlarm<BoardCounter>;

pub const fn alarm() -> BoardAlarm {
    CounterAlarm::new(BoardCounter)
}

pub fn start() {
    chip::start();
    unmask_alarm();
}

fn unmask_alarm() {
    // SAFETY: critical sections here mask every interrupt, not this line.
    unsafe { NVIC::unmask(ALARM_IRQ) };
}

pub struct BoardCounter;

impl Counter for BoardCounter {
    const TICK_HZ: u64 = CLOCK_HZ;
    const BITS: u32 = 32;
    const MIN_DISTANCE: u32 = 1;

    fn count(&self) -> u32 {
        chip::count()
    }

    fn set_compare(&self, count: u32) {
        let is_near = || count.wrapping_sub(chip::count()) < CLOCK_HZ as u32;
        if STALL_NEXT_SET.load(Relaxed) && is_near() {
            STALL_NEXT_SET.store(false, Relaxed);
            while is_near() {}
        }
        chip::interrupt_at(count);
    }
}

#[derive(Clone, Copy)]
struct Register(usize);

impl Register {
    fn read(self) -> u32 {
        // SAFETY: each `Register` is the address of one on this board.
        unsafe { (self.0 as *const u32).read_volatile() }
    }

    fn write(self, value: u32) {
        // SAFETY: as in `read`.
        unsafe { (self.0 as *mut u32).write_volatile(value) }
    }
}
