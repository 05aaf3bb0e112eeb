//! The shields that hold off one block, and what waits for them.
//!
//! A hold is taken only inside the block's poll, so it can't race with the expiry. It may be
//! released on any thread. While the block is due and held, the block and any shield that would like
//! to start are *parked*, until the last hold goes or the deadline moves.
//!
//! A mover takes no lock unless `any_parked` is set. So whoever parks sets that, and then
//! [confirms](BlockState::confirm) the deadline. If the move came first, that fails and the parker
//! wakes itself; if it came second, the mover sees the flag.

use std::collections::HashSet;
use std::sync::Arc;
use std::task::Waker;

use super::BlockState;
use super::state::Due;
use crate::driver::{WakerIdentity, identity, wake_all};
use crate::sync::{AtomicBool, Mutex, Relaxed};

pub(super) struct Shields {
    locked: Mutex<Locked>,
    any_parked: AtomicBool,
}

#[derive(Default)]
struct Locked {
    holds: usize,
    /// How often the block has found itself due and held.
    deferrals: u64,
    parked: Option<Box<Parked>>,
}

/// Wakers in the order they came, each once.
#[derive(Default)]
struct Parked {
    wakers: Vec<Waker>,
    known: HashSet<WakerIdentity>,
}

impl Shields {
    pub fn new() -> Shields {
        Shields {
            locked: Mutex::new(Locked::default()),
            any_parked: AtomicBool::new(false),
        }
    }

    pub fn are_holding(&self) -> bool {
        self.locked.lock().holds > 0
    }

    #[inline]
    pub fn unpark(&self) {
        if self.any_parked.load(Relaxed) {
            self.wake_parked();
        }
    }

    #[cold]
    fn wake_parked(&self) {
        let mut locked = self.locked.lock();
        self.any_parked.store(false, Relaxed);
        let parked = locked.parked.take();
        drop(locked);
        wake_all(parked.into_iter().flat_map(|parked| parked.wakers));
    }
}

impl BlockState {
    /// Puts off the block's expiry if it is held. `waker` is then woken when that may have changed.
    pub(super) fn defer_to_shields(&self, due: Due, waker: &Waker) -> bool {
        self.park_if(due, waker, |locked| {
            locked.deferrals += 1;
            true
        })
    }

    /// Parks a shield that would like to start, if the block is due and held.
    ///
    /// Under a nested `block_on`, the shield that holds the block can't run, and parking would be for
    /// ever. So a shield parks only if the block itself has been polled since the shield's last call,
    /// which `deferrals_seen` remembers.
    pub(super) fn park_new_shield(&self, waker: &Waker, deferrals_seen: &mut Option<u64>) -> bool {
        let Some(due) = self.due_by_clock() else {
            return false;
        };
        self.park_if(due, waker, |locked| {
            let before = deferrals_seen.replace(locked.deferrals);
            before.is_some_and(|before| before != locked.deferrals)
        })
    }

    fn park_if(&self, due: Due, waker: &Waker, agree: impl FnOnce(&mut Locked) -> bool) -> bool {
        let clone = waker.clone();
        let mut locked = self.shields.locked.lock();
        if locked.holds == 0 || !agree(&mut locked) {
            return false;
        }
        let parked = locked.parked.get_or_insert_default();
        if parked.known.insert(identity(&clone)) {
            parked.wakers.push(clone);
        }
        self.shields.any_parked.store(true, Relaxed);
        drop(locked);
        if !self.confirm(due) {
            waker.wake_by_ref();
        }
        true
    }
}

/// Holds off a block until it is dropped.
pub(super) struct Hold(Arc<BlockState>);

impl Hold {
    pub fn new(block: &Arc<BlockState>) -> Hold {
        block.shields.locked.lock().holds += 1;
        Hold(block.clone())
    }

    pub fn block(&self) -> &Arc<BlockState> {
        &self.0
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut locked = self.0.shields.locked.lock();
        locked.holds -= 1;
        let was_last = locked.holds == 0;
        drop(locked);
        if was_last {
            self.0.shields.unpark();
        }
    }
}
