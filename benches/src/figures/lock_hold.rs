//! How long the driver keeps a wheel's lock when many timers come due together.
//!
//! It takes a batch of wakers under the lock and wakes them outside it. So the gap between the last
//! wake of one batch and the first of the next is an upper bound on one hold.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Probe, Row};
use crate::referee::histogram;

/// The driver's own.
const BATCH: usize = 64;
const WAKES: usize = 2_000_000;

pub(super) fn million_against_ten_thousand() -> Row {
    Row {
        name: "Lock hold: 99.9th percentile, 1,000,000 due together".into(),
        unit: "µs",
        target: Some(1.0 / 5.0),
        probes: vec![
            Probe::new("tickwheel", || hold_micros(1_000_000)),
            Probe::new("the same with 10,000", || hold_micros(10_000)),
        ],
    }
}

struct WakeLog(Mutex<Vec<Instant>>);

impl Wake for WakeLog {
    fn wake(self: Arc<Self>) {
        self.0.lock().push(Instant::now());
    }
}

fn hold_micros(timers: usize) -> f64 {
    let log = Arc::new(WakeLog(Mutex::new(vec![Instant::now(); timers + 1])));
    let waker = Waker::from(log.clone());
    let clock = tickwheel::ManualClock::new();
    let (timer, minute) = (clock.timer(), Duration::from_secs(60));
    let mut rng = fastrand::Rng::with_seed(1);
    let mut holds = histogram();
    for _ in 0..WAKES / timers {
        let mut sleeps: Vec<_> = (0..timers).map(|_| timer.sleep(60 * minute)).collect();
        for sleep in &mut sleeps {
            let poll = Pin::new(sleep).poll(&mut Context::from_waker(&waker));
            assert!(poll.is_pending());
        }
        // They then come out in an order that has nothing to do with their place in memory.
        rng.shuffle(&mut sleeps);
        (sleeps.iter_mut()).for_each(|sleep| sleep.reschedule_in(minute));

        log.0.lock().clear();
        waker.wake_by_ref();
        clock.advance(minute);
        let wakes = log.0.lock();
        assert_eq!(wakes.len(), timers + 1);
        for gap in wakes.windows(2).step_by(BATCH) {
            holds.saturating_record((gap[1] - gap[0]).as_nanos() as u64);
        }
    }
    holds.value_at_quantile(0.999) as f64 / 1e3
}
