//! A paused clock is read in a destructor of the main thread's, after tokio's and `std`'s own
//! thread-locals have gone. It has no harness, which would run it on another thread.

use std::cell::Cell;
use std::time::Duration;

use tickwheel::{Instant, Timer};
use tokio::runtime::Builder;

struct ReadsOnExit(Timer, Instant);

impl Drop for ReadsOnExit {
    fn drop(&mut self) {
        assert_eq!(self.0.now(), self.1);
        println!("1 passed, 0 failed");
    }
}

fn main() {
    thread_local!(static LAST_TO_GO: Cell<Option<ReadsOnExit>> = const { Cell::new(None) });
    LAST_TO_GO.set(None);
    std::thread::spawn(|| ()).join().unwrap();

    let runtime = Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    let timer = runtime.block_on(async { tickwheel_tokio::timer() });
    runtime.block_on(async { tokio::time::advance(Duration::from_secs(60)).await });
    LAST_TO_GO.set(Some(ReadsOnExit(timer.clone(), timer.now())));
    // A runtime that has closed needs no entering.
    std::mem::forget(runtime);
}
