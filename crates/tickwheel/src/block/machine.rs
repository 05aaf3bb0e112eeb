//! The state machine of a block, apart from its body.
//!
//! A poll [encloses](Block::enclose) the body's. If the body is ready the block
//! [finishes](Block::finish); if not, it [looks for an expiry](Block::poll_expiry), and waits.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};

use super::respite::Respite;
use super::stack::{self, Frame};
use super::state::Due;
use super::{BlockState, Kind, Window};
use crate::driver::{self, Patience, Registration, Timer, last_timeout};
use crate::time::{Elapsed, ElapsedKind, Instant, Limit, Origin, RescheduleError, system};

pub(crate) struct Block {
    /// The deadline as it was first set. It holds until the block has a `state`.
    when: u64,
    /// `None` on the system clock until the body waits, so a body that is ready needs no timer.
    timer: Option<Timer>,
    /// Unused once the block has a `state`.
    registration: Registration,
    /// Set once something else must reach the block. It is `Some` except while the body is polled.
    state: OnceLock<Option<Arc<BlockState>>>,
    origin: Origin,
    patience: Patience,
    respite: Respite,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// It runs on whichever timer is installed, so what it encloses needn't be told of its own.
    OnInstalledTimer,
    /// It runs, and lends its timer or its state to what it encloses.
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
            when,
            timer,
            registration: Registration::new(),
            state: OnceLock::new(),
            origin,
            patience: Patience::default(),
            respite: Respite::default(),
        }
    }

    /// A block that is on the heap from the start.
    #[inline(always)]
    pub fn shared(timer: Timer, when: u64, origin: Origin, kind: Kind) -> Block {
        let state = Some(BlockState::new(Some(timer), when, kind)).into();
        let mut block = Block::new(None, when, origin);
        block.state = state;
        block
    }

    #[inline]
    fn state(&self) -> Option<&Arc<BlockState>> {
        self.state.get()?.as_ref()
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
        let state = self.state.get_or_init(|| {
            let state = BlockState::new(None, self.when, Kind::Plain);
            self.hand_over_to(&state);
            if let Some(how) = self.how_ended() {
                state.end(how);
            }
            Some(state)
        });
        let state = state
            .clone()
            .expect("a block lends its state only under `&mut`");
        // With no handle at the time, the end wasn't announced.
        match self.how_ended() {
            Some(RescheduleError::Expired) => state.ending.announce(self.plain_expiry()),
            Some(RescheduleError::Finished) => state.ending.announce(self.cancellation(&state)),
            None => {}
        }
        state
    }

    /// Runs `f` inside this block.
    #[inline]
    pub fn enclose<R>(&mut self, f: impl FnOnce() -> R) -> R {
        struct Lent<'a>(&'a mut Block);

        impl Drop for Lent<'_> {
            #[inline]
            fn drop(&mut self) {
                if !stack::try_pop_lone() {
                    self.0.take_back();
                }
            }
        }

        let is_plain = self.stage == Stage::OnInstalledTimer && self.state.get_mut().is_none();
        if !(is_plain && stack::try_push_lone(self.when)) {
            self.lend();
        }
        let _lent = Lent(self);
        f()
    }

    #[inline(never)]
    fn lend(&mut self) {
        stack::push(|| {
            let timer = self.timer.take_if(|_| self.stage == Stage::OnGivenTimer);
            Frame::block(
                self.when,
                timer,
                self.state.get_mut().and_then(Option::take),
            )
        });
    }

    #[inline(never)]
    fn take_back(&mut self) {
        let mut state = None;
        stack::pop(|frame| {
            if frame.timer.is_some() {
                self.timer = frame.timer.take();
            }
            if frame.has_yielded.get() {
                self.respite.note_forced_yield();
            }
            if frame.is_found_due.get() {
                self.patience.run_out();
            }
            state = frame.state.take();
        });
        match (state, self.state.get_mut()) {
            (None, _) => {}
            (state, Some(lent)) => *lent = state,
            // A shield or a budget has shared it just now. Neither can move a deadline.
            (Some(state), None) => {
                self.hand_over_to(&state);
                self.state = Some(state).into();
            }
        }
    }

    /// Gives a new state the block's timer, and its place in that timer's wheel.
    #[cold]
    fn hand_over_to(&self, state: &BlockState) {
        state.set_timer(|| self.timer.clone().unwrap_or_else(driver::choose_late));
        state.registration.take_over(&self.registration);
    }

    /// Whether the body is to be polled in this poll of the block.
    #[inline]
    pub fn admits_body(&mut self) -> bool {
        self.respite.admits_body()
    }

    /// Ends the block if it is due, and otherwise arms `waker`.
    #[inline]
    pub fn poll_expiry(&mut self, waker: &Waker) -> Poll<Elapsed> {
        let awaits_turn = |timer| self.registration.awaits_turn(timer, waker);
        if self.timer.as_ref().is_some_and(awaits_turn) && self.patience.wait_for_turn() {
            Poll::Pending
        } else if self.state.get_mut().is_some() {
            self.poll_shared(waker)
        } else if self.timer.is_none() && self.begin_to_wait(waker) {
            Poll::Pending
        } else {
            self.poll_plain(waker)
        }
    }

    /// The first wait of a block that has no timer yet. Returns false if it is due.
    #[inline(never)]
    fn begin_to_wait(&mut self, waker: &Waker) -> bool {
        if system::has_come(self.when) {
            return false;
        }
        let timer = last_timeout::wait_on_installed(&self.registration, self.when, waker);
        (self.timer, self.patience) = (Some(timer), Patience::BEGUN);
        self.respite = Respite::WAITING;
        true
    }

    #[inline(never)]
    fn poll_plain(&mut self, waker: &Waker) -> Poll<Elapsed> {
        match &mut self.timer {
            Some(timer) if !self.patience.is_due(Some(timer), self.when) => {
                last_timeout::wait(timer, &self.registration, self.when, waker);
                self.respite.wait(timer, waker);
                Poll::Pending
            }
            _ => self.expire(waker),
        }
    }

    #[cold]
    fn expire(&mut self, waker: &Waker) -> Poll<Elapsed> {
        let timer = self.timer.as_ref();
        let yields = |timer| (self.registration).yield_if_woken_early(timer, self.when, waker);
        if timer.is_some_and(yields) || self.respite.puts_off(timer, waker) {
            return Poll::Pending;
        }
        self.stage = Stage::Ended(RescheduleError::Expired);
        if let Some(timer) = timer {
            self.registration.cancel(timer);
        }
        let elapsed = self.plain_expiry();
        elapsed.trace(|| Timer::now_on(timer));
        Poll::Ready(elapsed)
    }

    #[inline(never)]
    fn poll_shared(&mut self, waker: &Waker) -> Poll<Elapsed> {
        loop {
            let Some(Some(state)) = self.state.get_mut() else {
                unreachable!("a block has its state back before it waits");
            };
            // A block that has been giving way wakes itself in any case, so it needn't be armed.
            let due = match self.respite.is_giving_way() {
                true => state.due_by_clock(),
                false => state.poll_due(&mut self.patience, waker),
            };
            let Some(due) = due else {
                self.respite.wait(state.timer(), waker);
                return Poll::Pending;
            };
            if let Some(poll) = self.try_expire_shared(due, waker) {
                return poll;
            }
        }
    }

    /// `None` if what was due has been moved meanwhile.
    #[cold]
    fn try_expire_shared(&mut self, due: Due, waker: &Waker) -> Option<Poll<Elapsed>> {
        let state = self.state.get()?.as_ref()?;
        if state.defer_to_shields(due, waker) || self.respite.puts_off(Some(state.timer()), waker) {
            return Some(Poll::Pending);
        }
        if !state.try_expire(due) {
            return None;
        }
        self.stage = Stage::Ended(RescheduleError::Expired);
        let elapsed = self.shared_expiry(state, due);
        state.ending.announce(elapsed.clone());
        state.disarm();
        // Last, as a subscriber may panic. A budget's end is traced by the block that caused it.
        if due != Due::Budget {
            elapsed.trace(|| state.timer().now());
        }
        Some(Poll::Ready(elapsed))
    }

    fn plain_expiry(&self) -> Elapsed {
        Elapsed::new(self.when, ElapsedKind::Deadline, self.origin)
    }

    fn shared_expiry(&self, state: &BlockState, due: Due) -> Elapsed {
        let window = state.window().map(Window::limit);
        let (when, kind, limit) = match (due, window) {
            (Due::Budget, _) => {
                let elapsed = state.budget().and_then(|budget| budget.elapsed());
                return elapsed.expect("a child is due once its budget has ended");
            }
            (Due::Window(end), _) => (end, ElapsedKind::Idle, window),
            (Due::Deadline(when), _) => {
                let kind = window.map_or(ElapsedKind::Deadline, |_| ElapsedKind::Total);
                (when, kind, (when == self.when).then_some(self.origin.limit))
            }
        };
        let origin = self.origin.with_limit(limit.unwrap_or(Limit::NONE));
        Elapsed::new(when, kind, origin)
    }

    fn cancellation(&self, state: &BlockState) -> Elapsed {
        let origin = self.origin.with_limit(Limit::NONE);
        Elapsed::new(
            state.timer().now().as_nanos(),
            ElapsedKind::Cancelled,
            origin,
        )
    }

    /// Ends a block whose body has completed, or is about to be dropped.
    #[inline]
    pub fn finish(&mut self) {
        self.stage = Stage::Ended(RescheduleError::Finished);
        match self.state.get_mut() {
            None if self.timer.is_none() => {}
            None => last_timeout::keep_or_cancel(&mut self.timer, &self.registration),
            Some(_) => self.finish_shared(),
        }
    }

    #[inline(never)]
    fn finish_shared(&self) {
        let Some(state) = self.state() else {
            return;
        };
        state.end(RescheduleError::Finished);
        // With no handle left there can be no budget, and the clock needn't be read.
        if Arc::strong_count(state) > 1 {
            state.ending.announce(self.cancellation(state));
        }
        state.disarm();
    }
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        if self.how_ended().is_none() {
            self.finish();
        }
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let when = (self.state()).map_or(Instant::finite(self.when), |state| state.when());
        f.debug_struct("Deadline")
            .field("when", &when)
            .field("ended", &self.how_ended())
            .finish()
    }
}
