//! What encloses the code that is running on this thread.
//!
//! A block puts a [`Frame`] on the stack for the length of each poll, and lends it what the code inside
//! may need. It takes that back afterwards, also on a panic. So nothing leaks to a sibling, and a timeout
//! allocates nothing.

use std::cell::{Cell, OnceCell, RefCell};
use std::iter::{Rev, TakeWhile};
use std::mem::{self, ManuallyDrop};
use std::panic::Location;
use std::slice::Iter;
use std::sync::Arc;

use super::budget_tree::BudgetNode;
use super::guest::Guest;
use super::state::{BlockState, Due, Kind, Start};
use crate::driver::Timer;
use crate::sync::per_thread;
use crate::time::{Limit, NEVER, Origin};

/// `when`, `limit` and `location` are a block's [`Start`], and matter only while it has no `state`. They lie
/// apart, or the compiler would copy two at once, which stalls the core if they have just been written.
#[derive(Default)]
#[repr(C)]
pub(super) struct Frame {
    when: u64,
    /// The timer that it makes current, if any.
    pub timer: Option<Timer>,
    limit: u64,
    pub budget: Option<Arc<BudgetNode>>,
    location: Option<&'static Location<'static>>,
    pub state: OnceCell<Arc<BlockState>>,
    pub shield: Option<Arc<Guest>>,
    pub role: Role,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Role {
    #[default]
    Block,
    /// An `interruptible`. It is never due, but it waits for the shields and calls inside it.
    Call,
    /// It only makes its timer current, or adds its budget.
    Context,
    /// It hides the frames below it, but not their timer.
    Barrier,
}

/// It has no destructor, so that it still works in those of other thread-locals.
struct Stack {
    /// Those from `depth` on are spare, and hold nothing.
    frames: ManuallyDrop<RefCell<Vec<Frame>>>,
    depth: Cell<usize>,
    /// The frames from here on hold nothing either, so they are popped without a look.
    empty_from: Cell<usize>,
    /// How many frames have a timer, and how many are barriers.
    timer_count: Cell<usize>,
    barrier_count: Cell<usize>,
    is_exiting: Cell<bool>,
}

per_thread!(static STACK: Stack = Stack {
    frames: ManuallyDrop::new(RefCell::new(Vec::new())),
    depth: Cell::new(0),
    empty_from: Cell::new(0),
    timer_count: Cell::new(0),
    barrier_count: Cell::new(0),
    is_exiting: Cell::new(false),
});
per_thread!(static FREE_AT_EXIT: FreeAtExit = FreeAtExit);

/// It is `try_with` because `with` isn't inlined, which would double the cost of a poll.
#[inline(always)]
fn with_stack<R>(f: impl FnOnce(&Stack) -> R) -> R {
    STACK.try_with(f).expect("the stack has no destructor")
}

/// Frees the spare frames when the thread exits. After that, each pop does.
struct FreeAtExit;

impl Drop for FreeAtExit {
    fn drop(&mut self) {
        let _ = STACK.try_with(|stack| {
            stack.is_exiting.set(true);
            free_spare(&mut stack.frames.borrow_mut(), stack.depth.get());
        });
    }
}

#[cold]
fn free_spare(frames: &mut Vec<Frame>, depth: usize) {
    frames.truncate(depth);
    frames.shrink_to_fit();
}

/// Pushes a block that has at most a state to lend. If this returns false, call [`push`].
#[inline(always)]
pub(super) fn try_push(start: &Start, state: &mut Option<Arc<BlockState>>) -> bool {
    with_stack(|stack| {
        let (mut frames, depth) = (stack.frames.borrow_mut(), stack.depth.get());
        let spare = frames.get_mut(depth);
        let Some(frame) = spare.filter(|_| stack.barrier_count.get() == 0) else {
            return false;
        };
        frame.role = Role::Block;
        if state.is_some() {
            frame.swap_state(state);
            stack.empty_from.set(depth + 1);
        } else {
            frame.set_start(start);
        }
        stack.depth.set(depth + 1);
        true
    })
}

/// Pops a frame that holds nothing. If this returns false, call [`pop`].
#[inline(always)]
pub(super) fn try_pop() -> bool {
    with_stack(|stack| {
        let top = stack.depth.get() - 1;
        let is_empty = top >= stack.empty_from.get();
        is_empty.then(|| stack.depth.set(top)).is_some()
    })
}

/// Pushes a frame, which `lend` fills. [`pop`] must follow, also on a panic.
#[inline(always)]
pub(super) fn push(role: Role, lend: impl FnOnce(&mut Frame)) {
    with_stack(|stack| {
        let (mut frames, depth) = (stack.frames.borrow_mut(), stack.depth.get());
        let frame = match frames.get_mut(depth) {
            Some(spare) => spare,
            None => grow(&mut frames),
        };
        frame.role = role;
        lend(frame);
        stack.depth.set(depth + 1);
        stack.empty_from.set(depth + 1);
        if role == Role::Barrier {
            stack.barrier_count.set(stack.barrier_count.get() + 1);
        } else if role == Role::Block && stack.barrier_count.get() > 0 {
            become_limit(&frames[..=depth]);
        }
    });
}

#[inline(always)]
pub(super) fn pop(role: Role, take_back: impl FnOnce(&mut Frame)) {
    with_stack(|stack| {
        let (mut frames, top) = (stack.frames.borrow_mut(), stack.depth.get() - 1);
        take_back(&mut frames[top]);
        stack.depth.set(top);
        stack.empty_from.set(top);
        if role == Role::Barrier {
            stack.barrier_count.set(stack.barrier_count.get() - 1);
        }
        if stack.is_exiting.get() {
            free_spare(&mut frames, top);
        }
    });
}

#[cold]
fn grow(frames: &mut Vec<Frame>) -> &mut Frame {
    let _ = FREE_AT_EXIT.try_with(|_| ());
    frames.push(Frame::default());
    frames.last_mut().expect("one was just pushed")
}

/// Tells each shield directly around the top block of it. Its deadline bounds a shield that nothing polls.
#[cold]
fn become_limit(frames: &[Frame]) {
    let (block, below) = frames.split_last().expect("it was just pushed");
    let between = below.iter().rev().take_while(|it| it.role != Role::Block);
    for shield in between.filter_map(|frame| frame.shield.as_ref()) {
        shield.add_limit(block.share().clone());
    }
}

/// Runs `f` under a frame that is no block. `swap` exchanges some of the frame's fields with the caller's.
/// It is called before `f`, which lends them, and again afterwards, which takes them back.
#[inline]
pub(super) fn within<R>(role: Role, mut swap: impl FnMut(&mut Frame), f: impl FnOnce() -> R) -> R {
    push(role, &mut swap);
    let _pop = scopeguard::guard(swap, |swap| pop(role, swap));
    f()
}

/// Calls `f` with all frames, outermost first. It must not wake, clone or drop a waker, whose code might
/// use the stack.
#[inline]
pub(super) fn with_frames<R>(f: impl FnOnce(&[Frame]) -> R) -> R {
    with_stack(|stack| f(&stack.frames.borrow()[..stack.depth.get()]))
}

/// [`with_frames`] for those that no barrier hides, innermost first.
#[inline]
pub(super) fn in_sight<R>(f: impl FnOnce(InSight<'_>) -> R) -> R {
    let is_seen: fn(&&Frame) -> bool = |frame| frame.role != Role::Barrier;
    with_frames(|frames| f(frames.iter().rev().take_while(is_seen)))
}

type InSight<'a> = TakeWhile<Rev<Iter<'a, Frame>>, fn(&&Frame) -> bool>;

#[inline]
pub(super) fn has_timer() -> bool {
    with_stack(|stack| stack.timer_count.get() != 0)
}

/// Runs `f` where it sees no enclosing block.
pub(crate) fn behind_barrier<R>(f: impl FnOnce() -> R) -> R {
    within(Role::Barrier, |_| (), f)
}

/// Whether this thread is in the middle of polling that block.
#[inline]
pub(crate) fn is_inside(block: &Arc<BlockState>) -> bool {
    let is_it = |frame: &Frame| frame.state.get().is_some_and(|it| Arc::ptr_eq(it, block));
    with_frames(|frames| frames.iter().rev().any(is_it))
}

impl Frame {
    #[inline]
    pub fn set_start(&mut self, Start { when, origin }: &Start) {
        (self.when, self.limit, self.location) = (*when, origin.limit.nanos, Some(origin.location));
    }

    /// That of a block. Any other frame is never due.
    pub fn start(&self) -> Start {
        let location = self.location.unwrap_or(Location::caller());
        let (limit, is_block) = (Limit { nanos: self.limit }, self.role == Role::Block);
        let when = if is_block { self.when } else { NEVER };
        let origin = Origin { location, limit };
        Start { when, origin }
    }

    #[inline]
    pub fn swap_timer(&mut self, timer: &mut Option<Timer>) {
        let (more, less) = (timer.is_some() as usize, self.timer.is_some() as usize);
        with_stack(|it| it.timer_count.set(it.timer_count.get() + more - less));
        mem::swap(timer, &mut self.timer);
    }

    #[inline(always)]
    pub fn swap_state(&mut self, state: &mut Option<Arc<BlockState>>) {
        let lent = state.take().map_or_else(OnceCell::new, OnceCell::from);
        let returned = mem::replace(&mut self.state, lent).into_inner();
        // It is `None`, but the compiler can't see that there is nothing to drop.
        mem::forget(mem::replace(state, returned));
    }

    /// The state of a block or call, which is moved to the heap if it isn't there yet.
    pub fn share(&self) -> &Arc<BlockState> {
        with_stack(|stack| stack.empty_from.set(stack.depth.get()));
        let (timer, budget) = (&self.timer, &self.budget);
        let new = || BlockState::new(timer.clone(), self.start(), Kind::Timeout, budget.clone());
        self.state.get_or_init(new)
    }

    /// What is due, if this is a block that is due by the clock.
    pub fn find_due(&self) -> Option<Due> {
        if let Some(state) = self.state.get() {
            _ = state.window().map(|it| it.end_after_touch(state.timer()));
            return state.due_by_clock();
        }
        let due = Due::of_unshared(self.start(), self.budget.as_ref());
        let now = || Timer::now_on(self.timer.as_ref()).as_nanos();
        (self.role == Role::Block && due.when < NEVER && due.when <= now()).then_some(due)
    }
}
