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

use super::guest::Seat;
use super::guest_list::{GuestList, List};
use super::stack::{self, Frame};
use super::state::{BlockState, Cause, Due};
use super::{MILLISECOND, enclosing};
use crate::driver::{self, Registration, WakerIdentity, background, identity};
use crate::sync::{HAS_THREADS, Relaxed};
use crate::time::system;

/// Enough to get out of three nested `FuturesUnordered`, so that these start no background thread.
const MOST_YIELDS: u8 = 16;

/// How long after the last caller has set it the backstop fires.
const BACKSTOP: u64 = 50 * MILLISECOND;

/// The outer block's side.
#[derive(Default)]
pub(super) struct Parked {
    /// Those that go on if a shield holds the block, and those that don't.
    pub unless_held: BTreeMap<u64, Waker>,
    even_if_held: BTreeMap<u64, Waker>,
    /// How many of the block's polls have returned, of those in which something stood aside.
    returned_polls: u64,
    /// Whether a checkpoint has stopped in the present poll.
    has_checkpoint: bool,
    /// Its tick on the system clock.
    backstop: Option<(u64, Registration)>,
}

impl Parked {
    pub fn remove(&mut self, key: u64) -> Option<Waker> {
        self.unless_held
            .remove(&key)
            .or_else(|| self.even_if_held.remove(&key))
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Waker> + use<> {
        take(&mut self.unless_held)
            .into_values()
            .chain(take(&mut self.even_if_held).into_values())
    }

    fn is_out_of_reach(&self) -> bool {
        self.backstop
            .as_ref()
            .is_some_and(|(at, _)| *at <= system::now().as_nanos())
    }
}

impl BlockState {
    #[inline]
    pub(super) fn was_stood_aside_for(&self) -> bool {
        self.is_awaited.load(Relaxed)
    }

    /// Cancels the backstop, and returns whether a checkpoint has stopped for the block.
    pub(super) fn note_return_of_poll(&self) -> bool {
        if !self.is_awaited.swap(false, Relaxed) {
            return false;
        }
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

/// A block to stand aside for.
struct Outer {
    block: Arc<BlockState>,
    due: Due,
    even_if_held: bool,
}

impl Outer {
    /// The block of `frame`, if it is due and the caller must stop for it.
    fn find(
        frame: &Frame,
        even_if_held: impl FnOnce(Due, &mut GuestList) -> bool,
    ) -> Option<Outer> {
        let (due, block) = (frame.find_due()?, frame.share());
        let mut locked = block.locked.lock();
        let guests = locked.guests();
        let even_if_held = even_if_held(due, guests);
        let must_stop = (even_if_held || !guests.is_held()) && !guests.parked.is_out_of_reach();
        must_stop.then(|| Outer {
            block: block.clone(),
            due,
            even_if_held,
        })
    }
}

/// For a block that is about to end, whose state `share` gives. An outer one that is due and can end
/// should be the one to report.
pub(super) fn poll_before_end(share: impl FnOnce() -> Arc<BlockState>, waker: &Waker) -> Poll<()> {
    let innermost =
        stack::in_sight(|frames| frames.filter_map(|it| Outer::find(it, |_, _| false)).next());
    let Some(outer) = innermost else {
        return Poll::Ready(());
    };
    let state = share();
    let mut wait = state.locked.lock().stand_aside.take().unwrap_or_default();
    wait.park(outer, waker);
    state.locked.lock().stand_aside = Some(wait);
    Poll::Pending
}

/// The caller's side.
#[derive(Default)]
pub(crate) struct StandAside {
    yields: u8,
    /// With the waker that is parked, and the outer block's `returned_polls` when that came.
    parked: Option<(Seat, WakerIdentity, u64)>,
}

impl StandAside {
    /// For a checkpoint. It goes on while the first shields past the deadline run, as they may be waiting
    /// for what comes after it.
    pub fn poll_checkpoint(&mut self, waker: &Waker) -> Poll<()> {
        let (mut innermost, mut is_any_due) = (None, false);
        stack::in_sight(|frames| {
            for frame in frames {
                let is_final = |due: Due, guests: &mut GuestList| {
                    is_any_due = true;
                    due.cause == Cause::Ending || guests.released_past == Some(due.when)
                };
                if let Some(outer) = Outer::find(frame, is_final) {
                    outer.block.locked.lock().guests().parked.has_checkpoint = true;
                    outer.block.is_awaited.store(true, Relaxed);
                    innermost.get_or_insert(outer);
                }
            }
        });
        if let Some(outer) = innermost {
            self.park(outer, waker);
        } else if self.yields == 0 && (is_any_due || enclosing::is_any_budget_overdue()) {
            // This lets the shield finish, or a parent on this thread end.
            self.yields = 1;
            waker.wake_by_ref();
        } else {
            return Poll::Ready(());
        }
        Poll::Pending
    }

    /// Stands aside for the outermost block in sight that is ending, held or not.
    pub fn poll_ending(&mut self, waker: &Waker) -> Poll<()> {
        let outermost = stack::in_sight(|frames| {
            let ending = frames.filter(|frame| frame.is_ending());
            ending
                .filter_map(|frame| Outer::find(frame, |_, _| true))
                .last()
        });
        let Some(outer) = outermost else {
            return Poll::Ready(());
        };
        self.park(outer, waker);
        Poll::Pending
    }

    fn park(&mut self, outer: Outer, waker: &Waker) {
        let (Outer { block, due, .. }, clone) = (&outer, waker.clone());
        let is_same = |(seat, known, _): &(Seat, _, _)| {
            Arc::ptr_eq(&seat.block, block) && *known == identity(waker)
        };
        let first_poll = self.parked.take().filter(is_same).map(|(.., poll)| poll);

        let mut locked = block.locked.lock();
        let (key, parked) = (locked.guests().new_key(), &mut locked.guests().parked);
        let first_poll = first_poll.unwrap_or(parked.returned_polls);
        let seat = Seat {
            block: block.clone(),
            list: List::Parked,
            key,
        };
        self.parked = Some((seat, identity(&clone), first_poll));
        match outer.even_if_held {
            true => parked.even_if_held.insert(key, clone),
            false => parked.unless_held.insert(key, clone),
        };
        block.has_wakers.store(true, Relaxed);
        block.is_awaited.store(true, Relaxed);

        let mut must_yield = false;
        if first_poll == parked.returned_polls {
            self.yields = self.yields.saturating_add(1);
            // The background thread may be unable to wake a task that has a local driver.
            must_yield = self.yields < MOST_YIELDS || (HAS_THREADS && driver::has_local());
            if HAS_THREADS
                && self.yields >= MOST_YIELDS
                && (self.yields == MOST_YIELDS || parked.backstop.is_none())
            {
                let (at, registration) = parked
                    .backstop
                    .get_or_insert_with(|| (0, Registration::new()));
                *at = system::now().as_nanos() + BACKSTOP;
                if !must_yield {
                    registration.arm(background::timer(), || *at, block.clone().into());
                }
            }
        }
        drop(locked);
        if must_yield || !block.confirm(*due) {
            waker.wake_by_ref();
        }
    }
}
