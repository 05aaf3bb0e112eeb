//! Sleeps that belong to no task, so that every wake can be counted and timed.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tickwheel::{Instant, Sleep, Timer};

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

struct CallOnWake<F>(F);

impl<F: Fn()> Wake for CallOnWake<F> {
    fn wake(self: Arc<Self>) {
        (self.0)();
    }
}

pub fn waker(on_wake: impl Fn() + Send + Sync + 'static) -> Waker {
    Arc::new(CallOnWake(on_wake)).into()
}

pub fn poll<F: Future + Unpin>(future: &mut F, waker: &Waker) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(waker))
}

/// A sleep that waits with `waker`. It gets its deadline after its poll, so that it goes through
/// the wheel even if a busy machine has let that time pass.
pub fn armed(timer: &Timer, when: Instant, waker: &Waker) -> Sleep {
    let mut sleep = timer.sleep_until(None);
    assert!(poll(&mut sleep, waker).is_pending());
    sleep.reschedule(when);
    sleep
}

/// A waiting sleep, and the times at which it was woken.
pub struct Probe {
    pub sleep: Sleep,
    pub waker: Waker,
    wakes: Arc<Mutex<Vec<Instant>>>,
}

impl Probe {
    pub fn at(timer: &Timer, when: Instant) -> Probe {
        let wakes = Arc::new(Mutex::new(Vec::new()));
        let (log, clock) = (wakes.clone(), timer.clone());
        let waker = waker(move || log.lock().unwrap().push(clock.now()));
        Probe {
            sleep: armed(timer, when, &waker),
            waker,
            wakes,
        }
    }

    pub fn wakes(&self) -> Vec<Instant> {
        self.wakes.lock().unwrap().clone()
    }

    pub fn is_ready(&mut self) -> bool {
        poll(&mut self.sleep, &self.waker).is_ready()
    }

    /// It was woken once, not early and at most `margin` late, and is now ready.
    #[track_caller]
    pub fn assert_fired(&mut self, margin: Duration) {
        let (when, wakes) = (self.sleep.when().unwrap(), self.wakes());
        assert!(
            matches!(wakes[..], [woken] if (when..=when + margin).contains(&woken)),
            "due at {when:?}, woken at {wakes:?}"
        );
        assert!(self.is_ready());
    }
}
