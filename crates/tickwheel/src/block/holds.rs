//! What keeps a block that is due from ending, and what waits for that.
//!
//! A *holder* is a running shield, or the grace of an inner block. It holds the blocks around it until
//! it is released. If nothing polls it, it holds only until the blocks inside it, its *limits*, are due.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Waker;

use slab::Slab;

use super::bounds::MOST_YIELDS;
use crate::driver::{Timer, WakerIdentity, identity};
use crate::sync::Mutex;
use crate::time::NEVER;

/// A moment on the clock of the block that asks whether it is held.
#[derive(Clone, Copy)]
pub(super) struct Moment<'a> {
    pub timer: &'a Timer,
    pub tick: u64,
}

/// A block, as the holder around it sees it.
pub(super) trait Limit: Send + Sync {
    fn has_ended(&self) -> bool;

    /// The tick by which it expects its next poll. It is after `now` unless that poll is overdue.
    fn needs_poll_by(&self, now: Moment<'_>) -> u64;
}

pub(crate) struct Holder {
    limits: Mutex<Vec<Arc<dyn Limit>>>,
    /// Until then its limits are unknown, so it holds only for as long as it is being polled.
    pub(super) has_begun: AtomicBool,
}

impl Holder {
    pub(super) fn new() -> Arc<Holder> {
        Arc::new(Holder {
            limits: Mutex::new(Vec::new()),
            has_begun: false.into(),
        })
    }

    pub(super) fn add_limit(&self, limit: Arc<dyn Limit>) {
        let mut limits = self.limits.lock();
        if limits.len() == limits.capacity() {
            limits.retain(|limit| !limit.has_ended());
            // Without spare room, each later call could scan them all again.
            let len = limits.len();
            limits.reserve(len);
        }
        limits.push(limit);
    }

    /// A tick after `now` until which it is sure to hold; `None` if all its limits are overdue.
    fn holds_until(&self, now: Moment<'_>) -> Option<u64> {
        let mut limits = self.limits.lock();
        while limits.last().is_some_and(|limit| limit.has_ended()) {
            limits.pop();
        }
        if limits.is_empty() {
            return self.has_begun.load(Relaxed).then_some(NEVER);
        }
        let running = limits.iter().rev().filter(|limit| !limit.has_ended());
        let mut ends = running.map(|limit| limit.needs_poll_by(now));
        ends.find(|&end| end > now.tick)
    }
}

/// How far a block has been held past its deadline. After either, no new holder starts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Overrun {
    /// The block would have ended but for a holder.
    Held,
    /// A holder has been released since the deadline.
    Released,
}

/// What a block that is due should do about its holders.
pub(super) enum Verdict {
    Free,
    /// Wait until this tick, or a wake.
    HeldUntil(u64),
    /// Yield, and ask again.
    Undecided,
}

/// One block's holders.
#[derive(Default)]
pub(super) struct Holds {
    holders: Slab<Arc<Holder>>,
    /// Where the search for a holder that still holds starts, so that n holders cost n steps in all.
    cursor: usize,
    /// The holder that was polled last, if one has been since the last verdict.
    pub polled: Option<usize>,
    /// Whether a holder has started late since the last verdict. Its siblings may be about to.
    pub has_late_start: bool,
    /// The deadline that was overrun, and how far.
    overrun: Option<(u64, Overrun)>,
    /// How many verdicts there have been, wrapped.
    pub verdicts: u32,
    /// The verdicts in a row in which every holder's limits were overdue, and none was polled.
    quiet_verdicts: u8,
    /// The holder that the block waits for, and the block's waker.
    awaited: Option<(usize, Waker)>,
    /// What has given way to the block, in the order it came, each once.
    parked: Vec<Waker>,
    is_parked: HashSet<WakerIdentity>,
}

impl Holds {
    pub fn is_empty(&self) -> bool {
        self.holders.is_empty()
    }

    pub fn add(&mut self, holder: Arc<Holder>) -> usize {
        self.holders.insert(holder)
    }

    /// Returns the holder, to be dropped outside the lock, and the wakers to wake.
    pub fn release(&mut self, key: usize) -> (Option<Arc<Holder>>, Vec<Waker>) {
        let holder = self.holders.try_remove(key);
        if self.holders.is_empty() {
            (self.holders, self.cursor) = (Slab::new(), 0);
            return (holder, self.take_wakers());
        }
        let awaited = self.awaited.take_if(|(awaited, _)| *awaited == key);
        (holder, awaited.into_iter().map(|it| it.1).collect())
    }

    pub fn overrun(&self, deadline: u64) -> Option<Overrun> {
        let (overrun_deadline, overrun) = self.overrun?;
        (overrun_deadline == deadline).then_some(overrun)
    }

    pub fn note_overrun(&mut self, deadline: u64, overrun: Overrun) {
        let furthest = self.overrun(deadline).map_or(overrun, |it| it.max(overrun));
        self.overrun = Some((deadline, furthest));
    }

    /// Lets new holders start again, unless one has been released since the deadline.
    pub fn admit_more(&mut self) {
        self.overrun
            .take_if(|(_, overrun)| *overrun == Overrun::Held);
    }

    /// A tick after `now` until which the block is sure to be held, if there is one.
    pub fn held_until(&mut self, now: Moment<'_>) -> Option<u64> {
        let mut keys = (self.cursor..self.holders.capacity()).chain(0..self.cursor);
        let until = |key| Some((key, self.holders.get(key)?.holds_until(now)?));
        let (key, until) = keys.find_map(until)?;
        self.cursor = key;
        Some(until)
    }

    /// For the block's own poll, when `deadline` has passed. `waker` is swapped for the one kept before.
    pub fn verdict(
        &mut self,
        deadline: u64,
        now: Moment<'_>,
        waker: &mut Option<Waker>,
    ) -> Verdict {
        self.verdicts = self.verdicts.wrapping_add(1);
        let polled = self.polled.take().filter(|&key| self.holders.contains(key));
        if std::mem::take(&mut self.has_late_start) {
            return Verdict::Undecided;
        }
        self.note_overrun(deadline, Overrun::Held);
        let (key, until) = if let Some(key) = polled {
            match self.holders[key].holds_until(now) {
                Some(until) => (key, until),
                // It was polled since the verdict just before this one, so its limits can end it.
                None if self.quiet_verdicts > 0 => (key, NEVER),
                // That poll may have been long ago.
                None => {
                    self.quiet_verdicts = 1;
                    return Verdict::Undecided;
                }
            }
        } else if let Some(until) = self.held_until(now) {
            (self.cursor, until)
        } else if self.quiet_verdicts < MOST_YIELDS {
            // A holder that has been woken may be far back in the queue of a `FuturesUnordered`.
            self.quiet_verdicts += 1;
            return Verdict::Undecided;
        } else {
            return Verdict::Free;
        };
        self.quiet_verdicts = 0;
        let awaited = waker.take().map(|waker| (key, waker));
        *waker = std::mem::replace(&mut self.awaited, awaited).map(|it| it.1);
        Verdict::HeldUntil(until)
    }

    pub fn is_parked(&self, waker: &Waker) -> bool {
        self.is_parked.contains(&identity(waker))
    }

    /// Takes `waker`, unless it is parked already.
    pub fn park(&mut self, waker: &mut Option<Waker>) {
        let new = waker.take_if(|waker| self.is_parked.insert(identity(waker)));
        self.parked.extend(new);
    }

    /// The block's waker, and those that are parked.
    pub fn take_wakers(&mut self) -> Vec<Waker> {
        (self.is_parked, self.quiet_verdicts) = (HashSet::new(), 0);
        let mut wakers = std::mem::take(&mut self.parked);
        wakers.extend(self.awaited.take().map(|it| it.1));
        wakers
    }
}
