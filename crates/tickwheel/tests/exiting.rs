//! The first deadline of all is waited for in a destructor of the main thread's, after `std`'s own
//! thread-locals have gone. On some versions of Rust no thread can be started there.
//!
//! It has no harness, which would run it on another thread.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// Uses no thread-local.
fn block_on(future: impl Future) {
    let (woken, start) = (Arc::new(Woken(false.into())), Instant::now());
    let (waker, mut future) = (Waker::from(woken.clone()), pin!(future));
    while future
        .as_mut()
        .poll(&mut Context::from_waker(&waker))
        .is_pending()
    {
        while !woken.0.swap(false, SeqCst) {
            assert!(start.elapsed().as_secs() < 60, "the wake-up was lost");
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

struct WaitsOnExit;

impl Drop for WaitsOnExit {
    fn drop(&mut self) {
        let (start, limit) = (Instant::now(), Duration::from_millis(10));
        let retired =
            tickwheel::driver::Driver::new(tickwheel::driver::SystemClock, Waker::noop().clone())
                .timer();
        block_on(retired.sleep(limit));
        block_on(tickwheel::sleep(limit));
        block_on(tickwheel::timeout(limit, pending::<()>()));
        assert!(start.elapsed() >= 3 * limit);
        println!("1 passed, 0 failed");
    }
}

fn main() {
    thread_local!(static LAST_TO_GO: WaitsOnExit = const { WaitsOnExit });
    LAST_TO_GO.with(|_| ());
    // This makes `std`'s thread-local, which being newer is destroyed first.
    std::thread::spawn(|| ()).join().unwrap();
}
