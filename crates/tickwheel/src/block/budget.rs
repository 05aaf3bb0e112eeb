//! The enclosing blocks, as a handle that other tasks and threads can hold.
//!
//! A budget of one block is that block's state. One of several is a [`Joint`], which listens for
//! the end of each of its parts. Ends are pushed down from a block to its budgets; deadlines are
//! read upwards when they are asked for. So a move never visits a child.

use std::collections::HashSet;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use super::ending::{Ending, Listener};
use super::{BlockState, Kind, stack};
use crate::driver::Timer;
use crate::time::{Elapsed, Instant};

/// The blocks that enclose the caller, to put another task or thread under. Inside
/// [`shield`](crate::shield) or [`detach`](crate::detach) there are none.
///
/// ```
/// use std::{future::pending, time::Duration};
/// use tickwheel::{budget, timeout};
///
/// let mut thread = None;
/// let parent = timeout(Duration::from_millis(10), async {
///     let child = budget().run(pending::<()>());
///     thread = Some(std::thread::spawn(|| futures::executor::block_on(child)));
///     pending::<()>().await
/// });
/// let outcome = futures::executor::block_on(parent);
/// assert!(outcome.is_err());
/// assert_eq!(thread.unwrap().join().unwrap(), outcome);
/// ```
pub fn budget() -> Budget {
    // One block, the usual case, needs no list.
    let (mut outermost, mut inner) = (None, Vec::new());
    stack::with_blocks(|blocks| {
        for state in blocks.map(|block| block.share()) {
            let inherited = state.budget().and_then(|budget| budget.0.clone());
            for part in [Part::Block(state.clone())].into_iter().chain(inherited) {
                inner.extend(outermost.replace(part));
            }
        }
    });
    Budget(outermost.map(|outermost| {
        let clock = Timer::clock_of(Some(outermost.timer()));
        if inner.is_empty() && clock == stack::with_timer(Timer::clock_of) {
            return outermost;
        }
        let parts = [outermost].into_iter().chain(inner.into_iter().rev());
        Joint::of(parts, stack::timer())
    }))
}

/// A live, read-only handle on some blocks, from [`budget`] or
/// [`Deadline::budget`](crate::Deadline::budget). It works from any thread.
///
/// It ends when the first of its blocks does: by expiry, with that block's error; or by completing or
/// being dropped, with one of kind [`Cancelled`](crate::ElapsedKind::Cancelled). One with no block
/// never ends.
///
/// It has no timer of its own, so a block that is moved later, suspended or shielded keeps its
/// children alive. And a block expires only when it is polled: a thread that its parent *blocks* on
/// must check [`remaining`](Self::remaining).
#[derive(Clone)]
pub struct Budget(Option<Part>);

#[derive(Clone)]
enum Part {
    Block(Arc<BlockState>),
    Joint(Arc<Joint>),
}

pub(super) struct Joint {
    pub ending: Ending,
    /// The timer that was current where the budget was taken.
    timer: Timer,
    /// Outermost first, each with the key under which this listens to it, unless it had already ended.
    parts: std::sync::OnceLock<Vec<(Part, Option<usize>)>>,
}

// Nothing can panic under its lock.
impl UnwindSafe for Joint {}
impl RefUnwindSafe for Joint {}

impl Part {
    #[inline]
    fn ending(&self) -> &Ending {
        match self {
            Part::Block(state) => &state.ending,
            Part::Joint(joint) => &joint.ending,
        }
    }

    #[inline]
    fn timer(&self) -> &Timer {
        match self {
            Part::Block(state) => &state.timer,
            Part::Joint(joint) => &joint.timer,
        }
    }
}

impl Joint {
    fn of(parts: impl Iterator<Item = Part>, timer: Timer) -> Part {
        let joint = Arc::new(Joint {
            ending: Ending::new(),
            timer,
            parts: std::sync::OnceLock::new(),
        });
        let listen = |part: Part| {
            let listener = Listener::Budget(Arc::downgrade(&joint));
            let heard = part.ending().listen(listener);
            let key = heard.map_err(|elapsed| joint.ending.announce(elapsed.clone()));
            (part, key.ok())
        };
        joint.parts.get_or_init(|| parts.map(listen).collect());
        Part::Joint(joint)
    }

    /// The error of the outermost part that has ended. `None` also while this is being made.
    pub fn outermost_end(&self) -> Option<&Elapsed> {
        let mut parts = self.parts.get()?.iter();
        parts.find_map(|(part, _)| part.ending().elapsed())
    }

    /// Stops listening to the parts, and hands them over.
    fn take_parts(&mut self) -> impl Iterator<Item = Part> + use<> {
        let parts = self.parts.take().into_iter().flatten();
        parts.map(|(part, key)| {
            key.into_iter().for_each(|key| part.ending().forget(key));
            part
        })
    }
}

impl Drop for Joint {
    /// Takes apart what only this one holds, since a chain of budgets may be deeper than the stack.
    fn drop(&mut self) {
        let mut parts: Vec<Part> = self.take_parts().collect();
        while let Some(part) = parts.pop() {
            match part {
                Part::Block(state) => {
                    if let Some(Kind::Child(wait)) = Arc::into_inner(state).map(|it| it.kind) {
                        parts.extend(wait.budget.0);
                    }
                }
                Part::Joint(joint) => {
                    if let Some(mut joint) = Arc::into_inner(joint) {
                        parts.extend(joint.take_parts());
                    }
                }
            }
        }
    }
}

impl Budget {
    pub(super) fn of_block(state: Arc<BlockState>) -> Budget {
        Budget(Some(Part::Block(state)))
    }

    /// The earliest deadline of its blocks as they stand now, on the clock of the timer that was
    /// current where it was taken. Like [`current_deadline`](crate::current_deadline), it leaves out
    /// idle windows.
    pub fn when(&self) -> Option<Instant> {
        self.deadline_on(Some(self.timer()?))
    }

    /// The time until [`when`](Self::when); zero if that has passed, or the budget has ended.
    pub fn remaining(&self) -> Option<Duration> {
        if self.has_ended() {
            return Some(Duration::ZERO);
        }
        Some(self.when()? - self.timer()?.now())
    }

    /// Whether one of its blocks has ended. It takes no lock and reads no clock, so a thread can ask
    /// in a tight loop.
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.ending().and_then(Ending::elapsed).is_some()
    }

    #[inline]
    pub(crate) fn timer(&self) -> Option<&Timer> {
        self.0.as_ref().map(Part::timer)
    }

    pub(super) fn has_blocks(&self) -> bool {
        self.0.is_some()
    }

    #[inline]
    pub(super) fn ending(&self) -> Option<&Ending> {
        self.0.as_ref().map(Part::ending)
    }

    pub(super) fn elapsed(&self) -> Option<Elapsed> {
        self.ending()?.elapsed().cloned()
    }

    pub(super) fn deadline_on(&self, timer: Option<&Timer>) -> Option<Instant> {
        let mut earliest = None;
        self.for_each_block(|state| {
            let when =
                (state.when()).and_then(|it| Timer::translate(it, Some(&state.timer), timer));
            earliest = earliest.into_iter().chain(when).min();
        });
        earliest
    }

    /// Whether one of its blocks would expire if it were polled, and a shield allowed it.
    pub(super) fn is_overdue(&self) -> bool {
        let mut is_overdue = false;
        self.for_each_block(|state| is_overdue |= state.due_by_clock().is_some());
        is_overdue
    }

    fn for_each_block(&self, mut visit: impl FnMut(&BlockState)) {
        let mut joint = match &self.0 {
            None => return,
            Some(Part::Block(state)) => return visit(state),
            Some(Part::Joint(joint)) => joint,
        };
        // Two paths may lead to one joint, and following both could take exponential time.
        let (mut to_visit, mut seen) = (Vec::new(), HashSet::new());
        loop {
            for (part, _) in joint.parts.get().into_iter().flatten() {
                match part {
                    Part::Block(state) => visit(state),
                    Part::Joint(next) if seen.insert(Arc::as_ptr(next)) => to_visit.push(next),
                    Part::Joint(_) => {}
                }
            }
            match to_visit.pop() {
                Some(next) => joint = next,
                None => return,
            }
        }
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget")
            .field("when", &self.when())
            .field("ended", &self.elapsed())
            .finish()
    }
}
