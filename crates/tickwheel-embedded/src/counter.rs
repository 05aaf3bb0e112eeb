use core::cell::Cell;

use critical_section::{CriticalSection, Mutex};

use crate::Alarm;

/// A hardware counter that counts up and wraps, and interrupts when it reaches a compare register.
/// [`CounterAlarm`] makes an [`Alarm`] of it.
///
/// Start the counter and enable its interrupt before the timer is first used, and leave both on.
/// The methods are called inside a critical section, and must not use the timer.
pub trait Counter: Sync + 'static {
    /// Counts in a second.
    const TICK_HZ: u64;

    /// The counter's width, at most 32. One *lap* is 2<sup>`BITS`</sup> counts.
    const BITS: u32;

    /// How far ahead of the count a compare value must be when it is written, to be sure of the
    /// interrupt. It is 1 on most hardware, 2 on an nRF's RTC, and at most a quarter of a lap.
    /// If [`count`](Self::count) can read low, add as many counts as it can be low by.
    const MIN_DISTANCE: u32;

    /// The current count. Bits above [`BITS`](Self::BITS) are ignored.
    fn count(&self) -> u32;

    /// Writes the compare register. `count` fits in [`BITS`](Self::BITS).
    fn set_compare(&self, count: u32);
}

/// An [`Alarm`] on a [`Counter`], whose count it extends to 64 bits.
///
/// It must read the counter in every lap. So from its first use it always keeps an interrupt set, a
/// little under half a lap ahead at most, even when no timer waits. The handler must call
/// [`Timer::on_alarm`](crate::Timer::on_alarm) within half a lap of the interrupt, or the clock may
/// lose a whole lap. Laps that pass before the first use are not counted.
///
/// A reading that is a little below the one before counts as no time passing. That allows for a
/// step back of up to 1/64 of a lap, or one count if that is more.
///
/// The compiler refuses constants that can't work:
///
/// ```compile_fail,E0080
/// # use tickwheel_embedded::{Counter, CounterAlarm};
/// struct TooWide;
///
/// impl Counter for TooWide {
///     const BITS: u32 = 33;
/// #   const TICK_HZ: u64 = 1;
/// #   const MIN_DISTANCE: u32 = 1;
/// #   fn count(&self) -> u32 { 0 }
/// #   fn set_compare(&self, _: u32) {}
///     // ...
/// }
///
/// static ALARM: CounterAlarm<TooWide> = CounterAlarm::new(TooWide);
/// ```
#[derive(Debug)]
pub struct CounterAlarm<C> {
    counter: C,
    /// The last reading, extended to 64 bits. `None` before the first use.
    latest: Mutex<Cell<Option<u64>>>,
}

impl<C: Counter> CounterAlarm<C> {
    const MASK: u32 = u32::MAX >> (u32::BITS - C::BITS);
    const HALF_A_LAP: u32 = 1 << (C::BITS - 1);

    /// A reading this far below the last one is a step back, and not most of a lap forward.
    const LONGEST_STEP_BACK: u32 = Self::HALF_A_LAP.div_ceil(32);

    /// The furthest ahead that the interrupt is set. If its handler is then half a lap late, the
    /// reading still doesn't look like a step back.
    const REACH: u32 = Self::HALF_A_LAP - Self::LONGEST_STEP_BACK;

    /// It doesn't touch the counter until it is used.
    pub const fn new(counter: C) -> Self {
        const {
            assert!(
                matches!(C::BITS, 2..=32),
                "a counter's BITS must be from 2 to 32"
            );
            assert!(
                C::MIN_DISTANCE >= 1 && C::MIN_DISTANCE <= Self::HALF_A_LAP / 2,
                "a counter's MIN_DISTANCE must be from 1 to a quarter of its lap"
            );
        }
        let latest = Mutex::new(Cell::new(None));
        Self { counter, latest }
    }

    fn read(&self, section: CriticalSection<'_>) -> u64 {
        let latest = self.latest.borrow(section);
        let before = latest.get().unwrap_or(0);
        let passed = self.counter.count().wrapping_sub(before as u32) & Self::MASK;
        if passed > Self::MASK - Self::LONGEST_STEP_BACK && latest.get().is_some() {
            return before;
        }
        let now = before + u64::from(passed);
        latest.set(Some(now));
        now
    }
}

impl<C: Counter> Alarm for CounterAlarm<C> {
    const TICK_HZ: u64 = C::TICK_HZ;

    fn now(&self) -> u64 {
        critical_section::with(|section| {
            if self.latest.borrow(section).get().is_none() {
                self.set(None);
            }
            self.read(section)
        })
    }

    fn set(&self, at: Option<u64>) {
        critical_section::with(|section| {
            let mut now = self.read(section);
            let mut least_distance = u64::from(C::MIN_DISTANCE);
            loop {
                let wanted = at.unwrap_or(u64::MAX).max(now + least_distance);
                let target = wanted.min(now + u64::from(Self::REACH));
                self.counter.set_compare(target as u32 & Self::MASK);
                let after_writing = self.read(section);
                if after_writing + u64::from(C::MIN_DISTANCE) <= target {
                    return;
                }
                // The counter came too near during the write, and a missed match would cost a whole
                // lap. Write again, allowing for the time that a write takes.
                least_distance += after_writing - now;
                now = after_writing;
            }
        });
    }
}
