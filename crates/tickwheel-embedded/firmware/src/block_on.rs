//! An executor that isn't embassy's. It polls only when woken, so a lost wake-up hangs it.

use core::pin::pin;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

static WOKEN: AtomicBool = AtomicBool::new(false);

static VTABLE: RawWakerVTable = RawWakerVTable::new(
    |data| RawWaker::new(data, &VTABLE),
    |_| WOKEN.store(true, Relaxed),
    |_| WOKEN.store(true, Relaxed),
    |_| {},
);

pub fn block_on<F: Future>(future: F) -> F::Output {
    // SAFETY: no function in the table uses the pointer.
    let waker = unsafe { Waker::new(core::ptr::null(), &VTABLE) };
    let mut future = pin!(future);
    loop {
        WOKEN.store(false, Relaxed);
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        while !WOKEN.load(Relaxed) {
            // A masked interrupt still ends the wait, so none can slip in after the check.
            critical_section::with(|_| {
                if !WOKEN.load(Relaxed) {
                    cortex_m::asm::wfi();
                }
            });
        }
    }
}
