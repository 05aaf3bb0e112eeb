//! The steps of a block that has a state on the heap, from a pending body to the block's end.
//!
//! In order: its deadline passes the gate; no holder holds it; the blocks around it have gone first;
//! and it either ends, or starts a grace and goes through the same steps for the end of that.

use std::sync::Arc;
use std::task::{Poll, Waker, ready};

use super::expiry::{BodyPoll, Gate, Proof, Question, WakeAt};
use super::grace;
use super::holds::{Moment, Verdict};
use super::state::{AT_ONCE, BlockState, Cause, Due, Kind};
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
    if let Some(grace) = grace::own(state) {
        return grace::end(grace, || completion(state));
    }
    state.stop();
    state.close(|| completion(state));
}

/// Ends the block if it is due, and otherwise arms `waker`.
#[inline(never)]
pub(super) fn poll(
    block: &Arc<BlockState>,
    gate: &mut Gate,
    body: BodyPoll,
    waker: &Waker,
) -> Poll<Elapsed> {
    loop {
        let own_grace = grace::own(block);
        let state = own_grace.unwrap_or(block);
        if own_grace.is_none() && block.running_grace().is_some() {
            // It is in the grace of a block around it, and that one enforces the end.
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
        ready!(poll_due(state, due, gate, body, waker));
        if let Some(outcome) = end_or_start_grace(block, due, gate, waker) {
            return outcome;
        }
    }
}

/// Gives the body another poll if it was denied this one, and has the gate start again.
fn start_over<T>(gate: &mut Gate, body: BodyPoll, waker: &Waker) -> Poll<T> {
    gate.restart();
    if body == BodyPoll::Skipped {
        waker.wake_by_ref();
    }
    Poll::Pending
}

/// Is ready once `due` has passed the gate, and nothing holds the block.
fn poll_due(
    state: &BlockState,
    due: Due,
    gate: &mut Gate,
    body: BodyPoll,
    waker: &Waker,
) -> Poll<()> {
    let (timer, when, goes_by_clock) = (state.timer(), due.when, state.goes_by_clock.load(Relaxed));
    let proof = match (due.cause, state.window()) {
        _ if when == AT_ONCE || goes_by_clock => Proof::Clock,
        (Cause::Window, Some(window)) => Proof::for_limit(window.limit()),
        (Cause::Deadline, _) if when == state.start.when => {
            Proof::for_limit(state.start.origin.limit)
        }
        _ => Proof::LookAtIo,
    };
    if state.gated.swap(when, Relaxed) != when
        && (proof != Proof::Clock || body == BodyPoll::Skipped)
    {
        let _: Poll<()> = start_over(gate, body, waker);
        if body == BodyPoll::Skipped {
            return Poll::Pending;
        }
    }
    // A mover reads `next_due` under the wheel's lock, and so must this.
    let arm = |tick: u64| {
        let unless_moved = || {
            Some(state.next_due())
                .filter(|it| *it != due)
                .map_or(tick, |it| it.when)
        };
        state.registration.wait(timer, unless_moved, waker);
        Poll::Pending
    };
    let question = Question {
        timer,
        when,
        proof,
        waker,
    };
    if let Err(WakeAt(tick)) = gate.poll_passed(question) {
        return arm(tick);
    }
    match verdict(state, due, waker) {
        Verdict::Free => {}
        Verdict::HeldUntil(NEVER) => return Poll::Pending,
        Verdict::HeldUntil(tick) => return arm(tick),
        Verdict::Undecided => {
            waker.wake_by_ref();
            return Poll::Pending;
        }
    }
    if !goes_by_clock && gate.should_yield(question, body, false) {
        return Poll::Pending;
    }
    Poll::Ready(())
}

/// If the block is held, `waker` is woken when that may have changed.
fn verdict(state: &BlockState, due: Due, waker: &Waker) -> Verdict {
    if state
        .locked
        .lock()
        .holds
        .as_ref()
        .is_none_or(|holds| holds.is_empty())
    {
        return Verdict::Free;
    }
    // A holder's limit can't be blamed for a poll that no turn has asked for yet.
    let (timer, engine) = (state.timer(), state.timer().engine());
    let tick = if engine.is_exact() {
        timer.now().as_nanos()
    } else {
        engine.turned()
    };
    let (mut spare_waker, mut locked) = (Some(waker.clone()), state.locked.lock());
    let Some(holds) = locked.holds.as_mut().filter(|holds| !holds.is_empty()) else {
        return Verdict::Free;
    };
    let verdict = holds.verdict(due.when, Moment { timer, tick }, &mut spare_waker);
    state.note_parked();
    drop(locked);
    if state.confirm(due) {
        verdict
    } else {
        Verdict::Undecided
    }
}

/// `None` if what was due has been moved meanwhile.
#[cold]
fn end_or_start_grace(
    block: &Arc<BlockState>,
    due: Due,
    gate: &mut Gate,
    waker: &Waker,
) -> Option<Poll<Elapsed>> {
    let own_grace = grace::own(block);
    let state = own_grace.unwrap_or(block);
    if let Some(grace) = own_grace {
        grace::release_holds(grace);
    }
    let (needs_grace, give_way) = (grace::is_needed(block), gate.begin_to_end());
    // A call must hear of the end, whatever is due around it.
    let is_giving_way = !matches!(block.kind, Kind::Call(_))
        && (give_way.poll_before_end(waker).is_pending()
            || (needs_grace && give_way.poll_admission(waker).is_pending()));
    if is_giving_way || gate.poll_report(state.timer(), waker).is_pending() {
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
        None => (block.try_stop(due, false, &block.locked.lock())?, due.cause),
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
