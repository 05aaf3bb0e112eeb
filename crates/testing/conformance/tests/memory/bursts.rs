//! What a driver holds once a burst of timers is over.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Wake, Waker};
use std::thread;
use std::time::Duration;

use conformance::in_own_process;
use tickwheel::driver::{Clock, Driver};
use tickwheel::{Instant, Sleep, Timer};

use crate::heap;

const HOUR: Duration = Duration::from_secs(3_600);

static HOURS: AtomicU32 = AtomicU32::new(0);

/// `ManualClock` won't do: it has one wheel, where a driver has one for each thread.
struct HandClock;

impl Clock for HandClock {
    fn now(&self) -> Instant {
        Instant::from_nanos(0) + HOURS.load(Relaxed) * HOUR
    }
}

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

fn armed(timer: &Timer, waker: &Waker) -> Sleep {
    let mut sleep = timer.sleep(HOUR);
    let poll = Pin::new(&mut sleep).poll(&mut Context::from_waker(waker));
    assert!(poll.is_pending());
    sleep
}

#[test]
fn bursts_on_32_threads_leave_little_memory_and_their_survivors_fire() {
    const THREADS: usize = 32;
    const BURST: usize = 40_000;
    const ONE_IN: usize = 500;

    in_own_process(|| {
        let driver = Driver::new(HandClock, Waker::noop().clone());
        let wakes = Arc::new(Wakes::default());
        let waker = Waker::from(wakes.clone());
        let (before, mut survivors) = (heap(), Vec::new());
        for _ in 0..THREADS {
            let burst = || {
                let sleeps = Vec::from_iter((0..BURST).map(|_| armed(&driver.timer(), &waker)));
                survivors.extend(sleeps.into_iter().step_by(ONE_IN));
            };
            thread::scope(|threads| threads.spawn(burst).join().unwrap());
        }
        // At their peaks the wheels took 46 MB.
        let held = heap() - before;
        assert!(held < 2_000_000, "{held} bytes");

        assert_eq!(wakes.0.load(Relaxed), 0);
        HOURS.store(1, Relaxed);
        assert_eq!(driver.turn(), None);
        assert_eq!(wakes.0.load(Relaxed), THREADS * BURST / ONE_IN);
        let mut cx = Context::from_waker(&waker);
        assert!(
            survivors
                .iter_mut()
                .all(|sleep| Pin::new(sleep).poll(&mut cx).is_ready())
        );
    });
}
