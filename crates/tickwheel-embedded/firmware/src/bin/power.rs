//! Counts the timer's interrupts in an hour, beside embassy's two queues, on a slow, narrow counter.
//!
//! A peripheral has data ten times a second. Its interrupts aren't counted.

#![no_std]
#![no_main]

use core::cell::Cell;
use core::panic::PanicInfo;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use core::task::{RawWaker, RawWakerVTable, Waker};

use cortex_m_semihosting::hprintln;
use critical_section::Mutex;
use firmware::board::slow_counter::SlowCounter;
use firmware::board::{self, data_source};
use firmware::each_rival;
use firmware::rivals::{Handler, Rival};
use tickwheel_embedded::{Alarm, CounterAlarm, Timer};

const SECOND: u64 = Rtc::TICK_HZ;
const HOUR: u64 = 3_600 * SECOND;

/// The interrupts that a 24-bit counter needs in an hour, just to keep time.
const HALF_LAPS: u32 = HOUR.div_ceil(1 << 23) as u32;

static RTC: CounterAlarm<SlowCounter<24>> = CounterAlarm::new(SlowCounter);

/// `RTC`, for each rival in turn.
struct Rtc;

impl Alarm for Rtc {
    const TICK_HZ: u64 = CounterAlarm::<SlowCounter<24>>::TICK_HZ;

    fn now(&self) -> u64 {
        RTC.now()
    }

    fn set(&self, at: Option<u64>) {
        RTC.set(at);
    }
}

static HANDLER: Mutex<Cell<Option<&dyn Handler>>> = Mutex::new(Cell::new(None));
static INTERRUPTS: AtomicU32 = AtomicU32::new(0);
static WOKEN: AtomicBool = AtomicBool::new(false);
static DATA_CAME: AtomicBool = AtomicBool::new(false);

static VTABLE: RawWakerVTable = RawWakerVTable::new(
    |data| RawWaker::new(data, &VTABLE),
    |_| WOKEN.store(true, Relaxed),
    |_| WOKEN.store(true, Relaxed),
    |_| {},
);

// SAFETY: no function in the table uses the pointer.
static WAKER: Waker = unsafe { Waker::new(core::ptr::null(), &VTABLE) };

/// Halts the core until an interrupt, unless one of the flags is set already.
fn halt_unless(flags: &[&AtomicBool]) {
    // A masked interrupt still ends the wait, so none can slip in after the check.
    critical_section::with(|_| {
        if !flags.iter().any(|flag| flag.load(Relaxed)) {
            cortex_m::asm::wfi();
        }
    });
}

fn take(flag: &AtomicBool) -> bool {
    critical_section::with(|_| {
        let was_set = flag.load(Relaxed);
        flag.store(false, Relaxed);
        was_set
    })
}

/// Waits for the peripheral, under a deadline that must not expire.
fn receive(rival: &mut dyn Rival, deadline: u64) {
    take(&DATA_CAME);
    while !take(&DATA_CAME) {
        assert!(!(take(&WOKEN) && rival.poll(0, deadline, &WAKER)));
        halt_unless(&[&DATA_CAME, &WOKEN]);
    }
}

fn sleep_until(rival: &mut dyn Rival, when: u64) {
    assert!(!rival.start(0, when, &WAKER));
    while !(take(&WOKEN) && rival.poll(0, when, &WAKER)) {
        halt_unless(&[&WOKEN]);
    }
    assert!(Rtc.now() - when < SECOND / 1_000, "late");
}

fn count_interrupts(handler: &'static dyn Handler, workload: impl FnOnce()) -> u32 {
    critical_section::with(|section| HANDLER.borrow(section).set(Some(handler)));
    INTERRUPTS.store(0, Relaxed);
    workload();
    INTERRUPTS.load(Relaxed)
}

/// Every 10 s, a request under a timeout of 1 s is answered in time.
fn requests<const N: usize>(rival: &mut dyn Rival) -> u32 {
    count_interrupts(rival.handler(), || {
        let start = Rtc.now();
        for round in 1..=360 {
            let deadline = Rtc.now() + SECOND;
            assert!(!rival.start(0, deadline, &WAKER));
            receive(rival, deadline);
            rival.cancel(0);
            sleep_until(rival, start + round * 10 * SECOND);
        }
    })
}

/// An idle limit of 3 s is moved whenever data comes.
fn feed_idle_limit(rival: &mut dyn Rival, before_halting: fn(&mut dyn Rival)) -> u32 {
    count_interrupts(rival.handler(), || {
        let end = Rtc.now() + HOUR;
        let mut deadline = Rtc.now() + 3 * SECOND;
        assert!(!rival.start(0, deadline, &WAKER));
        while Rtc.now() < end {
            before_halting(rival);
            receive(rival, deadline);
            deadline = Rtc.now() + 3 * SECOND;
            rival.reschedule(0, deadline, &WAKER);
        }
        rival.cancel(0);
    })
}

fn idle_limit<const N: usize>(rival: &mut dyn Rival) -> u32 {
    feed_idle_limit(rival, |_| {})
}

fn idle_limit_with_hook<const N: usize>(rival: &mut dyn Rival) -> u32 {
    feed_idle_limit(rival, |rival| rival.idle_hook())
}

/// The counter laps every two seconds, and nothing waits for a deadline or calls `on_alarm` first.
fn a_16_bit_counter_keeps_time_for_a_minute() {
    static TIMER: Timer<CounterAlarm<SlowCounter<16>>, 1> =
        Timer::new(CounterAlarm::new(SlowCounter));
    SlowCounter::<16>::start();
    count_interrupts(&TIMER, || {
        let start = TIMER.now();
        for _ in 0..610 {
            while !take(&DATA_CAME) {
                halt_unless(&[&DATA_CAME]);
            }
        }
        let took = TIMER.now() - start;
        assert!(took.abs_diff(61 * SECOND) < SECOND / 10, "{took} ticks");
    });
    hprintln!("ok  a_16_bit_counter_keeps_time_for_a_minute");
}

#[cortex_m_rt::entry]
fn main() -> ! {
    data_source::start();
    a_16_bit_counter_keeps_time_for_a_minute();

    SlowCounter::<24>::start();
    hprintln!("| Interrupts an hour | tickwheel / integrated / generic |\n|---|---|");
    let row = |name: &str, [ours, integrated, generic]: [u32; 3], most: u32| {
        hprintln!("| {} | {} / {} / {} |", name, ours, integrated, generic);
        assert!(ours <= most, "too many interrupts");
    };
    row("A request every 10 s", each_rival!(requests, Rtc, 1), 360);
    row("An idle limit", each_rival!(idle_limit, Rtc, 1), 1_300);
    let with_hook = each_rival!(idle_limit_with_hook, Rtc, 1);
    row("The same, with `next_wake`", with_hook, HALF_LAPS);
    firmware::exit(true)
}

#[cortex_m_rt::exception]
unsafe fn DefaultHandler(irq: i16) {
    if irq == data_source::IRQ.0 as i16 {
        data_source::acknowledge();
        DATA_CAME.store(true, Relaxed);
        return;
    }
    board::clear_interrupt();
    INTERRUPTS.store(INTERRUPTS.load(Relaxed) + 1, Relaxed);
    if let Some(handler) = critical_section::with(|section| HANDLER.borrow(section).get()) {
        handler.interrupt();
    }
}

#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    firmware::report_panic(info)
}
