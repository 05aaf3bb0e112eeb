//! Stopping for an enclosing block that is due, so that it can end first.
//!
//! The caller (an inner block, a checkpoint or a shield) *gives way*: it returns `Pending`, and wakes
//! itself. Usually the enclosing block then ends in that same poll. There are three other cases:
//!
//! - A holder keeps the block from ending. We *park*: we leave our waker with the block.
//! - Each `FuturesUnordered` in between doubles the yields that it takes to reach the block. After
//!   many of them we park too, and a `Pending` with no wake gets through any depth.
//! - Under a nested `block_on` nothing reaches the block. So that kind of parking has a time limit,
//!   after which everything in this poll of the block goes on without giving way. The limit needs the
//!   background thread. Where that can't be used, we yield 65,535 more times in place of parking.

use std::sync::Arc;
use std::task::{Poll, Waker};

use super::bounds::{LONGEST_LOOK, MOST_YIELDS, NANOS_PER_MILLI};
use super::budget_tree::BudgetNode;
use super::frame::Frame;
use super::holds::{Holds, Overrun};
use super::stack;
use super::state::{AT_ONCE, BlockState, Due};
use crate::driver::{self, Registration, Timer, background};
use crate::time::{NEVER, system};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct OuterWait {
    yields: u8,
    /// How often the outer block had checked its holders at our last poll. A change means that our yield
    /// reached it. It is zero before our first poll, and is in bytes to add no padding to a `Timeout`.
    verdicts_seen: [u8; 4],
}

/// How a shield comes to start.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ShieldStart {
    OnTime,
    /// An enclosing block is due.
    Late,
    /// One is, and another shield has already come and gone since.
    AfterUnwaited,
}

/// The deadlines that an inner block's gate has shown to have passed, as ticks of its timer.
#[derive(Clone, Copy)]
pub(super) struct Proven<'a> {
    pub timer: &'a Timer,
    pub earliest: u64,
    pub latest: u64,
}

/// What is decided while the stack is borrowed, and done afterwards.
enum Step {
    GoOn,
    Yield,
    /// With the tick of the system clock at which to be woken in any case.
    Park(Arc<BlockState>, Due, u64),
}

/// An enclosing block that is due.
struct DueBlock<'a> {
    frame: &'a Frame,
    due: Due,
    is_held: bool,
    overrun: Option<Overrun>,
    verdicts: u32,
    /// Whether the caller's waker is parked there.
    has_waker: bool,
}

impl OuterWait {
    /// For a block that is about to end: an outer one that is due too should be the one to report.
    ///
    /// For an outer deadline that is not in `proven`, see [`unproven_deadline`].
    pub(super) fn poll_before_end(&mut self, proven: Proven<'_>, waker: &Waker) -> Poll<()> {
        let must_stop = |block: &DueBlock<'_>| !block.is_held && block.unproven(proven).is_none();
        // A held block can't end, but its holder may be about to finish, so yield once before going on.
        let mut is_any_held = false;
        let step = self.step(waker, must_stop, |holds, _| {
            is_any_held |= !holds.is_empty()
        });
        self.take(step.unwrap_or(self.yield_once_if(is_any_held)), waker)
    }

    /// For a block that is about to start a grace, which will hold those around it. Without this,
    /// overlapping graces could hold one for ever.
    pub(super) fn poll_before_grace(&mut self, waker: &Waker) -> Poll<()> {
        let step = self.step(
            waker,
            |block| block.overrun == Some(Overrun::Released),
            |_, _| {},
        );
        self.take(step.unwrap_or(Step::GoOn), waker)
    }

    /// For a checkpoint, which stops wherever a shield after it would not start.
    pub fn poll_checkpoint(&mut self, waker: &Waker) -> Poll<()> {
        // While the first holders run it goes on, as they may be waiting for what comes after it.
        let must_stop =
            |block: &DueBlock<'_>| !block.is_held || block.overrun == Some(Overrun::Released);
        let (has_yielded, mut is_any_due) = (self.has_yielded(), false);
        let step = self.step(waker, must_stop, |holds, _| {
            is_any_due = true;
            if has_yielded {
                holds.admit_more();
            }
        });
        let otherwise = || self.yield_once_if(is_any_due || is_any_budget_overdue());
        self.take(step.unwrap_or_else(otherwise), waker)
    }

    /// For a shield that would like to start.
    pub(super) fn poll_shield(&mut self, waker: &Waker) -> Poll<ShieldStart> {
        let mut start = ShieldStart::OnTime;
        let must_stop = |block: &DueBlock<'_>| block.overrun >= Some(Overrun::Held);
        let step = self.step(waker, must_stop, |holds, overrun| {
            holds.has_late_start = true;
            start = start.max(overrun.map_or(ShieldStart::Late, |_| ShieldStart::AfterUnwaited));
        });
        self.take(step.unwrap_or(Step::GoOn), waker).map(|()| start)
    }

    fn has_yielded(&self) -> bool {
        self.yields > 0 || self.verdicts_seen != [0; 4]
    }

    fn yield_once_if(&self, condition: bool) -> Step {
        if condition && !self.has_yielded() {
            Step::Yield
        } else {
            Step::GoOn
        }
    }

    /// `None` if there is no block to stop for. `on_passing` has then been called for each that is due.
    fn step(
        &mut self,
        waker: &Waker,
        must_stop: impl Fn(&DueBlock<'_>) -> bool,
        mut on_passing: impl FnMut(&mut Holds, Option<Overrun>),
    ) -> Option<Step> {
        stack::with_blocks(|blocks| {
            let due = blocks.filter_map(|frame| DueBlock::find(frame, waker));
            let (stopping, passing): (Vec<_>, Vec<_>) = due.partition(must_stop);
            for block in &stopping {
                block.frame.open_gate(block.due);
            }
            if let Some(innermost) = stopping.first() {
                return Some(self.stop_for(innermost));
            }
            for block in passing {
                let mut locked = block.frame.share().locked.lock();
                on_passing(locked.holds(), block.overrun);
            }
            None
        })
    }

    fn stop_for(&mut self, block: &DueBlock<'_>) -> Step {
        let park = |until| Step::Park(block.frame.share().clone(), block.due, until);
        let gives_up_at = &block.frame.gives_up_at;
        let verdicts = block.verdicts.wrapping_add(1).to_ne_bytes();
        let seen = std::mem::replace(&mut self.verdicts_seen, verdicts);
        // The block counts a verdict each time that it finds itself held. If the count has changed, our
        // `Pending` reached it, so no nested `block_on` is in between. If we were parked, our waker must
        // also be the same, or we may have been moved into one since.
        let reaches_block =
            seen != [0; 4] && seen != verdicts && (self.yields > 0 || block.has_waker);
        if gives_up_at.get() < NEVER && gives_up_at.get() <= system::now().as_nanos() {
            Step::GoOn
        } else if block.is_held && reaches_block {
            self.yields = 0;
            park(NEVER)
        } else if self.yields < MOST_YIELDS {
            Step::Yield
        } else if !driver::is_single_threaded() {
            let limit = u64::from(LONGEST_LOOK) * NANOS_PER_MILLI;
            gives_up_at.set(gives_up_at.get().min(system::now().as_nanos() + limit));
            park(gives_up_at.get())
        } else if let Some(count) = block.frame.extra_yields.get().checked_add(1) {
            block.frame.extra_yields.set(count);
            Step::Yield
        } else {
            Step::GoOn
        }
    }

    fn take(&mut self, step: Step, waker: &Waker) -> Poll<()> {
        match step {
            Step::GoOn => return Poll::Ready(()),
            Step::Yield => {
                self.yields = self.yields.saturating_add(1);
                waker.wake_by_ref();
            }
            Step::Park(block, due, until) => {
                let mut clone = Some(waker.clone());
                let mut locked = block.locked.lock();
                locked.holds().park(&mut clone);
                block.note_parked();
                // With no time limit we rely on a release, which must not have come already.
                let is_released = locked.holds.as_ref().is_some_and(|holds| holds.is_empty());
                drop(locked);
                if !block.confirm(due) || (until == NEVER && is_released) {
                    waker.wake_by_ref();
                } else if until < NEVER {
                    // The block's own timer may be unable to turn. This entry just stays until it fires.
                    Registration::new().arm(background::timer(), || until, waker.clone());
                }
            }
        }
        Poll::Pending
    }
}

impl DueBlock<'_> {
    fn find<'a>(frame: &'a Frame, waker: &Waker) -> Option<DueBlock<'a>> {
        let due = frame.find_due()?;
        let locked = frame.share().locked.lock();
        let holds = locked.holds.as_deref();
        Some(DueBlock {
            frame,
            due,
            is_held: holds.is_some_and(|holds| !holds.is_empty()),
            overrun: holds.and_then(|holds| holds.overrun(due.when)),
            verdicts: holds.map_or(0, |holds| holds.verdicts),
            has_waker: holds.is_some_and(|holds| holds.is_parked(waker)),
        })
    }

    /// Its deadline on the timer of `proven`, if `proven` does not let it expire.
    fn unproven(&self, proven: Proven<'_>) -> Option<u64> {
        let timer = self.frame.share().timer();
        let (from, to) = (Some(timer), Some(proven.timer));
        let when = Timer::translate(self.due.when, from, to);
        let earliest = if Timer::clock_of(from) == Timer::clock_of(to) {
            // Looks last whole milliseconds, so a deadline that is just earlier needs no longer one.
            proven.earliest.saturating_sub(NANOS_PER_MILLI)
        } else {
            // A translation can come out too early, by as long as this thread was preempted.
            0
        };
        let goes_by_clock = self.due.when == AT_ONCE || timer.engine().is_exact();
        (!goes_by_clock && !(earliest..=proven.latest).contains(&when)).then_some(when)
    }
}

/// The latest deadline of an enclosing block that is due by the clock, but is not in `proven`. That
/// block should report, and may not yet, so the caller takes this deadline through its own gate first.
pub(super) fn unproven_deadline(proven: Proven<'_>, waker: &Waker) -> Option<u64> {
    // Under a nested `block_on` a local driver can't turn, and nothing else could end that wait.
    if driver::has_local() && !proven.timer.engine().turns_in_background() {
        return None;
    }
    stack::with_blocks(|blocks| {
        let due = blocks.filter_map(|frame| DueBlock::find(frame, waker));
        let unheld = due.filter(|block| !block.is_held);
        unheld.filter_map(|block| block.unproven(proven)).max()
    })
}

/// Whether a `run` around the caller has a parent that is due. That may be on this same thread.
fn is_any_budget_overdue() -> bool {
    let budgets: Vec<_> = stack::with_blocks(|blocks| {
        let budgets = blocks.filter_map(|frame| frame.block()?.parent_budget());
        let running = budgets.filter(|node| node.elapsed().is_none());
        // One that is overdue is rare, so this seldom allocates.
        running
            .filter(|node| node.overdue_error().is_some())
            .cloned()
            .collect()
    });
    budgets.iter().for_each(BudgetNode::watch_blocks);
    !budgets.is_empty()
}
