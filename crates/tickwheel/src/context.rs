//! What encloses the code that is running on this thread.
//!
//! A block moves its state onto a stack for the length of each poll, and takes it back afterwards,
//! also on a panic. So nothing leaks to a sibling, and a plain timeout allocates nothing.

use std::cell::RefCell;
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
            Frame::Block(home) => Some(&home.entry().timer),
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

// The stack has no destructor, so that it still works in those of other thread-locals.
per_thread!(static STACK: RefCell<ManuallyDrop<Vec<Frame>>> =
    RefCell::new(ManuallyDrop::new(Vec::new())));
per_thread!(static JANITOR: Janitor = Janitor);

/// Frees the stack when the thread exits, or when it is dropped by code that ran even later.
struct Janitor;

impl Drop for Janitor {
    fn drop(&mut self) {
        let _ = STACK.try_with(|stack| stack.borrow_mut().shrink_to_fit());
    }
}

/// Runs `f` with the frame in `slot` on top of the stack, and then puts the frame back.
#[inline]
pub(crate) fn within<R>(slot: &mut Frame, f: impl FnOnce() -> R) -> R {
    struct Restore<'a> {
        slot: &'a mut Frame,
        _late_janitor: Option<Janitor>,
    }

    impl Drop for Restore<'_> {
        #[inline]
        fn drop(&mut self) {
            if let Some(frame) = STACK.with(|stack| stack.borrow_mut().pop()) {
                // What is replaced is the placeholder, which owns nothing.
                std::mem::forget(std::mem::replace(self.slot, frame));
            }
        }
    }

    let _late_janitor = STACK.with(|stack| {
        let mut stack = stack.borrow_mut();
        let late_janitor = (stack.capacity() == 0).then(hire_janitor).flatten();
        stack.push(std::mem::replace(slot, Frame::Barrier));
        late_janitor
    });
    let _restore = Restore {
        slot,
        _late_janitor,
    };
    f()
}

/// Returns one to the caller if the thread's own has already been and gone.
#[cold]
fn hire_janitor() -> Option<Janitor> {
    JANITOR.try_with(|_| ()).err().map(|_| Janitor)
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
    STACK.with(|stack| innermost_timer(&stack.borrow()).map(f))
}

/// Whether this thread is in the middle of polling that block.
#[inline]
pub(crate) fn is_inside(block: &Arc<Shared>) -> bool {
    STACK.with(|stack| {
        let stack = stack.borrow();
        let mut homes = stack.iter().rev().filter_map(Frame::block);
        homes.any(|home| matches!(home, Home::Shared(shared) if Arc::ptr_eq(shared, block)))
    })
}

pub(crate) fn any_block_is_due() -> bool {
    STACK.with(|stack| visible_blocks(&stack.borrow()).any(Home::is_due))
}

/// Calls `f` for each visible block, innermost first, having moved its state to the heap.
pub(crate) fn for_each_shared(mut f: impl FnMut(&Arc<Shared>)) {
    STACK.with(|stack| {
        for frame in stack.borrow_mut().iter_mut().rev() {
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
        let stack = stack.borrow();
        let current = innermost_timer(&stack)?;
        let deadlines = visible_blocks(&stack).filter_map(|home| {
            let entry = home.entry();
            current.translate(entry.deadline()?, &entry.timer)
        });
        deadlines.min()
    })
}
