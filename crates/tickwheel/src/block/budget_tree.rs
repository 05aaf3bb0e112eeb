//! The nodes behind budgets, and how an end travels through them.
//!
//! A node stands for one block, for up to two parent nodes together, or for both. Ends are pushed down
//! from a node to those that listen to it. Deadlines are read upwards when they are asked for, so a move
//! never visits a child.
//!
//! A node's end is set, and its listeners are taken, in one hold of its lock. A listener is added under
//! that lock, and only if there is no end yet. So it is either taken or refused.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::Waker;

use slab::Slab;

use super::overdue_watch::OverdueWatch;
use super::state::{BlockState, Kind};
use crate::driver::{self, Timer, WakerIdentity, identity, wake_all};
use crate::sync::{HAS_THREADS, Mutex, OnceLock};
use crate::time::{Elapsed, NEVER};

/// Room for more listeners than this is freed when the last one leaves.
const MOST_ROOM_KEPT: usize = 1_024;

const NOT_LISTENING: usize = usize::MAX;

#[derive(Clone)]
pub(crate) struct End {
    pub error: Elapsed,
    /// The deadline of a block with no body, on the system clock. Each child takes it through its own gate.
    pub unproven: Option<u64>,
}

impl From<Elapsed> for End {
    fn from(error: Elapsed) -> End {
        let unproven = None;
        End { error, unproven }
    }
}

pub(crate) struct BudgetNode {
    /// It is on the clock of the block, or of the timer that was current where the budget was taken.
    pub timer: Timer,
    end: OnceLock<End>,
    listeners: Mutex<Slab<Listener>>,
    pub(super) block: Option<Arc<BlockState>>,
    /// Ends the node if nothing polls `block`. A block with no body needs none.
    pub(super) watch: Option<Box<OverdueWatch>>,
    /// Whether the watches of all its blocks run on the background timer too.
    is_backed_up: AtomicBool,
    /// The outer one is first. Each has this node's key among its listeners.
    parents: [Option<(Arc<BudgetNode>, AtomicUsize)>; 2],
}

enum Listener {
    Task(Waker),
    Node(Weak<BudgetNode>),
}

impl BudgetNode {
    /// A node that ends when either parent does, or when `block` says so.
    pub(super) fn under(
        parents: [Option<Arc<BudgetNode>>; 2],
        timer: Timer,
        block: Option<Arc<BlockState>>,
    ) -> Arc<BudgetNode> {
        let has_body = matches!(&block, Some(it) if !matches!(it.kind, Kind::Bodiless));
        let node = Arc::new(BudgetNode {
            timer,
            end: OnceLock::new(),
            listeners: Mutex::new(Slab::new()),
            block,
            watch: has_body.then(|| Box::new(OverdueWatch::new())),
            is_backed_up: false.into(),
            parents: parents.map(|parent| Some((parent?, NOT_LISTENING.into()))),
        });
        for (parent, key) in node.parents.iter().flatten() {
            match parent.listen(Listener::Node(Arc::downgrade(&node))) {
                Ok(new) => key.store(new, Relaxed),
                Err(end) => node.announce(end),
            }
        }
        node
    }

    #[inline]
    pub fn end(&self) -> Option<&End> {
        self.end.get()
    }

    /// Returns the listener's key, or the node's end if it is too late.
    #[inline]
    fn listen(&self, listener: Listener) -> Result<usize, &End> {
        let mut listeners = self.listeners.lock();
        match self.end() {
            None => Ok(listeners.insert(listener)),
            Some(end) => Err(end),
        }
    }

    #[inline]
    fn stop_listening(&self, key: usize) {
        if key == NOT_LISTENING || self.end().is_some() {
            return;
        }
        let mut listeners = self.listeners.lock();
        let _listener = listeners.try_remove(key);
        if listeners.is_empty() && listeners.capacity() > MOST_ROOM_KEPT {
            *listeners = Slab::new();
        }
        drop(listeners);
    }

    /// Ends this node and every one under it, and only then wakes the tasks. The first end stands.
    pub(super) fn announce(self: &Arc<Self>, end: &End) {
        // A list in place of recursion, as a chain of budgets may be deeper than the stack.
        let (mut wakers, mut nodes, mut next) = (Vec::new(), Vec::new(), Some(self.clone()));
        while let Some(node) = next.take().or_else(|| nodes.pop()) {
            let listeners = node.set_end(end);
            wakers.reserve(listeners.len());
            for (_, listener) in listeners {
                match listener {
                    Listener::Task(waker) => wakers.push(waker),
                    Listener::Node(node) => nodes.extend(node.upgrade()),
                }
            }
        }
        if let Some(watch) = &self.watch {
            watch.disarm(&self.timer);
        }
        wake_all(wakers);
    }

    fn set_end(&self, end: &End) -> Slab<Listener> {
        // A child may have seen its parent's end, and left, before the parent's news got here.
        let of_parent = self.parents.iter().flatten().find_map(|it| it.0.end());
        let mut end = match (&self.block, of_parent) {
            (Some(bodiless), Some(end)) => bodiless.end_with_parent(end),
            _ => of_parent.unwrap_or(end).clone(),
        };
        end.unproven
            .take_if(|_| !self.timer.engine().is_on_system_clock());
        let mut listeners = self.listeners.lock();
        self.end.get_or_init(|| end);
        std::mem::take(&mut *listeners)
    }

    /// For a child that is about to wait: its own timer may be running while its parent's is stuck.
    #[inline]
    fn back_up_if_foreign(self: &Arc<Self>) {
        let can_be_stuck = HAS_THREADS && !self.timer.engine().turns_in_background();
        if can_be_stuck && !self.is_backed_up.load(Relaxed) && !driver::is_installed(&self.timer) {
            self.back_up();
        }
    }

    #[cold]
    fn back_up(self: &Arc<Self>) {
        let mut to_visit = vec![self];
        while let Some(node) = to_visit.pop() {
            if node.is_backed_up.swap(true, Relaxed) {
                continue;
            }
            to_visit.extend(node.parents.iter().flatten().map(|it| &it.0));
            if let (Some(watch), false) = (&node.watch, node.timer.engine().is_exact()) {
                watch.add_backup();
                node.watch_after_change();
            }
        }
    }

    /// The earliest deadline of its blocks, on the clock of `timer`. `None` is the system clock.
    pub fn deadline_on(self: &Arc<Self>, timer: Option<&Timer>) -> u64 {
        let blocks = self.ancestry().filter_map(|node| node.block.as_ref());
        blocks.fold(NEVER, |min, block| min.min(block.deadline_on(timer)))
    }

    /// Its own error, or that of the outermost of its blocks that is due by the clock and not held.
    pub fn overdue_error(self: &Arc<Self>) -> Option<Elapsed> {
        let blocks = self.ancestry().filter_map(|node| node.block.as_ref());
        let of_a_block = || blocks.filter_map(|block| block.overdue_error()).last();
        // A block that has just ended has no such error, but has given one to this node.
        let own = || Some(self.end()?.error.clone());
        own().or_else(of_a_block).or_else(own)
    }

    /// Ends what is overdue among its blocks, for a child whose yields may not let any timer turn.
    pub(super) fn watch_blocks(self: &Arc<Self>) {
        for node in self.ancestry() {
            match (&node.block, &node.watch) {
                (Some(bodiless), None) => bodiless.end_or_arm(),
                _ => node.watch_after_change(),
            }
        }
    }

    /// This node and all above it, innermost first.
    fn ancestry(self: &Arc<Self>) -> impl Iterator<Item = &Arc<BudgetNode>> {
        // Two paths may lead to one node, and following both could take exponential time.
        let (mut next, mut to_visit, mut seen) = (Some(self), Vec::new(), HashSet::new());
        std::iter::from_fn(move || {
            let node = next.take().or_else(|| to_visit.pop())?;
            match &node.parents {
                [only, None] => next = only.as_ref().map(|it| &it.0),
                _ if !seen.insert(Arc::as_ptr(node)) => {}
                both => to_visit.extend(both.iter().flatten().map(|it| &it.0)),
            }
            Some(node)
        })
    }
}

impl Drop for BudgetNode {
    /// Takes apart what only this node holds, since a chain of budgets may be deeper than the stack.
    fn drop(&mut self) {
        // A bodiless block refers to the parent too, so it goes first.
        self.block = None;
        let ([mut next, second], mut links) = (std::mem::take(&mut self.parents), Vec::new());
        links.extend(second);
        while let Some((parent, key)) = next.take().or_else(|| links.pop()) {
            parent.stop_listening(key.into_inner());
            if let Some(mut parent) = Arc::into_inner(parent) {
                let [first, second] = std::mem::take(&mut parent.parents);
                next = first;
                links.extend(second);
            }
        }
    }
}

/// One task's wait for the end of a budget.
pub(crate) struct BudgetWait {
    /// `None` for a budget with no block.
    pub node: Option<Arc<BudgetNode>>,
    key: usize,
    /// The waker that listens.
    waker: WakerIdentity,
}

impl BudgetWait {
    #[inline]
    pub fn new(node: Option<Arc<BudgetNode>>) -> BudgetWait {
        let (key, waker) = (NOT_LISTENING, (0, 0));
        BudgetWait { node, key, waker }
    }

    /// Gives the budget's error, or else makes sure that `waker` is woken when there is one.
    #[inline]
    pub fn poll(&mut self, waker: &Waker) -> Option<&Elapsed> {
        let node = self.node.as_ref()?;
        if self.waker != identity(waker) {
            node.stop_listening(std::mem::replace(&mut self.key, NOT_LISTENING));
            node.back_up_if_foreign();
            let waker = waker.clone();
            self.waker = identity(&waker);
            self.key = node.listen(Listener::Task(waker)).unwrap_or(NOT_LISTENING);
        }
        Some(&node.end()?.error)
    }
}

impl Drop for BudgetWait {
    #[inline]
    fn drop(&mut self) {
        if let Some(node) = &self.node {
            node.stop_listening(self.key);
        }
    }
}
