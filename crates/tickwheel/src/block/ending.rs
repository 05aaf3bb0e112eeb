//! The end of a block or of a budget, and those that listen for it.
//!
//! The *announcer* sets the error and takes the listeners, in one hold of the lock. A *listener*
//! adds itself under that lock, and only if there is no error yet. So it is either taken or refused.

use std::sync::Weak;
use std::task::Waker;

use slab::Slab;

use super::budget::Joint;
use crate::driver::wake_all;
use crate::sync::{Mutex, OnceLock};
use crate::time::Elapsed;

/// Room for more listeners than this is freed when the last one leaves.
const MOST_ROOM_KEPT: usize = 1_024;

pub(super) struct Ending {
    elapsed: OnceLock<Elapsed>,
    listeners: Mutex<Slab<Listener>>,
}

pub(super) enum Listener {
    Task(Waker),
    /// A budget that ends when this does.
    Budget(Weak<Joint>),
}

impl Ending {
    #[inline]
    pub fn new() -> Ending {
        Ending {
            elapsed: OnceLock::new(),
            listeners: Mutex::new(Slab::new()),
        }
    }

    #[inline]
    pub fn elapsed(&self) -> Option<&Elapsed> {
        self.elapsed.get()
    }

    /// Returns the listener's key, or the error if it is too late.
    #[inline]
    pub fn listen(&self, listener: Listener) -> Result<usize, &Elapsed> {
        let mut listeners = self.listeners.lock();
        match self.elapsed() {
            None => Ok(listeners.insert(listener)),
            Some(elapsed) => Err(elapsed),
        }
    }

    /// Takes a listener out, unless the end has already done so.
    #[inline]
    pub fn forget(&self, key: usize) {
        let mut listeners = self.listeners.lock();
        let listener = listeners.try_remove(key);
        if listeners.is_empty() && listeners.capacity() > MOST_ROOM_KEPT {
            *listeners = Slab::new();
        }
        drop(listeners);
        drop(listener);
    }

    /// Ends this and every budget under it, and only then wakes the tasks. The first error stands.
    pub fn announce(&self, elapsed: Elapsed) {
        // A list in place of recursion, as a chain of budgets may be deeper than the stack.
        let (mut wakers, mut budgets) = (Vec::new(), Vec::new());
        let mut listeners = self.end(&elapsed);
        loop {
            for (_, listener) in listeners {
                match listener {
                    Listener::Task(waker) => wakers.push(waker),
                    Listener::Budget(budget) => budgets.extend(budget.upgrade()),
                }
            }
            let Some(budget) = budgets.pop() else {
                return wake_all(wakers);
            };
            // A child may have seen its parent's end, and left, before the parent's news got here.
            listeners = budget
                .ending
                .end(budget.outermost_end().unwrap_or(&elapsed));
        }
    }

    fn end(&self, elapsed: &Elapsed) -> Slab<Listener> {
        let mut listeners = self.listeners.lock();
        self.elapsed.get_or_init(|| elapsed.clone());
        std::mem::take(&mut *listeners)
    }
}
