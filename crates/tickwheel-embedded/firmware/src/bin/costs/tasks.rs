//! Stand-ins for tasks: a waker each, which sets a flag.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::task::{RawWaker, RawWakerVTable, Waker};

static WOKEN: [AtomicBool; 512] = [const { AtomicBool::new(false) }; 512];

static VTABLE: RawWakerVTable =
    RawWakerVTable::new(|flag| RawWaker::new(flag, &VTABLE), wake, wake, |_| {});

unsafe fn wake(flag: *const ()) {
    // SAFETY: `waker` made the pointer from a static flag.
    unsafe { &*flag.cast::<AtomicBool>() }.store(true, Relaxed);
}

pub fn waker(task: usize) -> Waker {
    // SAFETY: the table expects a static flag.
    unsafe { Waker::new((&raw const WOKEN[task]).cast(), &VTABLE) }
}

pub fn take_woken(task: usize) -> bool {
    let woken = WOKEN[task].load(Relaxed);
    WOKEN[task].store(false, Relaxed);
    woken
}
