//! What a block keeps in its future, and how that goes onto the stack and moves to the heap.

use std::fmt;
use std::mem::swap;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use parking_lot::Mutex;

use super::budget_tree::BudgetNode;
use super::stack::{self, Frame, Role};
use super::state::{BlockState, Kind, Start};
use crate::driver::gate::{BodyPoll, Gate, allowance};
use crate::driver::{self, Registration, Timer, kept};
use crate::sync::Relaxed;
use crate::time::{Elapsed, ElapsedKind, Instant, Limit, Origin, RescheduleError};

pub(crate) struct Block {
    /// Its deadline is used only until the block has a `state`.
    pub(super) start: Start,
    /// `None` on the system clock until the body waits, so a body that is ready needs no timer.
    pub(super) timer: Option<Timer>,
    /// Unused once the block has a `state`.
    pub(super) registration: Registration,
    /// Set once something else must reach the block. Only sharing takes the lock; a poll has `&mut`.
    pub(super) state: Mutex<Option<Arc<BlockState>>>,
    pub(super) gate: Gate,
    pub(super) stage: Stage,
}

// The lock guards one pointer, which is set in one step.
impl RefUnwindSafe for Block {}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// It runs on whichever timer is installed, so what it encloses needn't be told of its own.
    OnInstalledTimer,
    /// It runs, and its timer is the current one inside it.
    OnGivenTimer,
    /// Its body has been dropped, and it has yet to return its error.
    Reporting,
    Returned(RescheduleError),
}

impl Block {
    /// A `timer` of `None` is one on the system clock, to be chosen when it is needed.
    #[inline]
    pub fn new(timer: Option<Timer>, when: u64, origin: Origin) -> Block {
        Block {
            stage: match timer {
                None => Stage::OnInstalledTimer,
                Some(_) => Stage::OnGivenTimer,
            },
            start: Start { when, origin },
            timer,
            registration: Registration::new(),
            state: Mutex::new(None),
            gate: Gate::new(origin.limit != Limit::NONE),
        }
    }

    /// A block that is on the heap from the start.
    #[inline(always)]
    pub fn shared(
        (timer, passes_timer): (Timer, bool),
        when: u64,
        origin: Origin,
        kind: Kind,
    ) -> Block {
        let mut block = Block::new(passes_timer.then(|| timer.clone()), when, origin);
        *block.state.get_mut() = Some(BlockState::new(Some(timer), block.start, kind, None));
        block
    }

    pub fn has_returned(&self) -> bool {
        matches!(self.stage, Stage::Returned(_))
    }

    fn how_ended(&self) -> Option<RescheduleError> {
        match self.stage {
            Stage::Reporting => Some(RescheduleError::Expired),
            Stage::Returned(how) => Some(how),
            _ => None,
        }
    }

    /// The block's state, which is moved to the heap if it isn't there yet.
    pub fn share(&self) -> Arc<BlockState> {
        self.share_under(None)
    }

    pub(super) fn share_under(&self, budget: Option<&Arc<BudgetNode>>) -> Arc<BlockState> {
        let new = || {
            let state = BlockState::new(None, self.start, Kind::Timeout, budget.cloned());
            self.hand_over_to(&state);
            if let Some(how) = self.how_ended() {
                let expiry = (how == RescheduleError::Expired).then(|| self.own_expiry());
                state.close_late(expiry);
            }
            state
        };
        self.state.lock().get_or_insert_with(new).clone()
    }

    /// Gives a new state the block's timer, and its place in that timer's wheel.
    #[cold]
    fn hand_over_to(&self, state: &BlockState) {
        state.set_timer(|| self.timer.clone().unwrap_or_else(driver::choose_late));
        state.registration.take_over(&self.registration);
    }

    #[inline(always)]
    pub(super) fn before_poll(&mut self) -> BodyPoll {
        let is_known_past = || match (self.state.get_mut(), &self.timer) {
            _ if self.gate.is_new() => self.start.when <= allowance::last_reading(),
            (Some(state), _) => state.has_turned_past(),
            (None, timer) => timer
                .as_ref()
                .is_some_and(|it| self.start.when <= it.engine().turned()),
        };
        self.gate.before_poll(is_known_past)
    }

    /// Runs `f` inside this block, which is under `budget` if it is a `run`.
    #[inline(always)]
    pub fn enclose<R>(
        &mut self,
        mut budget: Option<&mut Option<Arc<BudgetNode>>>,
        f: impl FnOnce() -> R,
    ) -> R {
        struct AfterBody<'a> {
            block: &'a mut Block,
            had_state: bool,
        }

        impl Drop for AfterBody<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                let has_news =
                    |state: &Arc<BlockState>| !self.had_state || state.is_awaited.load(Relaxed);
                if self.block.state.get_mut().as_ref().is_some_and(has_news) {
                    self.block.take_news(self.had_state);
                }
            }
        }

        let had_state = self.state.get_mut().is_some();
        let guard = AfterBody {
            block: self,
            had_state,
        };
        let block = &mut *guard.block;
        let lend = |frame: &mut Frame| {
            frame.start = block.start;
            frame.swap_state(block.state.get_mut());
            if block.stage == Stage::OnGivenTimer {
                frame.swap_timer(&mut block.timer);
            }
            if let Some(budget) = &mut budget {
                swap(*budget, &mut frame.budget);
            }
        };
        stack::within(Role::Block, lend, f)
    }

    /// Deals with what the code inside has done to the block: shared it, or stood aside for it.
    #[cold]
    fn take_news(&mut self, had_state: bool) {
        let state = self.state.get_mut().clone().expect("only a state has news");
        if !had_state {
            self.hand_over_to(&state);
        }
        if state.note_return_of_poll() {
            self.gate.open();
        }
    }

    pub(super) fn own_expiry(&self) -> Elapsed {
        Elapsed::new(self.start.when, ElapsedKind::Deadline, self.start.origin)
    }

    /// Ends a block whose body has completed, or is about to be dropped.
    #[inline(always)]
    pub(super) fn finish(&mut self) {
        self.stage = Stage::Returned(RescheduleError::Finished);
        match self.state.get_mut() {
            None if self.timer.is_none() => {}
            None => kept::keep_or_cancel(&mut self.timer, &self.registration),
            Some(state) => state.close(),
        }
    }
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        #[cold]
        fn abandon(block: &mut Block) {
            block.finish();
        }
        if matches!(self.stage, Stage::OnInstalledTimer | Stage::OnGivenTimer) {
            abandon(self);
        }
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (when, ended) = match self.state.lock().clone() {
            Some(state) => (state.when(), state.how_ended()),
            None => (Instant::finite(self.start.when), self.how_ended()),
        };
        f.debug_struct("Deadline")
            .field("when", &when)
            .field("ended", &ended)
            .finish()
    }
}
