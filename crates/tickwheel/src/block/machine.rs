//! What a block keeps in its future, and how that goes onto the stack and moves to the heap.

use std::fmt;
use std::mem::swap;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use parking_lot::Mutex;

use super::budget_tree::BudgetNode;
use super::stack::{self, Frame, Role};
use super::state::{BlockState, Kind, Start};
use crate::driver::gate::{BodyPoll, Gate};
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

/// For a `Budget::run`: its budget, which goes into its frame while the body is polled.
type Lent<'a> = Option<&'a mut Option<Arc<BudgetNode>>>;

// The lock guards one pointer, which is set in one step.
impl RefUnwindSafe for Block {}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// It runs on the installed timer, which the code inside it can find for itself.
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
    pub fn shared(timer: (Timer, bool), when: u64, origin: Origin, kind: Kind) -> Block {
        let (timer, passes_timer) = timer;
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
            hand_over(&self.timer, &self.registration, &state);
            if let Some(how) = self.how_ended() {
                let expiry = (how == RescheduleError::Expired).then(|| self.own_expiry());
                state.close_late(expiry);
            }
            state
        };
        self.state.lock().get_or_insert_with(new).clone()
    }

    #[inline(always)]
    pub(super) fn before_poll(&mut self) -> BodyPoll {
        self.gate.before_poll(|tick| match self.state.get_mut() {
            Some(state) => state.registration.armed_at() <= tick && state.is_due_by(tick),
            None => self.start.when <= tick,
        })
    }

    /// Runs `f` inside this block, which is under `budget` if it is a `run`.
    #[inline(always)]
    pub fn enclose<R>(&mut self, mut budget: Lent<'_>, f: impl FnOnce() -> R) -> R {
        let lends_more = budget.is_some() || self.stage == Stage::OnGivenTimer;
        if lends_more || !stack::try_push(&self.start, self.state.get_mut()) {
            self.lend(budget.as_deref_mut());
        }
        let on_panic = scopeguard::guard((self, budget), |it| it.0.take_back(it.1));
        let output = f();
        let (block, budget) = scopeguard::ScopeGuard::into_inner(on_panic);
        if stack::try_pop() {
            return output;
        } else if budget.is_some() || block.stage == Stage::OnGivenTimer {
            block.take_back(budget);
        } else {
            stack::pop(Role::Block, |it| it.swap_state(block.state.get_mut()));
            block.take_news();
        }
        output
    }

    #[inline(always)]
    fn swap_with(&mut self, budget: Lent<'_>, frame: &mut Frame) {
        frame.swap_state(self.state.get_mut());
        if self.stage == Stage::OnGivenTimer {
            frame.swap_timer(&mut self.timer);
        }
        if let Some(budget) = budget {
            swap(budget, &mut frame.budget);
        }
    }

    #[inline(never)]
    fn lend(&mut self, budget: Lent<'_>) {
        stack::push(Role::Block, |frame| {
            frame.set_start(&self.start);
            self.swap_with(budget, frame);
        });
    }

    #[inline(never)]
    fn take_back(&mut self, budget: Lent<'_>) {
        stack::pop(Role::Block, |frame| self.swap_with(budget, frame));
        self.take_news();
    }

    /// The code inside may have given the block a state, or stopped at a checkpoint, which opens its gate.
    #[inline(always)]
    fn take_news(&mut self) {
        let Some(state) = self.state.get_mut() else {
            return;
        };
        if state.chosen_timer().is_none() || self.registration.armed_at() != 0 {
            hand_over(&self.timer, &self.registration, state);
        }
        if state.is_awaited.load(Relaxed) && state.note_return_of_poll() {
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

/// Gives a new state its block's timer, and its place in that timer's wheel.
#[cold]
fn hand_over(timer: &Option<Timer>, registration: &Registration, state: &BlockState) {
    state.set_timer(|| timer.clone().unwrap_or_else(driver::choose_late));
    state.registration.take_over(registration);
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        if matches!(self.stage, Stage::OnInstalledTimer | Stage::OnGivenTimer) {
            self.finish();
        }
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (when, ended) = match self.state.lock().clone() {
            Some(state) => (state.when(), state.how_ended()),
            None => (Instant::finite(self.start.when), self.how_ended()),
        };
        let mut fields = f.debug_struct("Deadline");
        fields.field("when", &when).field("ended", &ended).finish()
    }
}
