//! The shields that hold off one block, and what waits for them.
//!
//! A hold is taken only inside the block's poll, so it can't race with the expiry. It may be
//! released on any thread. While the block is due and held, the block and any shield that would like
//! to start are *parked*, until the last hold goes or the deadline moves.

use std::sync::Arc;
use std::task::Waker;

use super::Shared;
use super::shared::Due;
use crate::driver::wake_all;
use crate::sync::{AtomicBool, Mutex, Relaxed};

pub(super) struct Holds {
    state: Mutex<State>,
    /// Spares a reschedule the lock. [`Due::confirm`] publishes it.
    any_parked: AtomicBool,
}

#[derive(Default)]
struct State {
    holds: usize,
    /// How often the block has found itself due and held.
    deferrals: u64,
    parked: Vec<Waker>,
}

impl Holds {
    pub fn new() -> Holds {
        Holds {
            state: Mutex::new(State::default()),
            any_parked: AtomicBool::new(false),
        }
    }

    /// Puts off the block's expiry if it is held. `waker` is then woken when that may have changed.
    pub fn defer(&self, due: Due<'_>, waker: &Waker) -> bool {
        self.park_if(due, waker, |state| {
            state.deferrals += 1;
            true
        })
    }

    /// Parks a new shield, if the block has deferred since the call that set `seen`. Short of that
    /// proof that the block is being polled, the shield might be in a nested `block_on`, where the
    /// one that it waits for can't run.
    pub fn park_shield(&self, due: Due<'_>, waker: &Waker, seen: &mut Option<u64>) -> bool {
        self.park_if(due, waker, |state| {
            let before = seen.replace(state.deferrals);
            before.is_some_and(|before| before != state.deferrals)
        })
    }

    fn park_if(&self, due: Due<'_>, waker: &Waker, agree: impl FnOnce(&mut State) -> bool) -> bool {
        let clone = waker.clone();
        let mut state = self.state.lock();
        if state.holds == 0 || !agree(&mut state) {
            return false;
        }
        if !state.parked.iter().any(|parked| parked.will_wake(&clone)) {
            state.parked.push(clone);
        }
        self.any_parked.store(true, Relaxed);
        drop(state);
        if !due.confirm() {
            waker.wake_by_ref();
        }
        true
    }

    #[inline]
    pub fn unpark(&self) {
        if self.any_parked.load(Relaxed) {
            self.wake_parked();
        }
    }

    #[cold]
    fn wake_parked(&self) {
        let mut state = self.state.lock();
        self.any_parked.store(false, Relaxed);
        let parked = std::mem::take(&mut state.parked);
        drop(state);
        wake_all(parked);
    }
}

/// Holds off a block until it is dropped.
pub(super) struct Hold(Arc<Shared>);

impl Hold {
    pub fn new(block: &Arc<Shared>) -> Hold {
        block.holds.state.lock().holds += 1;
        Hold(block.clone())
    }

    pub fn block(&self) -> &Arc<Shared> {
        &self.0
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut state = self.0.holds.state.lock();
        state.holds -= 1;
        let was_last = state.holds == 0;
        drop(state);
        if was_last {
            self.0.holds.unpark();
        }
    }
}
