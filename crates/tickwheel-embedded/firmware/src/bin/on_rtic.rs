//! Runs the portable library under RTIC 2, on a timer that a task drives from a monotonic.

#![no_std]
#![no_main]

use core::panic::PanicInfo;

use rtic_monotonics::systick::prelude::*;
use tickwheel_embedded::{Alarm, Timer};

systick_monotonic!(Mono, 10_000);

impl Alarm for Mono {
    const TICK_HZ: u64 = 10_000;

    fn now(&self) -> u64 {
        <Mono as Timebase>::now().as_ticks()
    }

    fn set(&self, _: Option<u64>) {}
}

static TIMER: Timer<Mono, 8> = Timer::new(Mono);

#[rtic::app(device = crate::device, peripherals = false, dispatchers = [SPARE_20, SPARE_21])]
mod app {
    use core::time::Duration;

    use cortex_m_semihosting::hprintln;
    use firmware::board::CLOCK_HZ;

    use super::*;

    #[shared]
    struct Shared {}

    #[local]
    struct Local {}

    #[init]
    fn init(cx: init::Context) -> (Shared, Local) {
        Mono::start(cx.core.SYST, CLOCK_HZ as u32);
        drive_timer::spawn().unwrap();
        check::spawn().unwrap();
        (Shared {}, Local {})
    }

    #[task(priority = 2)]
    async fn drive_timer(_: drive_timer::Context) {
        let sleep_until = |tick: u64| {
            // A monotonic takes a tick that is half its range ahead for one in the past.
            let tick = tick.min(TIMER.now() + (1 << 62));
            Mono::delay_until(fugit::MonotonicTimerInstant::<u64, 10_000>::from_ticks(
                tick,
            ))
        };
        TIMER.run_with(sleep_until).await;
    }

    #[task(priority = 1)]
    async fn check(_: check::Context) {
        portable::check_all(&TIMER, Duration::from_millis(3)).await;

        // If the driving task spun on this deadline, it would starve this one.
        let far = TIMER.timeout_at(u64::MAX - 1, async {
            TIMER.sleep(Duration::from_millis(1)).await;
            Mono::delay(1.millis()).await;
        });
        assert_eq!(far.await, Ok(()));
        hprintln!("ok  portable::check_all");
        firmware::exit(true);
    }
}

/// What RTIC needs of a chip's support crate: two interrupts that neither board uses here.
mod device {
    use cortex_m::interrupt::InterruptNumber;

    pub use Interrupt as interrupt;

    pub const NVIC_PRIO_BITS: u8 = 2;

    #[allow(non_camel_case_types)]
    #[derive(Clone, Copy)]
    pub enum Interrupt {
        SPARE_20 = 20,
        SPARE_21,
    }

    // SAFETY: each variant has a number of its own, which never changes.
    unsafe impl InterruptNumber for Interrupt {
        fn number(self) -> u16 {
            self as u16
        }
    }

    /// Stands in for the chip's table of vectors.
    #[cortex_m_rt::exception]
    unsafe fn DefaultHandler(irq: i16) {
        unsafe extern "C" {
            fn SPARE_20();
            fn SPARE_21();
        }
        // SAFETY: RTIC defines these as the handlers of those interrupts.
        match irq {
            20 => unsafe { SPARE_20() },
            21 => unsafe { SPARE_21() },
            _ => panic!("unexpected interrupt {irq}"),
        }
    }
}

#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    firmware::report_panic(info)
}
