//! Counting wakes, polls and clock reads.

#[path = "../../../tickwheel/tests/driver/by_hand.rs"]
mod by_hand;

use std::future::poll_fn;
use std::pin::pin;

pub use by_hand::{ByHand, CountingClock, Task};

/// The output of `future`, and the number of polls that it took.
pub async fn count_polls<F: Future>(future: F) -> (F::Output, usize) {
    let (mut future, mut polls) = (pin!(future), 0);
    let counted = poll_fn(|cx| {
        polls += 1;
        future.as_mut().poll(cx)
    });
    (counted.await, polls)
}

/// Is pending once, having woken itself.
pub async fn yield_once() {
    smol::future::yield_now().await;
}
