//! Noticing that a block is due but that nothing polls it, so that its children needn't wait.
//!
//! A block that a budget was taken from has one watch, however many children it has. The watch leaves out
//! an idle window, and a deadline that has ever been moved later: a stall looks the same, and such a
//! block may well survive it.
//!
//! It runs on the block's timer. A block that keeps its thread may keep that timer from turning, so once
//! a child waits under another timer the watch runs on the background one as well.

use std::sync::{Arc, OnceLock};
use std::task::Wake;

use super::PATIENCE;
use super::budget_tree::BudgetNode;
use super::guest_list::Moment;
use super::state::BlockState;
use crate::driver::{Registration, Timer, background, unless_runaway};
use crate::sync::{Acquire, AtomicU64, Mutex, Relaxed};
use crate::time::{Elapsed, NEVER};

pub(super) struct OverdueWatch {
    /// If the block is due: its deadline, and the tick from which the 100 ms are counted.
    overdue: Mutex<Option<(u64, u64)>>,
    /// When to look next. It is written under that lock, and read under the wheel's.
    next_look: AtomicU64,
    registration: Registration,
    /// `next_look` and `registration` for the background timer.
    backup: OnceLock<(AtomicU64, Registration)>,
}

/// A timer that a watch runs on, when to look next there, and its place in that timer's wheel.
type Place<'a> = (&'a Timer, &'a AtomicU64, &'a Registration);

impl OverdueWatch {
    pub fn new() -> OverdueWatch {
        OverdueWatch {
            overdue: Mutex::new(None),
            next_look: AtomicU64::new(NEVER),
            registration: Registration::new(),
            backup: OnceLock::new(),
        }
    }

    /// Whether `block` has been overdue for too long.
    fn look(&self, block: &BlockState, timer: &Timer, is_by_timer: bool) -> bool {
        let now = timer.now().as_nanos();
        // Real time is counted from now, since the whole process may have been stalled until now.
        let counts_from_end = is_by_timer && timer.engine().is_exact();
        let mut overdue = self.overdue.lock();
        let mut end = block.firm_deadline();
        if end <= now {
            let now = Moment { timer, tick: now };
            end = block.locked.lock().budgets_held_until(now).unwrap_or(end);
        }
        *overdue = match *overdue {
            _ if end > now => None,
            Some((known, since)) if known == end => Some((end, since)),
            _ => Some((end, if counts_from_end { end } else { now })),
        };
        let next_look = overdue.map_or(end, |(_, since)| since.saturating_add(PATIENCE));
        self.next_look.store(next_look, Relaxed);
        if let Some((on_background, _)) = self.backup.get() {
            on_background.store(Timer::translate(next_look, Some(timer), None), Relaxed);
        }
        next_look <= now
    }

    fn places<'a>(&'a self, timer: &'a Timer) -> impl Iterator<Item = Place<'a>> {
        let own = std::iter::once((timer, &self.next_look, &self.registration));
        let backup = self.backup.get();
        own.chain(backup.map(|it| (background::timer(), &it.0, &it.1)))
    }

    pub fn add_backup(&self) {
        self.backup
            .get_or_init(|| (AtomicU64::new(NEVER), Registration::new()));
    }

    pub fn disarm(&self, timer: &Timer) {
        self.places(timer)
            .for_each(|(timer, _, registration)| drop(registration.remove(timer)));
    }
}

impl BudgetNode {
    /// For when the block's end may have become earlier.
    pub(super) fn watch_after_change(self: &Arc<Self>) {
        self.watch(false);
    }

    /// Ends the node if its block has been overdue for too long, and otherwise arranges the next look.
    /// Any number of threads may call it at once: the last to take the wheel's lock arms the latest time.
    fn watch(self: &Arc<Self>, is_by_timer: bool) {
        let (Some(block), Some(watch)) = (&self.block, &self.watch) else {
            return;
        };
        while watch.look(block, &self.timer, is_by_timer) {
            // There is none if the block has been moved just now.
            let error = block.overdue_error();
            if let Some(error) = error.filter(|_| block.forget_node_if_due(self)) {
                return self.announce(&error.into());
            }
        }
        for (timer, next_look, registration) in watch.places(&self.timer) {
            if next_look.load(Relaxed) < NEVER {
                registration.arm(timer, || next_look.load(Relaxed), self.clone().into());
            }
        }
        if self.end().is_some() {
            watch.disarm(&self.timer);
        }
    }
}

impl Wake for BudgetNode {
    fn wake(self: Arc<Self>) {
        unless_runaway(|| self.watch(true));
    }
}

impl BlockState {
    pub(super) fn watch_for_children(&self) {
        let node = self.locked.lock().budget.clone();
        node.iter().for_each(BudgetNode::watch_after_change);
    }

    /// The earliest end that the block isn't expected to put off.
    fn firm_deadline(&self) -> u64 {
        let (when, cancelled_at) = (self.when.load(Acquire), self.cancelled_at.load(Relaxed));
        match self.how_ended() {
            Some(_) => NEVER,
            None if self.was_moved_later.load(Relaxed) => cancelled_at,
            None => when.min(cancelled_at),
        }
    }

    /// Its error, if it has one, or is due by the clock and nothing holds it.
    pub(super) fn overdue_error(&self) -> Option<Elapsed> {
        let (due, now) = (self.due_by_clock()?, self.now());
        let mut locked = self.locked.lock();
        if let Some(end) = &locked.end {
            return Some(end.error.clone());
        }
        // A block that is just completing has stopped, and has no error yet.
        let is_due = self.how_ended().is_none() && locked.budgets_held_until(now).is_none();
        is_due.then(|| self.error_for(due, &locked))
    }

    /// Makes budgets that are taken from now on use a new node. False if the block is no longer due.
    fn forget_node_if_due(&self, node: &BudgetNode) -> bool {
        let (now, mut locked) = (self.now().tick, self.locked.lock());
        // This is read under the lock, so that a budget taken after a move is never given `node`.
        let is_due = self.firm_deadline() <= now;
        let is_it = |it: &mut Arc<BudgetNode>| is_due && std::ptr::eq(&**it, node);
        let _forgotten = locked.budget.take_if(is_it);
        drop(locked);
        is_due
    }
}
