//! One entry of a thread's [stack](super::stack): a block, a shield or a timer that encloses the code
//! being polled.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use super::budget_tree::Source;
use super::holds::Holder;
use super::state::{BlockState, Due, Kind, Start};
use crate::driver::Timer;
use crate::sync::Relaxed;
use crate::time::{NEVER, system};

pub(super) struct Frame {
    pub role: Role,
    /// The timer that it makes current, unless it has a `state`.
    pub timer: Option<Timer>,
    pub passes_timer: bool,
    pub state: OnceCell<Arc<BlockState>>,
    /// True once something inside has stopped for this block, which may then end at once.
    pub is_gate_open: Cell<bool>,
    /// When, by the system clock, to conclude that this poll of the block will never return.
    pub gives_up_at: Cell<u64>,
    /// Counts towards the same conclusion, where the background thread can't be used.
    pub extra_yields: Cell<u16>,
}

pub(super) enum Role {
    Block(Start),
    /// Only makes its timer the current one.
    Timer,
    /// Hides the blocks below it, but not their timer.
    Barrier,
    /// A barrier too. The blocks that are polled directly inside it bound how long this shield holds.
    Shield(Arc<Holder>),
}

impl Frame {
    #[inline]
    pub fn new(role: Role, timer: Option<Timer>, state: Option<Arc<BlockState>>) -> Frame {
        Frame {
            role,
            passes_timer: timer.is_some() || state.as_ref().is_some_and(|it| it.passes_timer),
            timer,
            state: state.map_or_else(OnceCell::new, OnceCell::from),
            is_gate_open: Cell::new(false),
            gives_up_at: Cell::new(NEVER),
            extra_yields: Cell::new(0),
        }
    }

    #[inline]
    pub fn passed_timer(&self) -> Option<&Timer> {
        match self.state.get() {
            Some(state) => self.passes_timer.then(|| state.timer()),
            None => self.timer.as_ref(),
        }
    }

    /// The state of the block or of its grace, if it has one.
    pub fn block(&self) -> Option<&Arc<BlockState>> {
        self.state.get().map(BlockState::or_grace)
    }

    /// [`block`](Self::block), moved to the heap if it isn't there yet.
    pub fn share(&self) -> &Arc<BlockState> {
        let Role::Block(start) = self.role else {
            unreachable!("only a block's frame is shared");
        };
        let new = || BlockState::new(self.timer.clone(), self.timer.is_some(), start, Kind::Plain);
        self.state.get_or_init(new).or_grace()
    }

    /// Whether the block is due by the clock. If so, it has a state.
    pub fn find_due(&self) -> Option<Due> {
        if let (None, Role::Block(Start { when, .. })) = (self.state.get(), &self.role) {
            let now = || self.timer.as_ref().map_or_else(system::now, Timer::now);
            if *when >= NEVER || *when > now().as_nanos() {
                return None;
            }
        }
        self.share().apply_touch();
        self.share().due_by_clock()
    }

    /// Lets the block end without waiting at its gate.
    pub fn open_gate(&self, due: Due) {
        self.share().gated.store(due.when, Relaxed);
        self.is_gate_open.set(true);
    }

    pub fn deadline_on(&self, timer: Option<&Timer>) -> u64 {
        match (self.block(), &self.role) {
            (Some(state), _) => state.deadline_on(timer),
            (None, Role::Block(start)) => Timer::translate(start.when, self.timer.as_ref(), timer),
            (None, _) => NEVER,
        }
    }
}

/// The blocks that can be seen from the top of these frames, innermost first.
pub(super) struct VisibleBlocks<'a>(pub &'a [Frame]);

impl<'a> Iterator for VisibleBlocks<'a> {
    type Item = &'a Frame;

    #[inline]
    fn next(&mut self) -> Option<&'a Frame> {
        loop {
            let (frame, below) = std::mem::take(&mut self.0).split_last()?;
            if let Role::Barrier | Role::Shield(_) = frame.role {
                return None;
            }
            if !frame
                .block()
                .is_some_and(|it| matches!(it.kind, Kind::Grace(_)))
            {
                self.0 = below;
            }
            let state = frame.state.get();
            let is_hidden = state.is_some_and(|it| it.is_in_outer_grace.load(Relaxed));
            if matches!(frame.role, Role::Block(_)) && !is_hidden {
                return Some(frame);
            }
        }
    }
}

/// The innermost shield's holder, unless a block that is its limit already comes after it.
pub(super) fn shield_of(frames: &[Frame]) -> Option<&Arc<Holder>> {
    let is_call = |frame: &Frame| {
        frame
            .state
            .get()
            .is_some_and(|it| matches!(it.kind, Kind::Call(_)))
    };
    for frame in frames.iter().rev() {
        match &frame.role {
            Role::Shield(holder) => return Some(holder),
            Role::Block(_) if !is_call(frame) => return None,
            _ => {}
        }
    }
    None
}
