//! A block's deadline on the heap, where handles, shields and budgets can reach it.
//!
//! There are two parties: the *block*, which is the future's poll, and any number of *handles*. One
//! word, `when`, says how things stand:
//!
//! | `when` | Meaning | Changed by |
//! |---|---|---|
//! | A tick, or `NEVER` | The block runs, with that deadline or none | A handle, or the block as it ends |
//! | `SUSPENDED` | It runs, and a guard has its deadline | The same |
//! | `EXPIRED`, `FINISHED` | It is ending or has ended, and `last` has its deadline | Nothing |
//!
//! Every change is a compare-and-swap. Say the block reads 10, finds that due, and a handle then
//! moves it to 20. The block's swap of 10 for `EXPIRED` fails, and it reads again. Had its swap come
//! first, the handle's would fail, and the handle would report the expiry.
//!
//! All that is rarer than a move is under one lock. A mover takes it only if `has_waiters` is set. So
//! whoever leaves a waker sets that, and then [confirms](BlockState::confirm) the deadline. If the move
//! came first, that fails and the task wakes itself; if it came second, the mover sees the flag.
//! A block may take the lock of one inside it while it holds its own, and never the reverse.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic as std_atomic;
use std::sync::{Arc, OnceLock, Weak};
use std::task::Waker;

use super::budget_tree::{BudgetNode, End};
use super::guest_list::GuestList;
use super::stand_aside::StandAside;
use super::suspension::Suspensions;
use super::window::Window;
use crate::driver::gate::Proof;
use crate::driver::{Registration, Timer, background};
use crate::sync::{AcqRel, Acquire, AtomicBool, AtomicU64, Mutex, Relaxed};
use crate::time::{Elapsed, ElapsedKind, Instant, Limit, NEVER, Origin, RescheduleError, ticks};

pub(super) const SUSPENDED: u64 = NEVER + 1;
pub(super) const EXPIRED: u64 = NEVER + 2;
pub(super) const FINISHED: u64 = NEVER + 3;

/// The tick of an end that is no deadline, and so waits for no clock.
pub(crate) const AT_ONCE: u64 = 0;

pub(crate) struct BlockState {
    pub(super) when: AtomicU64,
    /// The earliest cancellation, or `NEVER`. It is written under the lock.
    pub(super) cancelled_at: AtomicU64,
    /// The deadline that the block had when it ended.
    pub(super) last: AtomicU64,
    pub(super) start: Start,
    timer: Option<Timer>,
    /// In place of `timer`, for a block that had yet to choose one. What shares a block from inside
    /// may be in a nested runtime, so it leaves the choice to the block.
    late_timer: OnceLock<Timer>,
    pub(super) registration: Registration,
    pub(super) kind: Kind,
    /// The budget that a `run` or a bodiless block is under.
    pub(super) parent: Option<Arc<BudgetNode>>,
    /// The last deadline that was set by a limit of zero, and so goes by the clock; or `NEVER`.
    zero_limit_end: std_atomic::AtomicU64,
    /// If so, the [watch](super::overdue_watch) on behalf of its children ignores its deadline.
    pub(super) was_moved_later: std_atomic::AtomicBool,
    /// Whether something has stood aside for the block in its present poll.
    pub(super) is_awaited: std_atomic::AtomicBool,
    /// True once the block has ended, and isn't merely ending.
    pub(super) is_closed: std_atomic::AtomicBool,
    /// True while wakers or marks under the lock rely on its being due, so that a move must clear them.
    pub(super) has_waiters: AtomicBool,
    pub(super) locked: Mutex<Locked>,
}

// Every change is one atomic step, or is made under a lock where nothing can panic.
impl UnwindSafe for BlockState {}
impl RefUnwindSafe for BlockState {}

/// A block's first deadline, and the call that set it.
#[derive(Clone, Copy)]
pub(super) struct Start {
    pub when: u64,
    pub origin: Origin,
}

pub(crate) enum Kind {
    /// With a parent it is a `Budget::run`, which is due once that has ended. An `interruptible` has one with
    /// no deadline, to list the shields and calls inside it.
    Timeout,
    /// An idle scope, whose deadline is its total.
    Idle(Window),
    /// A `Budget::child`.
    Bodiless,
    /// The limit of a clean-up, which nothing inside can hold or hear of.
    CleanUp,
}

#[derive(Default)]
pub(super) struct Locked {
    pub guests: Option<Box<GuestList>>,
    pub cancellation: Option<Box<Elapsed>>,
    /// The node of the block's budgets, which refers to the block until that ends.
    pub budget: Option<Arc<BudgetNode>>,
    /// The same for a bodiless block, which may never end, and so mustn't keep its node alive.
    pub weak_budget: Weak<BudgetNode>,
    /// The block's error, once that can't change any more.
    pub end: Option<End>,
    pub suspensions: Option<Box<Suspensions>>,
    /// Its own wait for an outer block.
    pub stand_aside: Option<Box<StandAside>>,
}

/// The earliest thing that can end a block, as it was read.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Due {
    pub when: u64,
    pub cause: Cause,
    pub proof: Proof,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    Deadline,
    Window,
    Cancellation,
    Budget,
    /// The block's end has been fixed already.
    Ending,
}

impl Due {
    const fn new(when: u64, cause: Cause, proof: Proof) -> Due {
        Due { when, cause, proof }
    }

    /// For a block that has no state, and for any `run`.
    pub fn of_unshared(start: Start, budget: Option<&Arc<BudgetNode>>) -> Due {
        let Some(budget) = budget else {
            let proof = Proof::for_limit(start.origin.limit);
            return Due::new(start.when, Cause::Deadline, proof);
        };
        let (when, proof) = match budget.end().map(|end| (end.unproven, end.error.kind())) {
            None => (NEVER, Proof::None),
            Some((Some(when), _)) => (when, Proof::LookAtIo),
            Some((None, ElapsedKind::Cancelled)) => (AT_ONCE, Proof::None),
            Some((None, _)) => (AT_ONCE, Proof::Clock),
        };
        Due::new(when, Cause::Budget, proof)
    }
}

impl BlockState {
    /// With no `timer`, the block must [set one](Self::set_timer) before it waits.
    #[inline(always)]
    pub(super) fn new(
        timer: Option<Timer>,
        start: Start,
        kind: Kind,
        parent: Option<Arc<BudgetNode>>,
    ) -> Arc<Self> {
        let has_zero_limit = start.origin.limit.nanos == 0;
        Arc::new(BlockState {
            when: AtomicU64::new(start.when),
            cancelled_at: AtomicU64::new(NEVER),
            last: AtomicU64::new(NEVER),
            start,
            timer,
            late_timer: OnceLock::new(),
            registration: Registration::new(),
            kind,
            parent,
            zero_limit_end: if has_zero_limit { start.when } else { NEVER }.into(),
            was_moved_later: false.into(),
            is_awaited: false.into(),
            is_closed: false.into(),
            has_waiters: AtomicBool::new(false),
            locked: Mutex::new(Locked::default()),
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
    pub fn timer(&self) -> &Timer {
        self.chosen_timer().unwrap_or_else(|| background::timer())
    }

    #[inline]
    pub fn window(&self) -> Option<&Window> {
        match &self.kind {
            Kind::Idle(window) => Some(window),
            _ => None,
        }
    }

    /// The block's own deadline or cancellation; once its end is fixed, its last.
    pub fn when(&self) -> Option<Instant> {
        let deadline = match self.when.load(Acquire) {
            EXPIRED | FINISHED => self.last.load(Relaxed),
            when => when,
        };
        let cancelled_at = match self.cancelled_at.load(Relaxed) {
            AT_ONCE => ticks(self.locked.lock().cancellation.as_ref().map(|it| it.when())),
            when => when,
        };
        Instant::finite(deadline.min(cancelled_at))
    }

    /// [`when`](Self::when) on the clock of `timer`, where `None` is the system clock.
    pub(super) fn deadline_on(&self, timer: Option<&Timer>) -> u64 {
        Timer::translate(ticks(self.when()), Some(self.timer()), timer)
    }

    pub(super) fn is_run(&self) -> bool {
        self.parent.is_some() && matches!(self.kind, Kind::Timeout)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    /// It is `Some` as soon as the block is ending.
    pub fn how_ended(&self) -> Option<RescheduleError> {
        how_ended(self.when.load(Acquire))
    }

    #[inline]
    pub fn reschedule(self: &Arc<Self>, when: u64) -> Result<(), RescheduleError> {
        let old = self.swap(when)?;
        if when > old {
            self.was_moved_later.store(true, Relaxed);
        }
        self.moved(when < old);
        Ok(())
    }

    /// The tick that is `limit` from now, to be made the deadline.
    #[inline]
    pub fn deadline_after(&self, limit: Limit) -> u64 {
        let when = limit.end(|| self.timer().now());
        if limit.nanos == 0 {
            self.zero_limit_end.store(when, Relaxed);
        }
        when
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

    /// Tells the wheel of a move. If that puts off the block's end, it wakes all that waited for it.
    #[inline]
    pub fn moved(self: &Arc<Self>, may_be_earlier: bool) {
        if may_be_earlier {
            self.hasten();
        }
        if self.has_waiters.load(Relaxed) {
            self.wake_unless_still_due();
        }
    }

    #[inline(never)]
    fn hasten(self: &Arc<Self>) {
        if let Kind::Bodiless = self.kind {
            return self.end_or_arm();
        }
        self.registration
            .hasten(self.timer(), || self.next_due().when);
        self.watch_for_children();
    }

    #[inline]
    pub(super) fn next_due(&self) -> Due {
        let when = self.when.load(Acquire);
        if when >= EXPIRED {
            return Due::new(AT_ONCE, Cause::Ending, Proof::None);
        } else if self.is_run() {
            return Due::of_unshared(self.start, self.parent.as_ref());
        }
        let proof = match when == self.zero_limit_end.load(Relaxed) {
            true => Proof::Clock,
            false => Proof::LookAtIo,
        };
        let mut next = Due::new(when, Cause::Deadline, proof);
        if let Some((window, end)) = self.window().map(|it| (it, it.end_if_running())) {
            if end < next.when {
                next = Due::new(end, Cause::Window, Proof::for_limit(window.limit()));
            }
        }
        match self.cancelled_at.load(Relaxed) {
            AT_ONCE => Due::new(AT_ONCE, Cause::Cancellation, Proof::None),
            at if at < NEVER && at <= next.when => {
                Due::new(at, Cause::Cancellation, Proof::LookAtIo)
            }
            _ => next,
        }
    }

    pub(super) fn due_by_clock(&self) -> Option<Due> {
        Some(self.next_due()).filter(|due| self.timer().engine().has_come(due.when))
    }

    #[cold]
    pub(super) fn is_due_by(&self, tick: u64) -> bool {
        self.next_due().when <= tick
    }

    /// For a pending body that is under no budget: whether a turn is sure to wake `waker` in time, and has yet to come.
    #[inline(never)]
    pub(super) fn awaits_turn(&self, waker: &Waker) -> bool {
        let (timer, when) = (self.timer(), self.when.load(Acquire));
        let window_end = self.window().map_or(NEVER, |it| it.end_after_touch(timer));
        let due = when.min(window_end).min(self.cancelled_at.load(Relaxed));
        let is_early_enough = when < EXPIRED && self.registration.armed_at() <= due;
        is_early_enough && self.registration.awaits_turn(timer, waker)
    }

    /// Whether `due` still stands. If so, whoever moves it next sees what the caller has written.
    pub(super) fn confirm(&self, due: Due) -> bool {
        match (due.cause, self.window()) {
            (Cause::Deadline, _) if !self.swap_if(due.when, due.when) => return false,
            (Cause::Window, Some(window)) => window.synchronize(),
            _ => {}
        }
        self.next_due() == due
    }

    pub(super) fn swap_if(&self, old: u64, new: u64) -> bool {
        let swapped = self.when.compare_exchange(old, new, AcqRel, Acquire);
        swapped.is_ok()
    }
}

#[inline]
pub(super) fn how_ended(when: u64) -> Option<RescheduleError> {
    match when {
        EXPIRED => Some(RescheduleError::Expired),
        FINISHED => Some(RescheduleError::Finished),
        _ => None,
    }
}
