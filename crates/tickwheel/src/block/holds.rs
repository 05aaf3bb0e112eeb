//! What keeps a block that is due from ending, and what waits for that.
//!
//! A *holder* is a running shield, or the grace of an inner block. It holds the blocks around it until
//! it is released. If nothing polls it, it holds only until the blocks inside it, its *limits*, are due.
//!
//! To find out whether anything polls a holder whose limits are overdue, the block *questions* it: it
//! wakes the holder, and yields for a while. A holder that is polled *answers*: it forgets those
//! limits, since it evidently goes on without them.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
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
pub(super) trait InnerBlock: Send + Sync {
    fn has_ended(&self) -> bool;

    /// The tick by which it expects its next poll. It is after `now` unless that poll is overdue.
    fn needs_poll_by(&self, now: Moment<'_>) -> u64;
}

pub(crate) struct Holder {
    /// Names the present list of limits, so that a block can tell whether it is in it.
    list_id: AtomicU64,
    locked: Mutex<Limits>,
}

#[derive(Default)]
struct Limits {
    list: Vec<Arc<dyn InnerBlock>>,
    /// Until its first poll its limits are unknown, and count as overdue.
    has_begun: bool,
    is_questioned: bool,
    waker: Option<Waker>,
}

fn new_list_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

impl Holder {
    pub(super) fn new() -> Arc<Holder> {
        Arc::new(Holder {
            list_id: new_list_id().into(),
            locked: Mutex::new(Limits::default()),
        })
    }

    pub(super) fn list_id(&self) -> u64 {
        self.list_id.load(Relaxed)
    }

    pub(super) fn add_limit(&self, limit: Arc<dyn InnerBlock>) {
        let list = &mut self.locked.lock().list;
        if list.len() == list.capacity() {
            list.retain(|limit| !limit.has_ended());
            // Without spare room, each later call could scan them all again.
            list.reserve(list.len());
        }
        list.push(limit);
    }

    /// Notes a poll of the holder, and returns whether that answers a question.
    pub(super) fn note_poll(&self, waker: &Waker) -> bool {
        let waker = waker.clone();
        let mut limits = self.locked.lock();
        limits.has_begun = true;
        let is_answer = std::mem::take(&mut limits.is_questioned);
        let stale = is_answer.then(|| std::mem::take(&mut limits.list));
        let old_waker = limits.waker.replace(waker);
        drop(limits);
        drop((stale, old_waker));
        if is_answer {
            self.list_id.store(new_list_id(), Relaxed);
        }
        is_answer
    }

    fn question(&self) -> Option<Waker> {
        let mut limits = self.locked.lock();
        limits.is_questioned = true;
        limits.waker.take()
    }

    /// A tick after `now` until which it is sure to hold; `None` if all its limits are overdue.
    fn holds_until(&self, now: Moment<'_>) -> Option<u64> {
        let mut limits = self.locked.lock();
        while limits.list.last().is_some_and(|limit| limit.has_ended()) {
            limits.list.pop();
        }
        if limits.list.is_empty() {
            return limits.has_begun.then_some(NEVER);
        }
        let running = limits.list.iter().rev().filter(|limit| !limit.has_ended());
        let mut ends = running.map(|limit| limit.needs_poll_by(now));
        ends.find(|&end| end > now.tick)
    }
}

/// How far shields have taken a block past its deadline.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Overrun {
    /// A shield started after the deadline and ended in one poll. We can't yet tell a `join` of shields
    /// from a loop of them.
    Unwaited,
    /// The block would have ended but for a holder. No new shield starts.
    Held,
    /// A holder has been released since the deadline. No new grace starts either, and checkpoints stop.
    Released,
}

/// What a block that is due should do about its holders.
pub(super) enum Verdict {
    Free,
    /// Wait until this tick, or a wake.
    HeldUntil(u64),
    /// Wake these holders, yield, and ask again.
    Undecided(Vec<Waker>),
}

/// One block's holders.
#[derive(Default)]
pub(super) struct Holds {
    holders: Slab<Arc<Holder>>,
    /// Where the search for a holder that still holds starts, so that n holders cost n steps in all.
    cursor: usize,
    /// Whether a holder has answered since the last verdict. Others may be about to.
    pub has_answer: bool,
    /// Whether a holder has started late since the last verdict. Its siblings may be about to.
    pub has_late_start: bool,
    /// The deadline that was overrun, and how far.
    overrun: Option<(u64, Overrun)>,
    /// How many verdicts there have been, wrapped.
    pub verdicts: u32,
    /// The verdicts in a row in which every holder's limits were overdue, and none answered.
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
        if std::mem::take(&mut self.has_late_start) {
            return Verdict::Undecided(Vec::new());
        }
        self.note_overrun(deadline, Overrun::Held);
        if std::mem::take(&mut self.has_answer) {
            self.quiet_verdicts = 0;
            return Verdict::Undecided(Vec::new());
        }
        let Some(until) = self.held_until(now) else {
            return self.wait_for_answers();
        };
        self.quiet_verdicts = 0;
        let awaited = waker.take().map(|waker| (self.cursor, waker));
        *waker = std::mem::replace(&mut self.awaited, awaited).map(|it| it.1);
        Verdict::HeldUntil(until)
    }

    /// It takes many yields, as a holder may be far back in the queue of a `FuturesUnordered`.
    fn wait_for_answers(&mut self) -> Verdict {
        let mut questioned = Vec::new();
        match self.quiet_verdicts {
            MOST_YIELDS => return Verdict::Free,
            0 => questioned.extend(self.holders.iter().filter_map(|(_, it)| it.question())),
            _ => {}
        }
        self.quiet_verdicts += 1;
        Verdict::Undecided(questioned)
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
