//! The steps of a block that has a state on the heap, from a pending body to the block's end.
//!
//! In order: its deadline passes the gate; no holder holds it; the blocks around it have gone first;
//! and it either ends, or starts a grace and goes through the same steps for the end of that.

use std::sync::Arc;
use std::task::{Poll, Waker, ready};

use super::expiry::{BodyPoll, Gate, Proof, Question, WakeAt};
use super::holds::{Moment, Verdict};
use super::outer_wait::Proven;
use super::state::{AT_ONCE, BlockState, Cause, Due, Kind, Locked};
use super::{grace, outer_wait, stack};
use crate::driver::wake_all;
use crate::sync::Relaxed;
use crate::time::{Elapsed, ElapsedKind, Limit, NEVER};

/// The error for the budgets of a block that has completed, or been dropped.
pub(super) fn completion(state: &BlockState) -> Elapsed {
    let origin = state.start.origin.with_limit(Limit::NONE);
    Elapsed::new(
        state.timer().now().as_nanos(),
        ElapsedKind::Cancelled,
        origin,
    )
}

#[inline(never)]
pub(super) fn finish(state: &Arc<BlockState>) {
    if let Some(grace) = state.grace.get() {
        return grace::end(grace, || completion(state));
    }
    state.stop();
    state.close(|| completion(state));
}

/// Ends the block if it is due, and otherwise arms `waker`.
#[inline]
pub(super) fn poll(
    block: &Arc<BlockState>,
    gate: &mut Gate,
    body: BodyPoll,
    waker: &Waker,
) -> Poll<Elapsed> {
    let state = block.or_grace();
    if block.is_in_outer_grace.load(Relaxed) {
        wait_for_outer_grace(waker);
        return start_over(gate, body, waker);
    }
    if let Kind::Child(wait) = &state.kind {
        if wait.poll(waker).is_none() {
            *gate = Gate::WAITING;
            return Poll::Pending;
        }
    }
    state.apply_touch();
    let (due, registration) = (state.next_due(), &state.registration);
    let is_armed =
        registration.armed_at() <= due.when && registration.awaits_turn(state.timer(), waker);
    if is_armed && gate.count_poll() {
        return Poll::Pending;
    }
    poll_slowly(block, gate, body, waker)
}

#[inline(never)]
fn poll_slowly(
    block: &Arc<BlockState>,
    gate: &mut Gate,
    body: BodyPoll,
    waker: &Waker,
) -> Poll<Elapsed> {
    let state = block.or_grace();
    loop {
        let due = state.next_due();
        let question = question(state, due, waker);
        let has_moved = state.gated.swap(due.when, Relaxed) != due.when;
        if has_moved {
            state.outer_deadline.store(0, Relaxed);
        }
        if has_moved && body == BodyPoll::Skipped {
            return start_over(gate, body, waker);
        } else if has_moved && question.proof != Proof::Clock {
            gate.restart();
        }
        ready!(poll_due(state, due, gate, question, body));
        if let Some(outcome) = end_or_start_grace(block, due, gate, question) {
            return outcome;
        }
    }
}

/// An outer block's grace is running, and will end this block too. We wait for the end of that grace, in
/// case this block outlives it.
#[cold]
fn wait_for_outer_grace(waker: &Waker) {
    let Some(grace) = stack::enclosing_grace() else {
        return waker.wake_by_ref();
    };
    let (mut clone, mut locked) = (Some(waker.clone()), grace.locked.lock());
    locked.holds().park(&mut clone);
    grace.note_parked();
}

/// Gives the body another poll if it was denied this one, and has the gate start again.
fn start_over(gate: &mut Gate, body: BodyPoll, waker: &Waker) -> Poll<Elapsed> {
    gate.restart();
    if body == BodyPoll::Skipped {
        waker.wake_by_ref();
    }
    Poll::Pending
}

fn question<'a>(state: &'a BlockState, due: Due, waker: &'a Waker) -> Question<'a> {
    let (timer, when) = (state.timer(), due.when);
    let proof = match (due.cause, state.window()) {
        _ if when == AT_ONCE || state.goes_by_clock.load(Relaxed) => Proof::Clock,
        (Cause::Window, Some(window)) => Proof::for_limit(window.limit()),
        (Cause::Deadline, _) if when == state.zero_limit_end.load(Relaxed) => Proof::Clock,
        _ => Proof::LookAtIo,
    };
    Question {
        timer,
        when,
        proof,
        waker,
    }
}

/// Is ready once `due` has passed the gate, and nothing holds the block.
fn poll_due(
    state: &BlockState,
    due: Due,
    gate: &mut Gate,
    mut question: Question<'_>,
    body: BodyPoll,
) -> Poll<()> {
    let Question { timer, waker, .. } = question;
    let arm = |tick: u64| {
        // A mover reads `next_due` under the wheel's lock, and so must this.
        let unless_moved = || {
            let latest = state.next_due();
            if latest == due { tick } else { latest.when }
        };
        state.registration.wait(timer, unless_moved, waker);
    };
    let outer_deadline = state.outer_deadline.load(Relaxed);
    if outer_deadline != 0 {
        // The block's own deadline has passed the gate already.
        (question.when, question.proof) = (outer_deadline, Proof::LookAtIo);
    }
    if let Err(WakeAt(tick)) = gate.poll_passed(question) {
        arm(tick);
        return Poll::Pending;
    }
    match verdict(state, due, waker) {
        Verdict::Free if state.goes_by_clock.load(Relaxed) => return Poll::Ready(()),
        Verdict::Free if !gate.should_yield(question, body, false) => return Poll::Ready(()),
        Verdict::Free | Verdict::HeldUntil(NEVER) => {}
        Verdict::HeldUntil(tick) => arm(tick),
        Verdict::Undecided(questioned) => {
            wake_all(questioned);
            waker.wake_by_ref();
        }
    }
    Poll::Pending
}

/// If the block is held, `waker` is woken when that may have changed.
fn verdict(state: &BlockState, due: Due, waker: &Waker) -> Verdict {
    let is_held = |locked: &Locked| locked.holds.as_ref().is_some_and(|it| !it.is_empty());
    if !is_held(&state.locked.lock()) {
        return Verdict::Free;
    }
    // A holder's limit is overdue only once a turn has woken it.
    let (timer, engine) = (state.timer(), state.timer().engine());
    let tick = if engine.is_exact() {
        timer.now().as_nanos()
    } else {
        engine.turned()
    };
    let (mut spare_waker, mut locked) = (Some(waker.clone()), state.locked.lock());
    if !is_held(&locked) {
        return Verdict::Free;
    }
    let verdict = locked
        .holds()
        .verdict(due.when, Moment { timer, tick }, &mut spare_waker);
    state.note_parked();
    drop(locked);
    if !state.confirm(due) {
        waker.wake_by_ref();
    }
    verdict
}

/// The deadlines that the gate has shown to have passed. An outer one that passed with no turn doesn't
/// count: under a nested `block_on`, the outer block's executor has yet to look at its I/O.
fn proven<'a>(state: &BlockState, question: Question<'a>) -> Proven<'a> {
    let (mut proven, outer_deadline) = (question.proven(), state.outer_deadline.load(Relaxed));
    if (1..=question.timer.engine().turned()).contains(&outer_deadline) {
        let (when, proof) = (outer_deadline, Proof::LookAtIo);
        let outer = Question {
            when,
            proof,
            ..question
        }
        .proven();
        proven.earliest = proven.earliest.min(outer.earliest);
        proven.latest = proven.latest.max(outer.latest);
    }
    proven
}

/// Whether the gate must start again, for an outer block that is due. That happens only once, so an outer
/// deadline that keeps moving can't hold this block.
fn take_on_outer_deadline(state: &BlockState, proven: Proven<'_>, waker: &Waker) -> bool {
    if state.outer_deadline.load(Relaxed) != 0 {
        return false;
    }
    let outer = outer_wait::unproven_deadline(proven, waker);
    state.outer_deadline.store(outer.unwrap_or(0), Relaxed);
    outer.is_some()
}

/// `None` if what was due has been moved meanwhile.
#[cold]
fn end_or_start_grace(
    block: &Arc<BlockState>,
    due: Due,
    gate: &mut Gate,
    question: Question<'_>,
) -> Option<Poll<Elapsed>> {
    let (Question { timer, waker, .. }, own_grace) = (question, block.grace.get());
    if let Some(grace) = own_grace {
        grace::release_holds(grace);
    }
    // A `with_grace` never waits for an outer block: it must return its error for clean-up to start.
    let may_wait_for_outer = !matches!(block.kind, Kind::Call(_));
    let proven = proven(block.or_grace(), question);
    if may_wait_for_outer && take_on_outer_deadline(block.or_grace(), proven, waker) {
        return Some(start_over(gate, BodyPoll::Skipped, waker));
    }
    let (needs_grace, outer_wait) = (grace::is_needed(block), gate.begin_to_end());
    let is_waiting_for_outer = may_wait_for_outer
        && (outer_wait.poll_before_end(proven, waker).is_pending()
            || (needs_grace && outer_wait.poll_before_grace(waker).is_pending()));
    if is_waiting_for_outer || gate.poll_report(timer, waker).is_pending() {
        return Some(Poll::Pending);
    }

    let (elapsed, cause) = match own_grace {
        Some(grace) => {
            let (elapsed, cause) = grace::reason(grace);
            grace::end(grace, || elapsed.clone());
            (elapsed, cause)
        }
        None if needs_grace => {
            let has_started = grace::try_start(block, due);
            return has_started.then(|| start_over(gate, BodyPoll::Skipped, waker));
        }
        None => (
            block.try_stop(due, false, &mut block.locked.lock())?,
            due.cause,
        ),
    };
    let is_expiry = matches!(cause, Cause::Deadline | Cause::Window);
    if is_expiry {
        block.mark_expired();
    }
    block.close(|| elapsed.clone());
    // A budget's end is traced by the block that caused it.
    if is_expiry {
        elapsed.trace(|| block.timer().now());
    }
    Some(Poll::Ready(elapsed))
}
