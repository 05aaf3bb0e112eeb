//! Time for clean-up between a block's end and the drop of its body.
//!
//! A *call* of `with_grace` is itself a block, with no deadline. While it waits, it is listed in the
//! blocks around it, up to the next call. A block that ends with calls listed starts a *grace*: a new
//! block takes its place on the stack, and holds off those around it as a shield would. It then
//! cancels the calls with its error.
//!
//! A cancelled call ends as any block does. So if other calls wait inside it, it starts a grace for
//! them first, and nested calls hear of the end innermost first.

use std::mem::take;
use std::sync::{Arc, Weak};

use super::frame::Frame;
use super::hold_set::HoldSet;
use super::holds::Overrun;
use super::stack;
use super::state::{AT_ONCE, BlockState, Cause, Due, Kind, Start};
use crate::driver::Timer;
use crate::sync::Relaxed;
use crate::time::{Elapsed, Limit, RescheduleError};

/// Lists `call` in the blocks that can be seen, unless they are already ending.
pub(crate) fn list(call: &Arc<BlockState>) {
    if call.next_due().when == AT_ONCE {
        return;
    }
    for block in stack::share_blocks() {
        let is_call = matches!(block.kind, Kind::Call(_));
        if matches!(block.kind, Kind::Grace(_)) || (is_call && block.next_due().when == AT_ONCE) {
            return;
        }
        let mut locked = call.locked.lock();
        let places = &mut locked.calls().waits_in;
        // Polled by `&mut`, a call can be under a new block each time.
        places.retain(|(block, _)| block.strong_count() > 0);
        let is_listed = places
            .iter()
            .any(|(it, _)| it.as_ptr() == Arc::as_ptr(&block));
        drop(locked);
        if !is_listed {
            let key = block.locked.lock().calls().waiting.insert(call.clone());
            let place = (Arc::downgrade(&block), key);
            call.locked.lock().calls().waits_in.push(place);
        }
        if is_call {
            return;
        }
    }
}

/// Takes `call` out of the blocks that list it, and returns them.
pub(crate) fn unlist(call: &BlockState) -> Vec<Arc<BlockState>> {
    let mut locked = call.locked.lock();
    let places = locked.calls.as_mut().map(|it| take(&mut it.waits_in));
    drop(locked);
    let leave = |(block, key): (Weak<BlockState>, usize)| {
        let block = block.upgrade()?;
        // The caller has the call too, so this doesn't drop it under the lock.
        block.locked.lock().calls().waiting.try_remove(key);
        Some(block)
    };
    places.into_iter().flatten().filter_map(leave).collect()
}

/// For a call whose work is ready. If a block around it is ending and has already ended its children,
/// the work may be ready only because one of them failed. The caller then has to clean up as if the call
/// had failed, so the blocks that list it still owe it its grace.
pub(crate) fn keep_claim_if_ending(call: &BlockState) {
    let has_ended_children = |block: &Arc<BlockState>| {
        let locked = block.locked.lock();
        let node = block.parent_budget().or(locked.budget.as_ref());
        let has_ended = node.is_some_and(|node| node.elapsed().is_some());
        let has_ended = has_ended || locked.has_orphaned_children;
        drop(locked);
        has_ended && block.due_by_clock().is_some()
    };
    let has_waited = call.locked.lock().calls.is_some();
    let is_ending = || stack::with_blocks(|it| it.filter_map(Frame::block).any(has_ended_children));
    if has_waited && is_ending() {
        let grace = time_for(call);
        for block in unlist(call) {
            let mut locked = block.locked.lock();
            let owed = &mut locked.calls().owed;
            *owed = (*owed).max(Some(grace));
        }
    }
}

fn waiting_calls(block: &BlockState) -> Vec<Arc<BlockState>> {
    let locked = block.locked.lock();
    let waiting = locked.calls.iter().flat_map(|calls| &calls.waiting);
    waiting.map(|(_, call)| call.clone()).collect()
}

/// The longest time that a chain of nested calls in `block` asks for.
fn time_needed(block: &BlockState) -> Limit {
    let owed = block.locked.lock().calls.as_ref().and_then(|it| it.owed);
    let calls = waiting_calls(block);
    let times = calls.iter().map(|call| time_for(call)).chain(owed);
    times.max().unwrap_or(Limit { nanos: 0 })
}

/// The time that `call` asks for, after that of the calls inside it.
fn time_for(call: &BlockState) -> Limit {
    let Kind::Call(grace) = call.kind else {
        unreachable!("only a call is listed");
    };
    let nanos = grace.nanos.saturating_add(time_needed(call).nanos);
    Limit { nanos }
}

/// The error that started `grace`, and its cause.
pub(super) fn reason(grace: &BlockState) -> (Elapsed, Cause) {
    let Kind::Grace(reason) = &grace.kind else {
        unreachable!("only a grace takes a block's place");
    };
    (reason.0.clone(), reason.1)
}

/// How a block that is in its grace is ending; `None` if it isn't in one.
pub(crate) fn how_ending(block: &BlockState) -> Option<RescheduleError> {
    // The grace is put in place under this lock, just after the block has stopped.
    drop(block.locked.lock());
    Some(
        match reason(block.grace.get().filter(|it| it.how_ended().is_none())?).1 {
            Cause::Deadline | Cause::Window => RescheduleError::Expired,
            Cause::Cancellation | Cause::Budget => RescheduleError::Finished,
        },
    )
}

pub(super) fn release_holds(grace: &BlockState) {
    let calls = grace.locked.lock().calls.take();
    drop(calls);
}

pub(super) fn end(grace: &Arc<BlockState>, error: impl FnOnce() -> Elapsed) {
    grace.stop();
    release_holds(grace);
    grace.close(error);
}

/// The timer for a grace of `block`. That of a `run` may belong to an unrelated runtime.
fn timer_for(block: &BlockState) -> Timer {
    let is_own = block.parent_budget().is_none() || block.passes_timer;
    let current = (!is_own).then(stack::timer);
    let current = current.filter(|timer| timer.engine().is_on_system_clock());
    current.unwrap_or_else(|| block.timer().local())
}

/// Whether `block` would start a grace if it ended now.
pub(super) fn is_needed(block: &BlockState) -> bool {
    let locked = block.locked.lock();
    let calls = locked
        .calls
        .as_ref()
        .filter(|_| block.grace.get().is_none());
    calls.is_some_and(|calls| !calls.waiting.is_empty() || calls.owed.is_some())
}

/// Stops `block` and starts its grace. Returns false if `due` has been moved meanwhile.
pub(super) fn try_start(block: &Arc<BlockState>, due: Due) -> bool {
    let timer = timer_for(block);
    let now = timer.now();
    let needed_end = time_needed(block).end(|| now);
    let mut locked = block.locked.lock();
    let given_end = locked
        .calls
        .as_ref()
        .and_then(|calls| calls.inner_grace_end);
    let when = given_end.unwrap_or(needed_end);
    let Some(error) = block.try_stop(due, true, &mut locked) else {
        return false;
    };
    let origin = block.start.origin.with_limit(Limit::NONE);
    let kind = Kind::Grace(Box::new((error.clone(), due.cause)));
    let grace = BlockState::new(Some(timer), false, Start { when, origin }, kind);
    block.grace.get_or_init(|| grace.clone());
    let overrun = locked
        .holds
        .as_ref()
        .and_then(|holds| holds.overrun(due.when));
    drop(locked);

    let holds = HoldSet::for_grace(grace.clone());
    grace.locked.lock().calls().grace_holds = Some(Box::new(holds));
    block.close(|| error.clone());

    for call in waiting_calls(block) {
        let inner_end = time_needed(&call).end(|| now);
        let inner_end = Timer::translate(inner_end, Some(grace.timer()), Some(call.timer()));
        let mut locked = call.locked.lock();
        if overrun >= Some(Overrun::Held) {
            // A shield that this block has refused must not start in the call.
            locked.holds().note_overrun(AT_ONCE, Overrun::Released);
        }
        locked.calls().inner_grace_end.get_or_insert(inner_end);
        drop(locked);
        // The blocks between this one and the call must not cut its clean-up short. Those around this
        // one are being polled.
        let is_between = |it: &&Arc<BlockState>| !Arc::ptr_eq(it, block) && !stack::is_inside(it);
        for inner in unlist(&call).iter().filter(is_between) {
            inner.is_in_outer_grace.store(true, Relaxed);
            inner.moved(false);
        }
        call.cancel(AT_ONCE, error.clone());
    }
    true
}
