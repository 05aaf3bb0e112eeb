//! An [`Alarm`] on a board's 32-bit hardware timer.

#[cfg_attr(microbit, path = "nrf51.rs")]
#[cfg_attr(not(microbit), path = "mps2.rs")]
mod chip;

use core::cell::Cell;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cortex_m::interrupt::InterruptNumber;
use cortex_m::peripheral::NVIC;
use critical_section::Mutex;
use tickwheel_embedded::Alarm;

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

/// While set, the next setting of the alarm dawdles until its time has passed.
pub static STALL_NEXT_SET: AtomicBool = AtomicBool::new(false);

static LAST_READING: Mutex<Cell<u64>> = Mutex::new(Cell::new(0));

pub struct BoardAlarm;

impl BoardAlarm {
    pub fn start() {
        chip::start();
        BoardAlarm.set(None);
        // SAFETY: critical sections here mask every interrupt, not this line.
        unsafe { NVIC::unmask(ALARM_IRQ) };
    }
}

impl Alarm for BoardAlarm {
    const TICK_HZ: u64 = CLOCK_HZ;

    fn now(&self) -> u64 {
        critical_section::with(|section| {
            let last = LAST_READING.borrow(section);
            let passed = chip::count().wrapping_sub(last.get() as u32);
            last.set(last.get() + u64::from(passed));
            last.get()
        })
    }

    fn set(&self, at: Option<u64>) {
        if let Some(at) = at.filter(|_| STALL_NEXT_SET.load(Relaxed)) {
            STALL_NEXT_SET.store(false, Relaxed);
            while self.now() <= at {}
        }
        // Interrupt twice in each lap of the counter, so that `now` never misses one.
        let latest = self.now() + (1 << 31);
        chip::interrupt_at(at.map_or(latest, |at| at.min(latest)) as u32);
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
