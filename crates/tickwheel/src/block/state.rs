//! A block's deadline on the heap, where handles, shields and budgets can reach it.
//!
//! There are two parties: the *block*, which is the future's poll, and any number of *handles*. One
//! word, `when`, says how things stand:
//!
//! | `when` | Meaning | Changed by |
//! |---|---|---|
//! | A tick, or `NEVER` | The block runs, with that deadline or none | A handle, or the block as it ends |
//! | `SUSPENDED` | It runs, and a guard has its deadline | The same |
//! | `EXPIRED`, `FINISHED` | It has ended, and `last` has its deadline | No one |
//!
//! Every change is a compare-and-swap. Say the block reads 10, finds that due, and a handle then
//! moves it to 20. The block's swap of 10 for `EXPIRED` fails, and it reads again. Had its swap come
//! first, the handle's would fail, and the handle would report the expiry.

use std::sync::{Arc, OnceLock};
use std::task::Waker;

use super::deadline::Suspensions;
use super::ending::Ending;
use super::shields::Shields;
use super::{Budget, BudgetWait, Window, stack};
use crate::driver::{Patience, Registration, Timer, background};
use crate::sync::{AcqRel, Acquire, AtomicBool, AtomicU64, Mutex, Relaxed};
use crate::time::{Instant, Limit, NEVER, RescheduleError};

pub(super) const SUSPENDED: u64 = NEVER + 1;
const EXPIRED: u64 = NEVER + 2;
const FINISHED: u64 = NEVER + 3;

pub(crate) struct BlockState {
    pub(super) when: AtomicU64,
    timer: Option<Timer>,
    /// In place of `timer`, for a block that had yet to choose one. What shares a block from inside
    /// may be in a nested runtime, so it leaves the choice to the block.
    late_timer: OnceLock<Timer>,
    pub(super) registration: Registration,
    /// True if a handle has found the deadline past, until the block's next poll.
    is_moved_into_past: AtomicBool,
    /// The deadline that the block had when it ended.
    last: AtomicU64,
    pub(super) kind: Kind,
    pub(super) shields: Shields,
    pub(super) suspensions: Mutex<Suspensions>,
    pub(super) ending: Ending,
}

/// What can end a block, beside its deadline.
pub(crate) enum Kind {
    Plain,
    /// An idle scope, whose deadline is its total.
    Idle(Window),
    /// A [`Budget::run`], which has no deadline of its own.
    Child(BudgetWait),
}

/// What has come, as it was read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Due {
    Deadline(u64),
    Window(u64),
    Budget,
}

impl BlockState {
    /// With no `timer`, the block must [set one](Self::set_timer) before it waits or gives a handle.
    #[inline]
    pub fn new(timer: Option<Timer>, when: u64, kind: Kind) -> Arc<BlockState> {
        Arc::new(BlockState {
            when: AtomicU64::new(when),
            timer,
            late_timer: OnceLock::new(),
            registration: Registration::new(),
            is_moved_into_past: AtomicBool::new(false),
            last: AtomicU64::new(NEVER),
            kind,
            shields: Shields::new(),
            suspensions: Mutex::new(Suspensions::default()),
            ending: Ending::new(),
        })
    }

    pub(super) fn set_timer(&self, timer: impl FnOnce() -> Timer) {
        if self.timer.is_none() {
            self.late_timer.get_or_init(timer);
        }
    }

    #[inline]
    pub(super) fn chosen_timer(&self) -> Option<&Timer> {
        self.timer.as_ref().or_else(|| self.late_timer.get())
    }

    /// Until one is chosen only the clock is needed, and that is the system's.
    #[inline]
    pub(super) fn timer(&self) -> &Timer {
        self.chosen_timer().unwrap_or_else(|| background::timer())
    }

    pub(super) fn budget(&self) -> Option<&Budget> {
        match &self.kind {
            Kind::Child(wait) => Some(&wait.budget),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn window(&self) -> Option<&Window> {
        match &self.kind {
            Kind::Idle(window) => Some(window),
            _ => None,
        }
    }

    /// A child keeps its own current timer, unless its budget is in virtual time.
    #[inline]
    pub(super) fn passes_timer(&self) -> bool {
        let is_virtual = || !self.timer().engine().is_on_system_clock();
        (self.budget()).is_none_or(|budget| budget.has_blocks() && is_virtual())
    }

    /// The block's own deadline; once it has ended, its last.
    pub(super) fn when(&self) -> Option<Instant> {
        Instant::finite(match self.when.load(Acquire) {
            EXPIRED | FINISHED => self.last.load(Relaxed),
            when => when,
        })
    }

    /// Its own deadline or its budget's, on the clock of `timer`. `None` is the system clock.
    pub(super) fn deadline_on(&self, timer: Option<&Timer>) -> Option<Instant> {
        match self.budget() {
            Some(budget) => budget.deadline_on(timer),
            None => Timer::translate(self.when()?, Some(self.timer()), timer),
        }
    }

    pub(super) fn how_ended(&self) -> Option<RescheduleError> {
        how_ended(self.when.load(Acquire))
    }

    /// Sets the deadline, and returns what it was. [`Self::moved`] must follow.
    #[inline]
    pub(super) fn swap(&self, when: u64) -> Result<u64, RescheduleError> {
        let mut old = self.when.load(Acquire);
        loop {
            if let Some(end) = how_ended(old) {
                return Err(end);
            }
            match self.when.compare_exchange(old, when, AcqRel, Acquire) {
                Ok(_) => return Ok(old),
                Err(changed) => old = changed,
            }
        }
    }

    /// Lets the wheel, and whatever is parked on the old deadline, know of a move.
    #[inline]
    pub(super) fn moved(&self, old: u64, new: u64) {
        if new < old {
            self.hasten();
        }
        self.shields.unpark();
    }

    fn hasten(&self) {
        let on_past = || self.is_moved_into_past.store(true, Relaxed);
        (self.registration).hasten(self.timer(), || self.next_due().0, on_past);
    }

    /// Starts an idle scope's window again.
    #[inline]
    pub fn touch(self: &Arc<Self>) {
        match self.window() {
            Some(window) if stack::is_inside(self) => window.set_touched(true),
            Some(window) => self.restart(window),
            None => {}
        }
    }

    #[inline]
    fn restart(&self, window: &Window) {
        window.restart(self.timer());
        self.shields.unpark();
    }

    pub fn set_window(&self, limit: Limit) {
        if let Some(window) = self.window() {
            window.set_limit(limit);
            self.hasten();
            self.shields.unpark();
        }
    }

    /// The earlier of the deadline and the end of the window.
    #[inline]
    fn next_due(&self) -> (u64, Due) {
        let when = self.when.load(Acquire);
        let untouched = self.window().filter(|window| !window.is_touched());
        match untouched.map(Window::end) {
            Some(end) if end < when => (end, Due::Window(end)),
            _ => (when, Due::Deadline(when)),
        }
    }

    pub(super) fn due_by_clock(&self) -> Option<Due> {
        if let Some(budget) = self.budget() {
            return budget.has_ended().then_some(Due::Budget);
        }
        let (when, due) = self.next_due();
        self.timer().engine().has_come(when).then_some(due)
    }

    /// What is due, now that the body waits. If nothing is, `waker` is armed.
    #[inline]
    pub(super) fn poll_due(&self, patience: &mut Patience, waker: &Waker) -> Option<Due> {
        match &self.kind {
            Kind::Child(wait) => return wait.poll(waker).map(|_| Due::Budget),
            Kind::Idle(window) if window.is_touched() => {
                window.set_touched(false);
                self.restart(window);
            }
            _ => {}
        }
        let (when, due) = self.next_due();
        let awaits_turn = self.registration.awaits_turn(self.timer(), waker);
        if awaits_turn && self.registration.armed_at() <= when && patience.wait_for_turn() {
            return None;
        }
        if self.is_moved_into_past.load(Relaxed) && self.is_moved_into_past.swap(false, Relaxed) {
            patience.run_out();
        }
        if patience.is_due(Some(self.timer()), when) {
            let yields = (self.registration).yield_if_woken_early(self.timer(), when, waker);
            return (!yields).then_some(due);
        }
        (self.registration).wait(self.timer(), || self.next_due().0, waker);
        None
    }

    /// Whether `due` still stands. If so, whoever moves it next sees what the caller has written.
    pub(super) fn confirm(&self, due: Due) -> bool {
        match due {
            Due::Deadline(when) => self.swap_if(when, when),
            Due::Window(end) => self.window().is_some_and(|it| it.end_for_sure() == end),
            Due::Budget => true,
        }
    }

    fn swap_if(&self, old: u64, new: u64) -> bool {
        (self.when.compare_exchange(old, new, AcqRel, Acquire)).is_ok()
    }

    /// Ends the block as expired, unless what was due has been moved.
    pub(super) fn try_expire(&self, due: Due) -> bool {
        if let Due::Deadline(when) = due {
            self.last.store(when, Relaxed);
            return self.swap_if(when, EXPIRED);
        }
        let stands = self.confirm(due);
        if stands {
            self.end(RescheduleError::Expired);
        }
        stands
    }

    /// Ends a block that has not yet ended, whatever its deadline.
    pub(super) fn end(&self, how: RescheduleError) {
        let mark = match how {
            RescheduleError::Expired => EXPIRED,
            RescheduleError::Finished => FINISHED,
        };
        if let Kind::Child(_) = self.kind {
            // It has no deadline, and no handle to race with.
            return self.when.store(mark, Relaxed);
        }
        let _ = self.when.fetch_update(AcqRel, Acquire, |when| {
            self.last.store(when, Relaxed);
            Some(mark)
        });
    }

    /// Lets go of the block's waker and of parked ones, once the block has ended.
    pub(super) fn disarm(&self) {
        match &self.kind {
            Kind::Child(wait) => wait.cancel(),
            _ => self.registration.cancel(self.timer()),
        }
        self.shields.unpark();
    }
}

#[inline]
fn how_ended(when: u64) -> Option<RescheduleError> {
    match when {
        EXPIRED => Some(RescheduleError::Expired),
        FINISHED => Some(RescheduleError::Finished),
        _ => None,
    }
}
