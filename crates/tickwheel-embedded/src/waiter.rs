use core::task::{Poll, Waker, ready};

use tickwheel_core::Key;

use crate::queue::AnyQueue;

/// The part of a sleep or block that waits: its deadline, and its slot if it has one.
pub(crate) struct Waiter {
    pub queue: &'static dyn AnyQueue,
    /// The deadline. A scope's handles move only the slot's copy, which each poll reads back.
    pub when: u64,
    /// Unless this is a scope, the slot may have been evicted since, which makes the key stale.
    pub key: Option<Key>,
}

impl Waiter {
    #[inline]
    pub fn new(queue: &'static dyn AnyQueue, when: u64) -> Self {
        let key = None;
        Self { queue, when, key }
    }

    /// Expires and gives up the slot, or has `waker` woken when due.
    #[inline]
    pub fn poll(&mut self, waker: &Waker) -> Poll<()> {
        ready!(self.queue.poll(&mut self.key, &mut self.when, waker));
        self.finish();
        Poll::Ready(())
    }

    /// Whether the deadline has passed. Unlike `poll`, it doesn't expire anything.
    pub fn is_due(&self) -> bool {
        let status = self.key.and_then(|key| self.queue.status(key));
        status.map_or(self.when, |(when, _)| when) <= self.queue.now()
    }

    /// Gives up the slot, if there is one.
    pub fn finish(&mut self) {
        if let Some(key) = self.key.take() {
            self.queue.finish(key);
        }
    }
}

impl Drop for Waiter {
    #[inline]
    fn drop(&mut self) {
        self.finish();
    }
}
