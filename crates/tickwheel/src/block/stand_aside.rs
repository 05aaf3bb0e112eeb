//! Standing aside for an enclosing block that is due, so that it ends first and no more code runs in it.
//!
//! The caller is an inner block, a checkpoint or a finished clean-up. It *parks*: it leaves its waker with
//! the outer block and returns `Pending`, which gets through any depth of `FuturesUnordered`. The outer
//! block goes through its own gate, and wakes what is parked if it ends, is moved or turns out to be held.
//!
//! Under a nested `block_on` that `Pending` never reaches the outer block. So the caller also yields,
//! until it sees that the block's poll has returned. If a few yields don't show that, it sets a
//! *backstop* on the background timer. Once that fires, nothing stands aside for the rest of that poll.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};

use super::enclosing;
use super::guest::Seat;
use super::guest_list::{GuestList, List};
use super::stack::{self, Frame};
use super::state::{BlockState, Cause, Due};
use crate::driver::{self, Registration, WakerIdentity, background, identity};
use crate::sync::{HAS_THREADS, Relaxed};
use crate::time::{MILLISECOND, system};

/// Enough to get out of three nested `FuturesUnordered`, so that these start no background thread.
const MOST_YIELDS: u16 = 16;

/// The same under a local driver, where a caller can't park for good. It gets out of 12 levels.
const MOST_LOCAL_YIELDS: u16 = 1 << 13;

/// How long after the last caller has set it the backstop fires.
const BACKSTOP: u64 = 50 * MILLISECOND;

/// The outer block's side.
#[derive(Default)]
pub(super) struct Parked {
    /// By whether each stays there even if a shield holds the block, and then by its key.
    pub wakers: BTreeMap<(bool, u64), Waker>,
    last_key: u64,
    /// How many of the block's polls have returned, of those in which something stood aside.
    returned_polls: u64,
    /// Whether a checkpoint has stopped in the present poll.
    has_checkpoint: bool,
    /// When the backstop fires by the system clock, and its place in the background timer's wheel.
    backstop: Option<(u64, Registration)>,
}

impl BlockState {
    /// Cancels the backstop, and returns whether a checkpoint has stopped for the block.
    #[cold]
    pub(super) fn note_return_of_poll(&self) -> bool {
        self.is_awaited.store(false, Relaxed);
        let mut locked = self.locked.lock();
        let parked = &mut locked.guests().parked;
        parked.returned_polls += 1;
        if let Some((_, registration)) = parked.backstop.take() {
            registration.cancel(background::timer());
        }
        take(&mut parked.has_checkpoint)
    }
}

/// The backstop's waker.
impl Wake for BlockState {
    fn wake(self: Arc<Self>) {
        self.wake_all_waiting();
    }
}

/// A block to stand aside for, what is due there, and whether the caller stops even if it is held.
pub(super) type Outer = (Arc<BlockState>, Due, bool);

/// The block of `frame`, if it is due and the caller must stop for it.
fn find(frame: &Frame, even_if_held: impl FnOnce(Due, &GuestList) -> bool) -> Option<Outer> {
    let (due, block) = (frame.find_due()?, frame.share());
    let mut locked = block.locked.lock();
    let guests = locked.guests();
    let (even_if_held, backstop) = (even_if_held(due, guests), guests.parked.backstop.as_ref());
    let is_out_of_reach = backstop.is_some_and(|(at, _)| *at <= system::now().as_nanos());
    let must_stop = (even_if_held || !guests.is_held()) && !is_out_of_reach;
    must_stop.then(|| (block.clone(), due, even_if_held))
}

/// The innermost block in sight that is due, and that no shield holds.
#[inline]
pub(super) fn due_and_unheld() -> Option<Outer> {
    stack::in_sight(|mut frames| frames.find_map(|it| find(it, |_, _| false)))
}

/// Whether no more code should run in a block that is due, even while a shield holds it. The first
/// shields past the deadline may need such code, but without an end to that they could overlap for ever.
fn is_final(due: Due, guests: &GuestList) -> bool {
    due.cause == Cause::Ending || guests.released_past >= Some(due.when)
}

/// The outermost block in sight whose end [is final](is_final).
#[inline]
pub(super) fn ending() -> Option<Outer> {
    let ending = |frame: &Frame| frame.state.get().and_then(|_| find(frame, is_final));
    stack::in_sight(|frames| frames.filter_map(ending).filter(|it| it.2).last())
}

impl BlockState {
    pub(super) fn stand_aside_for(&self, outer: Outer, waker: &Waker) {
        let mut wait = self.locked.lock().stand_aside.take().unwrap_or_default();
        let _pending = wait.park(outer, waker);
        self.locked.lock().stand_aside = Some(wait);
    }
}

/// The caller's side.
#[derive(Default)]
pub(crate) struct StandAside {
    yields: u16,
    /// Its place in the outer block, the waker there, and the block's `returned_polls` when it first parked.
    parked: Option<(Seat, WakerIdentity, u64)>,
}

impl StandAside {
    pub fn poll_checkpoint(&mut self, waker: &Waker) -> Poll<()> {
        let (mut innermost, mut is_any_due) = (None, false);
        let mut is_final = |due: Due, guests: &GuestList| {
            is_any_due = true;
            is_final(due, guests)
        };
        stack::in_sight(|frames| {
            for outer in frames.filter_map(|frame| find(frame, &mut is_final)) {
                outer.0.locked.lock().guests().parked.has_checkpoint = true;
                outer.0.is_awaited.store(true, Relaxed);
                innermost.get_or_insert(outer);
            }
        });
        if let Some(outer) = innermost {
            return self.park(outer, waker);
        } else if self.yields > 0 || !(is_any_due || enclosing::is_any_budget_overdue()) {
            return Poll::Ready(());
        }
        // One yield lets the shield finish, or a parent on this thread end.
        self.yields = 1;
        waker.wake_by_ref();
        Poll::Pending
    }

    /// Stands aside for the block that [`ending`] gives, if any.
    pub fn poll_ending(&mut self, waker: &Waker) -> Poll<()> {
        ending().map_or(Poll::Ready(()), |outer| self.park(outer, waker))
    }

    fn park(&mut self, (block, due, even_if_held): Outer, waker: &Waker) -> Poll<()> {
        let (clone, before) = (waker.clone(), self.parked.take());
        let before = before.filter(|it| Arc::ptr_eq(&it.0.block, &block));
        let first_poll = before.filter(|it| it.1 == identity(waker)).map(|it| it.2);

        let mut locked = block.locked.lock();
        let parked = &mut locked.guests().parked;
        let key = parked.last_key + 1;
        parked.last_key = key;
        let first_poll = first_poll.unwrap_or(parked.returned_polls);
        let seat = Seat::new(&block, List::Parked(even_if_held), key);
        self.parked = Some((seat, identity(&clone), first_poll));
        parked.wakers.insert((even_if_held, key), clone);
        block.has_waiters.store(true, Relaxed);
        block.is_awaited.store(true, Relaxed);
        let has_reached_block = first_poll != parked.returned_polls;
        drop(locked);
        if (!has_reached_block && self.yield_or_set_backstop(&block)) || !block.confirm(due) {
            waker.wake_by_ref();
        }
        Poll::Pending
    }

    /// Returns true if the caller is to yield.
    fn yield_or_set_backstop(&mut self, block: &Arc<BlockState>) -> bool {
        self.yields = self.yields.saturating_add(1);
        // The background thread may be unable to wake a task under a local driver, so that one polls.
        let (most, is_local) = match HAS_THREADS && driver::has_local() {
            true => (MOST_LOCAL_YIELDS, true),
            false => (MOST_YIELDS, false),
        };
        if self.yields < most || !HAS_THREADS {
            return self.yields < most;
        }
        let mut backstop = block.locked.lock().guests().parked.backstop.take();
        if self.yields == most || backstop.is_none() {
            let (at, registration) = backstop.get_or_insert((0, Registration::new()));
            *at = system::now().as_nanos() + BACKSTOP;
            if !is_local {
                registration.arm(background::timer(), || *at, block.clone().into());
            }
        }
        block.locked.lock().guests().parked.backstop = backstop;
        is_local
    }
}
