use core::task::{Context, Poll};

use tickwheel_core::Key;

use crate::Elapsed;
use crate::queue::{AnyQueue, Holder};

/// A future's side of one timer.
pub(crate) struct Waiter {
    pub queue: &'static dyn AnyQueue,
    /// Kept here too, so that it can be honoured without a slot. A scope's handles move only the
    /// slot's copy.
    pub when: u64,
    pub key: Option<Key>,
}

impl Waiter {
    #[inline]
    pub fn new(queue: &'static dyn AnyQueue, when: u64) -> Self {
        let key = None;
        Self { queue, when, key }
    }

    #[inline]
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Elapsed> {
        self.queue.poll(&mut self.key, self.when, cx.waker())
    }

    pub fn finish(&mut self) {
        if let Some(key) = self.key.take() {
            self.queue.release(key, Holder::Future);
        }
    }
}

impl Drop for Waiter {
    #[inline]
    fn drop(&mut self) {
        self.finish();
    }
}
