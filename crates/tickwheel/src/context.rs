//! What encloses the code that is running on this thread.
//!
//! A block lends its state to a stack for the length of each poll, and takes it back afterwards,
//! also on a panic. So nothing leaks to a sibling, and a plain timeout allocates nothing.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::Arc;

use crate::block::{Home, Shared};
use crate::sync::per_thread;
use crate::{Instant, Timer};

pub(crate) enum Frame {
    Block(Home),
    Timer(Timer),
    /// Hides the blocks below it, but not their timer.
    Barrier,
}

impl Frame {
    #[inline]
    fn timer(&self) -> Option<&Timer> {
        match self {
            Frame::Block(home) => Some(home.timer()),
            Frame::Timer(timer) => Some(timer),
            Frame::Barrier => None,
        }
    }

    #[inline]
    fn block(&self) -> Option<&Home> {
        match self {
            Frame::Block(home) => Some(home),
            _ => None,
        }
    }
}

/// It has no destructor, so that it still works in those of other thread-locals.
struct Stack {
    /// The innermost frame's timer, if that is a fixed block that nothing has looked at. Most never
    /// get further than this, and a whole `Frame` is several times as slow to move.
    top_timer: ManuallyDrop<Cell<Option<Timer>>>,
    top_when: Cell<u64>,
    frames: ManuallyDrop<RefCell<Vec<Frame>>>,
    is_exiting: Cell<bool>,
}

per_thread!(static STACK: Stack = Stack {
    top_timer: ManuallyDrop::new(Cell::new(None)),
    top_when: Cell::new(0),
    frames: ManuallyDrop::new(RefCell::new(Vec::new())),
    is_exiting: Cell::new(false),
});
per_thread!(static JANITOR: Janitor = Janitor);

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
    #[inline]
    fn push(&self, frame: Frame) {
        let mut frames = self.frames.borrow_mut();
        if frames.capacity() == 0 {
            let _ = JANITOR.try_with(|_| ());
        }
        frames.push(frame);
    }

    #[inline]
    fn is_empty(&self) -> bool {
        let top = self.top_timer.take();
        let has_top = top.is_some();
        self.top_timer.set(top);
        !has_top && self.frames.borrow().is_empty()
    }

    #[inline(never)]
    fn spill(&self, timer: Timer) {
        let when = self.top_when.get();
        self.push(Frame::Block(Home::Fixed { timer, when }));
    }

    /// With every frame in `frames`.
    #[inline]
    fn whole(&self) -> &Stack {
        if let Some(timer) = self.top_timer.take() {
            self.spill(timer);
        }
        self
    }
}

/// Puts a frame on the stack. [`pop`] must follow, also on a panic.
#[inline]
pub(crate) fn push(frame: Frame) {
    STACK.with(|stack| stack.whole().push(frame));
}

#[inline]
pub(crate) fn pop() -> Frame {
    STACK.with(|stack| {
        let mut frames = stack.frames.borrow_mut();
        let frame = frames.pop().expect("each pop follows its push");
        if stack.is_exiting.get() {
            frames.shrink_to_fit();
        }
        frame
    })
}

/// [`push`] for a fixed block. [`pop_fixed`] must follow, and if that finds nothing, [`pop`].
#[inline]
pub(crate) fn push_fixed(timer: Timer, when: u64) {
    if let Some(outer) = STACK.with(|stack| stack.top_timer.replace(Some(timer))) {
        STACK.with(|stack| stack.spill(outer));
    }
    STACK.with(|stack| stack.top_when.set(when));
}

#[inline]
pub(crate) fn pop_fixed() -> Option<Timer> {
    STACK.with(|stack| stack.top_timer.take())
}

/// Runs `f` with the frame in `slot` on top of the stack, and then puts the frame back.
#[inline]
pub(crate) fn within<R>(slot: &mut Frame, f: impl FnOnce() -> R) -> R {
    struct Restore<'a>(&'a mut Frame);

    impl Drop for Restore<'_> {
        #[inline]
        fn drop(&mut self) {
            *self.0 = pop();
        }
    }

    push(std::mem::replace(slot, Frame::Barrier));
    let _restore = Restore(slot);
    f()
}

#[inline]
fn innermost_timer(stack: &[Frame]) -> Option<&Timer> {
    stack.iter().rev().find_map(Frame::timer)
}

/// The blocks that can be seen from the top of the stack, innermost first.
fn visible_blocks(stack: &[Frame]) -> impl Iterator<Item = &Home> {
    let frames = stack.iter().rev();
    let visible = frames.take_while(|frame| !matches!(frame, Frame::Barrier));
    visible.filter_map(Frame::block)
}

/// Calls `f` with the timer of the innermost frame that has one.
#[inline]
pub(crate) fn with_timer<R>(f: impl FnOnce(&Timer) -> R) -> Option<R> {
    // Most timeouts are made outside any block, and this much is inlined into them.
    if STACK.with(Stack::is_empty) {
        return None;
    }
    STACK.with(|stack| innermost_timer(&stack.whole().frames.borrow()).map(f))
}

/// Whether this thread is in the middle of polling that block.
#[inline]
pub(crate) fn is_inside(block: &Arc<Shared>) -> bool {
    STACK.with(|stack| {
        let stack = stack.frames.borrow();
        let mut homes = stack.iter().rev().filter_map(Frame::block);
        homes.any(|home| matches!(home, Home::Shared(shared) if Arc::ptr_eq(shared, block)))
    })
}

pub(crate) fn any_block_is_due() -> bool {
    STACK.with(|stack| visible_blocks(&stack.whole().frames.borrow()).any(Home::is_due))
}

/// Calls `f` for each visible block, innermost first, having moved its state to the heap.
pub(crate) fn for_each_shared(mut f: impl FnMut(&Arc<Shared>)) {
    STACK.with(|stack| {
        for frame in stack.whole().frames.borrow_mut().iter_mut().rev() {
            match frame {
                Frame::Block(home) => f(home.share()),
                Frame::Timer(_) => {}
                Frame::Barrier => break,
            }
        }
    });
}

/// The earliest deadline of the blocks that enclose the caller, on the current timer's clock.
///
/// It is a snapshot: it doesn't follow a later reschedule. It leaves out idle windows, and blocks
/// hidden by [`shield`](crate::shield) or [`detach`](crate::detach). A spawned task is enclosed by
/// nothing, so pass the deadline on with `timeout_at(current_deadline(), ..)`.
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
    STACK.with(|stack| {
        let stack = stack.whole().frames.borrow();
        let current = innermost_timer(&stack)?;
        let translated = |home: &Home| current.translate(home.deadline()?, home.timer());
        visible_blocks(&stack).filter_map(translated).min()
    })
}
