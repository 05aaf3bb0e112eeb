//! A block with no body, from `Budget::child`. Nothing polls it, so its timer's turn ends it.
//!
//! Only its handles and budgets keep it alive. The wheel and its parent refer to it weakly.

use std::sync::{Arc, Weak};
use std::task::Wake;

use super::budget_tree::{BudgetNode, End};
use super::state::{BlockState, FINISHED, Kind, Start};
use crate::driver::{Timer, unless_runaway};
use crate::time::{NEVER, Origin};

impl BlockState {
    pub fn bodiless(timer: Timer, origin: Origin, parent: Option<Arc<BudgetNode>>) -> Arc<Self> {
        let when = origin.limit.end(|| timer.now());
        let block = BlockState::new(Some(timer), Start { when, origin }, Kind::Bodiless, parent);
        if when < NEVER {
            block.end_or_arm();
        }
        block
    }

    /// Any number of threads may call it at once: the last to take the wheel's lock arms the latest time.
    pub(super) fn end_or_arm(self: &Arc<Self>) {
        self.follow_parent();
        while let Some(due) = self.due_by_clock() {
            if self.fix_end(due) {
                return self.disarm();
            }
        }
        if self.next_due().when < NEVER {
            let waker = Arc::new(EndOrArm(Arc::downgrade(self))).into();
            let when = || self.next_due().when;
            self.registration.arm(self.timer(), when, waker);
        }
    }

    /// Ends the block if its parent has ended. A parent tells only the children that have a budget.
    #[inline]
    pub fn follow_parent(&self) {
        if let Some(end) = self.parent.as_ref().and_then(|node| node.end()) {
            self.end_with_parent(end);
        }
    }

    /// Returns the block's end, which is its own if that came first.
    #[cold]
    pub(super) fn end_with_parent(&self, end: &End) -> End {
        let mut locked = self.locked.lock();
        self.stop(FINISHED);
        let end = locked.end.get_or_insert_with(|| end.clone()).clone();
        drop(locked);
        self.disarm();
        end
    }
}

struct EndOrArm(Weak<BlockState>);

impl Wake for EndOrArm {
    fn wake(self: Arc<Self>) {
        if let Some(block) = self.0.upgrade() {
            unless_runaway(|| block.end_or_arm());
        }
    }
}

impl Drop for BlockState {
    fn drop(&mut self) {
        self.disarm();
    }
}
