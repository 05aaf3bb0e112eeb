//! A stand-in for the crate futures-timer, which puts its dependents on tickwheel unchanged:
//!
//! ```toml
//! [patch.crates-io]
//! futures-timer = { git = "URL" }
//! ```
#![forbid(unsafe_code)]

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_core::FusedFuture;
use tickwheel::{Sleep, Timer};

/// A future that is ready once a duration has passed.
///
/// It is on tickwheel's background timer, unless the current timer is in virtual time when it is made.
#[derive(Debug)]
pub struct Delay(Sleep);

impl Delay {
    /// A delay that ends `dur` from now.
    #[inline]
    pub fn new(dur: Duration) -> Delay {
        let mut timer = Timer::current();
        // The original has a thread of its own, so callers may block their runtime while they wait.
        // That would hang on the runtime's timer.
        if !timer.is_virtual() {
            timer = Timer::background();
        }
        Delay(timer.sleep(dur))
    }

    /// Makes the delay end `dur` from now, also if it has ended already.
    #[inline]
    pub fn reset(&mut self, dur: Duration) {
        self.0.reschedule_in(dur);
    }
}

impl Future for Delay {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        // A finished `Sleep` may be made to yield, but the original stays ready.
        if self.0.is_terminated() {
            return Poll::Ready(());
        }
        Pin::new(&mut self.0).poll(cx)
    }
}
