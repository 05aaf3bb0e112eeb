//! The state machine of a block, apart from its body.
//!
//! A poll [encloses](Block::enclose) the body's. If the body is ready the block
//! [finishes](Block::finish); if not, it [looks for an expiry](Block::poll_expiry), and waits.

use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::Arc;
use std::task::{Poll, Waker, ready};

use parking_lot::Mutex;

use super::expiry::{BodyPoll, Gate, Proof, Question, WakeAt};
use super::state::{BlockState, Kind, Start};
use super::{outer_wait, shared_poll, stack};
use crate::driver::forced_yield::is_noop;
use crate::driver::{self, Registration, Timer, last_timeout};
use crate::sync::Relaxed;
use crate::time::{Elapsed, ElapsedKind, Instant, Limit, Origin, RescheduleError};

pub(crate) struct Block {
    /// Its deadline is used only until the block has a `state`.
    start: Start,
    /// `None` on the system clock until the body waits, so a body that is ready needs no timer.
    timer: Option<Timer>,
    /// Unused once the block has a `state`.
    registration: Registration,
    /// Set once something else must reach the block, and lent to the stack while the body is polled.
    /// Only [`share`](Self::share) takes the lock; a poll has `&mut`.
    state: Mutex<Option<Arc<BlockState>>>,
    gate: Gate,
    stage: Stage,
}

// The lock guards one pointer, which is set in one step.
impl RefUnwindSafe for Block {}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// It runs on whichever timer is installed, so what it encloses needn't be told of its own.
    OnInstalledTimer,
    /// It runs, and lends its timer to what it encloses.
    OnGivenTimer,
    Ended(RescheduleError),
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
            gate: Gate::new(origin.limit == Limit::NONE),
        }
    }

    /// A block that is on the heap from the start. Only one under a budget may have no `timer`.
    #[inline(always)]
    pub fn shared(
        timer: Option<Timer>,
        passes_timer: bool,
        when: u64,
        origin: Origin,
        kind: Kind,
    ) -> Block {
        let state = BlockState::new(timer, passes_timer, Start { when, origin }, kind);
        let mut block = Block::new(None, when, origin);
        *block.state.get_mut() = Some(state);
        block
    }

    #[inline]
    fn how_ended(&self) -> Option<RescheduleError> {
        match self.stage {
            Stage::Ended(how) => Some(how),
            _ => None,
        }
    }

    /// The block's state, which is moved to the heap if it isn't there yet.
    pub fn share(&self) -> Arc<BlockState> {
        let new = || {
            let given = self.timer.clone();
            let given = given.filter(|_| self.stage == Stage::OnGivenTimer);
            let passes_timer = given.is_some();
            let state = BlockState::new(given, passes_timer, self.start, Kind::Plain);
            self.hand_over_to(&state);
            state
        };
        let state = self.state.lock().get_or_insert_with(new).clone();
        // If there was no handle when the block ended, its error wasn't kept.
        if let Some(how) = self.how_ended() {
            state.stop();
            if how == RescheduleError::Expired {
                state.mark_expired();
                state.close(|| self.plain_expiry());
            }
            state.close(|| shared_poll::completion(&state));
        }
        state
    }

    /// Runs `f` inside this block. `is_poll` is false for the call that makes its body.
    #[inline]
    pub fn enclose<R>(&mut self, is_poll: bool, f: impl FnOnce() -> R) -> R {
        struct Lent<'a> {
            block: &'a mut Block,
            had_state: bool,
        }

        impl Drop for Lent<'_> {
            #[inline]
            fn drop(&mut self) {
                let state = self.had_state.then(|| self.block.state.get_mut());
                if !stack::try_pop_plain(state) {
                    self.block.take_back(self.had_state);
                }
            }
        }

        let had_state = match self.state.get_mut() {
            None if self.stage == Stage::OnInstalledTimer && stack::try_push_plain(self.start) => {
                false
            }
            state => {
                (state.as_deref().is_some_and(BlockState::is_plain) && stack::try_push_state(state))
                    || self.lend(is_poll)
            }
        };
        let _lent = Lent {
            block: self,
            had_state,
        };
        f()
    }

    /// Pushes a frame, and returns whether that has the block's state.
    #[inline(never)]
    fn lend(&mut self, is_poll: bool) -> bool {
        let is_in_outer_grace = |state: &&Arc<BlockState>| state.is_in_outer_grace.load(Relaxed);
        if let Some(state) = self.state.get_mut().as_ref().filter(is_in_outer_grace) {
            // That grace may be over, or this block may have been moved out of it.
            let is_still = stack::enclosing_grace().is_some();
            state.is_in_outer_grace.store(is_still, Relaxed);
        }
        if let Some(holder) = stack::enclosing_shield().filter(|_| is_poll) {
            let state = self.share();
            let is_new = state.limit_list.swap(holder.list_id(), Relaxed) != holder.list_id();
            if is_new && !matches!(state.kind, Kind::Call(_)) {
                holder.add_limit(state);
            }
        }
        let state = self.state.get_mut().take();
        let has_state = state.is_some();
        let lends_timer = !has_state && self.stage == Stage::OnGivenTimer;
        stack::push_block(self.start, || (self.timer.take_if(|_| lends_timer), state));
        has_state
    }

    #[inline(never)]
    fn take_back(&mut self, had_state: bool) {
        let mut state = None;
        stack::pop(|frame| {
            if frame.timer.is_some() {
                self.timer = frame.timer.take();
            }
            // One that waits for an outer deadline has passed its own gate before.
            let waits_for_outer = |it: &Arc<BlockState>| it.outer_deadline.load(Relaxed) != 0;
            if frame.is_gate_open.get() && !frame.block().is_some_and(waits_for_outer) {
                self.gate.open();
            }
            state = frame.state.take();
        });
        // Something inside may have shared it just now. Nothing there can move its deadline.
        if let Some(new) = state.as_ref().filter(|_| !had_state) {
            self.hand_over_to(new);
        }
        *self.state.get_mut() = state;
    }

    /// Gives a new state the block's timer, and its place in that timer's wheel.
    #[cold]
    fn hand_over_to(&self, state: &BlockState) {
        state.set_timer(|| self.timer.clone().unwrap_or_else(driver::choose_late));
        state.registration.take_over(&self.registration);
    }

    #[inline]
    pub fn before_poll(&self) -> BodyPoll {
        self.gate.before_poll()
    }

    /// Ends the block if it is due, and otherwise arms `waker`.
    #[inline(always)]
    pub fn poll_expiry(&mut self, body: BodyPoll, waker: &Waker) -> Poll<Elapsed> {
        let is_waiting = match &self.timer {
            Some(timer) => self.registration.awaits_turn(timer, waker) && self.gate.count_poll(),
            None => self.state.get_mut().is_none() && self.take_over_last_timeout(waker),
        };
        if is_waiting {
            return Poll::Pending;
        }
        self.poll_gate(body, waker)
    }

    #[inline(never)]
    fn poll_gate(&mut self, body: BodyPoll, waker: &Waker) -> Poll<Elapsed> {
        let Some(state) = self.state.get_mut() else {
            return self.poll_plain(body, waker);
        };
        let elapsed = ready!(shared_poll::poll(state, &mut self.gate, body, waker));
        self.stage = Stage::Ended(state.how_ended().unwrap_or(RescheduleError::Finished));
        Poll::Ready(elapsed)
    }

    /// Begins to wait with the place in a wheel that this thread's last timeout left, if that will do.
    #[inline(never)]
    fn take_over_last_timeout(&mut self, waker: &Waker) -> bool {
        let (registration, when) = (&self.registration, self.start.when);
        let is_armed = match &mut self.timer {
            _ if is_noop(waker) || self.start.origin.limit.nanos == 0 => false,
            Some(timer) => last_timeout::take_over_on(timer, registration, when, waker),
            None => {
                let taken = last_timeout::take_over_on_installed(registration, when, waker);
                let is_armed = taken.is_ok();
                self.timer = taken.map_or_else(|unarmed| unarmed, Some);
                is_armed
            }
        };
        if is_armed {
            self.gate = Gate::WAITING;
        }
        is_armed
    }

    #[inline(never)]
    fn poll_plain(&mut self, body: BodyPoll, waker: &Waker) -> Poll<Elapsed> {
        let is_first_wait = self.stage == Stage::OnGivenTimer && self.gate.is_new();
        if is_first_wait && self.take_over_last_timeout(waker) {
            return Poll::Pending;
        }
        let Start { when, origin } = self.start;
        let timer = &*self.timer.get_or_insert_with(driver::choose_late);
        let proof = Proof::for_limit(origin.limit);
        let question = Question {
            timer,
            when,
            proof,
            waker,
        };
        if let Err(WakeAt(tick)) = self.gate.poll_passed(question) {
            self.registration.wait(timer, || tick, waker);
            return Poll::Pending;
        }
        if self.gate.should_yield(question, body, false) {
            return Poll::Pending;
        }
        let proven = question.proven();
        if outer_wait::unproven_deadline(proven, waker).is_some() {
            // Only a state has room to note that deadline.
            self.share();
            return self.poll_gate(body, waker);
        }
        ready!(self.gate.begin_to_end().poll_before_end(proven, waker));
        ready!(self.gate.poll_report(timer, waker));
        self.stage = Stage::Ended(RescheduleError::Expired);
        self.registration.cancel(timer);
        let elapsed = self.plain_expiry();
        elapsed.trace(|| Timer::now_on(self.timer.as_ref()));
        Poll::Ready(elapsed)
    }

    fn plain_expiry(&self) -> Elapsed {
        Elapsed::new(self.start.when, ElapsedKind::Deadline, self.start.origin)
    }

    /// Ends a block whose body has completed, or is about to be dropped.
    #[inline(always)]
    pub fn finish(&mut self) {
        self.stage = Stage::Ended(RescheduleError::Finished);
        match self.state.get_mut() {
            None if self.timer.is_none() => {}
            None => last_timeout::keep_or_cancel(&mut self.timer, &self.registration),
            Some(state) => shared_poll::finish(state),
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
        if self.how_ended().is_none() {
            abandon(self);
        }
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (first, state) = (Instant::finite(self.start.when), self.state.lock().clone());
        f.debug_struct("Deadline")
            .field("when", &state.map_or(first, |state| state.when()))
            .field("ended", &self.how_ended())
            .finish()
    }
}
