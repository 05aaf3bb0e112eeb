//! Shields and checkpoints.

mod bounds;
mod holding;
mod loops;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures::FutureExt;
use tickwheel::shield;

/// Counts the messages that were taken from their senders, and those that were stored.
#[derive(Default)]
struct Ledger {
    taken: AtomicUsize,
    stored: AtomicUsize,
}

impl Ledger {
    /// Call it as soon as a message has been taken.
    async fn store(&self, writing: impl Future<Output = ()>) {
        self.taken.fetch_add(1, SeqCst);
        shield(writing.map(|()| _ = self.stored.fetch_add(1, SeqCst))).await;
    }

    fn taken_and_stored(&self) -> (usize, usize) {
        (self.taken.load(SeqCst), self.stored.load(SeqCst))
    }
}
