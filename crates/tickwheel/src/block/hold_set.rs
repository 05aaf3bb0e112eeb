//! A holder's side of its holds: taking them on the enclosing blocks, and releasing them.
//!
//! A hold is taken only inside the block's poll, so it can't race with the expiry. It may be released
//! on any thread.

use std::sync::Arc;
use std::task::{Poll, Waker, ready};

use super::holds::{Holder, Overrun};
use super::outer_wait::{OuterWait, ShieldStart};
use super::stack;
use super::state::BlockState;
use crate::driver::forced_yield::is_noop;
use crate::driver::wake_all;

/// The holds of one shield or grace. Dropping it releases them.
#[derive(Default)]
pub(crate) struct HoldSet {
    holder: Option<Arc<Holder>>,
    holds: Vec<Hold>,
}

impl HoldSet {
    /// For each poll of a shield. It is ready, with the enclosing blocks held, if the shield's future may
    /// be polled. The blocks in that future become the limits of the holder that it returns.
    pub fn poll_shield(&mut self, outer_wait: &mut OuterWait, waker: &Waker) -> Poll<Arc<Holder>> {
        let start = match self.holder {
            Some(_) => ShieldStart::OnTime,
            None => ready!(outer_wait.poll_shield(waker)),
        };
        if start == ShieldStart::AfterUnwaited && !is_noop(waker) {
            // Its release will refuse all further shields, which ends a loop of them. So that it
            // doesn't refuse its siblings, it yields first and lets them take their holds.
            self.hold_enclosing(Overrun::Released, false);
            waker.wake_by_ref();
            return Poll::Pending;
        }
        let holder = self.holder.get_or_insert_with(Holder::new).clone();
        let overrun = if start == ShieldStart::Late {
            Overrun::Unwaited
        } else {
            Overrun::Released
        };
        self.hold_enclosing(overrun, holder.note_poll(waker));
        // A shield directly inside another sees no blocks, so its timeouts bound the outer shield.
        let outer = self.holds.is_empty().then(stack::enclosing_shield);
        Poll::Ready(outer.flatten().unwrap_or(holder))
    }

    /// Holds the enclosing blocks for as long as `grace` runs.
    pub(super) fn for_grace(grace: Arc<BlockState>) -> HoldSet {
        let mut holds = HoldSet::default();
        holds.holder.insert(Holder::new()).add_limit(grace);
        holds.hold_enclosing(Overrun::Released, false);
        holds
    }

    /// If the holds are released before the next call, `overrun` is recorded on each block that is due.
    /// It decides whether more shields may start there.
    fn hold_enclosing(&mut self, overrun: Overrun, is_answer: bool) {
        let holder = self.holder.get_or_insert_with(Holder::new);
        // Polled by `&mut`, a shield can be under different blocks each time.
        self.holds.retain(|hold| hold.block.how_ended().is_none());
        stack::with_blocks(|blocks| {
            for (depth, frame) in blocks.enumerate() {
                let block = frame.share();
                let is_on_it = |hold: &Hold| Arc::ptr_eq(&hold.block, block);
                // They are nearly always the same blocks in the same order, which needs no search.
                if !self.holds.get(depth).is_some_and(is_on_it) && !self.holds.iter().any(is_on_it)
                {
                    let key = block.locked.lock().holds().add(holder.clone());
                    let block = block.clone();
                    self.holds.push(Hold {
                        block,
                        key,
                        overrun,
                    });
                }
            }
        });
        for hold in &mut self.holds {
            hold.overrun = overrun;
            if is_answer {
                hold.block.locked.lock().holds().has_answer = true;
            }
        }
    }
}

struct Hold {
    block: Arc<BlockState>,
    key: usize,
    overrun: Overrun,
}

impl Drop for Hold {
    fn drop(&mut self) {
        let due = self.block.due_by_clock();
        let mut locked = self.block.locked.lock();
        let holds = locked.holds();
        if let Some(due) = due {
            holds.note_overrun(due.when, self.overrun);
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
