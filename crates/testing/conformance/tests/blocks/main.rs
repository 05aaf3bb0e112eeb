//! Blocks and budgets, where a test needs a particular timer or executor.
//!
//! What is the same on every executor is in `scenarios`.

mod bodiless;
mod budgets;
mod crowds;
mod holds;
mod races;
mod sessions;
mod standing_aside;
#[path = "../support/mod.rs"]
mod support;
mod traps;
mod unpolled;

use futures::StreamExt;
use futures::future::{Either, select};
use futures::stream::FuturesUnordered;
use support::*;
use tickwheel::{ManualClock, now, sleep};

/// The virtual milliseconds that `future` takes; `None` if it hangs. It is polled only when woken.
fn millis_taken(future: impl Future) -> Option<u128> {
    ManualClock::new().block_on(async {
        let (start, mut alone) = (now(), FuturesUnordered::from_iter([future]));
        let winner = select(alone.next(), sleep(HOUR)).await;
        matches!(winner, Either::Left(_)).then(|| (now() - start).as_millis())
    })
}
