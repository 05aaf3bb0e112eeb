//! A holder's side of its holds: taking them on the enclosing blocks, and releasing them.
//!
//! A hold is taken only inside the block's poll, so it can't race with the expiry. It may be released
//! on any thread.

use std::sync::Arc;
use std::task::{Poll, Waker, ready};

use super::give_way::GiveWay;
use super::holds::{Holder, Overrun};
use super::stack;
use super::state::BlockState;
use crate::driver::forced_yield::is_noop;
use crate::driver::wake_all;
use crate::sync::Relaxed;

/// The holds of one shield or grace. Dropping it releases them.
#[derive(Default)]
pub(crate) struct HoldSet {
    holder: Option<Arc<Holder>>,
    holds: Vec<Hold>,
}

impl HoldSet {
    /// Is ready, with the holds taken, once a shield may start.
    pub fn poll_start(&mut self, give_way: &mut GiveWay, waker: &Waker) -> Poll<()> {
        if self.holder.is_some() {
            return Poll::Ready(());
        }
        let is_late = ready!(give_way.poll_admission(waker));
        if is_late && !is_noop(waker) {
            // Once it has ended no other shield can start, so it lets its siblings start first.
            self.take_holds();
            waker.wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    /// Holds the blocks that can be seen, and tells them that the holder is being polled. Returns the
    /// holder whose limits the blocks inside it are.
    pub fn hold_enclosing(&mut self) -> Arc<Holder> {
        let holder = self.holder.get_or_insert_with(Holder::new).clone();
        holder.has_begun.store(true, Relaxed);
        self.take_holds();
        // A shield directly inside another holds nothing, and passes its limits on.
        let outer = self.holds.is_empty().then(stack::enclosing_shield);
        outer.flatten().unwrap_or(holder)
    }

    fn take_holds(&mut self) {
        let holder = self.holder.get_or_insert_with(Holder::new);
        // Polled by `&mut`, a shield can be under different blocks each time.
        self.holds.retain(|hold| hold.block.how_ended().is_none());
        stack::with_blocks(|blocks| {
            for (depth, frame) in blocks.enumerate() {
                let block = frame.share();
                let is_on_it = |hold: &&Hold| Arc::ptr_eq(&hold.block, block);
                // They are nearly always the same blocks in the same order, which needs no search.
                let known = self.holds.get(depth).filter(is_on_it);
                let known = known.or_else(|| self.holds.iter().find(is_on_it));
                let mut locked = block.locked.lock();
                let holds = locked.holds.get_or_insert_default();
                let key = known.map_or_else(|| holds.add(holder.clone()), |hold| hold.key);
                holds.polled = Some(key);
                if known.is_none() {
                    let block = block.clone();
                    self.holds.push(Hold { block, key });
                }
            }
        });
    }
}

struct Hold {
    block: Arc<BlockState>,
    key: usize,
}

impl Drop for Hold {
    fn drop(&mut self) {
        let due = self.block.due_by_clock();
        let mut locked = self.block.locked.lock();
        let holds = locked.holds.get_or_insert_default();
        if let Some(due) = due {
            holds.note_overrun(due.when, Overrun::Released);
        }
        let (_holder, wakers) = holds.release(self.key);
        drop(locked);
        wake_all(wakers);
        // The deadline may also have come since the clock was read.
        if self.block.due_by_clock().is_some() {
            self.block.watch_for_children();
        }
    }
}
