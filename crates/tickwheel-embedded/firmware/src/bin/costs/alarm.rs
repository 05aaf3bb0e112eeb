use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tickwheel_embedded::Alarm;

pub static NOW: AtomicU32 = AtomicU32::new(0);
pub static ALARM_AT: AtomicU32 = AtomicU32::new(UNSET);
pub const UNSET: u32 = u32::MAX;

/// Two words of memory, so that the figures hold no board's register code.
pub struct MemoryAlarm;

impl Alarm for MemoryAlarm {
    const TICK_HZ: u64 = 32_768;

    fn now(&self) -> u64 {
        // Without `black_box` the compiler would see a 32-bit clock, and shorten each comparison.
        core::hint::black_box(NOW.load(Relaxed).into())
    }

    fn set(&self, at: Option<u64>) {
        ALARM_AT.store(at.map_or(UNSET, |at| at as u32), Relaxed);
    }
}
