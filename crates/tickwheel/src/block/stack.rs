//! What encloses the code that is running on this thread.
//!
//! A block lends a [`Frame`] to the stack for the length of each poll, and takes it back afterwards,
//! also on a panic. So nothing leaks to a sibling, and a plain timeout allocates nothing.
//!
//! The usual block is enclosed by nothing, names no timer, and is never looked at from inside. Its
//! frame is just its deadline, so that is all it writes. The frame is spelled out if anything looks.

use std::cell::{Cell, OnceCell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::{BlockState, Kind};
use crate::driver::{self, Timer};
use crate::sync::per_thread;
use crate::time::{Instant, NEVER, system};

pub(crate) struct Frame {
    role: Role,
    /// A block's deadline, until it has a `state`.
    when: u64,
    /// `None` for a block on the system clock that has yet to choose one, or that has a `state`.
    pub(super) timer: Option<Timer>,
    pub(super) state: OnceCell<Arc<BlockState>>,
    /// Something inside found the block due by the clock.
    pub(super) is_found_due: Cell<bool>,
    /// Something inside yielded only to let other tasks run.
    pub(super) has_yielded: Cell<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Block,
    /// Only makes its timer the current one.
    Timer,
    /// Hides the blocks below it, but not their timer.
    Barrier,
}

impl Frame {
    #[inline]
    fn new(role: Role, when: u64, timer: Option<Timer>, state: Option<Arc<BlockState>>) -> Frame {
        Frame {
            role,
            when,
            timer,
            state: state.map_or_else(OnceCell::new, OnceCell::from),
            is_found_due: Cell::new(false),
            has_yielded: Cell::new(false),
        }
    }

    #[inline]
    pub(super) fn block(when: u64, timer: Option<Timer>, state: Option<Arc<BlockState>>) -> Frame {
        Frame::new(Role::Block, when, timer, state)
    }

    /// Whether its timer is the current one for what it encloses.
    #[inline]
    fn passes_timer(&self) -> bool {
        self.role != Role::Barrier && self.state.get().is_none_or(|state| state.passes_timer())
    }

    #[inline]
    fn timer(&self) -> Option<&Timer> {
        match self.state.get() {
            Some(state) => state.chosen_timer(),
            None => self.timer.as_ref(),
        }
    }

    /// The block's state, which is moved to the heap if it isn't there yet.
    pub(super) fn share(&self) -> &Arc<BlockState> {
        let new = || BlockState::new(self.timer.clone(), self.when, Kind::Plain);
        self.state.get_or_init(new)
    }

    /// Whether the block is due by the clock. If so it is told, and expires without a turn.
    pub(super) fn find_due(&self) -> bool {
        let is_due = match (self.state.get(), &self.timer) {
            (Some(state), _) => state.due_by_clock().is_some(),
            (None, Some(timer)) => timer.engine().has_come(self.when),
            (None, None) => system::has_come(self.when),
        };
        self.is_found_due.set(self.is_found_due.get() || is_due);
        is_due
    }

    /// The block's deadline, on the clock of `timer`. `None` stands for the system clock.
    fn deadline_on(&self, timer: Option<&Timer>) -> Option<Instant> {
        match self.state.get() {
            Some(state) => state.deadline_on(timer),
            None => Timer::translate(Instant::finite(self.when)?, self.timer.as_ref(), timer),
        }
    }
}

/// It has no destructor, so that it still works in those of other thread-locals.
struct Stack {
    /// [`EMPTY`], [`IN_FRAMES`], or the deadline of a lone block that isn't in `frames`.
    summary: Cell<u64>,
    frames: ManuallyDrop<RefCell<Vec<Frame>>>,
    is_exiting: Cell<bool>,
}

const EMPTY: u64 = u64::MAX;
const IN_FRAMES: u64 = u64::MAX - 1;

per_thread!(static STACK: Stack = Stack {
    summary: Cell::new(EMPTY),
    frames: ManuallyDrop::new(RefCell::new(Vec::new())),
    is_exiting: Cell::new(false),
});
per_thread!(static JANITOR: Janitor = Janitor);

/// It is `try_with` because `with` isn't inlined, which would double the cost of a poll.
#[inline]
fn with_stack<R>(f: impl FnOnce(&Stack) -> R) -> R {
    STACK.try_with(f).expect("the stack has no destructor")
}

/// Frees the stack when the thread exits. After that, each last `pop` does.
struct Janitor;

impl Drop for Janitor {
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
        frames.push(frame());
        self.summary.set(IN_FRAMES);
    }

    /// With every frame in `frames`.
    #[inline]
    fn spelled_out(&self) -> &Stack {
        if self.summary.get() < IN_FRAMES {
            self.spell_out();
        }
        self
    }

    #[inline(never)]
    fn spell_out(&self) {
        self.push(|| Frame::block(self.summary.get(), None, None));
    }
}

#[cold]
fn grow(frames: &mut Vec<Frame>) {
    let _ = JANITOR.try_with(|_| ());
    frames.reserve(1);
}

/// Puts a frame on the stack. [`pop`] must follow, also on a panic.
#[inline]
pub(super) fn push(frame: impl FnOnce() -> Frame) {
    with_stack(|stack| stack.spelled_out().push(frame));
}

/// [`push`] for a block with this deadline and no timer, if the stack is empty.
#[inline]
pub(super) fn try_push_lone(when: u64) -> bool {
    with_stack(|stack| {
        let is_empty = stack.summary.get() == EMPTY;
        if is_empty {
            stack.summary.set(when);
        }
        is_empty
    })
}

/// [`pop`] for a lone block, unless its frame has been spelled out.
#[inline]
pub(super) fn try_pop_lone() -> bool {
    with_stack(|stack| {
        let is_lone = stack.summary.get() != IN_FRAMES;
        if is_lone {
            stack.summary.set(EMPTY);
        }
        is_lone
    })
}

/// Takes the top frame off, once `take_back` has taken what was lent in it.
#[inline]
pub(super) fn pop(take_back: impl FnOnce(&mut Frame)) {
    with_stack(|stack| {
        let mut frames = stack.frames.borrow_mut();
        take_back(frames.last_mut().expect("each pop follows its push"));
        let depth = frames.len() - 1;
        frames.truncate(depth);
        if depth == 0 {
            stack.summary.set(EMPTY);
            if stack.is_exiting.get() {
                frames.shrink_to_fit();
            }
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

    push(|| Frame::new(role, NEVER, timer.take(), None));
    let _lent = Lent(timer);
    f()
}

/// Runs `f` with `timer`, which is `Some`, as the current one.
pub(crate) fn on_timer<R>(timer: &mut Option<Timer>, f: impl FnOnce() -> R) -> R {
    within(Role::Timer, timer, f)
}

/// Runs `f` where it sees no enclosing block.
pub(super) fn behind_barrier<R>(f: impl FnOnce() -> R) -> R {
    within(Role::Barrier, &mut None, f)
}

#[inline]
fn with_frames<R>(f: impl FnOnce(&[Frame]) -> R) -> R {
    with_stack(|stack| f(&stack.spelled_out().frames.borrow()))
}

/// Calls `f` with the blocks that can be seen from the top of the stack, innermost first.
pub(super) fn with_blocks<R>(f: impl FnOnce(&mut dyn Iterator<Item = &Frame>) -> R) -> R {
    with_frames(|frames| {
        let visible = (frames.iter().rev()).take_while(|frame| frame.role != Role::Barrier);
        f(&mut visible.filter(|frame| frame.role == Role::Block))
    })
}

/// Calls `f` with the current timer, or with `None` if that is on the system clock and would have to
/// be looked up.
#[inline]
pub(crate) fn with_timer<R>(f: impl FnOnce(Option<&Timer>) -> R) -> R {
    // This much is inlined into every timeout.
    if with_stack(|stack| stack.summary.get() != IN_FRAMES) && driver::all_on_system_clock() {
        return f(None);
    }
    with_timer_searched(f)
}

#[inline(never)]
fn with_timer_searched<R>(f: impl FnOnce(Option<&Timer>) -> R) -> R {
    let from_a_frame =
        with_frames(
            |frames| match frames.iter().rfind(|frame| frame.passes_timer()) {
                Some(frame) => Ok(f(frame.timer())),
                None => Err(f),
            },
        );
    from_a_frame.unwrap_or_else(|f| match driver::all_on_system_clock() {
        true => f(None),
        false => f(Some(&driver::installed())),
    })
}

/// The current timer on this thread's shard, or `None` as for [`with_timer`].
#[inline]
pub(crate) fn timer_if_known() -> Option<Timer> {
    with_timer(|timer| timer.map(Timer::local))
}

/// The current timer, on this thread's shard.
#[inline]
pub(crate) fn timer() -> Timer {
    timer_if_known().unwrap_or_else(driver::choose_late)
}

/// Whether this thread is in the middle of polling that block.
#[inline]
pub(crate) fn is_inside(block: &Arc<BlockState>) -> bool {
    with_stack(|stack| {
        let frames = stack.frames.borrow();
        let mut states = frames.iter().rev().filter_map(|frame| frame.state.get());
        states.any(|state| Arc::ptr_eq(state, block))
    })
}

/// Tells every block on the stack, hidden or not, that its body's `Pending` is no wait.
pub(super) fn note_yield() {
    with_frames(|frames| frames.iter().for_each(|frame| frame.has_yielded.set(true)));
}

/// The earliest deadline of the blocks that enclose the caller, on the current timer's clock.
///
/// It is a snapshot: it doesn't follow a later reschedule. It leaves out idle windows, and blocks
/// hidden by [`shield`](crate::shield) or [`detach`](crate::detach). To put a spawned task under the
/// same blocks, use [`budget`](crate::budget).
///
/// ```
/// use std::time::Duration;
/// use tickwheel::{current_deadline, now, timeout};
///
/// # tickwheel::ManualClock::new().block_on(async {
/// assert_eq!(current_deadline(), None);
/// let stage = timeout(Duration::from_secs(9), async { current_deadline() });
/// let seen = timeout(Duration::from_secs(2), stage).await;
/// assert_eq!(seen, Ok(Ok(Some(now() + Duration::from_secs(2)))));
/// # });
/// ```
pub fn current_deadline() -> Option<Instant> {
    with_blocks(|blocks| blocks.next().map(drop))?;
    with_timer(|timer| with_blocks(|blocks| blocks.filter_map(|b| b.deadline_on(timer)).min()))
}
