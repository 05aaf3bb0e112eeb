//! A block's deadline on the heap, where handles, shields and budgets can reach it.
//!
//! There are two parties: the *block*, which is the future's poll, and any number of *handles*. One
//! word, `when`, says how things stand:
//!
//! | `when` | Meaning | Changed by |
//! |---|---|---|
//! | A tick, or `NEVER` | The block runs, with that deadline or none | A handle, or the block as it ends |
//! | `SUSPENDED` | It runs, and a guard has its deadline | The same |
//! | `EXPIRED`, `FINISHED` | It has ended or is in its grace, and `last` has its deadline | The block |
//!
//! Every change is a compare-and-swap. Say the block reads 10, finds that due, and a handle then
//! moves it to 20. The block's swap of 10 for `EXPIRED` fails, and it reads again. Had its swap come
//! first, the handle's would fail, and the handle would report the expiry.
//!
//! All that is rarer than a move is under one lock. A mover takes it only if `any_parked` is set. So
//! whoever parks a waker sets that, and then [confirms](BlockState::confirm) the deadline. If the move
//! came first, that fails and the parker wakes itself; if it came second, the mover sees the flag.
//! A block may take the lock of one inside it while it holds its own, and never the reverse.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic as plain;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use slab::Slab;

use super::bounds::MOST_OVERDUE;
use super::budget_tree::{BudgetNode, BudgetWait};
use super::holds::{Holds, Moment};
use super::overdue_watch::Occasion;
use super::window::Window;
use crate::driver::{Registration, Timer, background, wake_all};
use crate::sync::{self, AcqRel, Acquire, AtomicBool, AtomicU64, Mutex, Relaxed};
use crate::time::{Elapsed, Instant, Limit, NEVER, Origin, RescheduleError, ticks};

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
    /// Whether `timer` is the current one inside the block.
    pub(super) passes_timer: bool,
    pub(super) registration: Registration,
    pub(super) kind: Kind,
    /// The block of kind `Grace` that has taken this one's place.
    pub(super) grace: sync::OnceLock<Arc<BlockState>>,
    /// True while a call inside it cleans up in the grace of a block around it. It is then hidden, and
    /// doesn't end by itself.
    pub(super) is_in_outer_grace: plain::AtomicBool,
    /// The deadline at the last check for an expiry. If it changes, the check starts again. Only the
    /// block's poll uses it.
    pub(super) gated: plain::AtomicU64,
    /// The last deadline that was set by a limit of zero, and so goes by the clock; or `NEVER`.
    pub(super) zero_limit_end: plain::AtomicU64,
    /// An outer block's deadline that the gate waits for too, or zero. Only the block's poll uses it.
    pub(super) outer_deadline: plain::AtomicU64,
    /// Which list of an enclosing shield's limits has this block, so that it is added only once. Only the
    /// block's poll uses it.
    pub(super) limit_list: plain::AtomicU64,
    /// See [`Timeout::by_the_clock`](crate::Timeout::by_the_clock).
    pub goes_by_clock: plain::AtomicBool,
    any_parked: AtomicBool,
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
    Plain,
    /// An idle scope, whose deadline is its total.
    Idle(Window),
    /// A `Budget::run`, which is due once its budget has ended.
    Child(BudgetWait),
    /// A `Budget::enter`, which is never due.
    Entered(Option<Arc<BudgetNode>>),
    /// A `with_grace` that asks for this long. It is due once a block around it has cancelled it.
    Call(Limit),
    /// The time for clean-up after a block has ended for this reason. It hides that block and those
    /// around it.
    Grace(Box<(Elapsed, Cause)>),
}

#[derive(Default)]
pub(super) struct Locked {
    pub holds: Option<Box<Holds>>,
    pub calls: Option<Box<Calls>>,
    pub cancellation: Option<Box<Elapsed>>,
    pub budget: Option<Arc<BudgetNode>>,
    /// The error of the block's budgets, once they have ended for good.
    pub budget_end: Option<Elapsed>,
    /// True once a `budget` has been ended, and taken out, because nothing polled the block.
    pub has_orphaned_children: bool,
    pub suspensions: Option<Box<Suspensions>>,
}

/// A block's links to calls of `with_grace`.
#[derive(Default)]
pub(super) struct Calls {
    /// The calls that wait inside it, and in no other such call.
    pub waiting: Slab<Arc<BlockState>>,
    /// The longest grace of any call that returned only after the block's children had been ended.
    pub owed: Option<Limit>,
    /// For a call: the blocks that it waits in, and its key in each.
    pub waits_in: Vec<(Weak<BlockState>, usize)>,
    /// For a call that has been cancelled: when the calls inside it must have cleaned up.
    pub inner_grace_end: Option<u64>,
    /// For a grace: its holds on the blocks around it, which are released by being dropped.
    pub grace_holds: Option<Box<dyn Send>>,
}

/// The guards that took away one and the same deadline.
#[derive(Default)]
pub(super) struct Suspensions {
    pub round: u64,
    pub guards: usize,
    pub left: Option<Duration>,
}

/// The earliest thing that can end a block, as it was read.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Due {
    pub when: u64,
    pub cause: Cause,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    Deadline,
    Window,
    Cancellation,
    Budget,
}

impl BlockState {
    /// With no `timer` or budget, the block must [set one](Self::set_timer) before it waits.
    #[inline(always)]
    pub(super) fn new(
        timer: Option<Timer>,
        passes_timer: bool,
        start: Start,
        kind: Kind,
    ) -> Arc<Self> {
        Arc::new(BlockState {
            when: AtomicU64::new(start.when),
            cancelled_at: AtomicU64::new(NEVER),
            last: AtomicU64::new(NEVER),
            start,
            timer,
            late_timer: OnceLock::new(),
            passes_timer,
            registration: Registration::new(),
            kind,
            grace: sync::OnceLock::new(),
            is_in_outer_grace: false.into(),
            gated: start.when.into(),
            zero_limit_end: if start.origin.limit.nanos == 0 {
                start.when
            } else {
                NEVER
            }
            .into(),
            outer_deadline: 0.into(),
            limit_list: 0.into(),
            goes_by_clock: false.into(),
            any_parked: AtomicBool::new(false),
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
        let of_budget = || self.parent_budget().map(|node| &node.timer);
        let own = self.timer.as_ref().or_else(|| self.late_timer.get());
        own.or_else(of_budget)
    }

    /// Until one is chosen only the clock is needed, and that is the system's.
    #[inline]
    pub fn timer(&self) -> &Timer {
        self.chosen_timer().unwrap_or_else(|| background::timer())
    }

    #[inline]
    pub(super) fn parent_budget(&self) -> Option<&Arc<BudgetNode>> {
        match &self.kind {
            Kind::Child(wait) => wait.node(),
            Kind::Entered(node) => node.as_ref(),
            _ => None,
        }
    }

    #[inline]
    pub fn window(&self) -> Option<&Window> {
        match &self.kind {
            Kind::Idle(window) => Some(window),
            _ => None,
        }
    }

    /// Whether it can go on the stack without a frame.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        !self.passes_timer && !self.is_in_outer_grace.load(Relaxed)
    }

    /// Its grace if it has started one, and otherwise itself.
    #[inline]
    pub(super) fn or_grace(self: &Arc<Self>) -> &Arc<BlockState> {
        self.grace.get().unwrap_or(self)
    }

    /// The block's own deadline or cancellation; once it has ended, its last.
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

    pub fn how_ended(&self) -> Option<RescheduleError> {
        how_ended(self.when.load(Acquire))
    }

    #[inline]
    pub fn reschedule(&self, when: u64) -> Result<(), RescheduleError> {
        let old = self.swap(when)?;
        self.moved(when < old);
        Ok(())
    }

    /// The tick that is `limit` from now, to be made the deadline.
    #[inline]
    pub fn deadline_after(&self, limit: Limit) -> u64 {
        let when = limit.end(|| self.timer().now());
        // A loop that sets what is left of a spent limit would otherwise restart the gate for ever.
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

    /// Tells the wheel, and whatever is parked on the old deadline, of a move.
    #[inline]
    pub fn moved(&self, may_be_earlier: bool) {
        if may_be_earlier {
            self.hasten();
        }
        if self.any_parked.load(Relaxed) {
            self.unpark();
        }
    }

    #[inline(never)]
    fn hasten(&self) {
        self.registration
            .hasten(self.timer(), || self.next_due().when);
        self.watch_for_children();
    }

    pub(super) fn watch_for_children(&self) {
        let node = self.locked.lock().budget.clone();
        if let Some(node) = node {
            node.watch(Occasion::Change);
        }
    }

    #[inline]
    pub(super) fn next_due(&self) -> Due {
        let due = |when, cause| Due { when, cause };
        if let Kind::Child(wait) = &self.kind {
            let has_ended = wait.node().is_some_and(|node| node.elapsed().is_some());
            return due(if has_ended { AT_ONCE } else { NEVER }, Cause::Budget);
        }
        let mut next = due(self.when.load(Acquire), Cause::Deadline);
        let window_end = self.window().map_or(NEVER, Window::end_if_untouched);
        if window_end < next.when {
            next = due(window_end, Cause::Window);
        }
        let cancelled_at = self.cancelled_at.load(Relaxed);
        if cancelled_at < NEVER && cancelled_at <= next.when {
            next = due(cancelled_at, Cause::Cancellation);
        }
        next
    }

    pub(super) fn due_by_clock(&self) -> Option<Due> {
        Some(self.next_due()).filter(|due| self.timer().engine().has_come(due.when))
    }

    /// Starts the idle window again if the body has touched it. Only the block's poll calls it.
    #[inline]
    pub(super) fn apply_touch(&self) {
        if let Some(window) = self.window().filter(|window| window.is_touched()) {
            window.apply_touch(self.timer());
        }
    }

    pub(super) fn now(&self) -> Moment<'_> {
        let timer = self.timer();
        let tick = timer.now().as_nanos();
        Moment { timer, tick }
    }

    /// To be called with the lock held, by whoever has just left a waker in the block's holds.
    /// [`confirm`](Self::confirm) must follow.
    pub(super) fn note_parked(&self) {
        self.any_parked.store(true, Relaxed);
    }

    #[cold]
    pub(super) fn unpark(&self) {
        let mut locked = self.locked.lock();
        self.any_parked.store(false, Relaxed);
        let wakers = locked.holds.as_mut().map(|holds| holds.take_wakers());
        drop(locked);
        wake_all(wakers.into_iter().flatten());
    }

    /// Whether `due` still stands. If so, whoever moves it next sees what the caller has written.
    pub(super) fn confirm(&self, due: Due) -> bool {
        let stands = match due.cause {
            Cause::Deadline => self.swap_if(due.when, due.when),
            Cause::Window => self
                .window()
                .is_some_and(|it| it.end_for_sure() == due.when),
            Cause::Cancellation | Cause::Budget => true,
        };
        stands && self.next_due() == due
    }

    pub(super) fn swap_if(&self, old: u64, new: u64) -> bool {
        self.when
            .compare_exchange(old, new, AcqRel, Acquire)
            .is_ok()
    }
}

impl Locked {
    pub(super) fn holds(&mut self) -> &mut Holds {
        self.holds.get_or_insert_default()
    }

    pub(super) fn calls(&mut self) -> &mut Calls {
        self.calls.get_or_insert_default()
    }

    pub(super) fn held_until(&mut self, now: Moment<'_>) -> Option<u64> {
        self.holds.as_mut()?.held_until(now)
    }

    /// [`held_until`](Self::held_until) for the block's budgets, which can't wake a holder to see whether
    /// it is still polled. A limit that has only just come due may be one attempt of several, so it goes
    /// on holding for a while. The result may therefore be in the past.
    pub(super) fn budgets_held_until(&mut self, now: Moment<'_>) -> Option<u64> {
        let tick = now.tick.saturating_sub(MOST_OVERDUE);
        self.held_until(Moment { tick, ..now })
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
