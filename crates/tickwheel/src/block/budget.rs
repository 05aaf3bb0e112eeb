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
                inner.extend(outermost.replace(part).map(Link::to));
            }
        }
    });
    Budget(outermost.map(|outermost| {
        let clock = Timer::clock_of(Some(outermost.timer()));
        if inner.is_empty() && clock == stack::with_timer(Timer::clock_of) {
            return outermost;
        }
        inner.push(Link::to(outermost));
        inner.reverse();
        Joint::of(inner, stack::timer())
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
    /// Outermost first.
    links: std::sync::OnceLock<Vec<Link>>,
}

/// A joint's hold on one of its parts.
struct Link {
    part: Part,
    /// The key under which the joint listens to the part, if it does.
    key: Option<usize>,
}

impl Link {
    fn to(part: Part) -> Link {
        Link { part, key: None }
    }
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
            Part::Block(state) => state.timer(),
            Part::Joint(joint) => &joint.timer,
        }
    }
}

impl Joint {
    fn of(mut links: Vec<Link>, timer: Timer) -> Part {
        let joint = Arc::new(Joint {
            ending: Ending::new(),
            timer,
            links: std::sync::OnceLock::new(),
        });
        for Link { part, key } in &mut links {
            let listener = Listener::Budget(Arc::downgrade(&joint));
            match part.ending().listen(listener) {
                Ok(given) => *key = Some(given),
                Err(elapsed) => joint.ending.announce(elapsed.clone()),
            }
        }
        joint.links.get_or_init(|| links);
        Part::Joint(joint)
    }

    /// There are none while the joint is being made.
    fn parts(&self) -> impl Iterator<Item = &Part> {
        self.links.get().into_iter().flatten().map(|it| &it.part)
    }

    /// The error of the outermost part that has ended.
    pub fn outermost_end(&self) -> Option<&Elapsed> {
        self.parts().find_map(|part| part.ending().elapsed())
    }
}

impl Drop for Joint {
    /// Takes apart what only this one holds, since a chain of budgets may be deeper than the stack.
    fn drop(&mut self) {
        let mut links = self.links.take().unwrap_or_default();
        while let Some(Link { part, key }) = links.pop() {
            if let Some(key) = key {
                part.ending().forget(key);
            }
            match part {
                Part::Block(state) => {
                    if let Some(Kind::Child(wait)) = Arc::into_inner(state).map(|it| it.kind) {
                        links.extend(wait.budget.0.map(Link::to));
                    }
                }
                Part::Joint(joint) => {
                    if let Some(mut joint) = Arc::into_inner(joint) {
                        links.extend(joint.links.take().into_iter().flatten());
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
                (state.when()).and_then(|it| Timer::translate(it, Some(state.timer()), timer));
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
            for part in joint.parts() {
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
