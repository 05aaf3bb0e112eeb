//! What encloses the code that is running on this thread.
//!
//! A block lends a [`Frame`] to the stack for the length of each poll, and takes it back afterwards,
//! also on a panic. So nothing leaks to a sibling, and a plain timeout allocates nothing.
//!
//! The usual block is *plain*: it passes no timer inward. It lends only its state, or if it has none
//! its deadline and origin, to a small array. Frames are made from those if anything inside looks.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::sync::Arc;

use super::budget_tree::BudgetNode;
use super::frame::{Frame, Role, VisibleBlocks, shield_of};
use super::holds::Holder;
use super::state::{BlockState, Kind, Start};
use crate::driver::{self, Timer};
use crate::sync::per_thread;
use crate::time::{Limit, NEVER, Origin};

/// It has no destructor, so that it still works in those of other thread-locals.
struct Stack {
    /// The plain blocks that are above all the frames. They are kept field by field: to copy a whole
    /// `Start` that has only just been written would stall the core.
    deadlines: [Cell<u64>; MOST_PLAIN],
    limits: [Cell<Limit>; MOST_PLAIN],
    locations: [Cell<Option<&'static Location<'static>>>; MOST_PLAIN],
    /// Where one of these is `Some`, the three fields above mean nothing.
    states: ManuallyDrop<[Cell<Option<Arc<BlockState>>>; MOST_PLAIN]>,
    /// How many there are, or [`UNDER_SHIELD`].
    plain_count: Cell<usize>,
    frames: ManuallyDrop<RefCell<Vec<Frame>>>,
    /// How many frames make a timer current.
    timer_count: Cell<usize>,
    /// How many frames are shields.
    shield_count: Cell<usize>,
    is_exiting: Cell<bool>,
}

/// The most plain blocks that the array holds. Further ones get a whole frame.
const MOST_PLAIN: usize = 4;

/// The value of `plain_count` directly inside a shield, where the next block needs a whole frame.
const UNDER_SHIELD: usize = usize::MAX;

per_thread!(static STACK: Stack = Stack {
    deadlines: [const { Cell::new(NEVER) }; MOST_PLAIN],
    limits: [const { Cell::new(Limit::NONE) }; MOST_PLAIN],
    locations: [const { Cell::new(None) }; MOST_PLAIN],
    states: ManuallyDrop::new([const { Cell::new(None) }; MOST_PLAIN]),
    plain_count: Cell::new(0),
    frames: ManuallyDrop::new(RefCell::new(Vec::new())),
    timer_count: Cell::new(0),
    shield_count: Cell::new(0),
    is_exiting: Cell::new(false),
});
per_thread!(static FREE_AT_EXIT: FreeAtExit = FreeAtExit);

/// It is `try_with` because `with` isn't inlined, which would double the cost of a poll.
#[inline]
fn with_stack<R>(f: impl FnOnce(&Stack) -> R) -> R {
    STACK.try_with(f).expect("the stack has no destructor")
}

/// Frees the stack when the thread exits. After that, each last `pop` does.
struct FreeAtExit;

impl Drop for FreeAtExit {
    fn drop(&mut self) {
        let _ = STACK.try_with(|stack| {
            stack.is_exiting.set(true);
            stack.frames.borrow_mut().shrink_to_fit();
        });
    }
}

impl Stack {
    /// The frame is made once there is room for it. Copying one from memory would stall the core.
    #[inline(always)]
    fn push(&self, frame: impl FnOnce() -> Frame) {
        let mut frames = self.frames.borrow_mut();
        while frames.len() == frames.capacity() {
            grow(&mut frames);
        }
        let frame = frame();
        self.count(&frame, 1);
        frames.push(frame);
        self.clear_plain(&frames);
    }

    /// Brings the counts up to date for a frame that comes or goes.
    #[inline(always)]
    fn count(&self, frame: &Frame, change: isize) {
        let add_to = |count: &Cell<usize>| count.set(count.get().wrapping_add_signed(change));
        if frame.passes_timer {
            add_to(&self.timer_count);
        }
        if let Role::Shield(_) = frame.role {
            add_to(&self.shield_count);
        }
    }

    #[inline(always)]
    fn clear_plain(&self, frames: &[Frame]) {
        let is_under_shield = self.shield_count.get() > 0 && shield_of(frames).is_some();
        self.plain_count
            .set(if is_under_shield { UNDER_SHIELD } else { 0 });
    }

    /// With a frame for every block.
    #[inline]
    fn framed(&self) -> &Stack {
        if (1..UNDER_SHIELD).contains(&self.plain_count.get()) {
            self.make_frames();
        }
        self
    }

    #[inline(never)]
    fn make_frames(&self) {
        for index in 0..self.plain_count.get() {
            let state = self.states[index].take();
            let start = state
                .as_ref()
                .map_or_else(|| self.start(index), |it| it.start);
            self.push(|| Frame::new(Role::Block(start), None, state));
        }
    }

    fn start(&self, index: usize) -> Start {
        let location = self.locations[index].get();
        let origin = Origin {
            location: location.expect("it was set with the count"),
            limit: self.limits[index].get(),
        };
        let when = self.deadlines[index].get();
        Start { when, origin }
    }
}

#[cold]
fn grow(frames: &mut Vec<Frame>) {
    let _ = FREE_AT_EXIT.try_with(|_| ());
    frames.reserve(1);
}

/// The holder of the shield that the caller is directly in, if any.
#[inline]
pub(super) fn enclosing_shield() -> Option<Arc<Holder>> {
    with_stack(|stack| {
        let is_under_shield = stack.plain_count.get() == UNDER_SHIELD;
        is_under_shield.then(|| shield_of(&stack.frames.borrow()).cloned())?
    })
}

/// Puts a block's frame on the stack. [`pop`] must follow, also on a panic.
#[inline]
pub(super) fn push_block(
    start: Start,
    lend: impl FnOnce() -> (Option<Timer>, Option<Arc<BlockState>>),
) {
    let frame = || {
        let (timer, state) = lend();
        Frame::new(Role::Block(start), timer, state)
    };
    with_stack(|stack| stack.framed().push(frame));
}

/// [`push_block`] for a plain one with no state, if there is room.
#[inline]
pub(super) fn try_push_plain(start: Start) -> bool {
    with_stack(|stack| {
        let count = stack.plain_count.get();
        if count >= MOST_PLAIN {
            return false;
        }
        stack.deadlines[count].set(start.when);
        stack.limits[count].set(start.origin.limit);
        stack.locations[count].set(Some(start.origin.location));
        stack.plain_count.set(count + 1);
        true
    })
}

/// The same for one that has a `state`, which is taken if there is room.
#[inline]
pub(super) fn try_push_state(state: &mut Option<Arc<BlockState>>) -> bool {
    with_stack(|stack| {
        let count = stack.plain_count.get();
        let Some(slot) = stack.states.get(count) else {
            return false;
        };
        *state = slot.replace(state.take());
        stack.plain_count.set(count + 1);
        true
    })
}

/// [`pop`] for a plain block, unless a frame has been made for it. `state` is given for one that lent
/// its state, and gets that back.
#[inline]
pub(super) fn try_pop_plain(state: Option<&mut Option<Arc<BlockState>>>) -> bool {
    with_stack(|stack| {
        let top = stack.plain_count.get().wrapping_sub(1);
        let Some(slot) = stack.states.get(top) else {
            return false;
        };
        if let Some(state) = state {
            *state = slot.replace(state.take());
        }
        stack.plain_count.set(top);
        true
    })
}

/// Takes the top frame off, once `take_back` has taken what was lent in it.
#[inline]
pub(super) fn pop(take_back: impl FnOnce(&mut Frame)) {
    with_stack(|stack| {
        let mut frames = stack.frames.borrow_mut();
        let depth = frames.len() - 1;
        stack.count(&frames[depth], -1);
        take_back(&mut frames[depth]);
        frames.truncate(depth);
        stack.clear_plain(&frames);
        if depth == 0 && stack.is_exiting.get() {
            frames.shrink_to_fit();
        }
    });
}

/// Runs `f` under a frame that has `timer`, which is lent for that time.
fn within<R>(role: Role, timer: &mut Option<Timer>, f: impl FnOnce() -> R) -> R {
    struct Lent<'a>(&'a mut Option<Timer>);

    impl Drop for Lent<'_> {
        #[inline]
        fn drop(&mut self) {
            pop(|frame| *self.0 = frame.timer.take());
        }
    }

    with_stack(|stack| stack.framed().push(|| Frame::new(role, timer.take(), None)));
    let _lent = Lent(timer);
    f()
}

/// Runs `f` with `timer`, which is `Some`, as the current one.
pub(crate) fn on_timer<R>(timer: &mut Option<Timer>, f: impl FnOnce() -> R) -> R {
    within(Role::Timer, timer, f)
}

/// Runs `f` where it sees no enclosing block. The blocks that it polls become the holder's limits.
pub(crate) fn behind_barrier<R>(holder: Option<Arc<Holder>>, f: impl FnOnce() -> R) -> R {
    within(holder.map_or(Role::Barrier, Role::Shield), &mut None, f)
}

/// Calls `f` with the blocks that can be seen from the top of the stack.
///
/// `f` must not wake, clone or drop a waker, whose code might use the stack.
pub(super) fn with_blocks<R>(f: impl FnOnce(&mut VisibleBlocks<'_>) -> R) -> R {
    with_stack(|stack| f(&mut VisibleBlocks(&stack.framed().frames.borrow())))
}

/// The grace that the caller is in, if any. It is the last block that can be seen.
pub(super) fn enclosing_grace() -> Option<Arc<BlockState>> {
    let last = with_blocks(|blocks| blocks.last()?.block().cloned());
    last.filter(|state| matches!(state.kind, Kind::Grace(_)))
}

/// The states of the blocks that can be seen, innermost first.
pub(super) fn share_blocks() -> Vec<Arc<BlockState>> {
    with_blocks(|blocks| blocks.map(|frame| frame.share().clone()).collect())
}

/// The node that stands for all the blocks that can be seen; `None` if there are none.
pub(crate) fn budget() -> Option<Arc<BudgetNode>> {
    // One block, the usual case, needs no list.
    let (innermost, outer) = with_blocks(|blocks| {
        let mut states = blocks.map(|frame| frame.share().clone());
        (states.next(), states.collect::<Vec<_>>())
    });
    let nodes = outer
        .iter()
        .rev()
        .chain(&innermost)
        .filter_map(BlockState::budget);
    let node =
        nodes.reduce(|outer, inner| BudgetNode::under([Some(outer), Some(inner)], timer()))?;
    if Timer::clock_of(Some(&node.timer)) == with_timer(Timer::clock_of) {
        return Some(node);
    }
    Some(BudgetNode::under([Some(node), None], timer()))
}

/// The earliest deadline of the blocks that can be seen, on the current timer's clock.
pub(crate) fn deadline() -> u64 {
    if with_blocks(|blocks| blocks.next().is_none()) {
        return NEVER;
    }
    let timer = timer_to_pass();
    with_blocks(|blocks| {
        blocks
            .map(|it| it.deadline_on(timer.as_ref()))
            .fold(NEVER, u64::min)
    })
}

/// Whether the current timer is an installed one on the system clock. This is inlined into every timeout.
#[inline]
fn is_timer_plain() -> bool {
    with_stack(|stack| stack.timer_count.get() == 0) && driver::all_on_system_clock()
}

/// Calls `f` with the current timer, and with whether a block that takes it must pass it inward.
#[inline(never)]
fn find_timer<R>(f: impl FnOnce(Cow<'_, Timer>, bool) -> R) -> R {
    let from_a_frame = with_stack(|stack| {
        let frames = stack.frames.borrow();
        match frames.iter().rev().find_map(Frame::passed_timer) {
            Some(timer) => Ok(f(Cow::Borrowed(timer), true)),
            None => Err(f),
        }
    });
    from_a_frame.unwrap_or_else(|f| {
        let installed = driver::installed();
        let must_pass = !installed.engine().is_on_system_clock();
        f(installed, must_pass)
    })
}

/// Calls `f` with the current timer, or with `None` if that is on the system clock and would have to be
/// looked up.
#[inline]
pub(crate) fn with_timer<R>(f: impl FnOnce(Option<&Timer>) -> R) -> R {
    if is_timer_plain() {
        return f(None);
    }
    find_timer(|timer, _| f(Some(&timer)))
}

/// The current timer on this thread's shard, if a block that takes it must pass it inward.
#[inline]
pub(crate) fn timer_to_pass() -> Option<Timer> {
    if is_timer_plain() {
        return None;
    }
    find_timer(|timer, must_pass| must_pass.then(|| Timer::localize(timer)))
}

/// The current timer on this thread's shard, and whether a block that takes it must pass it inward.
#[inline]
pub(crate) fn timer_for_scope() -> (Timer, bool) {
    if is_timer_plain() {
        return (driver::choose_late(), false);
    }
    find_timer(|timer, must_pass| (Timer::localize(timer), must_pass))
}

/// The current timer, on this thread's shard.
#[inline]
pub(crate) fn timer() -> Timer {
    timer_for_scope().0
}

/// Whether this thread is in the middle of polling that block.
#[inline]
pub(crate) fn is_inside(block: &Arc<BlockState>) -> bool {
    let is_it = |state: &Arc<BlockState>| Arc::ptr_eq(state, block);
    let is_in_slot = |slot: &Cell<Option<_>>| {
        let state = slot.take();
        let is_here = state.as_ref().is_some_and(is_it);
        slot.set(state);
        is_here
    };
    with_stack(|stack| {
        let frames = || stack.frames.borrow();
        let in_a_frame = || {
            frames()
                .iter()
                .rev()
                .filter_map(|it| it.state.get())
                .any(is_it)
        };
        stack.states.iter().any(is_in_slot) || in_a_frame()
    })
}
