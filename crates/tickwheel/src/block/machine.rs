//! The state machine of a block, apart from its body.
//!
//! A poll [encloses](Block::enclose) the body's. If the body is ready the block
//! [finishes](Block::finish); if not, it [looks for an expiry](Block::poll_expiry), and waits.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};

use super::give_way::Respite;
use super::stack::{self, Frame};
use super::state::Due;
use super::{BlockState, Kind, Window};
use crate::driver::{self, Patience, Registration, Timer, last_timeout};
use crate::time::{Elapsed, ElapsedKind, Instant, Limit, Origin, RescheduleError};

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
    how_ended: Option<RescheduleError>,
}

impl Block {
    /// A `timer` of `None` is one on the system clock, to be chosen when it is needed.
    #[inline]
    pub fn new(timer: Option<Timer>, when: u64, origin: Origin) -> Block {
        Block {
            when,
            timer,
            registration: Registration::new(),
            state: OnceLock::new(),
            origin,
            patience: Patience::default(),
            respite: Respite::default(),
            how_ended: None,
        }
    }

    /// A block that is on the heap from the start.
    #[inline]
    pub fn shared(timer: Timer, when: u64, origin: Origin, kind: Kind) -> Block {
        let mut block = Block::new(None, when, origin);
        block.state = Some(BlockState::new(Some(timer), when, kind)).into();
        block
    }

    #[inline]
    fn state(&self) -> Option<&Arc<BlockState>> {
        self.state.get()?.as_ref()
    }

    /// The block's state, which is moved to the heap if it isn't there yet.
    pub fn share(&self) -> Arc<BlockState> {
        let state = self.state.get_or_init(|| {
            let state = BlockState::new(self.timer.clone(), self.when, Kind::Plain);
            state.registration.take_over(&self.registration);
            if let Some(how) = self.how_ended {
                state.end(how);
            }
            Some(state)
        });
        let state = state
            .clone()
            .expect("a block lends its state only under `&mut`");
        // With no handle at the time, the end wasn't announced.
        match self.how_ended {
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
                stack::pop(|frame| self.0.take_back(frame));
            }
        }

        stack::push(|| {
            let state = self.state.get_mut().and_then(Option::take);
            Frame::block(self.when, self.timer.take(), state)
        });
        let _lent = Lent(self);
        f()
    }

    #[inline]
    fn take_back(&mut self, frame: Frame) {
        // It is `None`, and forgetting it spares the check.
        std::mem::forget(std::mem::replace(&mut self.timer, frame.timer));
        self.respite.has_body_yielded = frame.has_yielded.get();
        if frame.is_found_due.get() {
            self.patience.run_out();
        }
        if let Some(state) = frame.state.into_inner() {
            self.take_back_state(state);
        }
    }

    fn take_back_state(&mut self, state: Arc<BlockState>) {
        match self.state.get_mut() {
            Some(lent) => *lent = Some(state),
            // A shield or a budget has shared it just now. Neither can move a deadline.
            None => {
                state.registration.take_over(&self.registration);
                self.state = Some(state).into();
            }
        }
    }

    /// True while the block is due, and only lets others go first. Its body must get no further.
    #[inline]
    pub fn is_giving_way(&self) -> bool {
        self.respite.is_giving_way()
    }

    /// Ends the block if it is due, and otherwise arms `waker`. `had_coop_budget` is as it was before
    /// the body's poll.
    #[inline]
    pub fn poll_expiry(&mut self, had_coop_budget: bool, waker: &Waker) -> Poll<Elapsed> {
        if self.state.get_mut().is_some() {
            return self.poll_shared(had_coop_budget, waker);
        }
        if self.patience.is_due(self.timer.as_ref(), self.when) {
            return self.expire(had_coop_budget, waker);
        }
        let registration = &self.registration;
        if !(self.timer.as_ref()).is_some_and(|it| registration.covers(it, self.when, waker)) {
            self.arm(waker);
        }
        self.respite.wait(waker);
        Poll::Pending
    }

    #[inline(never)]
    fn arm(&mut self, waker: &Waker) {
        if self.registration.armed_at() == 0 {
            let is_wanted = |kept: &Timer| match &self.timer {
                Some(timer) => timer.shares_driver_with(kept),
                None => driver::is_installed(kept),
            };
            let kept = last_timeout::take(&self.registration, self.when, waker, is_wanted);
            self.timer = kept.or(self.timer.take());
        }
        let timer = self.timer.get_or_insert_with(driver::choose_late);
        self.registration.wait(timer, || self.when, waker);
    }

    #[cold]
    fn expire(&mut self, had_coop_budget: bool, waker: &Waker) -> Poll<Elapsed> {
        let timer = self.timer.as_ref();
        if self.respite.puts_off(had_coop_budget, timer, waker) {
            return Poll::Pending;
        }
        self.how_ended = Some(RescheduleError::Expired);
        if let Some(timer) = timer {
            self.registration.cancel(timer);
        }
        let elapsed = self.plain_expiry();
        elapsed.trace(|| Timer::now_on(timer));
        Poll::Ready(elapsed)
    }

    fn poll_shared(&mut self, had_coop_budget: bool, waker: &Waker) -> Poll<Elapsed> {
        let Some(Some(state)) = self.state.get() else {
            unreachable!("a block has its state back before it waits");
        };
        while let Some(due) = state.poll_due(&mut self.patience, waker) {
            let timer = Some(&state.timer);
            if state.defer_to_shields(due, waker)
                || self.respite.puts_off(had_coop_budget, timer, waker)
            {
                return Poll::Pending;
            }
            if state.try_expire(due) {
                self.how_ended = Some(RescheduleError::Expired);
                let elapsed = self.shared_expiry(state, due);
                state.ending.announce(elapsed.clone());
                state.disarm();
                // Last, as a subscriber may panic. A budget's end is traced by the block that caused it.
                if due != Due::Budget {
                    elapsed.trace(|| state.timer.now());
                }
                return Poll::Ready(elapsed);
            }
        }
        self.respite.wait(waker);
        Poll::Pending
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
        Elapsed::new(state.timer.now().as_nanos(), ElapsedKind::Cancelled, origin)
    }

    /// Ends a block whose body has completed, or is about to be dropped.
    #[inline]
    pub fn finish(&mut self) {
        self.how_ended = Some(RescheduleError::Finished);
        match self.state.get_mut() {
            None => last_timeout::keep_or_cancel(&mut self.timer, &self.registration),
            Some(_) => self.finish_shared(),
        }
    }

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
        if self.how_ended.is_none() {
            self.finish();
        }
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let when = (self.state()).map_or(Instant::finite(self.when), |state| state.when());
        f.debug_struct("Deadline")
            .field("when", &when)
            .field("ended", &self.how_ended)
            .finish()
    }
}
