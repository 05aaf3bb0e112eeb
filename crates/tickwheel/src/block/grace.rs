//! Time for clean-up between a block's end and the drop of its body.
//!
//! A *call* of `with_grace` is itself a block, with no deadline. While it waits, it is listed in the
//! blocks around it, up to the next call. A block that ends with calls listed starts a *grace*: a new
//! block takes its place on the stack, and holds off those around it as a shield would. It then
//! cancels the calls with its error.
//!
//! A cancelled call ends as any block does. So if other calls wait inside it, it starts a grace for
//! them first, and nested calls hear of the end innermost first.

use std::sync::Arc;

use super::hold_set::HoldSet;
use super::holds::Overrun;
use super::stack;
use super::state::{AT_ONCE, BlockState, Cause, Due, Kind, Start};
use crate::driver::Timer;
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
        let is_it = |(it, _): &(std::sync::Weak<_>, _)| it.as_ptr() == Arc::as_ptr(&block);
        let is_listed = call
            .locked
            .lock()
            .calls
            .get_or_insert_default()
            .waits_in
            .iter()
            .any(is_it);
        if !is_listed {
            let key = block
                .locked
                .lock()
                .calls
                .get_or_insert_default()
                .waiting
                .insert(call.clone());
            let place = (Arc::downgrade(&block), key);
            call.locked
                .lock()
                .calls
                .get_or_insert_default()
                .waits_in
                .push(place);
        }
        if is_call {
            return;
        }
    }
}

/// Takes `call` out of the blocks that list it.
pub(crate) fn unlist(call: &BlockState) {
    let places = call
        .locked
        .lock()
        .calls
        .as_mut()
        .map(|it| std::mem::take(&mut it.waits_in));
    for (block, key) in places.into_iter().flatten() {
        let Some(block) = block.upgrade() else {
            continue;
        };
        let mut locked = block.locked.lock();
        let listed = locked
            .calls
            .as_mut()
            .and_then(|it| it.waiting.try_remove(key));
        drop(locked);
        drop(listed);
    }
}

fn waiting_calls(block: &BlockState) -> Vec<Arc<BlockState>> {
    let locked = block.locked.lock();
    let waiting = locked.calls.iter().flat_map(|calls| &calls.waiting);
    waiting.map(|(_, call)| call.clone()).collect()
}

/// The longest time that a chain of nested calls in `block` asks for.
fn time_needed(block: &BlockState) -> Limit {
    let of_chain = |call: &Arc<BlockState>| match call.kind {
        Kind::Call(grace) => grace.nanos.saturating_add(time_needed(call).nanos),
        _ => 0,
    };
    let nanos = waiting_calls(block).iter().map(of_chain).max().unwrap_or(0);
    Limit { nanos }
}

/// The grace that `block` itself has started, if any.
#[inline]
pub(super) fn own(block: &BlockState) -> Option<&Arc<BlockState>> {
    block
        .running_grace()
        .filter(|_| block.how_ended().is_some())
}

/// The error that started `grace`, and its cause.
pub(super) fn reason(grace: &BlockState) -> (Elapsed, Cause) {
    let Kind::Grace(reason) = &grace.kind else {
        unreachable!("only a grace takes a block's place");
    };
    (reason.0.clone(), reason.1)
}

/// How a block that is in its own grace is ending; `None` if it isn't in one.
pub(crate) fn how_ending(block: &BlockState) -> Option<RescheduleError> {
    // The grace is put in place under this lock, just after the block has stopped.
    drop(block.locked.lock());
    Some(match reason(own(block)?).1 {
        Cause::Deadline | Cause::Window => RescheduleError::Expired,
        Cause::Cancellation | Cause::Budget => RescheduleError::Finished,
    })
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
    let has_calls = locked
        .calls
        .as_ref()
        .is_some_and(|calls| !calls.waiting.is_empty());
    // A block that has outlived the grace of one around it has had its only one.
    has_calls && block.grace.get().is_none()
}

/// Stops `block` and starts its grace. Returns false if `due` has been moved meanwhile.
pub(super) fn try_start(block: &Arc<BlockState>, due: Due) -> bool {
    let timer = timer_for(block);
    let now = timer.now();
    let needed_end = time_needed(block).end(|| now);
    let locked = block.locked.lock();
    let given_end = locked
        .calls
        .as_ref()
        .and_then(|calls| calls.inner_grace_end);
    let when = given_end.unwrap_or(needed_end);
    let Some(error) = block.try_stop(due, true, &locked) else {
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

    let mut holds = HoldSet::default();
    holds.hold_enclosing().add_limit(grace.clone());
    grace
        .locked
        .lock()
        .calls
        .get_or_insert_default()
        .grace_holds = Some(Box::new(holds));
    block.close(|| error.clone());

    for call in waiting_calls(block) {
        let inner_end = time_needed(&call).end(|| now);
        let inner_end = Timer::translate(inner_end, Some(grace.timer()), Some(call.timer()));
        let mut locked = call.locked.lock();
        if overrun.is_some() {
            // A shield that this block has refused must not start in the call.
            locked
                .holds
                .get_or_insert_default()
                .note_overrun(AT_ONCE, Overrun::Released);
        }
        let calls = locked.calls.get_or_insert_default();
        calls.inner_grace_end.get_or_insert(inner_end);
        let places = calls
            .waits_in
            .iter()
            .filter_map(|(block, _)| block.upgrade());
        let between: Vec<_> = places.take_while(|it| !Arc::ptr_eq(it, block)).collect();
        drop(locked);
        // The blocks between this one and the call must not cut its clean-up short.
        for inner in between {
            inner.grace.get_or_init(|| grace.clone());
            inner.moved(false);
        }
        unlist(&call);
        call.cancel(AT_ONCE, error.clone());
    }
    true
}
