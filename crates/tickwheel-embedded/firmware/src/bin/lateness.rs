//! Measures how late tasks see their sleeps end, with the clock running and a real interrupt.

#![no_std]
#![no_main]

use core::cell::{Cell, RefCell};
use core::panic::PanicInfo;
use core::task::{RawWaker, RawWakerVTable, Waker};

use critical_section::Mutex;
use firmware::board::{self, BoardAlarm, CLOCK_HZ};
use firmware::each_rival;
use firmware::random_limits::{RandomLimits, SECOND};
use firmware::rivals::{Handler, Rival, print_heading, print_row};
use heapless::Deque;
use tickwheel_embedded::Alarm;

const COUNTS_PER_TICK: u32 = CLOCK_HZ as u32 / SECOND;

/// It takes in two of the ticks, 0x10000 apart, at which one bucket holds every timer.
const TICKS_MEASURED: u32 = 0x20000 + SECOND / 2;

static ALARM: BoardAlarm = board::alarm();

/// The board's counter, slowed to about the rate of a watch crystal.
struct SlowAlarm;

impl Alarm for SlowAlarm {
    const TICK_HZ: u64 = SECOND as u64;

    fn now(&self) -> u64 {
        (count() / COUNTS_PER_TICK).into()
    }

    fn set(&self, at: Option<u64>) {
        ALARM.set(at.and_then(|at| at.checked_mul(COUNTS_PER_TICK.into())));
    }
}

/// The whole program takes less than one lap of the counter.
fn count() -> u32 {
    u32::try_from(ALARM.now()).unwrap()
}

static HANDLER: Mutex<Cell<Option<&dyn Handler>>> = Mutex::new(Cell::new(None));
static READY: Mutex<RefCell<Deque<usize, 512>>> = Mutex::new(RefCell::new(Deque::new()));

static VTABLE: RawWakerVTable =
    RawWakerVTable::new(|task| RawWaker::new(task, &VTABLE), wake, wake, |_| {});

fn wake(task: *const ()) {
    critical_section::with(|section| READY.borrow_ref_mut(section).push_back(task.addr())).unwrap();
}

fn waker(task: usize) -> Waker {
    // SAFETY: the table reads the pointer only as a number.
    unsafe { Waker::new(core::ptr::without_provenance(task), &VTABLE) }
}

fn next_woken_task() -> usize {
    loop {
        // A masked interrupt still ends the wait, so none can slip in after the check.
        let woken = critical_section::with(|section| {
            let woken = READY.borrow_ref_mut(section).pop_front();
            if woken.is_none() {
                cortex_m::asm::wfi();
            }
            woken
        });
        if let Some(task) = woken {
            return task;
        }
    }
}

/// Each task sleeps again and again. Returns the mean and the worst lateness, in microseconds.
#[inline(never)]
fn measure<const N: usize>(rival: &mut dyn Rival) -> [u32; 2] {
    critical_section::with(|section| HANDLER.borrow(section).set(Some(rival.handler())));
    // Every run starts at the same place in the wheel.
    let start = (SlowAlarm.now() as u32 + 1).next_multiple_of(0x10000);
    let mut limits = RandomLimits::default();
    let mut deadlines = [start; N];
    for (task, when) in deadlines.iter_mut().enumerate() {
        *when += limits.ticks();
        assert!(!rival.start(task, (*when).into(), &waker(task)));
    }

    let (mut running, mut sleeps, mut total, mut worst) = (N, 0, 0, 0);
    while running > 0 {
        let task = next_woken_task();
        let when = &mut deadlines[task];
        assert!(rival.poll(task, (*when).into(), &waker(task)), "early");
        let late = count() - *when * COUNTS_PER_TICK;
        (sleeps, total, worst) = (sleeps + 1, total + u64::from(late), worst.max(late));

        *when += limits.ticks();
        if *when > start + TICKS_MEASURED {
            running -= 1;
        } else if rival.start(task, (*when).into(), &waker(task)) {
            waker(task).wake();
        }
    }
    [total / sleeps, worst.into()].map(|counts| (counts * 1_000_000 / CLOCK_HZ) as u32)
}

#[cortex_m_rt::entry]
fn main() -> ! {
    board::start();
    let sizes = [
        each_rival!(measure, SlowAlarm, 8),
        each_rival!(measure, SlowAlarm, 64),
        each_rival!(measure, SlowAlarm, 512),
    ];
    print_heading("Microseconds");
    for (row, name) in ["Lateness, mean", "Lateness, worst"].iter().enumerate() {
        print_row(name, sizes.map(|rivals| rivals.map(|figures| figures[row])));
    }
    firmware::exit(true)
}

#[cortex_m_rt::exception]
unsafe fn DefaultHandler(_: i16) {
    board::clear_interrupt();
    if let Some(handler) = critical_section::with(|section| HANDLER.borrow(section).get()) {
        handler.interrupt();
    }
}

#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    firmware::report_panic(info)
}
